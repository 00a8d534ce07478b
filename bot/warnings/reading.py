"""Reads what a pull request would change for agents, however it is merged."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from bot.base.bounded import bounded
from bot.changes.clone import Clone
from bot.changes.merges import Landing, branch_of, landings, renames, without_markers
from bot.forge.tree import MAX_FILE_BYTES, Entry, Found, TreeTooLarge, same
from bot.rulebook.layers import config_at, read_layer
from bot.rulebook.model import CachedRepo
from bot.rules.agent_files import AgentFiles, Role, folded
from bot.rules.layout import NUMBERED_FILE
from bot.rules.parse import used_numbers
from bot.warnings.checkout import Checkout
from bot.warnings.model import FileChange, Form, Numbers, PullChanges
from bot.warnings.survey import Reach, Reached, Surveyed, folders_above, named_among, reach_of

MAX_RULE_FILES = 300
_ASSETS = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".mp3", ".mp4", ".wav", ".zip", ".gz"),
    *(".pdf", ".docx", ".pptx", ".xlsx", ".ttf", ".otf", ".woff", ".woff2"),
)

UNSEEN_CONFLICT = (
    "A rule file conflicts with the base branch, so it is unclear what would land. "
    "Merge the base branch into this one, or rebase it."
)

NumbersEverUsed = Callable[[], Awaitable[set[int]]]

_SETS_A_SCOPE = re.compile(rb"(?i)(?:paths|globs|applyTo|patterns?)\W{0,4}:")


@dataclass(frozen=True)
class PullReading:
    outcomes: tuple[PullChanges, ...] = ()  # Of the ways of merging that change any rule file.
    follows_base: bool = False  # Any push to the base may change them, not only one to rule files.
    unsure: str | None = None


async def read_pull(
    clone: Clone,
    base: Surveyed,
    head: str,
    cached: CachedRepo,
    ever_used: NumbersEverUsed,
    is_forgejo: bool,
) -> PullReading:
    """Raises `TreeTooLarge` and `TooCostly`."""
    repo, branch = base.tree.repo, await branch_of(clone, base.tree.sha, head)
    tree = base.tree.through(clone.tree(head), [head, branch.base, *branch.commits])
    styles = {"whole": repo.can_merge, "rebase": repo.can_rebase, "is_forgejo": is_forgejo}
    outcomes: list[PullChanges] = []
    follows_base, is_unseen = branch.has_merges or not branch.commits, False
    for landing in await landings(clone, branch, **styles):
        comparison = _Comparison(clone, replace(base, tree=tree), head, landing)
        files = await comparison.changed_files()
        follows_base |= comparison.leads_elsewhere
        is_unseen |= comparison.has_unseen_conflict
        if files and all(files != earlier.files for earlier in outcomes):
            outcomes.append(await comparison.with_rules(files, cached, ever_used))
    # What the base has had decides which of several commits a rebase drops.
    if len(branch.commits) > 1:
        follows_base |= bool(outcomes) or await _may_be_read(base, branch.touched)
    return PullReading(tuple(outcomes), follows_base, UNSEEN_CONFLICT if is_unseen else None)


async def _may_be_read(base: Surveyed, paths: Collection[str]) -> bool:
    """Tell by names alone whether agents might read a file at one of these paths."""
    ways = (*base.sought, *base.reach.files, *base.survey.link_targets.values())
    on_the_way = {folded(name) for way in ways for name in way.split("/")}
    return await bounded(_is_any_named, base.survey.names, on_the_way, list(paths))


def _is_any_named(names: AgentFiles, others: set[str], paths: list[str]) -> bool:
    return any(
        names.role(p, is_file=False) or folded(posixpath.basename(p)) in others for p in paths
    )


class _Comparison:
    """Compares what agents read in the base with what they read after one landing."""

    def __init__(self, clone: Clone, base: Surveyed, head: str, landing: Landing) -> None:
        self._clone, self._surveyed, self._landing = clone, base, landing
        self._base, self._landed = base.tree, base.tree.at(landing.tree)
        self._head = base.tree.at(head)
        self._before = self._after = base.reach
        self._changed: dict[str, Entry | None] = {}
        self._old_names: dict[str, str] = {}  # Of the files that the base has renamed.
        self.leads_elsewhere = False  # Agents would look where the base may yet put a file.
        self.has_unseen_conflict = False  # In a rule file, which git leaves as the base has it.

    async def changed_files(self) -> list[FileChange]:
        survey, imports = self._surveyed.survey, self._surveyed.imports
        self._changed = changed = await self._base.diff(self._landed)
        named = survey.named
        if not survey.is_whole:  # It may lack the deeper ones.
            found = {path: await self._base.entry(path) for path in changed}
            files = {path: entry for path, entry in found.items() if entry and not entry.is_folder}
            named = named | named_among(survey.names, files)
            self._before = await reach_of(self._base, survey.names, named.values(), imports)
        arriving = await bounded(named_among, survey.names, changed)
        _require_few(len(arriving))
        # One fetch brings nearly all that the comparison will read.
        old = [f.entry for path, f in self._before.files.items() if path in changed and is_read(f)]
        await self._landed.read_ahead([*old, *(e for e in arriving.values() if e.type == "blob")])
        await self._settle_conflicts()
        named = {path: entry for path, entry in named.items() if path not in changed} | arriving
        self._after = await reach_of(self._landed, survey.names, named.values(), imports)
        looks_further = not self._landed.sought <= self._surveyed.sought
        changes = await self._file_changes(self._before, self._after)
        self.leads_elsewhere = looks_further or any(c.role == Role.COMMANDS for c in changes)
        return changes

    async def _settle_conflicts(self) -> None:
        """Take git's markers out of the rule files, since they would never land."""
        for path in filter(self._surveyed.is_rule_file, self._landing.marked):
            self.has_unseen_conflict |= path not in self._changed and path in self._before.files
            file = await self._landed.find_file(path)
            if isinstance(file, Entry):
                marked = await self._landed.stored(file)
                self._landed.blobs[file.sha] = await bounded(
                    without_markers, marked, self._head.sha
                )

    async def _file_changes(self, before: Reach, after: Reach) -> list[FileChange]:
        pairs = {
            path: (was, now)
            for path in sorted(before.files.keys() | after.files.keys())
            for was, now in [(before.files.get(path), after.files.get(path))]
            if not (was and now and same(was.entry, now.entry) and now.role <= was.role)
        }
        _require_few(len(pairs))
        versions = (file for pair in pairs.values() for file in pair if file)
        await self._landed.read_ahead(file.entry for file in versions if is_read(file))

        changed = self._changed
        edited = [path for path, (was, now) in pairs.items() if was and now and path in changed]
        if None in [await self._head.entry(path) for path in edited]:
            self._old_names = await renames(self._clone, self._head.sha, self._base.sha)
        gone = {was.entry.sha: path for path, (was, now) in pairs.items() if was and not now}
        arrived = {entry.sha: path for path, entry in changed.items() if entry}
        changes: dict[str, FileChange] = {}
        for path, (was, now) in pairs.items():
            change = await self._file_change(path, was, now)
            if was and now and change.before == change.after and was.entry.mode == now.entry.mode:
                if now.role <= was.role and change.form == "text":
                    continue  # The base branch has this edit already.
            elif now and not was:
                source = gone.get(now.entry.sha)
                if source and source in changed and changed[source] is None:
                    change = replace(change, renamed_from=gone.pop(now.entry.sha))
            elif was and not now and not change.untouched:
                change = replace(change, moved_to=arrived.get(was.entry.sha))
            changes[path] = change
        sources = {change.renamed_from for change in changes.values()}
        return [change for change in changes.values() if change.path not in sources]

    async def _file_change(self, path: str, was: Reached | None, now: Reached | None) -> FileChange:
        file, head = now or was, self._head
        assert file
        at_head = after = await _content(self._landed, now)
        old_name = None if file.role == Role.OURS else self._old_names.get(path)
        entry = await head.entry(old_name or path) if now and path in self._changed else None
        if entry and not entry.is_folder:
            at_head = await _content(head, replace(file, entry=(await head.measured([entry]))[0]))
        return FileChange(
            path=old_name or path,
            role=file.role,
            before=await _content(self._base, was),
            after=after,
            at_head=at_head,
            form=form_of(file),
            read_as=file.read_as if file.read_as != path else None,
            imported_by=file.imported_by,
            lands_in=path if old_name else None,
            untouched=self._changed.keys().isdisjoint([path, *folders_above(path)]),
            is_promoted=bool(was and now and now.role > was.role),
            unread=await self._landed.why_unread(now.entry) if now else None,
        )

    async def with_rules(
        self, files: list[FileChange], cached: CachedRepo, ever_used: NumbersEverUsed
    ) -> PullChanges:
        """Add the rules and settings on both sides."""
        base, landed, before, after = self._base, self._landed, self._before, self._after
        own = (f for reach in (before, after) for f in reach.files.values() if f.role == Role.OURS)
        await landed.read_ahead(file.entry for file in own if is_read(file))
        layer_before = await read_layer(base, cached.layer)
        layer_after = await read_layer(landed, layer_before)
        changes = PullChanges(files, before, after, layer_before, layer_after)
        landing = self._landing
        changes = replace(changes, is_rebase=landing.is_rebase, has_conflict=landing.has_conflict)
        if self._surveyed.survey.is_whole and _asks_for_paths(files):
            paths = (await base.files()) | self._changed
            changes = replace(changes, paths=tuple(path for path in paths if paths[path]))
        if layer_before.scope == "org":
            settings = await config_at(base, cached.config_file)
            settings_after = await config_at(landed, settings)
            return replace(changes, settings_before=settings, settings_after=settings_after)
        if not same(before.opened.get(NUMBERED_FILE), after.opened.get(NUMBERED_FILE)):
            forks = await self._clone.words("merge-base", base.sha, self._head.sha)
            old = await _numbers(base.at(forks[0])) if forks else {}
            ours, theirs = await _numbers(base), await _numbers(self._head)
            ever = await ever_used() if theirs.keys() - (old.keys() & ours.keys()) else set()
            return replace(changes, numbers=Numbers(old, ours, theirs, frozenset(ever)))
        return changes


def _require_few(rule_files: int) -> None:
    if rule_files > MAX_RULE_FILES:
        raise TreeTooLarge(f"more than {MAX_RULE_FILES} changed rule files")


def form_of(file: Reached) -> Form:
    if file.entry.is_submodule:
        return "submodule"
    is_asset = file.entry.path.lower().endswith(_ASSETS) and file.read_as.lower().endswith(_ASSETS)
    if is_asset and file.role in (Role.SKILL, Role.WATCHED) and file.entry.is_file:
        return "binary"
    if file.entry.size > MAX_FILE_BYTES:
        return "oversized"
    return "link" if file.entry.is_link else "text"


def is_read(file: Reached) -> bool:
    return form_of(file) in ("text", "link")


async def _content(tree: Checkout, file: Reached | None) -> bytes | None:
    if file is None:
        return None
    return await tree.read(file.entry) if is_read(file) else b""


async def _numbers(tree: Checkout) -> dict[int, str]:
    file = await tree.read_file(NUMBERED_FILE)
    return await bounded(used_numbers, file.data) if isinstance(file, Found) else {}


def _asks_for_paths(files: Sequence[FileChange]) -> bool:
    """Whether it is worth listing the repository's files, to tell if a pattern matches any."""
    return any(_SETS_A_SCOPE.search(file.after or b"") for file in files)
