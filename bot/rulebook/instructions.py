"""A repository's own instructions for agents, read where they are and kept in Redis.

The look at each default branch stores them, from the files that it reads anyway.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import Field
from redis.asyncio import Redis

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.fingerprints import fingerprint, stamp
from bot.forge.ignored import Ignored
from bot.forge.tree import DiskTree, Entry, ForgeTree, Tree, TreeTooLarge, Unusable
from bot.rulebook.model import CachedRepo
from bot.rulebook.skills import ListedSkill, listed_skills
from bot.rules.agent_files import AgentFiles, Role
from bot.rules.agent_scopes import home_of
from bot.rules.instruction_files import (
    MARKDOWN,
    InstructionFile,
    is_deployed,
    is_instruction_file,
    read_instruction_file,
    why_not_loaded,
)
from bot.rules.instructions import Instruction
from bot.rules.model import Value
from bot.services import Services
from bot.store.records import org_records

MAX_FILES = 500
MAX_BYTES = 4 * 1024 * 1024
MAX_SECONDS = 30  # Of processor time, for all files together.
MAX_IMPORT_HOPS = 4  # As in Claude Code.
TOO_LARGE = "the repository is too large to list, so files below its top were not looked for"

_NAMES = AgentFiles(scope="repo")
_FOR_PEOPLE = ("readme", "contributing", "changelog")


class LeftOut(Value):
    path: str  # Empty for the repository as a whole.
    reason: str  # May quote the file.
    is_unread: bool = False  # It may hold rules. Otherwise agents do not follow it by themselves.

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


class Instructions(Value):
    commit: str = ""
    rules: tuple[Instruction, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    skills: dict[str, ListedSkill] = Field(default_factory=dict)
    # What they were read from: a stamp of the files that agents know by name, and each import.
    named: str = ""
    imported: dict[str, str] = Field(default_factory=dict)
    nested: tuple[tuple[str, str], ...] = ()  # Path and blob of each such file in a code folder.

    @property
    def unread(self) -> list[LeftOut]:
        """What could not be read. While there is any, `rules` may not be all."""
        return [each for each in self.left_out if each.is_unread]

    @property
    def version(self) -> str:
        """Changes with the instructions, and not with other commits or the bot's own text."""
        rules = [(r.id, r.title, r.body, r.paths, r.is_generated) for r in self.rules]
        return fingerprint(rules, [each.path for each in self.unread], self.nested)


instruction_records = org_records("instructions:{}", Instructions)


async def stored_instructions(redis: Redis, repos: Sequence[CachedRepo]) -> dict[int, Instructions]:
    """Load what was last read of one organisation's repositories. A missing id is not read yet."""
    ids = [cached.repo.id for cached in repos]
    return await instruction_records(redis, repos[0].repo.org).load(ids) if repos else {}


async def instructions_of(services: Services, cached: CachedRepo) -> Instructions:
    """Give those at the cached commit, from the forge if Redis lacks them. A failed read raises."""
    commit = cached.layer.commit or ""
    stored = await instruction_records(services.redis, cached.repo.org).get(cached.repo.id)
    if stored and stored.commit == commit:
        return stored
    if not commit:
        return Instructions()
    return await find_instructions(ForgeTree(services.forge, cached.repo, commit), stored)


async def find_instructions(tree: Tree, earlier: Instructions | None = None) -> Instructions:
    """List a whole tree, and read its instructions. On disk, what git ignores is left out."""
    return await read_instructions(tree, *await list_files(tree, _NAMES), earlier)


async def list_files(tree: Tree, names: AgentFiles) -> tuple[dict[str, Entry], bool]:
    """Also says whether they are all. Of too large a tree, it lists the top and agents' folders."""
    with suppress(TreeTooLarge):
        return await tree.files(), True
    files = {}
    for name, entry in (await tree.folder("")).items():
        if not entry.is_folder:
            files[name] = entry
        elif names.role(name, is_file=False):
            files |= await tree.files(name)
    return files, False


async def read_instructions(
    tree: Tree, entries: Mapping[str, Entry], is_whole: bool, earlier: Instructions | None = None
) -> Instructions:
    """Read the instructions among these entries and their imports, unless `earlier` has them."""
    reader = _Reader(tree)
    if not is_whole:
        reader.leave_out("", TOO_LARGE, is_unread=True)
    level = await reader.open_named(entries)
    skills = await listed_skills(tree, entries.values(), earlier.skills if earlier else {})
    named = stamp(level, reader.left_out)
    if earlier and earlier.named == named and not earlier.unread:
        imported = {name: stamp(await tree.find_file(name)) for name in earlier.imported}
        if imported == earlier.imported:
            return earlier.model_copy(update={"commit": tree.sha, "skills": skills})
    nested = tuple((f.name, f.entry.sha) for f in level if "/" in f.name and f.name[0] != ".")
    with allowance(tree.sha, MAX_SECONDS):
        for _ in range(MAX_IMPORT_HOPS + 1):
            await tree.read_ahead(file.entry for file in level)
            level = [further for file in level for further in await reader.read(file)]
    used = {rule.path for rule in reader.rules.values()}
    return Instructions(
        commit=tree.sha,
        rules=tuple(reader.rules.values()),
        left_out=tuple(each for path, each in sorted(reader.left_out.items()) if path not in used),
        named=named,
        imported=reader.imported,
        nested=nested,
        skills=skills,
    )


class _Opened(NamedTuple):
    name: str  # The path that an agent opens. Empty for an import, which has no format of its own.
    entry: Entry
    is_generated: bool = False
    paths: tuple[str, ...] = ()  # Of an import: the scope of the file that imports it.


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._ignored = tree, Ignored(tree) if isinstance(tree, DiskTree) else None
        self._sizes: dict[str, int] = {}
        self._done: set[_Opened] = set()
        self.rules: dict[str, Instruction] = {}
        self.imported: dict[str, str] = {}
        self.left_out: dict[str, LeftOut] = {}

    def leave_out(self, path: str, reason: str, is_unread: bool = False) -> None:
        self.left_out[path] = LeftOut(path=path, reason=reason, is_unread=is_unread)

    async def open_named(self, entries: Mapping[str, Entry]) -> list[_Opened]:
        names = [*entries, *await self._in_linked_folders(entries.values())]
        skills = tuple(n.removesuffix("SKILL.md") for n in names if n.endswith("/SKILL.md"))
        top_names = {name.partition("/")[0] for name in names}
        found = []
        # The top comes first, so that a limit leaves out the files that matter least.
        for name in sorted(filter(is_instruction_file, names), key=_widest_first):
            if reason := why_not_loaded(name, skills):
                if not await self._is_ignored(name):
                    self.leave_out(name, reason)
            elif entry := await self._open(name):
                found.append(_Opened(name, entry, is_deployed(name, top_names)))
        return found

    async def read(self, opened: _Opened) -> list[_Opened]:
        """Take in a file's rules, and open what it imports."""
        if opened in self._done:
            return []
        self._done.add(opened)
        path, found = opened.entry.path, []
        try:
            data = await self._tree.read(opened.entry)
            file = await bounded(read_instruction_file, opened.name, path, data)
        except (TooCostly, OSError) as error:
            file = InstructionFile(why_left_out=str(error), is_unread=True)
        if file.why_left_out:
            self.leave_out(opened.name or path, file.why_left_out, file.is_unread)
        paths = file.paths or opened.paths
        for rule in file.rules:
            both = paths
            if other := self.rules.get(rule.id):  # Agents come to the file in two ways.
                both = tuple(dict.fromkeys(other.paths + paths)) if other.paths and paths else ()
            update = {"paths": both, "is_generated": rule.is_generated or opened.is_generated}
            self.rules[rule.id] = rule.model_copy(update=update)
        for typed in file.imports:
            name = posixpath.normpath(posixpath.join(posixpath.dirname(path), typed))
            stem, suffix = posixpath.splitext(posixpath.basename(name).lower())
            if suffix in MARKDOWN and stem not in _FOR_PEOPLE:
                self.imported[name] = stamp(await self._tree.find_file(name))
                if entry := await self._open(name):
                    found.append(_Opened("", entry, opened.is_generated, paths))
        return found

    async def _in_linked_folders(self, entries: Iterable[Entry]) -> list[str]:
        found = []
        for link in entries:
            if link.is_file or _NAMES.role(link.path, is_file=False) in (None, Role.OURS):
                continue
            target = (await self._tree.resolve(link.path)).entry
            if target and target.is_folder and target.path:
                inside = await self._tree.files(link.path)
                found += [link.path + path.removeprefix(target.path) for path in inside]
        return found

    async def _is_ignored(self, name: str) -> bool:
        return bool(self._ignored and await self._ignored.by(name))

    async def _open(self, name: str) -> Entry | None:
        if await self._is_ignored(name):
            self.leave_out(name, "git ignores it")
            return None
        entry = await self._tree.find_file(name)
        if isinstance(entry, Unusable):
            if not (entry.entry and entry.entry.is_folder):
                self.leave_out(name, entry.reason, is_unread=True)
        elif entry:
            sizes = self._sizes | {entry.path: entry.size}
            if len(sizes) <= MAX_FILES and sum(sizes.values()) <= MAX_BYTES:
                self._sizes = sizes
                return entry
            limit = f"{MAX_FILES} files and {MAX_BYTES >> 20} MiB"
            self.leave_out(name, f"at most {limit} of instructions are read", is_unread=True)
        return None


def _widest_first(path: str) -> tuple[str, int, str]:
    folder, inside = home_of(path)
    return folder, {"agents.md": 0, "claude.md": 1}.get(inside.lower(), 2), inside
