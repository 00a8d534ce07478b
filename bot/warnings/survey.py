"""Finds all that agents read in a tree: the files they know by name, and where those lead."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.base.fingerprints import stamp
from bot.forge.models import Repo
from bot.forge.tree import MAX_FILE_BYTES, Entry, Tree
from bot.rulebook.model import CachedRepo, repo_config, scope_of
from bot.rules.agent_files import AgentFiles, Role, find_imports, folded
from bot.warnings.agent_settings import SUFFIXES, named_files

REACH_VERSION = 6  # Raise it when the table of agents' files, or what is followed, changes.
MAX_HOPS = 8  # Gemini CLI follows five imports; settings and links may come before and after.

Form = Literal["text", "link", "submodule", "binary", "oversized"]
Reference = tuple[Role, str]  # A path that a file names, and what that makes of the file there.
Imports = dict[str, tuple[Reference, ...] | None]  # By blob and format. None: it is in Git LFS.

_PROSE = ".md"
_ASSETS = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".mp3", ".mp4", ".wav", ".zip", ".gz"),
    *(".pdf", ".docx", ".pptx", ".xlsx", ".ttf", ".otf", ".woff", ".woff2"),
)
# Copilot's and Kiro's `#file:`, and `@{path}` in Gemini CLI's commands, which are TOML.
_INCLUDED = re.compile(r"(?:#(?:\[\[)?file:|@\{)([^\s\]}]{0,999}[^\s\]}.,;:)`])")
_WILDCARD = re.compile(r"[*?\[{]")
_LFS_POINTER = re.compile(rb"\s*version \S+\s.*\boid sha256:", re.DOTALL)

BASE_ALLOWANCE = 8  # The base may read this many times as much as a pull request.


@dataclass(frozen=True)
class Reached:
    entry: Entry
    role: Role
    read_as: str  # The path that an agent opens, which differs behind a link.
    imported_by: str | None = None  # Or the settings that name it.
    hops: int = 0

    @property
    def form(self) -> Form:
        if self.entry.is_submodule:
            return "submodule"
        is_asset = all(path.lower().endswith(_ASSETS) for path in (self.entry.path, self.read_as))
        if is_asset and self.role in (Role.SKILL, Role.WATCHED) and self.entry.is_file:
            return "binary"
        if self.entry.size > MAX_FILE_BYTES:
            return "oversized"
        return "link" if self.entry.is_link else "text"

    @property
    def is_read(self) -> bool:
        return self.form in ("text", "link")

    async def content(self, tree: Tree) -> bytes:
        return await tree.read(self.entry) if self.is_read else b""

    @property
    def format(self) -> str | None:
        """Give the suffix of the format in which the file can name others, if it can."""
        name = posixpath.basename(folded(self.read_as))
        suffix = posixpath.splitext(name)[1]
        if not self.entry.is_file or self.entry.size > MAX_FILE_BYTES:
            return None
        if self.role == Role.COMMANDS and suffix in SUFFIXES:
            return None if name == "package.json" else suffix  # Its scripts name the project.
        is_prompt = self.role >= Role.SKILL and suffix in (_PROSE, ".toml")
        return _PROSE if is_prompt or self.role == Role.INSTRUCTIONS else None


@dataclass
class Reach:
    files: dict[str, Reached] = field(default_factory=dict)  # By their real paths.
    opened: dict[str, Entry] = field(default_factory=dict)  # By the paths that agents open.
    broken_links: dict[str, str] = field(default_factory=dict)  # Why each leads nowhere.
    sought: set[str] = field(default_factory=set)  # The paths that imports and settings name.
    imports: Imports = field(default_factory=dict)  # What the files name, for the next reading.
    stamp: str = ""  # Changes with the files, and with any link in the tree.

    @property
    def is_partial(self) -> bool:
        """Whether some files could not be read, so that nobody knows what they import."""
        entries = (file.entry for file in self.files.values())
        return None in self.imports.values() or any(entry.is_submodule for entry in entries)


def agent_files_of(repo: Repo, org: CachedRepo | None) -> AgentFiles:
    return AgentFiles(scope=scope_of(repo), watch=repo_config(org, repo).watch)


def named_among(names: AgentFiles, files: Mapping[str, Entry | None]) -> dict[str, Entry]:
    """Pick the files that agents know by name, and all links, as an import may pass any."""
    return {p: e for p, e in files.items() if e and (e.is_link or names.role(p, e.is_file))}


async def reach_of(tree: Tree, names: AgentFiles, named: Iterable[Entry], known: Imports) -> Reach:
    """Follow links, imports and settings. The blobs in `known` are not read again."""
    walk, named = _Walk(tree, names, known), sorted(named, key=lambda entry: entry.path)
    level = [Reached(e, role, e.path) for e in named if (role := names.role(e.path, e.is_file))]
    while level:
        entries = await tree.measured(file.entry for file in level)
        level = [replace(file, entry=entry) for file, entry in zip(level, entries, strict=True)]
        level = [file for file in level if walk.note(file)]
        await walk.read(level)
        level = [further for file in level for further in await walk.onward(file)]
    files = sorted((path, f.entry.sha, int(f.role)) for path, f in walk.reach.files.items())
    return replace(walk.reach, stamp=stamp(files, [(e.path, e.sha) for e in named if e.is_link]))


def is_lfs_pointer(data: bytes) -> bool:
    return len(data) <= 1024 and bool(_LFS_POINTER.match(data))


def _references(data: bytes, format: str) -> tuple[Reference, ...]:
    """List all that a file might name. What names no file in the repository does no harm."""
    found, text = [], to_text(data)
    if format == _PROSE:
        included = _INCLUDED.findall(text)
        found += [(Role.INSTRUCTIONS, path) for path in (*find_imports(data), *included)]
    if format != _PROSE or "hooks" in text:  # Frontmatter can hold hooks too.
        found += named_files(format, text)
    return tuple(dict.fromkeys(found))


def _find_all(files: dict[str, tuple[bytes, str]]) -> Imports:
    return {
        key: None if is_lfs_pointer(data) else _references(data, format)
        for key, (data, format) in files.items()
    }


class _Walk:
    def __init__(self, tree: Tree, names: AgentFiles, known: Imports) -> None:
        self._tree, self._names, self._known = tree, names, dict(known)
        self._seen: set[tuple[str, str, Role]] = set()
        self.reach = Reach()

    def note(self, file: Reached) -> bool:
        """Record a file, and tell whether there is reason to look where it leads."""
        path, reach = file.entry.path, self.reach
        if path not in reach.files or file.role > reach.files[path].role:
            reach.files[path] = file
        if (file.read_as, path, file.role) in self._seen:
            return False
        self._seen.add((file.read_as, path, file.role))
        if file.read_as not in reach.opened or reach.opened[file.read_as].is_link:
            reach.opened[file.read_as] = file.entry
        return file.hops < MAX_HOPS

    async def read(self, files: list[Reached]) -> None:
        """Find what these files name, unless that is known from an earlier reading."""
        formats = {f.entry.sha + format: (f.entry, format) for f in files if (format := f.format)}
        unread = {key: each for key, each in formats.items() if key not in self._known}
        await self._tree.read_ahead(entry for entry, _ in unread.values())
        texts = {key: (await self._tree.read(e), format) for key, (e, format) in unread.items()}
        self._known |= await bounded(_find_all, texts) if texts else {}
        self.reach.imports |= {key: self._known[key] for key in formats}

    async def onward(self, file: Reached) -> list[Reached]:
        if file.entry.is_link:
            return await self._behind(file)
        if not (format := file.format):
            return []
        found = []
        for folder in _starting_folders(file):
            for role, path in self._known[file.entry.sha + format] or ():
                self.reach.sought.add(path)
                is_pattern = format != _PROSE and role != Role.COMMANDS
                paths = await self._expanded(folder, path) if is_pattern else []
                found += [
                    Reached(entry, role, entry.path, file.entry.path, file.hops + 1)
                    for each in (f"{folder}/{path}", *paths)
                    for entry in await self._at(each)
                    if not entry.is_folder
                ]
        return found

    async def _at(self, path: str) -> list[Entry]:
        """Find what Linux, macOS or Windows opens at a path."""
        return [way.entry for way in await self._tree.resolve_all(path, folded) if way.entry]

    async def _behind(self, link: Reached) -> list[Reached]:
        """Find the file behind a link, or what agents read in the folder there."""
        if broken := (await self._tree.resolve(link.entry.path)).broken:
            self.reach.broken_links[link.entry.path] = broken
        targets = await self._at(link.entry.path)
        behind = [replace(link, entry=target, hops=link.hops + 1) for target in targets]
        found = [each for each in behind if not each.entry.is_folder]
        folders = [each for each in behind if each.entry.is_folder]
        while folders:
            folder = folders.pop()
            for name, child in (await self._tree.listing(folder.entry.sha)).items():
                self._tree.spend(steps=1)
                entry, read_as = child.inside(folder.entry.path), f"{folder.read_as}/{name}"
                if role := self._names.role(read_as, entry.is_file):
                    inner = replace(folder, entry=entry, role=role, read_as=read_as)
                    (folders if entry.is_folder else found).append(inner)
        return found

    async def _expanded(self, top: str, pattern: str) -> list[str]:
        """List the paths that a pattern in settings may mean. A folder means its Markdown."""
        # Alternatives become wildcards, which match more. One with a / may be at any depth.
        pattern = re.sub(r"\{[^{}/]*+\}", "*", pattern)
        glob = re.sub(r"[^/{]*+\{[^{}/]*+/.*", "**", pattern).split("/")
        start = next((n for n, name in enumerate(glob) if _WILDCARD.search(name)), len(glob))
        ahead = [
            (entry, tuple(map(folded, glob[start:] or ["**", "*.md"])))
            for entry in await self._at("/".join([top, *glob[:start]]))
        ]
        paths, seen = [], set()
        while ahead:
            entry, rest = ahead.pop()
            if (entry.path, rest) in seen:
                continue
            seen.add((entry.path, rest))
            if entry.is_link and rest:
                ahead += [(e, rest) for e in await self._at(entry.path) if not e.is_file]
            if entry.is_submodule or (rest in ((), ("**",)) and not entry.is_folder):
                paths.append(entry.path)
            elif rest and entry.is_folder:
                ahead += [(entry, rest[1:])] if rest[0] == "**" else []
                listing = await self._tree.listing(entry.sha)
                self._tree.spend(steps=1 + len(listing) // 10)
                for name, child in listing.items():
                    if rest[0] == "**" and (not child.is_file or rest == ("**",)):
                        ahead.append((child.inside(entry.path), rest))
                    elif rest[0] != "**" and fnmatchcase(folded(name), rest[0]):
                        ahead.append((child.inside(entry.path), rest[1:]))
        return paths


def _starting_folders(file: Reached) -> list[str]:
    """Agents differ: a path starts at the file, at a link to it, or at the project's root."""
    folders = {posixpath.dirname(file.entry.path), posixpath.dirname(file.read_as)}
    project, in_agent_folder, _ = f"/{posixpath.dirname(file.read_as)}".partition("/.")
    return sorted(folders | {project.lstrip("/")} if in_agent_folder else folders)
