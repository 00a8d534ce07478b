"""Reads several commits of one repository, sharing what they share, within a fixed allowance."""

import asyncio
import base64
import json
from collections.abc import Iterable

from bot.forge.client import Forge, ForgeError, repo_route
from bot.forge.models import Model, Repo
from bot.forge.snapshot import TREE_PAGE_SIZE, Entry, Listings, Snapshot, TreeTooLarge, list_tree

MAX_WALK = 20_000  # Files and folders in one listing.
MAX_STEPS = 200_000
MAX_CALLS = 1000
MAX_BYTES = 8 * 1024 * 1024
AT_ONCE = 4  # Half of the forge's slots.
BATCH = 30  # Gitea drops the files past these.


class _File(Model):
    sha: str
    content: str | None = None
    target: str | None = None

    @property
    def data(self) -> bytes:
        return self.target.encode() if self.target else base64.b64decode(self.content or "")


class Trees:
    """Anyone can push a commit that is endless to read. Past a limit, `TreeTooLarge` is raised."""

    def __init__(self, forge: Forge, repo: Repo) -> None:
        self.forge, self.repo = forge, repo
        self.listings: Listings = {}
        self.blobs: dict[str, bytes] = {}
        self.renew_allowance()

    def at(self, commit: str) -> "Checkout":
        return Checkout(self, commit)

    def renew_allowance(self, times: int = 1) -> None:
        self._times = times
        self._steps = self._calls = self._bytes = 0

    def spend(self, steps: int = 0, calls: int = 0, size: int = 0) -> None:
        self.require_room(steps, calls, size)
        self._steps += steps
        self._calls += calls
        self._bytes += size

    def require_room(self, steps: int = 0, calls: int = 0, size: int = 0) -> None:
        if self._steps + steps > (most := MAX_STEPS * self._times):
            raise TreeTooLarge(f"more than {most:,} files, links and imports")
        if self._calls + calls > (most := MAX_CALLS * self._times):
            raise TreeTooLarge(f"more than {most:,} folders and rule files to read")
        if self._bytes + size > (most := MAX_BYTES * self._times):
            raise TreeTooLarge(f"more than {most >> 20} MiB of rule files")

    async def listing(self, tree: str, deep: bool = False) -> dict[str, Entry]:
        """With `deep`, a tree that must be fetched brings all its subfolders in the same call."""
        if tree not in self.listings:
            self.spend(calls=1)
            entries = await list_tree(self.forge, self.repo, tree, deep, MAX_WALK)
            self.spend(steps=len(entries), calls=len(entries) // TREE_PAGE_SIZE)
            self.listings.update(_by_folder(tree, entries, deep))
        return self.listings[tree]

    async def read(self, entry: Entry) -> bytes:
        if entry.sha not in self.blobs:
            self.spend(calls=1, size=entry.size)
            self.blobs[entry.sha] = await Snapshot(self.forge, self.repo, "").read(entry)
        return self.blobs[entry.sha]

    async def read_together(self, commit: str, entries: Iterable[Entry]) -> None:
        """Saves `read` its calls where it can. Only Gitea has the route, and it can fail."""
        route = repo_route(self.repo, "file-contents")
        waiting = list({e.sha: e for e in entries if e.sha not in self.blobs}.values())
        for start in range(0, len(waiting) - 1, BATCH):
            batch = waiting[start : start + BATCH]
            body = json.dumps({"files": [entry.path for entry in batch]})
            try:
                files = await self.forge.get(list[_File | None], route, ref=commit, body=body)
            except ForgeError:
                return
            for entry, file in zip(batch, files, strict=False):
                if file and file.sha == entry.sha and len(data := file.data) == entry.size:
                    self.spend(calls=1, size=entry.size)
                    self.blobs[entry.sha] = data


def _by_folder(tree: str, entries: list[Entry], deep: bool) -> Listings:
    """Git lists a folder just before its contents."""
    folders: dict[str, dict[str, Entry]] = {"": {}}
    listings = {tree: folders[""]}
    for entry in entries:
        parent, _, name = entry.path.rpartition("/")
        if name in folders[parent]:
            # Names that are not UTF-8 reach us alike, and neither may hide the other.
            name = f"{entry.sha[:10]}-{name}"
        folders[parent][name] = entry.model_copy(update={"path": name})
        if deep and entry.is_folder:
            listings[entry.sha] = folders[entry.path] = {}
    return listings


class Checkout(Snapshot):
    """A snapshot that reads through `Trees`. Its own `listings` are those that it was asked for."""

    def __init__(self, trees: Trees, commit: str) -> None:
        super().__init__(trees.forge, trees.repo, commit)
        self.trees = trees

    async def listing(self, tree: str) -> dict[str, Entry]:
        self.trees.spend(steps=1)
        self.listings[tree] = await self.trees.listing(tree)
        return self.listings[tree]

    async def read(self, entry: Entry) -> bytes:
        return await self.trees.read(entry)

    async def read_ahead(self, entries: Iterable[Entry]) -> None:
        waiting = list({e.sha: e for e in entries if e.sha not in self.trees.blobs}.values())
        self.trees.require_room(calls=len(waiting), size=sum(entry.size for entry in waiting))
        for start in range(0, len(waiting), AT_ONCE):
            await asyncio.gather(*map(self.read, waiting[start : start + AT_ONCE]))
