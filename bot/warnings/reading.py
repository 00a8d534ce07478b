"""Reads from the clone what a pull request would change for agents, however it is merged."""

import posixpath
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from bot.base.bounded import TooCostly, allowance, bounded
from bot.changes.clone import Clone, CloneTree
from bot.changes.merges import Landing, branch_of, landings, without_markers
from bot.forge.models import Repo
from bot.forge.tree import LINK, UNKNOWN_SIZE, Allowance, Entry, Tree, add_entry, same
from bot.rulebook.layers import config_at, read_rule_files
from bot.rulebook.model import CachedRepo
from bot.rulebook.skills import idle_skills, named_skills, read_skill, skill_folders
from bot.rules.agent_files import AgentFiles, folded
from bot.rules.config import OrgConfig
from bot.rules.layout import NUMBERED_FILE, SETTINGS_FILE
from bot.rules.model import Layer
from bot.rules.parse import PARSER_VERSION, used_numbers
from bot.rules.skills import SKILLS_FOLDER
from bot.warnings.model import Concern, Fault, FileChange, Numbers, PullChanges
from bot.warnings.survey import BASE_ALLOWANCE, Imports, Reach, Reached, named_among, reach_of

MAX_RULE_FILES = 300
BASE_SECONDS = 30  # Of processor time. The team decides how large its base branch is.
UNSEEN_CONFLICT = (
    "A rule file conflicts with the base branch, so it is unclear what would land. "
    "Merge the base branch into this one, or rebase it."
)

NumbersEverUsed = Callable[[], Awaitable[set[int]]]


@dataclass(frozen=True)
class Base:
    """A base branch's head, and what agents read there."""

    repo: Repo
    sha: str
    names: AgentFiles
    paths: list[str]  # Of all files.
    named: dict[str, Entry]
    reach: Reach


@dataclass(frozen=True)
class PullReading:
    outcomes: tuple[PullChanges, ...] = ()  # Of the ways of merging that change any rule file.
    follows_base: bool = False  # Any push to the base may change them, not only one to rule files.
    unsure: str | None = None
    is_partial: bool = False  # As in the base's `Reach`.
    base_files: str | None = None  # The stamp of that. None: the check did not get so far.


class _Tree(CloneTree):
    """Counts what it reads, and leaves out git's conflict markers, which would never land."""

    def __init__(self, clone: Clone, sha: str, allowed: Allowance, merged_with: str = "") -> None:
        super().__init__(clone, sha)
        self.allowance, self._merged_with = allowed, merged_with
        self._texts: dict[str, bytes] = {}

    async def read(self, entry: Entry) -> bytes:
        if entry.sha not in self._texts:
            data = await super().read(entry)
            self.spend(size=len(data))
            if self._merged_with and self._merged_with.encode() in data:
                data = await bounded(without_markers, data, self._merged_with)
            self._texts[entry.sha] = data
        return self._texts[entry.sha]


async def read_base(clone: Clone, repo: Repo, sha: str, names: AgentFiles, known: Imports) -> Base:
    tree = _Tree(clone, sha, Allowance(BASE_ALLOWANCE))
    with allowance(repo.id, BASE_SECONDS):
        paths, named = await bounded(_listed, names, await clone.git.run("ls-tree", "-rz", sha))
        reach = await reach_of(tree, names, named.values(), known)
    return Base(repo, sha, names, paths, named, reach)


def _listed(names: AgentFiles, printed: bytes) -> tuple[list[str], dict[str, Entry]]:
    """Give all paths that `ls-tree` printed, and the entries that `named_among` would pick."""
    paths, named = [], dict[str, Entry]()
    for row in printed.decode(errors="replace").split("\0")[:-1]:
        fields, path = row.split("\t", 1)
        mode, kind, sha = fields.split()
        paths.append(path)
        if mode == LINK or names.role(path, is_file=kind == "blob"):
            size = UNKNOWN_SIZE if kind == "blob" else 0
            add_entry(named, Entry(path=path, mode=mode, type=kind, sha=sha, size=size))
    return paths, named


async def read_pull(
    clone: Clone,
    base: Base,
    head: str,
    cached: CachedRepo,
    ever_used: NumbersEverUsed,
    is_forgejo: bool,
) -> PullReading:
    """Raises `TooCostly`."""
    repo, branch = base.repo, await branch_of(clone, base.sha, head)
    styles = {"whole": repo.can_merge, "rebase": repo.can_rebase, "is_forgejo": is_forgejo}
    outcomes: list[PullChanges] = []
    unsure = None
    for landing in await landings(clone, branch, **styles):
        comparison = _Comparison(clone, base, head, landing)
        files = await comparison.changed_files()
        # Git leaves some conflicts, such as those in binary files, as the base has the file.
        if base.reach.files.keys() & landing.marked - comparison.changed.keys():
            unsure = UNSEEN_CONFLICT
        if files and all(files != earlier.files for earlier in outcomes):
            outcomes.append(await comparison.with_rules(files, cached, ever_used))
    # A changed file may lead to one that the base has yet to get.
    follows_base = bool(outcomes or unsure) or branch.has_merges or not branch.commits
    # What the base has had decides which of several commits a rebase drops.
    if len(branch.commits) > 1 and not follows_base:
        ways = (*base.reach.sought, *base.reach.files, *base.named)
        follows_base = bool(base.reach.broken_links) or await bounded(
            _may_be_read, base.names, ways, list(branch.touched)
        )
    return PullReading(
        tuple(outcomes), follows_base, unsure, base.reach.is_partial, base.reach.stamp
    )


def _may_be_read(names: AgentFiles, ways: Iterable[str], paths: list[str]) -> bool:
    """Tell by names alone whether agents might read a file at one of these paths."""
    on_the_way = {folded(name) for way in ways for name in way.split("/")}
    return any(
        names.role(p, is_file=False) or folded(posixpath.basename(p)) in on_the_way for p in paths
    )


class _Comparison:
    """Compares what agents read in the base with what they read after one landing."""

    def __init__(self, clone: Clone, base: Base, head: str, landing: Landing) -> None:
        self._clone, self._base, self._landing = clone, base, landing
        allowed = Allowance()
        self._old = _Tree(clone, base.sha, allowed)
        self._new = _Tree(clone, landing.tree, allowed, head if landing.marked else "")
        self._head = _Tree(clone, head, Allowance())
        self._after = base.reach
        self.changed: dict[str, Entry | None] = {}

    async def changed_files(self) -> list[FileChange]:
        names, before = self._base.names, self._base.reach
        self.changed = await self._old.diff(self._new)
        arriving = await bounded(named_among, names, self.changed)
        _require_few(sum(entry.is_file for entry in arriving.values()))
        named = {p: e for p, e in self._base.named.items() if p not in self.changed} | arriving
        self._after = after = await reach_of(self._new, names, named.values(), before.imports)
        pairs = [
            (was, now)
            for path in sorted(before.files.keys() | after.files.keys())
            for was, now in [(before.files.get(path), after.files.get(path))]
            if not (was and now and same(was.entry, now.entry) and now.role <= was.role)
        ]
        _require_few(len(pairs))
        return [await self._file_change(was, now) for was, now in pairs]

    async def _file_change(self, was: Reached | None, now: Reached | None) -> FileChange:
        file = now or was
        assert file
        path = file.entry.path
        at_head = after = await now.content(self._new) if now else None
        entry = await self._head.entry(path) if now and path in self.changed else None
        if entry and entry.is_file and not same(entry, file.entry):
            (entry,) = await self._head.measured([entry])
            at_head = await replace(file, entry=entry).content(self._head)
        return FileChange(
            path=path,
            role=file.role,
            before=await was.content(self._old) if was else None,
            after=after,
            at_head=at_head,
            form=file.form,
            read_as=file.read_as if file.read_as != path else None,
            imported_by=file.imported_by,
            untouched=path not in self.changed,
            is_promoted=bool(was and now and now.role > was.role),
        )

    async def with_rules(
        self, files: list[FileChange], cached: CachedRepo, ever_used: NumbersEverUsed
    ) -> PullChanges:
        """Add the rules and settings on both sides."""
        old, new, before, after = self._old, self._new, self._base.reach, self._after
        layer = await _layer(old, cached.layer)
        paths = dict.fromkeys(self._base.paths, True) | self.changed
        codex = after.opened.get(".codex/config.toml")
        changes = PullChanges(
            *(files, before, after, layer, await _layer(new, layer)),
            codex_settings=await after.files[codex.path].content(new) if codex else b"",
            paths=tuple(path for path in paths if paths[path]),
            is_rebase=self._landing.is_rebase,
            has_conflict=self._landing.has_conflict,
        )
        if layer.scope == "org":
            was = await config_at(old, cached.config_file)
            now = await config_at(new, was)
            skills = await _skill_concerns(new, self.changed, was.config, now.config)
            return replace(changes, settings_before=was, settings_after=now, skill_concerns=skills)
        if not same(before.opened.get(NUMBERED_FILE), after.opened.get(NUMBERED_FILE)):
            forks = await self._clone.words("merge-base", old.sha, self._head.sha)
            both = await _numbers(self._clone.tree(forks[0])) if forks else {}
            ours, theirs = await _numbers(old), await _numbers(self._head)
            ever = await ever_used() if theirs.keys() - (both.keys() & ours.keys()) else set()
            return replace(changes, numbers=Numbers(both, ours, theirs, frozenset(ever)))
        return changes


def _require_few(rule_files: int) -> None:
    if rule_files > MAX_RULE_FILES:
        raise TooCostly(f"more than {MAX_RULE_FILES} changed rule files")


async def _layer(tree: Tree, earlier: Layer) -> Layer:
    files = (await read_rule_files(tree, earlier.scope, earlier)).files
    return earlier.model_copy(
        update={"commit": tree.sha, "files": tuple(files), "parser": PARSER_VERSION}
    )


async def _numbers(tree: Tree) -> dict[int, str]:
    return await bounded(used_numbers, await tree.bytes_at(NUMBERED_FILE))


async def _skill_concerns(
    landed: Tree, changed: Iterable[str], before: OrgConfig, after: OrgConfig
) -> tuple[Concern, ...]:
    """Check the skills whose files it changes, and those that it newly names."""
    touched = {path.split("/")[1] for path in changed if path.startswith(f"{SKILLS_FOLDER}/")}
    named, present = named_skills(after), await skill_folders(landed)
    concerns = []
    for name in sorted(touched & (present | named) | named - named_skills(before)):
        skill = await read_skill(landed, name)
        path = skill.path if name in present else SETTINGS_FILE
        if error := skill.error:
            message = f"{error.message}. Until then, the skill is not copied"
            concerns.append(Concern(path, error.line, message, Fault.INVALID))
        concerns += [Concern(path, each.line, each.message) for each in skill.warnings]
    if (problem := idle_skills(after)) and not idle_skills(before):
        concerns.append(Concern(SETTINGS_FILE, None, problem.message))
    return tuple(concerns)
