"""The files of one commit, read by sha and only as far as they are asked for."""

import base64
from dataclasses import dataclass

from bot.forge.client import Forge, ForgeError, repo_route
from bot.forge.models import Model, Repo

TREE_PAGE_SIZE = 1000
MAX_LINK_HOPS = 8
MAX_LINK_BYTES = 4096


class Entry(Model):
    path: str  # A name in a folder's listing; a full path from `entry`, `resolve` and `walk`.
    mode: str
    type: str
    sha: str
    size: int = 0

    @property
    def is_folder(self) -> bool:
        return self.type == "tree"

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_file(self) -> bool:
        return self.type == "blob" and not self.is_link


Listings = dict[str, dict[str, Entry]]  # By the tree's sha, then by name.


class _TreePage(Model):
    tree: list[Entry] | None = None
    total_count: int


class _Blob(Model):
    content: str | None = None
    size: int


class BrokenLink(Exception):
    """A symbolic link that dangles, loops or leaves the repository."""


class TreeTooLarge(Exception):
    pass


@dataclass(frozen=True)
class Resolved:
    entry: Entry | None  # None when nothing is at the path.
    links: tuple[str, ...]  # The symbolic links that led there.


class Snapshot:
    """Trees never change, so `known` listings of earlier commits save their calls."""

    def __init__(self, forge: Forge, repo: Repo, sha: str, known: Listings | None = None) -> None:
        self.forge, self.repo, self.sha = forge, repo, sha
        self.listings: Listings = {}
        self._known = known or {}
        self._blobs: dict[str, bytes] = {}

    async def listing(self, tree: str) -> dict[str, Entry]:
        """The entries of a tree, or of a commit's root, by name."""
        if tree not in self.listings:
            self.listings[tree] = self._known.get(tree) or {
                entry.path: entry for entry in await list_tree(self.forge, self.repo, tree)
            }
        return self.listings[tree]

    async def walk(self, limit: int, tree: str | None = None) -> list[Entry]:
        """Everything below the root or a tree, with paths from there."""
        return await list_tree(self.forge, self.repo, tree or self.sha, recursive=True, limit=limit)

    async def entry(self, path: str) -> Entry | None:
        """What is at exactly this path; no link is followed."""
        found = self._root()
        for name in filter(None, path.split("/")):
            child = (await self.listing(found.sha)).get(name) if found.is_folder else None
            if child is None:
                return None
            found = child
        return found.model_copy(update={"path": path})

    async def resolve(self, path: str) -> Resolved:
        """What a program in a checkout finds at this path, through links to files and folders."""
        trail: list[Entry] = [self._root()]
        links: list[str] = []
        # Each name still to take, with the link whose target it is a part of.
        ahead: list[tuple[str, str | None]] = [(name, None) for name in path.split("/")]
        while ahead:
            name, link = ahead.pop(0)
            if name in ("", "."):
                continue
            if name == "..":
                if len(trail) == 1:
                    raise BrokenLink(f"{link or path} points outside the repository")
                trail.pop()
                continue
            here = trail[-1]
            child = (await self.listing(here.sha)).get(name) if here.is_folder else None
            if child is None:
                if link:
                    raise BrokenLink(f"{link} is a symbolic link to nothing")
                return Resolved(None, tuple(links))
            child = child.model_copy(update={"path": f"{here.path}/{name}".lstrip("/")})
            if child.is_link:
                links.append(child.path)
                if len(links) > MAX_LINK_HOPS:
                    raise BrokenLink(f"{links[0]} is a symbolic link that loops")
                ahead[:0] = [(part, child.path) for part in await self._target(child)]
            else:
                trail.append(child)
        return Resolved(trail[-1], tuple(links))

    async def read(self, entry: Entry) -> bytes:
        """A blob's bytes. Check `entry.size` first: forges withhold blobs over 10 MiB."""
        if entry.sha not in self._blobs:
            blob = await self.forge.get(_Blob, repo_route(self.repo, "git", "blobs", entry.sha))
            if blob.size and not blob.content:
                raise ForgeError(f"The forge withholds {entry.path} because of its size.")
            self._blobs[entry.sha] = base64.b64decode(blob.content or "")
        return self._blobs[entry.sha]

    def _root(self) -> Entry:
        return Entry(path="", mode="040000", type="tree", sha=self.sha)

    async def _target(self, link: Entry) -> list[str]:
        if link.size > MAX_LINK_BYTES:
            raise BrokenLink(f"{link.path} is a symbolic link to nothing")
        target = (await self.read(link)).decode(errors="replace")
        if target.startswith("/"):
            raise BrokenLink(f"{link.path} points outside the repository")
        return target.split("/")


async def list_tree(
    forge: Forge, repo: Repo, sha: str, recursive: bool = False, limit: int = 100_000
) -> list[Entry]:
    path = repo_route(repo, "git", "trees", sha)
    entries: list[Entry] = []
    page = 1
    while True:
        reply = await forge.get(
            _TreePage, path, recursive=str(recursive).lower(), page=page, per_page=TREE_PAGE_SIZE
        )
        if reply.total_count > limit:
            raise TreeTooLarge(f"more than {limit:,} files and folders")
        entries += reply.tree or []
        # Not `truncated`: Forgejo sets it on the last page too.
        if len(entries) >= reply.total_count:
            return entries
        if not reply.tree:
            raise ForgeError(f"The forge's listing of tree {sha} ends early.")
        page += 1
