"""Finds all that agents read in a tree: the files they know by name, and where those lead.

A branch's survey is remembered, so that a pull request costs few calls.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

from pydantic import Field
from redis.asyncio import Redis

from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.base.fingerprints import stamp
from bot.forge.client import ForgeError, ForgeUnavailable
from bot.forge.models import Repo
from bot.forge.tree import PAGE_SIZE, Entry, Listings, Tree, TreeTooLarge
from bot.rulebook.instructions import top_files
from bot.rulebook.model import CachedRepo, repo_config, scope_of
from bot.rulebook.store import load_listings
from bot.rules.agent_files import AgentFiles, Role, find_imports, folded, kind_of
from bot.rules.model import Value
from bot.rules.parse import MAX_FILE_BYTES
from bot.warnings.agent_settings import SUFFIXES, named_files
from bot.warnings.checkout import Checkout
from bot.warnings.store import KEPT_SECONDS, survey_key

REACH_VERSION = 5  # Raise it when the table of agents' files, or what is followed, changes.
MAX_HOPS = 8  # Gemini CLI follows five imports; settings and links may come before and after.

Reference = tuple[Role, str]  # A path that a file names, and what that makes of the file there.
Imports = dict[str, dict[str, tuple[Reference, ...]]]  # By blob, then by the format it is read in.

_PROSE = ".md"
# Copilot's and Kiro's `#file:`, and `@{path}` in Gemini CLI's commands, which are TOML.
_INCLUDED = re.compile(r"(?:#(?:\[\[)?file:|@\{)([^\s\]}]{0,999}[^\s\]}.,;:)`])")
_WILDCARD = re.compile(r"[*?\[{]")

BASE_ALLOWANCE = 8  # The base may read this many times as much as a pull request.


@dataclass(frozen=True)
class Reached:
    entry: Entry
    role: Role
    read_as: str  # The path that an agent opens, which differs behind a link.
    imported_by: str | None = None  # Or the settings that name it.
    hops: int = 0
    is_other_spelling: bool = False  # Only macOS or Windows finds it by the name that leads here.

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
    importers: dict[str, set[str]] = field(default_factory=dict)  # Real paths on both sides.

    def roots(self, path: str) -> list[tuple[str, bool]]:
        """List the names by which agents come to a file, each with whether it is that file."""
        ahead, seen, found = [path], {path}, []
        for each in ahead:
            found += [(name, each == path) for name in self._names.get(each, ())]
            further = sorted(self.importers.get(each, set()) - seen)
            seen.update(further)
            ahead += further
        return found

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, entry in self.opened.items():
            if kind_of(name):
                names.setdefault(entry.path, []).append(name)
        return names


def known_by_name(names: AgentFiles, entries: Iterable[Entry]) -> list[Reached]:
    return [
        Reached(entry, role, entry.path)
        for entry in sorted(entries, key=lambda entry: entry.path)
        if (role := names.role(entry.path, entry.is_file))
    ]


async def reach_of(
    tree: Tree, names: AgentFiles, named: Iterable[Entry], imports: Imports
) -> Reach:
    """Follow links, imports and settings. `imports` saves reading its blobs, and gains others."""
    walk = _Walk(tree, names, imports)
    level = known_by_name(names, named)
    while level:
        entries = await tree.measured(file.entry for file in level)
        level = [replace(file, entry=entry) for file, entry in zip(level, entries, strict=True)]
        level = [file for file in level if walk.note(file)]
        await walk.read(level)
        level = [further for file in level for further in await walk.onward(file)]
    return walk.reach


def find_references(data: bytes, format: str) -> tuple[Reference, ...]:
    """List all that a file might name. What names no file in the repository does no harm."""
    found, text = [], to_text(data)
    if format == _PROSE:
        included = _INCLUDED.findall(text)
        found += [(Role.INSTRUCTIONS, path) for path in (*find_imports(data), *included)]
    if format != _PROSE or "hooks" in text:  # Frontmatter can hold hooks too.
        found += named_files(format, text)
    return tuple(dict.fromkeys(found))


def _find_all(files: list[tuple[bytes, str]]) -> list[tuple[Reference, ...]]:
    return [find_references(data, format) for data, format in files]


class _Walk:
    def __init__(self, tree: Tree, names: AgentFiles, imports: Imports) -> None:
        self._tree, self._names, self._imports = tree, names, imports
        self._seen: set[tuple[str, str, Role]] = set()
        self.reach = Reach()

    def note(self, file: Reached) -> bool:
        """Record a file, and tell whether there is reason to look where it leads."""
        path, reach = file.entry.path, self.reach
        if file.imported_by:
            reach.importers.setdefault(path, set()).add(file.imported_by)
        known = reach.files.get(path)
        is_plainer = known and known.is_other_spelling and not file.is_other_spelling
        if known is None or file.role > known.role or (file.role == known.role and is_plainer):
            reach.files[path] = file
        if (file.read_as, path, file.role) in self._seen:
            return False
        self._seen.add((file.read_as, path, file.role))
        if file.read_as not in reach.opened or reach.opened[file.read_as].is_link:
            reach.opened[file.read_as] = file.entry
        return file.hops < MAX_HOPS

    async def read(self, files: list[Reached]) -> None:
        """Find what these files name, unless that is known from an earlier reading."""
        unread = {
            (file.entry.sha, format): file.entry
            for file in files
            if (format := file.format) and format not in self._imports.get(file.entry.sha, ())
        }
        await self._tree.read_ahead(unread.values())
        texts = [(await self._tree.read(entry), format) for (_, format), entry in unread.items()]
        found = await bounded(_find_all, texts) if texts else []
        for (sha, format), references in zip(unread, found, strict=True):
            self._imports[sha] = self._imports.get(sha, {}) | {format: references}

    async def onward(self, file: Reached) -> list[Reached]:
        if file.entry.is_link or (file.entry.is_submodule and not file.hops):
            return await self._behind(file)
        if not (format := file.format):
            return []
        found = []
        for folder in _starting_folders(file):
            for role, path in self._imports[file.entry.sha][format]:
                is_pattern = format != _PROSE and role != Role.COMMANDS
                for name in (
                    await self._expanded(folder, path) if is_pattern else [f"{folder}/{path}"]
                ):
                    found += [
                        Reached(entry, role, entry.path, file.entry.path, file.hops + 1, is_other)
                        for entry, is_other in await self._at(name)
                        if not entry.is_folder
                    ]
        return found

    async def _at(self, path: str) -> list[tuple[Entry, bool]]:
        """Find what any system opens at a path, each with whether Linux would not."""
        found = [way.entry for way in await self._tree.resolve_all(path, folded) if way.entry]
        exact = (await self._tree.resolve(path)).entry if found else None
        return sorted(((entry, entry != exact) for entry in found), key=lambda each: each[1])

    async def _behind(self, link: Reached) -> list[Reached]:
        """Find the file behind a link, or what agents read in a folder or submodule there."""
        if broken := (await self._tree.resolve(link.entry.path)).broken:
            self.reach.broken_links[link.entry.path] = broken
        found, folders = [], []
        for target, is_other in await self._at(link.entry.path):
            behind = replace(link, entry=target, hops=link.hops + 1, is_other_spelling=is_other)
            if target.is_folder:
                folders.append(behind)
            elif target.path != link.entry.path:
                found.append(behind)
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
        glob = re.sub(r"[^/{]*+\{[^{}/]*+/.*", "**", re.sub(r"\{[^{}/]*+\}", "*", pattern)).split(
            "/"
        )
        start = next((n for n, name in enumerate(glob) if _WILDCARD.search(name)), len(glob))
        plain = f"{top}/{pattern}"
        ahead = [
            (entry, tuple(map(folded, glob[start:] or ["**", "*.md"])))
            for entry, _ in await self._at("/".join([top, *glob[:start]]))
        ]
        paths, seen = [plain], set()
        while ahead:
            entry, rest = ahead.pop()
            if (entry.path, rest) in seen:
                continue
            seen.add((entry.path, rest))
            if entry.is_submodule or (entry.is_link and rest):
                inside = await self._at(entry.path)
                ahead += [(found, rest) for found, _ in inside if found.is_folder]
                paths += [found.path for found, _ in inside if found.is_submodule]
            if rest in ((), ("**",)) and not entry.is_folder:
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


class BaseSurvey(Value):
    commit: str
    names: AgentFiles
    named: dict[str, Entry]
    large_folders: frozenset[str] | None  # None: the repository is too large to list.
    # What following the links and imports had to read.
    imports: Imports = Field(default_factory=dict)
    link_targets: dict[str, str] = Field(default_factory=dict)
    listings: Listings = Field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.large_folders is not None

    def is_large(self, folder: str) -> bool:
        return self.large_folders is None or folder in self.large_folders


@dataclass(frozen=True)
class Surveyed:
    """A branch's head, and what agents read there."""

    tree: Checkout
    survey: BaseSurvey
    reach: Reach
    links: dict[str, Entry]  # All that lead to those files, by path.
    sought: frozenset[str]  # The paths that links, imports and settings name.
    imports: Imports  # Grows as other commits are read.

    @property
    def stamp(self) -> str:
        """Hash what agents read, and all that leads there."""
        files = {path: (file.entry.sha, int(file.role)) for path, file in self.reach.files.items()}
        links = {path: link.sha for path, link in self.links.items()}
        return stamp(REACH_VERSION, sorted(files.items()), sorted(links.items()))

    def is_rule_file(self, path: str) -> bool:
        return path in self.reach.files or self.survey.names.role(path) is not None


def agent_files_of(repo: Repo, org: CachedRepo | None) -> AgentFiles:
    return AgentFiles(scope=scope_of(repo), watch=repo_config(org, repo).watch)


async def survey_branch(redis: Redis, tree: Checkout, branch: str, names: AgentFiles) -> Surveyed:
    """Survey a commit, starting from the last survey of its branch. Raises `TreeTooLarge`."""
    key = survey_key(tree.repo.id, f"{stamp(REACH_VERSION)}:{branch}")
    stored = await redis.getex(key, ex=KEPT_SECONDS)
    earlier = BaseSurvey.model_validate_json(stored) if stored else None
    synced = await load_listings(redis, tree.repo.id) if branch == tree.repo.default_branch else {}
    tree.known.update((earlier.listings if earlier else {}) | synced)
    surveyed = await survey_tree(tree, names, earlier)
    survey = surveyed.survey.model_copy(update={"listings": surveyed.survey.listings | synced})
    if survey != earlier:
        await redis.set(key, survey.model_dump_json(), ex=KEPT_SECONDS)
    return surveyed


async def survey_tree(
    tree: Checkout, names: AgentFiles, earlier: BaseSurvey | None = None
) -> Surveyed:
    survey, imports = None, dict(earlier.imports if earlier else {})
    if earlier and earlier.names == names:
        tree.blobs.update({sha: target.encode() for sha, target in earlier.link_targets.items()})
        survey = await _moved_on(tree, earlier)
    survey = survey or await _from_scratch(tree, names)

    walked = tree.at(tree.sha)  # It notes what the next reading of this commit needs.
    await walked.listing(tree.sha)
    tree.allowance.renew(BASE_ALLOWANCE)
    reach = await reach_of(walked, names, survey.named.values(), imports)
    for path in (*reach.files, *walked.followed):
        await walked.entry(path)  # Its folders are kept, and other commits share most of them.
    tree.allowance.renew()

    blobs = {file.entry.sha for file in reach.files.values()} - tree.unread.keys()
    links = walked.followed
    read = {
        "imports": {sha: imports[sha] for sha in blobs & imports.keys()},
        "link_targets": {e.sha: tree.blobs[e.sha].decode(errors="replace") for e in links.values()},
        "listings": walked.listings,
    }
    sought = frozenset(walked.sought)
    return Surveyed(tree, survey.model_copy(update=read), reach, links, sought, imports)


def named_among(names: AgentFiles, files: Mapping[str, Entry | None]) -> dict[str, Entry]:
    return {path: e for path, e in files.items() if e and names.role(path, e.is_file)}


async def _moved_on(tree: Checkout, earlier: BaseSurvey) -> BaseSurvey | None:
    """Follow the branch. None when the way is too long, or the earlier commit is gone."""
    try:
        # Both roots are known, so a change at the top costs no call.
        changed = await tree.at(earlier.commit).diff(tree, lambda f: not f or earlier.is_large(f))
    except ForgeUnavailable:
        raise
    except (TreeTooLarge, ForgeError):
        tree.allowance.renew()
        return None
    if len(changed) > PAGE_SIZE:
        return None  # Other folders may be large now.
    kept = {path: entry for path, entry in earlier.named.items() if path not in changed}
    named = kept | await bounded(named_among, earlier.names, changed)
    return earlier.model_copy(update={"commit": tree.sha, "named": named})


async def _from_scratch(tree: Checkout, names: AgentFiles) -> BaseSurvey:
    with suppress(TreeTooLarge):
        files = await tree.files()
        named, large = await bounded(named_among, names, files), _large_folders(list(files))
        return BaseSurvey(commit=tree.sha, names=names, named=named, large_folders=large)
    # Only the top and the agents' own folders. A deeper file is still seen when it changes.
    tree.allowance.renew()
    named = await bounded(named_among, names, await top_files(tree, names))
    return BaseSurvey(commit=tree.sha, names=names, named=named, large_folders=None)


def _large_folders(files: list[str]) -> frozenset[str]:
    """Find those whose files and subfolders take more than one page to list."""
    everything = {*files, *(folder for path in files for folder in folders_above(path))}
    sizes = Counter(folder for path in everything if path for folder in folders_above(path))
    return frozenset(folder for folder, size in sizes.items() if size > PAGE_SIZE)


def folders_above(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(len(names))]
