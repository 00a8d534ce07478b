"""An open clone: its trees, its history, and its files, which are fetched when they are needed."""

import asyncio
import re
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from bot.base.bounded import TooCostly
from bot.changes.git import OUTPUT_MEGABYTES, Git, GitError, send
from bot.forge.tree import FOLDER, SUBMODULE, UNKNOWN_SIZE, Entry, Tree, add_entry

FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "origin")
READING_SECONDS = 600
BATCH_MEGABYTES = 500  # So that one pull request's files cannot take the room of all clones.
_TYPES = {0o04: (FOLDER, "tree"), 0o16: (SUBMODULE, "commit")}


class LoggedCommit(NamedTuple):
    sha: str
    parent: str  # The first one, or empty.
    committed: datetime


class Clone:
    def __init__(self, git: Git, reader: Process) -> None:
        self.git, self._reader = git, reader
        self._turn = asyncio.Lock()
        self._listings: dict[str, dict[str, Entry]] = {}
        self._sizes: dict[str, int] = {}

    def tree(self, sha: str) -> "CloneTree":
        return CloneTree(self, sha)

    async def words(self, *arguments: str) -> list[str]:
        """Run a command that prints shas."""
        return (await self.git.run(*arguments)).decode().split()

    async def history(self, head: str, paths: Iterable[str] = ()) -> list[LoggedCommit]:
        """List the commits of the branch's own line that changed these paths, the newest first.

        A merge counts for all that it brought. A path may be a folder; none means all.
        """
        log = ("--literal-pathspecs", "log", "--first-parent", "--format=%ct %H %P", head)
        rows = (row.split() for row in (await self.git.run(*log, "--", *paths)).splitlines())
        return [
            LoggedCommit(sha.decode(), b"".join(parents[:1]).decode(), _date(seconds))
            for seconds, sha, *parents in rows
        ]

    async def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        """Fetch the blobs that the clone lacks, in one batch, and give the size of each."""
        wanted = set(blobs)
        if missing := [sha for sha in wanted if not await self._has(sha)]:
            # If git offered its commits, the forge would take their blobs for present.
            without_offer = ("-c", "fetch.negotiationAlgorithm=noop")
            await self.git.run(*without_offer, *FETCH, "--stdin", feed="\n".join(missing))
            if not all([await self._has(sha) for sha in missing]):
                raise GitError("Git did not fetch the files that it was asked for.")
        return {sha: self._sizes[sha] for sha in wanted}

    async def blob(self, sha: str) -> bytes:
        await self.sizes([sha])
        return await self._contents(sha)

    async def listing(self, sha: str) -> dict[str, Entry]:
        if sha not in self._listings:
            data, found = await self._contents(f"{sha}^{{tree}}"), dict[str, Entry]()
            for digits, name, raw in re.findall(
                rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(sha) // 2), data
            ):
                mode, kind = _TYPES.get(int(digits, 8) >> 12) or (f"{int(digits, 8):o}", "blob")
                size = UNKNOWN_SIZE if kind == "blob" else 0
                path = name.decode(errors="replace")
                add_entry(found, Entry(path=path, mode=mode, type=kind, sha=raw.hex(), size=size))
            self._listings[sha] = found
        return self._listings[sha]

    async def _has(self, sha: str) -> bool:
        if sha not in self._sizes:
            async with self._turn:
                if (size := await self._ask(f"info {sha}")) is not None:
                    self._sizes[sha] = size
        return sha in self._sizes

    async def _contents(self, name: str) -> bytes:
        assert self._reader.stdout
        async with self._turn:
            if (size := await self._ask(f"info {name}")) is None:
                raise GitError(f"The clone lacks {name}.")
            if size > OUTPUT_MEGABYTES << 20:
                raise TooCostly(f"a file or folder of more than {OUTPUT_MEGABYTES} MB")
            await self._ask(f"contents {name}")
            return (await self._reader.stdout.readexactly(size + 1))[:-1]

    async def _ask(self, command: str) -> int | None:
        assert self._reader.stdout
        send(self._reader, f"{command}\n")
        size = (await self._reader.stdout.readuntil()).split()[-1]
        return int(size) if size.isdigit() else None


@asynccontextmanager
async def opened(git: Git) -> AsyncIterator[Clone]:
    # Without a remote, git reports a missing blob and does not fetch it alone.
    offline = replace(git, settings={})
    async with offline.started("cat-file", "--batch-command", seconds=READING_SECONDS) as reader:
        try:
            yield Clone(
                replace(git, file_megabytes=min(git.file_megabytes, BATCH_MEGABYTES)), reader
            )
        except asyncio.IncompleteReadError:
            raise GitError("Git could not read the clone.") from None


def _date(seconds: bytes) -> datetime:
    return datetime.fromtimestamp(min(int(seconds), 2**33), UTC)  # A commit can claim any date.


class CloneTree(Tree):
    """The files of a commit or a tree. Call `measured` or `read_ahead` before reading many."""

    def __init__(self, clone: Clone, sha: str) -> None:
        self.clone, self.sha = clone, sha

    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        self.spend(steps=1)
        return await self.clone.listing(sha)

    async def read(self, entry: Entry) -> bytes:
        return await self.clone.blob(entry.sha)

    async def read_ahead(self, entries: Iterable[Entry]) -> None:
        await self.clone.sizes(entry.sha for entry in entries)

    async def measured(self, entries: Iterable[Entry]) -> list[Entry]:
        entries = list(entries)
        sizes = await self.clone.sizes(e.sha for e in entries if e.size == UNKNOWN_SIZE)
        return [e.model_copy(update={"size": sizes.get(e.sha, e.size)}) for e in entries]
