"""A repository's files with the changes that are planned for them, and what must be left alone."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from bot.agentfiles.store import FileNote
from bot.base.decoding import to_text
from bot.forge.ignored import Ignored
from bot.forge.tree import MAX_LINK_BYTES, Tree, TreeTooLarge, Unusable
from bot.rules.block import START
from bot.rules.config import Target
from bot.rules.instruction_files import has_prose_name, is_generated
from bot.rules.layout import AGENT_FOLDERS, RULES_REPO, SETTINGS_FILE, classify
from bot.rules.model import TeamRules
from bot.rules.native import is_named_for_us
from bot.rules.text import frontmatter_length, with_lf

NO_RULES = TeamRules(org="", repo="", digest="", preambles=(), rules=(), files=())
_TOOLS_SOURCES = (".rulesync/rules", ".ruler")
MAX_TOOLS_SOURCES = 50


class LeftAlone(Exception):
    """Carries the reason why a file cannot be changed safely."""


@dataclass(frozen=True)
class OpenedFile:
    name: str  # What the agent opens.
    path: str  # The file that this leads to.
    content: bytes | None  # None when there is no such file.

    @property
    def data(self) -> bytes:
        return self.content or b""


@dataclass(frozen=True)
class PlannedChange:
    path: str
    before: bytes | None
    after: bytes | None
    why: str  # In the bot's own words, to follow the path.
    is_rule_text: bool  # Anything else, such as settings and hooks, always waits for a person.


@dataclass(frozen=True)
class UndoneEdit:
    """Somebody's change to generated text, which the planned changes do not keep."""

    path: str
    lines: tuple[str, ...]  # As in a diff.
    is_certain: bool  # If not, these are all the lines that go, whoever wrote them.


@dataclass
class FilePlan:
    by_path: dict[str, PlannedChange] = field(default_factory=dict)
    targets: tuple[Target, ...] = ()
    home: str = ""  # The block's own file.
    block: str = ""
    old_block: str = ""
    faults: tuple[FileNote, ...] = ()  # Files that cannot be changed safely.
    is_blocked: bool = False  # The block's own file is one of them, so no rule is written.
    hidden: tuple[FileNote, ...] = ()  # Blocks that Codex will not read.
    cut_off: tuple[FileNote, ...] = ()  # People's text that the changes put out of its reach.
    moved: tuple[FileNote, ...] = ()  # Lines that people added to a block, and that leave it.
    undone: tuple[UndoneEdit, ...] = ()
    skill_notes: dict[str, str] = field(default_factory=dict)  # What becomes of each folder.
    codex_bytes: int = 0  # The most that Codex is given in any folder, beside the rules.
    codex_limit: int = 0  # 0 where it is not in use.
    unmatched: tuple[str, ...] = ()  # The patterns of rules that apply to no file yet.
    watched: tuple[str, ...] = ()  # The entries of the root through which files were read.

    @property
    def changes(self) -> tuple[PlannedChange, ...]:
        return tuple(sorted(self.by_path.values(), key=lambda c: (c.path != self.home, c.path)))

    @property
    def files(self) -> dict[str, bytes | None]:
        return {change.path: change.after for change in self.changes}

    @property
    def skill_changes(self) -> list[PlannedChange]:
        return [each for each in self.changes if each.path.startswith(tuple(self.skill_notes))]

    @property
    def other_changes(self) -> list[PlannedChange]:
        return [each for each in self.changes if not each.path.startswith(tuple(self.skill_notes))]

    @property
    def warnings(self) -> tuple[FileNote, ...]:
        return self.hidden or self.cut_off


@dataclass
class Workspace:
    tree: Tree
    rules: TeamRules = NO_RULES
    forge_url: str = ""
    ignored: Ignored | None = None
    plan: FilePlan = field(default_factory=FilePlan)
    read_through: set[str] = field(default_factory=set)  # Entries of the root.
    knows_all_files: bool = True
    _sizes: dict[str, int] | None = None

    async def all_files(self) -> dict[str, int]:
        """Give each file's size. Of a huge repository, only those at the top and agents' own."""
        if self._sizes is None:
            try:
                entries = await self.tree.files()
            except TreeTooLarge:
                self.knows_all_files, entries = False, await self.tree.folder("")
                for folder in AGENT_FOLDERS:
                    with suppress(TreeTooLarge):
                        entries |= await self.tree.files(folder)
            self._sizes = {path: entry.size for path, entry in entries.items()}
        return self._sizes

    async def has(self, name: str) -> bool:
        """Is anything there, even if it cannot be read?"""
        try:
            return (await self.read(name)).content is not None
        except LeftAlone:
            return True

    async def read(self, name: str) -> OpenedFile:
        """Read a file as it will be after the changes so far. Raises `LeftAlone`."""
        resolved = await self.tree.resolve(name)
        path = resolved.entry.path if resolved.entry else name
        if resolved.broken and resolved.links:
            path = await self._target_of(resolved.links[-1])  # It may be about to be made.
        self.read_through.update(each.partition("/")[0] for each in (name, path, *resolved.links))
        for planned in (name, path):
            if change := self.plan.by_path.get(planned):
                return OpenedFile(name, planned, change.after)
        file = await self.tree.read_file(name)
        if isinstance(file, Unusable):
            raise LeftAlone(file.reason)
        return OpenedFile(name, path, file.data if file else None)

    async def _target_of(self, link: str) -> str:
        entry = await self.tree.entry(link)
        is_readable = entry and entry.size <= MAX_LINK_BYTES
        target = to_text(await self.tree.read(entry)) if entry and is_readable else ""
        return posixpath.normpath(posixpath.join(posixpath.dirname(link), target))

    async def peek(self, name: str) -> OpenedFile:
        """Read a file, taking one that cannot be read for absent."""
        try:
            return await self.read(name)
        except LeftAlone:
            return OpenedFile(name, name, None)

    async def open(self, name: str) -> OpenedFile:
        """Read a file that the bot may change or create. Raises `LeftAlone`."""
        file = await self.read(name)
        # Through a link between settings, one agent's entry would replace another's.
        if file.path != name and not has_prose_name(name):
            raise LeftAlone(f"this is a symbolic link to {file.path}")
        if file.path in self.plan.by_path:
            return file
        if file.content is None:
            await self.require_room_for(name)
        elif await self._is_rule_file(file.path):
            raise LeftAlone(
                "a symbolic link makes this a rule file, which a copy of the rules would change"
            )
        elif has_prose_name(name) and not has_prose_name(file.path):
            raise LeftAlone(f"this is a symbolic link to {file.path}, which is not Markdown")
        elif is_generated(file.path, file.data) or await self._is_built_by_a_tool(file):
            raise LeftAlone("another tool generates this file, and would undo any change")
        return file

    async def require_room_for(self, path: str) -> None:
        """Make sure that a new file can be committed at this path. Raises `LeftAlone`."""
        folder = ""
        for name in path.split("/"):
            listing = await self.tree.folder(folder)
            folder = posixpath.join(folder, name)
            if name not in listing:
                for other in listing:
                    if other.lower() == name.lower():
                        # Both names in one commit would break checkouts on macOS and Windows.
                        raise LeftAlone(f"{other} differs only in letter case; rename it to {name}")
                break
            if folder != path and not listing[name].is_folder:
                raise LeftAlone(f"{folder} is a file, a symbolic link or a submodule")
        if self.ignored and (ignoring := await self.ignored.by(path)):
            raise LeftAlone(f"{ignoring} lists it, so a commit could replace somebody's own")

    def write(
        self, file: OpenedFile, content: bytes | None, why: str, is_rule_text: bool = False
    ) -> OpenedFile:
        if content != file.content:
            earlier = self.plan.by_path.pop(file.path, None)
            before = earlier.before if earlier else file.content
            if content != before:
                reasons = f"{earlier.why}. It also {why}" if earlier and earlier.after else why
                is_rule_text &= earlier is None or earlier.is_rule_text
                self.plan.by_path[file.path] = PlannedChange(
                    file.path, before, content, reasons, is_rule_text
                )
        return replace(file, content=content)

    def leave(self, path: str, reason: object) -> None:
        note = FileNote(path=path, message=str(reason))
        if note not in self.plan.faults:
            self.plan.faults += (note,)

    @contextmanager
    def or_leave(self, path: str) -> Iterator[None]:
        """End the block at a `LeftAlone`, and note its reason for this path."""
        try:
            yield
        except LeftAlone as reason:
            self.leave(path, reason)

    def give_up(self, path: str, reason: object) -> None:
        """Drop all changes, since the block's own file cannot take it."""
        self.plan = FilePlan(is_blocked=True)
        self.leave(path, reason)

    async def _is_built_by_a_tool(self, file: OpenedFile) -> bool:
        """rulesync and Ruler may leave no notice, but the file repeats most of a source's lines."""
        is_ours = START.encode() in file.data or is_named_for_us(file.path)
        if is_ours or not has_prose_name(file.path):  # Any two JSON files have lines in common.
            return False
        lines = _lines_of(file.data)
        for folder in _TOOLS_SOURCES:
            for entry in list((await self.tree.folder(folder)).values())[:MAX_TOOLS_SOURCES]:
                source = await self.peek(entry.path)
                own = _lines_of(source.data)
                if source.path != file.path and len(own & lines) > len(own - lines):
                    return True
        return False

    async def _is_rule_file(self, path: str) -> bool:
        """Each merge would change the rules, and so call for the next pull request."""
        rules = self.rules
        if classify(path, "org" if rules.repo == RULES_REPO else "repo") or path == SETTINGS_FILE:
            return True
        here = f"{rules.org}/{rules.repo}"
        for file in rules.files:
            if file.repository == here and file.status != "not_found":
                entry = (await self.tree.resolve(file.path)).entry
                if entry and entry.path == path:
                    return True
        return False


def _lines_of(data: bytes) -> set[str]:
    """Give a text's lines, without its frontmatter."""
    lines = with_lf(to_text(data)).split("\n")
    return {line.strip() for line in lines[frontmatter_length(lines) :]} - {""}


def in_line_ends_of(model: bytes, content: bytes) -> bytes:
    """Give `content`, which has LF line ends, those of an existing file."""
    return content.replace(b"\n", b"\r\n") if b"\r\n" in model else content
