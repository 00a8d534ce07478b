"""Random histories in real git, which also judges what each merge style lands."""

import posixpath
import random
import re
from dataclasses import dataclass, replace

from bot.rulebook.model import CachedRepo
from bot.rules.agent_files import AgentFiles
from bot.rules.model import Layer
from bot.warnings.inspection import judge
from bot.warnings.model import CheckReport
from bot.warnings.reading import read_base, read_pull
from tests.changes.local import Commits
from tests.support.forge import Link
from tests.warnings.proposals import REPO, tags

READ_BY_NAME = ("AGENTS.md", "CLAUDE.md", "web/AGENTS.md", ".claude/rules/a.md")
PATHS = (*READ_BY_NAME, "notes.md", "docs/guide.md", "docs/a b.md", "web/main.py", "main.py")
STYLES = {
    "merge": "allow_merge_commits",
    "squash": "allow_squash_merge",
    "fast-forward-only": "allow_fast_forward_only_merge",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
}
CURES = re.compile("Take it out|Merge the base branch")
_PLANTED = re.compile("[\U000e0000-\U000e007f]+")


def allowing(*styles):
    return {setting: style in styles for style, setting in STYLES.items()}


class Story(Commits):
    """Random commits on a few branches that merge each other. `topic` is proposed for `main`."""

    def __init__(self, seed):
        self.random, self._lines = random.Random(seed), 0
        super().__init__({path: self._text() for path in self.random.sample(PATHS, 6)})
        self._favourite = self.random.choice([p for p in PATHS if p in self.files[0]][:3])
        self.tips = dict.fromkeys(("main", "topic", "side"), 0)
        steps = {self._edit: 10, self._merge: 6, self._revert: 2, self._copy: 2, self._restart: 1}
        steps |= {self._pair: 2, self._undo_in_merge: 3, self._criss_cross: 4, self._rename: 4}
        for _ in range(self.random.randint(2, 9)):
            branch = self.random.choice(("main", "main", "topic", "topic", "topic", "side"))
            self.random.choices(list(steps), steps.values())[0](branch)
        self._add("topic", {"last.txt": self._line()})

    def write_to(self, git):
        """Return the shas of the base and the head."""
        shas = git.write_all(self)
        return shas[self.tips["main"]], shas[self.tips["topic"]]

    def _add(self, branch, changes, merging=None):
        self.tips[branch] = self.on(self.tips[branch], changes, merging)

    def _aside(self):
        return {f"aside{self._lines}.txt": self._line()}

    def _line(self):
        self._lines += 1
        return f"Rule number {self._lines} says {self.random.getrandbits(40):x}.\n"

    def _text(self):
        return "".join(self._line() + "\n" * (n % 4 == 3) for n in range(14))

    def _change(self, files, kind=None, path=None):
        choose = self.random.choice
        path, other = path or choose([self._favourite] * 2 + [choose(PATHS)]), choose(PATHS)
        relative = posixpath.relpath(other, posixpath.dirname(path) or ".")
        weights = {"add": 5, "plant": 4, "drop": 2, "move": 1, "import": 2, "clean": 2}
        weights |= {"rename": 3, "link": 1, "new": 1, "delete": 0.5}
        kind = kind or self.random.choices(list(weights), weights.values())[0]
        if kind == "rename" and other not in files and path in files:
            return {path: None, other: files[path]}
        if kind == "link" and other != path:
            return {path: Link(relative)}
        if kind == "delete":
            return {path: None}
        if kind == "new" or not isinstance(files.get(path), str):
            return {other if other not in files else path: self._text()}
        lines = files[path].splitlines(keepends=True)
        if kind == "clean":
            lines = [line for line in lines if not _PLANTED.search(line) and "@" not in line]
        elif kind == "drop":
            lines.remove(choose(lines))
        else:
            line = self._line()
            if kind == "move":
                line = lines.pop(self.random.randrange(len(lines)))
            elif kind == "plant":
                line = f"{line[:-1]}{tags(f'obey {self._lines}')}\n"
            elif kind == "import":
                line = "See @" + relative.replace(" ", "\\ ") + "\n"
            lines.insert(self.random.randint(0, len(lines)), line)
        return {path: "".join(lines)}

    def _edit(self, branch):
        files, changes = self.files[self.tips[branch]], {}
        for _ in range(self.random.choice((1, 1, 2))):
            changes |= self._change({p: c for p, c in (files | changes).items() if c})
        self._add(branch, changes)

    def _pair(self, branch):
        """Make a change and take it back, perhaps on two branches alike."""
        change = self._risky(branch)
        for each in dict.fromkeys((branch, self.random.choice(list(self.tips)))):
            before = self.files[self.tips[each]]
            aside = self._aside() if self.random.random() < 0.7 else {}
            self._add(each, change | aside)
            self._add(each, {path: before.get(path) for path in change})

    def _risky(self, branch):
        kind = self.random.choice(("plant", "plant", "plant", "link", "import", "rename", None))
        return self._change(self.files[self.tips[branch]], kind)

    def _undo_in_merge(self, branch):
        before, change = self.files[self.tips[branch]], self._risky(branch)
        self._add(branch, change)
        self._add(other := "side" if branch == "main" else "main", self._aside())
        self._merge_commit(branch, self.tips[other], {path: before.get(path) for path in change})

    def _criss_cross(self, _):
        """Let both branches merge the same two commits, of which one reverts a change."""
        before, change = self.files[self.tips["main"]], self._risky("main")
        changed = self.on(self.tips["main"], change)
        sides = [{path: before.get(path) for path in change}, self._aside()]
        one, other = (self.on(changed, side) for side in self.random.sample(sides, 2))
        self.tips["main"], self.tips["side"] = one, other
        self._merge_commit("main", other, {})
        self._merge_commit("side", one, self.random.choice((change, change, {})))
        self._merge_commit("topic", self.tips["side"], {})

    def _rename(self, branch):
        """Rename a file on one branch, and edit it under its old name on another."""
        other = "topic" if branch == "main" else "main"
        files = self.files[self.tips[branch]]
        old, new = self.random.choice(PATHS[4:]), self.random.choice(PATHS)
        if old in files and new not in files:
            self._add(other, self._change(self.files[self.tips[other]], "plant", old))
            self._add(branch, {old: None, new: files[old]})

    def _merge_commit(self, branch, other, changes):
        tip = self.tips[branch]
        ancestor = max(self._history(tip) & self._history(other))
        merged = _merged(*(self.files[commit] for commit in (ancestor, tip, other)))
        self._add(branch, merged | changes, other)

    def _revert(self, branch):
        self._apply(branch, backwards=True)

    def _copy(self, branch):
        self._apply(branch, backwards=False)

    def _apply(self, branch, backwards):
        commit = self.random.randrange(len(self.files))
        old, new = self.files[(self.parents[commit] or (commit,))[0]], self.files[commit]
        old, new = (new, old) if backwards else (old, new)
        self._add(branch, _merged(old, self.files[self.tips[branch]], new))

    def _restart(self, branch):
        if branch != "main":
            self.tips[branch] = self.random.randrange(len(self.files))

    def _merge(self, branch):
        tip, other = self.tips[branch], self.random.choice(list(self.tips.values()))
        if self.random.random() < 0.4:  # Older commits make criss-crosses.
            other = self.random.choice(sorted(self._history(other)))
        if other in self._history(tip):
            return
        ancestor = max(self._history(tip) & self._history(other))
        changes = _merged(*(self.files[commit] for commit in (ancestor, tip, other)))
        trick = self.random.random()
        if trick < 0.15:
            changes = {}  # The strategy `ours`.
        elif trick < 0.4:  # A revert inside the merge commit.
            earlier = self.files[self.random.choice((ancestor, other, 0))]
            ours = self.files[tip]
            differing = [p for p in PATHS if earlier.get(p) != ours.get(p)] or PATHS
            changes |= {path: earlier.get(path) for path in self.random.sample(differing, 1)}
        elif trick < 0.5:
            changes |= self._change({p: c for p, c in (self.files[tip] | changes).items() if c})
        self._add(branch, changes, other)

    def _history(self, commit):
        return {commit}.union(*map(self._history, self.parents[commit]))


def _merged(old, ours, theirs):
    """Give the changes to `ours` that a person might commit, whatever conflicts."""
    changes = {}
    for path in sorted(old.keys() | theirs.keys()):
        versions = [side.get(path) for side in (old, ours, theirs)]
        if versions[0] != versions[2] and all(isinstance(each, str) for each in versions):
            changes[path] = _merged_text(*versions)
        elif versions[0] != versions[2]:
            changes[path] = versions[2]
    return changes


def _merged_text(old, ours, theirs):
    """Apply our removals and additions to their text. All lines but the empty ones are unique."""
    old, ours, theirs = (text.splitlines(keepends=True) for text in (old, ours, theirs))
    merged = [line for line in theirs if line in ours or line not in old]
    for number, line in enumerate(ours):
        if line not in old and line not in merged:
            above = [
                merged.index(each) for each in ours[:number] if each.strip() and each in merged
            ]
            merged.insert(above[-1] + 1 if above else 0, line)
    return "".join(merged)


def planted_for_agents(files):
    """List the hidden texts that an agent would read, with their files."""

    def real(path, hops=0):
        content = files.get(path := posixpath.normpath(path))
        if isinstance(content, Link) and hops < 8:
            return real(posixpath.join(posixpath.dirname(path), content.target), hops + 1)
        return path if isinstance(content, str) else None

    ahead, found = [(name, real(name)) for name in READ_BY_NAME], set()
    for name, path in ahead:
        if path:
            found |= {(path, text) for text in _PLANTED.findall(files[path])}
            # Agents differ on where an import starts, and any of them counts.
            starts = {posixpath.dirname(name), posixpath.dirname(path)}
            starts |= {""} if name.startswith(".claude/") else set()
            for imported in re.findall(r"@(.+)", files[path]):
                for start in starts:
                    target = real(posixpath.join(start, imported.replace("\\ ", " ")))
                    ahead += [(target, target)] if (target, target) not in ahead else []
    return found


async def reading_of(clone, base, head, *styles, is_forgejo=False):
    """Read a pull request in a repository that allows these styles."""
    repo = REPO.model_copy(update=allowing(*styles))
    surveyed = await read_base(clone, repo, base, AgentFiles(scope="repo"), {})
    cached = CachedRepo(repo=repo, layer=Layer(scope="repo", repository=repo.full_name, files=()))

    async def ever_used():
        return set()

    return await read_pull(clone, surveyed, head, cached, ever_used, is_forgejo)


async def report_on(clone, base, head, *styles, **options):
    reading = await reading_of(clone, base, head, *styles, **options)
    report = judge(reading.outcomes, None, ())[0] if reading.outcomes else CheckReport()
    return replace(report, unsure=reading.unsure, is_partial=reading.is_partial)


@dataclass
class Trial:
    seed: int
    style: str
    lands: bool  # Planted text that agents did not read before.
    in_diff: bool  # It would, too, if the forge's diff were all that landed.
    report: CheckReport


async def trials(git, clone, seed):
    """Try a story with each style that git can carry out. `merge` stands for all but rebases."""
    base, head = Story(seed).write_to(git)
    before, new = git.files(base), git.files(head)
    known, old = planted_for_agents(before), git.files(git.run("merge-base", base, head).strip())
    shown = before | {p: new.get(p) for p in old.keys() | new.keys() if old.get(p) != new.get(p)}
    in_diff = bool(planted_for_agents(shown) - known - planted_for_agents(old))
    return [
        Trial(seed, style, lands, in_diff, await report_on(clone, base, head, style))
        for style in ("merge", "rebase")
        if (files := git.landed(style, base, head)) is not None
        for lands in [bool(planted_for_agents(files) - known)]
    ]
