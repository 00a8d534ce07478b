"""A tree of files, on the forge or on disk, read only as far as it is asked for."""

import asyncio
import base64
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from bot.base.bounded import TooCostly
from bot.forge.client import Forge, ForgeError, repo_route
from bot.forge.models import Model, Repo

PAGE_SIZE = 1000
MAX_FILE_BYTES = 1024 * 1024
MAX_WALK = 20_000  # Files and folders below one folder that is listed whole.
MAX_IN_FOLDER = 100_000
MAX_LINK_HOPS = 8
MAX_LINK_BYTES = 4096
AT_ONCE = 4  # Half of the forge's slots.
UNKNOWN_SIZE = -1  # In a clone's listing. `Tree.measured` gives the real one.

FILE, LINK, FOLDER, SUBMODULE = "100644", "120000", "040000", "160000"


class Entry(Model):
    path: str  # Only the name in a `listing`; everywhere else, the path from the root.
    mode: str
    type: str
    sha: str
    size: int = 0

    @property
    def is_folder(self) -> bool:
        return self.type == "tree"

    @property
    def is_link(self) -> bool:
        return self.mode == LINK

    @property
    def is_file(self) -> bool:
        return self.type == "blob" and not self.is_link

    @property
    def is_submodule(self) -> bool:
        return self.type == "commit"

    def inside(self, folder: str) -> Self:
        return self.model_copy(update={"path": posixpath.join(folder, self.path)})


Listings = dict[str, dict[str, Entry]]  # By the folder's sha, then by name.


def same(one: Entry | None, other: Entry | None) -> bool:
    """Tell whether both hold the same thing, wherever they stand and whether executable or not."""
    if one is None or other is None:
        return one is other
    return one.sha == other.sha and one.is_link == other.is_link


@dataclass(frozen=True)
class Resolved:
    entry: Entry | None  # None when nothing is there. A path into a submodule ends at it.
    links: tuple[str, ...] = ()  # The symbolic links that led there.
    broken: str | None = None  # Why a link leads nowhere: it dangles, loops or leaves the tree.


@dataclass(frozen=True)
class Found:
    entry: Entry
    data: bytes


@dataclass(frozen=True)
class Unusable:
    """Something is at the path, but no file that can be read."""

    code: Literal["broken-link", "not-a-file", "too-large", "unreadable"]
    reason: str
    entry: Entry | None = None


class TreeTooLarge(TooCostly):
    """Past a limit such as "more than 20,000 files and folders"."""


@dataclass
class Allowance:
    """What a reading may cost as a whole, since anyone can push a commit that is endless."""

    times: int = 1
    steps: int = 0
    calls: int = 0
    size: int = 0

    def spend(self, steps: int, calls: int, size: int) -> None:
        self.steps, self.calls, self.size = self.steps + steps, self.calls + calls, self.size + size
        if self.steps > (most := 200_000 * self.times):
            raise TreeTooLarge(f"more than {most:,} files, links and imports")
        if self.calls > (most := 1000 * self.times):
            raise TreeTooLarge(f"more than {most:,} folders and rule files to read")
        if self.size > (most := 8 * MAX_FILE_BYTES * self.times):
            raise TreeTooLarge(f"more than {most >> 20} MiB of rule files")


class Tree(ABC):
    sha: str  # Of the commit, which also names its root folder.
    allowance: Allowance | None = None

    @abstractmethod
    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        """List a folder by name. `deep` says that its subfolders will be asked for too."""

    @abstractmethod
    async def read(self, entry: Entry) -> bytes:
        """Read a file, or a link's target. Check `entry.size` first, or use `read_file`."""

    def spend(self, steps: int = 0, calls: int = 0, size: int = 0) -> None:
        """Count work against the allowance, if there is one. Raises `TreeTooLarge`."""
        if self.allowance:
            self.allowance.spend(steps, calls, size)

    async def read_ahead(self, entries: Iterable[Entry]) -> None:
        """Prepare for a `read` of each entry, where that is faster than one after the other."""
        return

    async def measured(self, entries: Iterable[Entry]) -> list[Entry]:
        """Give the entries with their sizes, for which a clone has to fetch the files."""
        return list(entries)

    async def read_file(self, path: str, limit: int = MAX_FILE_BYTES) -> Found | Unusable | None:
        """Read what a program would open at this path. None means that nothing is there."""
        entry = await self.find_file(path, limit)
        if not isinstance(entry, Entry):
            return entry
        try:
            return Found(entry, await self.read(entry))
        except OSError as error:
            return Unusable("unreadable", f"the file can't be read: {error.strerror}", entry)

    async def bytes_at(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        """Read a file, taking one that is absent or unusable for empty."""
        file = await self.read_file(path, limit)
        return file.data if isinstance(file, Found) else b""

    async def find_file(self, path: str, limit: int = MAX_FILE_BYTES) -> Entry | Unusable | None:
        """Find the file that `read_file` would read."""
        resolved = await self.resolve(path)
        entry = resolved.entry
        if resolved.broken:
            return Unusable("broken-link", resolved.broken)
        if entry and entry.is_submodule and path.startswith(f"{entry.path}/"):
            return None  # Whatever the submodule holds is not this tree's.
        if entry and not entry.is_file:
            return Unusable("not-a-file", "this is a folder or a submodule, not a file", entry)
        if entry and (entry := (await self.measured([entry]))[0]).size > limit:
            most = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
            reason = f"the file has {entry.size:,} bytes; the limit is {most}"
            return Unusable("too-large", reason, entry)
        return entry

    async def folder(self, path: str) -> dict[str, Entry]:
        """List by name the folder that a path leads to. Without one, the result is empty."""
        found = (await self.resolve(path)).entry
        if not (found and found.is_folder):
            return {}
        return {n: entry.inside(found.path) for n, entry in (await self.listing(found.sha)).items()}

    async def files(self, folder: str = "") -> dict[str, Entry]:
        """List all files, links and submodules below a folder, by their real paths."""
        found = (await self.resolve(folder)).entry
        if not (found and found.is_folder):
            return {}
        below = await self._differences(self, found.path, None, found.sha)
        return {path: entry for path, entry in sorted(below.items()) if entry}

    async def diff(self, new: "Tree") -> dict[str, Entry | None]:
        """Find the files, links and submodules that differ, each with what `new` has there.

        The forge's own list of changed files can omit some.
        """
        return {} if self.sha == new.sha else await self._differences(new, "", self.sha, new.sha)

    async def entry(self, path: str) -> Entry | None:
        """Find what is at exactly this path, without following a link."""
        found = self._root()
        for name in filter(None, path.split("/")):
            child = (await self.listing(found.sha)).get(name) if found.is_folder else None
            if child is None:
                return None
            found = child
        return found.model_copy(update={"path": path})

    async def resolve(self, path: str) -> Resolved:
        """Find what a program on Linux finds at this path, through links to files and folders."""
        return (await self.resolve_all(path))[0]

    async def resolve_all(
        self, path: str, fold: Callable[[str], str] | None = None
    ) -> list[Resolved]:
        """Resolve a path in every way that is open where names with an equal `fold` are one."""
        results = []
        # A way has the entries passed, the links followed, and each name still to take with the
        # link whose target it is a part of.
        ways: _Ways = [([self._root()], (), [(name, "") for name in path.split("/")])]
        while ways:
            trail, links, ahead = ways.pop()
            here = trail[-1]
            if here.is_submodule or not ahead:
                results.append(Resolved(here, links))
                continue
            (name, link), *ahead = ahead
            if name == ".." and len(trail) == 1:
                results.append(_broken(links, f"{link or path} points outside the repository"))
            elif name in ("", ".", ".."):
                ways.append((trail[:-1] if name == ".." else trail, links, ahead))
            elif not (children := await self._children(here, name, fold)):
                why = f"{link} is a symbolic link to nothing" if link else None
                results.append(Resolved(None, links, why))
            else:
                for child in children:
                    followed = (*links, child.path)
                    if not child.is_link:
                        ways.append(([*trail, child], links, ahead))
                    elif len(followed) > MAX_LINK_HOPS:
                        results.append(_broken(links, f"{links[0]} is a symbolic link that loops"))
                    elif (await self.measured([child]))[0].size > MAX_LINK_BYTES:
                        why = f"{child.path} is a symbolic link to nothing"
                        results.append(_broken(followed, why))
                    elif (target := await self.read(child)).startswith(b"/"):
                        why = f"{child.path} points outside the repository"
                        results.append(_broken(followed, why))
                    else:
                        names = target.decode(errors="replace").split("/")
                        self.spend(steps=len(names) // 10)
                        ways.append((trail, followed, [(n, child.path) for n in names] + ahead))
        return results

    async def _children(
        self, folder: Entry, name: str, fold: Callable[[str], str] | None
    ) -> list[Entry]:
        listing = await self.listing(folder.sha) if folder.is_folder else {}
        if fold is None:
            return [listing[name].inside(folder.path)] if name in listing else []
        self.spend(steps=len(listing) // 50)
        wanted = fold(name)
        return [entry.inside(folder.path) for n, entry in listing.items() if fold(n) == wanted]

    def _root(self) -> Entry:
        return Entry(path="", mode=FOLDER, type="tree", sha=self.sha)

    async def _differences(
        self, new: "Tree", top: str, old_sha: str | None, sha: str
    ) -> dict[str, Entry | None]:
        async def listed(tree: Tree, sha: str | None, deep: bool) -> dict[str, Entry]:
            return await tree.listing(sha, deep) if sha else {}

        changed: dict[str, Entry | None] = {}
        ahead: list[tuple[str, str | None, str | None]] = [(top, old_sha, sha)]
        while ahead:
            folder, one, other = ahead.pop()
            deep = not (one and other)
            before, after = await asyncio.gather(listed(self, one, deep), listed(new, other, deep))
            for name in sorted(before.keys() | after.keys()):
                was, now = before.get(name), after.get(name)
                if was and now and (was.sha, was.mode) == (now.sha, now.mode):
                    continue
                path = posixpath.join(folder, name)
                self.spend(steps=1 + len(path) // 200)
                if _folder_sha(was) or _folder_sha(now):
                    ahead.append((path, _folder_sha(was), _folder_sha(now)))
                if now and not now.is_folder:
                    changed[path] = now.inside(folder)
                elif was and not was.is_folder:
                    changed[path] = None
        return changed


_Ways = list[tuple[list[Entry], tuple[str, ...], list[tuple[str, str]]]]


def _broken(links: tuple[str, ...], why: str) -> Resolved:
    return Resolved(None, links, why)


def _folder_sha(entry: Entry | None) -> str | None:
    return entry.sha if entry and entry.is_folder else None


class DiskTree(Tree):
    """A folder on disk. Its paths stand in for shas, so it cannot tell whether a file changed."""

    def __init__(self, root: Path) -> None:
        self.sha = str(root)

    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        # Listed rather than probed, because the forge minds letter case where a disk may not.
        with suppress(OSError), os.scandir(sha) as found:
            return {each.name: _on_disk(each) for each in found if each.name != ".git"}
        return {}

    async def read(self, entry: Entry) -> bytes:
        path = Path(entry.sha)
        return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()


def _on_disk(found: os.DirEntry[str]) -> Entry:
    if found.is_symlink() or found.is_file():
        mode, kind = LINK if found.is_symlink() else FILE, "blob"
    elif found.is_dir() and not os.path.lexists(Path(found, ".git")):
        mode, kind = FOLDER, "tree"
    else:
        mode, kind = SUBMODULE, "commit"
    size = found.stat(follow_symlinks=False).st_size
    return Entry.model_construct(path=found.name, mode=mode, type=kind, sha=found.path, size=size)


class _TreePage(Model):
    tree: list[Entry] | None = None
    total_count: int


class _Blob(Model):
    size: int = 0
    content: str | None = None


class ForgeTree(Tree):
    """The files of one commit. Folders never change, so `known` ones of others save calls."""

    def __init__(
        self,
        forge: Forge,
        repo: Repo,
        sha: str,
        known: Listings | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        self.forge, self.repo, self.sha, self.allowance = forge, repo, sha, allowance
        self.listings: Listings = {}  # Those that this tree was asked for.
        self.known: Listings = dict(known or {})
        self.blobs: dict[str, bytes] = {}

    def at(self, sha: str) -> Self:
        """Give the tree of another commit, which shares what was read and the allowance."""
        other = copy(self)
        other.sha, other.listings = sha, {}
        return other

    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        self.spend(steps=1)
        if sha not in self.known or (deep and self._lacks_subfolders(sha)):
            await self._list(sha, deep)
        self.listings[sha] = self.known[sha]
        return self.known[sha]

    async def read(self, entry: Entry) -> bytes:
        if entry.sha not in self.blobs:
            self.spend(calls=1, size=entry.size)
            blob = await self.forge.get(_Blob, repo_route(self.repo, "git", "blobs", entry.sha))
            if blob.size and not blob.content:
                raise ForgeError(f"The forge withholds {entry.path} because of its size.")
            self.blobs[entry.sha] = base64.b64decode(blob.content or "")
        return self.blobs[entry.sha]

    async def read_ahead(self, entries: Iterable[Entry]) -> None:
        waiting = list({e.sha: e for e in entries if e.sha not in self.blobs}.values())
        for start in range(0, len(waiting), AT_ONCE):
            await asyncio.gather(*map(self.read, waiting[start : start + AT_ONCE]))

    def _lacks_subfolders(self, sha: str) -> bool:
        return any(e.is_folder and e.sha not in self.known for e in self.known[sha].values())

    async def _list(self, sha: str, deep: bool) -> None:
        limit = MAX_WALK if deep else MAX_IN_FOLDER
        route = repo_route(self.repo, "git", "trees", sha)
        query = {"recursive": str(deep).lower(), "per_page": str(PAGE_SIZE)}
        entries: list[Entry] = []
        page, total = 0, 1
        # Not by `truncated`: Forgejo sets it on the last page too.
        while len(entries) < total:
            page += 1
            self.spend(calls=1)
            reply = await self.forge.get(_TreePage, route, page=page, **query)
            if (total := reply.total_count) > limit:
                raise TreeTooLarge(f"more than {limit:,} files and folders")
            if total and not reply.tree:
                raise ForgeError(f"The forge's listing of tree {sha} ends early.")
            self.spend(steps=len(reply.tree or []))
            entries += reply.tree or []
        self.known.update(_by_folder(sha, entries, deep))


def _by_folder(sha: str, entries: list[Entry], deep: bool) -> Listings:
    """Split a listing into one for each folder. Git lists a folder just before its contents."""
    folders: dict[str, dict[str, Entry]] = {"": {}}
    listings = {sha: folders[""]}
    for entry in entries:
        parent, _, name = entry.path.rpartition("/")
        add_entry(folders[parent], entry.model_copy(update={"path": name}))
        if deep and entry.is_folder:
            listings[entry.sha] = folders[entry.path] = {}
    return listings


def add_entry(listing: dict[str, Entry], entry: Entry) -> None:
    # Names that are not UTF-8 reach us alike, and neither may hide the other.
    while entry.path in listing:
        entry = entry.model_copy(update={"path": f"{entry.sha[:10]}-{entry.path}"})
    listing[entry.path] = entry
