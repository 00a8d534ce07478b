"""What a working copy would hold: a tree with the texts in Git LFS and in submodules."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Self, TypeVar
from urllib.parse import urljoin, urlsplit

from bot.access.audience import may_quote_now
from bot.base.decoding import to_text
from bot.forge.client import Forge, ForgeError, ForgeUnavailable, repo_route
from bot.forge.models import Repo, is_name
from bot.forge.repos import repo_by_id, repo_by_name
from bot.forge.tree import (
    FOLDER,
    MAX_FILE_BYTES,
    Allowance,
    Entry,
    ForgeTree,
    Found,
    Resolved,
    Tree,
    same,
)

T = TypeVar("T")

_MAX_POINTER_BYTES = 1024
_LIKE_A_POINTER = re.compile(rb"\s*version \S+\s.*\boid sha256:", re.DOTALL)
_POINTER = re.compile(rb"version [!-~]+\noid sha256:([0-9a-f]{64})\nsize ([0-9]+)\n")
_SUBMODULE_KEY = re.compile(r'(?mi)^[ \t]*(path|url)[ \t]*=[ \t]*"?([^"\r\n]*)')

LFS_UNREAD = (
    "its text is in Git LFS and could not be read. Push it with git lfs push, "
    "or keep this file out of LFS"
)
LFS_TOO_LARGE = "its text is in Git LFS and could not be read, as it is over the limit of 1 MiB"
SUBMODULE_UNREAD = (
    "the text in this submodule could not be read. Copy the files that agents need into this "
    "repository, or keep the submodule on this forge, as open as this repository"
)


class Checkout(ForgeTree):
    """All trees that `at` gives share what was read, and one allowance."""

    allowance: Allowance

    def __init__(
        self, forge: Forge, repo: Repo, sha: str, share_private: bool = False, fork_id: int = 0
    ) -> None:
        super().__init__(forge, repo, sha, allowance=Allowance())
        self._share_private, self._fork_id = share_private, fork_id
        self._clone: Tree | None = None
        self._commits: list[str] = []
        self._sizes: dict[str, int] = {}
        self._from_lfs: dict[str, bytes] = {}
        self._submodules: dict[tuple[str, str], bool] = {}
        self._homes: dict[str, Repo] = {}  # Of the folders and files in submodules.
        self.unread: dict[str, str] = {}  # By blob: why its text is not to be had.
        self.sought: set[str] = set()  # The paths that were resolved.
        self.followed: dict[str, Entry] = {}  # The links that were read, by path.

    def at(self, sha: str) -> Self:
        other = super().at(sha)
        other.sought, other.followed = set(), {}
        return other

    def through(self, clone: Tree, commits: Iterable[str]) -> Self:
        """Give this tree as read from a clone. Texts in Git LFS are sought in these commits."""
        other = self.at(self.sha)
        other._clone, other._commits = clone, list(commits)
        other._sizes = {e.sha: e.size for folder in self.known.values() for e in folder.values()}
        return other

    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        if self._clone and sha not in self._homes:
            self.spend(steps=1)
            return await self._clone.listing(sha)
        found = await super().listing(sha, deep)
        if home := self._homes.get(sha):
            self._homes.update({e.sha: home for e in found.values() if not e.is_submodule})
        return found

    async def measured(self, entries: Iterable[Entry]) -> list[Entry]:
        if self._clone is None:
            return list(entries)
        # What the forge has told of a file's size saves fetching it.
        sized = (e.model_copy(update={"size": self._sizes.get(e.sha, e.size)}) for e in entries)
        return await self._clone.measured(sized)

    async def read_ahead(self, entries: Iterable[Entry]) -> None:
        if self._clone is None:
            await super().read_ahead(entries)
        else:
            await self._clone.read_ahead(
                e for e in self._unread(entries) if e.sha not in self._homes
            )

    async def resolve_all(
        self, path: str, fold: Callable[[str], str] | None = None
    ) -> list[Resolved]:
        self.sought.add(path)
        return await super().resolve_all(path, fold)

    async def stored(self, entry: Entry) -> bytes:
        """Read a file as git stores and merges it, which for Git LFS is a pointer."""
        if self._clone and entry.sha not in self.blobs and entry.sha not in self._homes:
            self.blobs[entry.sha] = await self._clone.read(entry)
            self.spend(size=len(self.blobs[entry.sha]))
        return await super().read(entry)

    async def read(self, entry: Entry) -> bytes:
        data = await self.stored(entry)
        if entry.is_link:
            self.followed[entry.path] = entry
        elif len(data) <= _MAX_POINTER_BYTES and _LIKE_A_POINTER.match(data):
            if entry.sha not in self._from_lfs:
                self._from_lfs[entry.sha] = await self._read_lfs(entry, data)
            return self._from_lfs[entry.sha]
        return data

    async def why_unread(self, entry: Entry) -> str | None:
        """Say why the text of a submodule, or of a file that was read, is not to be had."""
        if entry.is_submodule:
            return None if (await self._enter(entry)).is_folder else SUBMODULE_UNREAD
        return self.unread.get(entry.sha)

    def _route(self, kind: str, sha: str) -> str:
        return repo_route(self._homes.get(sha, self.repo), "git", kind, sha)

    async def _read_lfs(self, entry: Entry, pointer: bytes) -> bytes:
        """Fetch what a pointer stands for. If that fails, note why and return the pointer."""
        fields = _POINTER.fullmatch(pointer)
        if fields and int(fields[2]) > MAX_FILE_BYTES:
            self.unread[entry.sha] = LFS_TOO_LARGE
            return pointer
        if fields and (commit := await self._commit_with(entry)):
            for repo in await self._lfs_stores():
                self.spend(calls=1, size=int(fields[2]))
                route = repo_route(repo, "media", *entry.path.split("/"))
                data = await _or_none(self.forge.first_bytes(route, int(fields[2]), ref=commit))
                # Where the forge lacks the object, it serves the pointer.
                if data is not None and hashlib.sha256(data).hexdigest() == fields[1].decode():
                    return data
        self.unread[entry.sha] = LFS_UNREAD
        return pointer

    async def _commit_with(self, entry: Entry) -> str | None:
        """Find a commit that has the pointer at its path, as the forge serves LFS by these."""
        for commit in self._commits or [self.sha]:
            if same(await self.at(commit).entry(entry.path), entry):
                return commit
        return None

    async def _lfs_stores(self) -> Iterable[Repo]:
        # A fork's objects come over only with the merge.
        if self._fork_id in (0, self.repo.id):
            return [self.repo]
        self.spend(calls=1)
        return filter(None, [self.repo, await _or_none(repo_by_id(self.forge, self._fork_id))])

    async def _enter(self, entry: Entry) -> Entry:
        """Open a submodule that is on this forge, if its text may be quoted here."""
        if not entry.is_submodule or entry.path == ".gitmodules":
            return entry
        modules = await self.entry(".gitmodules")
        file = await self.read_file(".gitmodules") if modules and modules.is_file else None
        url = _submodule_url(file.data, entry.path) if isinstance(file, Found) else ""
        if (url, entry.sha) not in self._submodules:
            self._submodules[url, entry.sha] = await self._open(url, entry.sha)
        is_open = self._submodules[url, entry.sha]
        return entry.model_copy(update={"mode": FOLDER, "type": "tree"}) if is_open else entry

    async def _open(self, url: str, commit: str) -> bool:
        name = _name_on_forge(url, self.repo)
        self.spend(calls=bool(name))
        home = await _or_none(repo_by_name(self.forge, *name)) if name else None
        shares = bool(home and self._share_private and home.org == self.repo.org)
        if home is None or not await may_quote_now(self.forge, home, self.repo, shares):
            return False
        self._homes[commit] = home
        if await _or_none(self.listing(commit)) is None:
            del self._homes[commit]
        return commit in self._homes


async def _or_none(call: Awaitable[T]) -> T | None:
    """Take a refusal for an answer, but not an outage."""
    try:
        return await call
    except ForgeUnavailable:
        raise
    except ForgeError:
        return None


def _submodule_url(gitmodules: bytes, path: str) -> str:
    for section in to_text(gitmodules).split("\n["):
        keys = {key.lower(): value.strip() for key, value in _SUBMODULE_KEY.findall(section)}
        if keys.get("path") == path:
            return str(keys.get("url", ""))
    return ""


def _name_on_forge(url: str, beside: Repo) -> tuple[str, str] | None:
    """Take the owner and the name from a relative, HTTP or SSH address of the same forge."""
    try:
        if url.startswith("."):
            url = urljoin(f"{beside.html_url}/", url)
        parts = urlsplit(url if "://" in url else f"ssh://{url.replace(':', '/', 1)}")
    except ValueError:
        return None
    owner, name = ["", "", *parts.path.rstrip("/").removesuffix(".git").split("/")][-2:]
    is_here = parts.hostname == urlsplit(beside.html_url).hostname
    return (owner, name) if is_here and is_name(owner) and is_name(name) else None
