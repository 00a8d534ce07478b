"""The clones in the data folder. Any of them can be deleted at any moment, at a cost in time."""

import asyncio
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary

from bot.base.bounded import TooCostly
from bot.changes.clone import FETCH, Clone, opened
from bot.changes.git import Git, GitError, remote_settings
from bot.forge.client import ForgeError, ForgeUnavailable, route
from bot.forge.models import Repo
from bot.rulebook.store import repo_ids
from bot.rulebook.sync import require_membership
from bot.services import Services
from bot.store.connection import REDIS_ERRORS
from bot.store.locks import Busy

T = TypeVar("T")
_Need = tuple[Path, frozenset[str]]  # A clone, and commits that it should have.

FETCH_SECONDS = 1800
PATIENCE_SECONDS = 3
TIDY_SECONDS = 60
FIRST_FETCHES_AT_ONCE = 16
UNUSED_SECONDS = 14 * 86_400
MAX_PACK_FILES = 3000  # Each fetch adds a few, and cloning anew is cheaper than repacking.


async def on_clone(
    services: Services, repo: Repo, commits: Iterable[str], work: Callable[[Clone], Awaitable[T]]
) -> T:
    """Do `work` on a clone that has these commits. If the clone is damaged, it is done again.

    Raises `TooCostly` past a limit. In a worker, a long fetch raises `Busy`: let it pass, and
    the queue runs the job again.
    """
    clones, wanted = services.shared(Clones), frozenset(commits)
    with suppress(GitError):
        return await clones.use(repo, wanted, work)
    return await clones.use(repo, wanted, work)


def git_for(services: Services, repo: Repo, folder: Path) -> Git:
    settings = services.settings
    url = settings.forge_url + route(repo.owner.login, f"{repo.name}.git")
    token = settings.forge_token.get_secret_value()
    remote = remote_settings(url, token, settings.forge_timeout_seconds)
    return Git(folder, settings.clones_megabytes, remote)


async def fetch(git: Git, commits: Iterable[str]) -> None:
    """Fetch commits with their history and trees, into a clone that need not exist yet."""
    commits = sorted(commits)
    if git.folder.exists():
        await git.run(*FETCH, *commits, seconds=FETCH_SECONDS)
        # A branch for each commit says that it came whole, and spares the next fetch its history.
        branches = "".join(f"update refs/heads/at-{sha} {sha}\n" for sha in commits)
        await git.run("update-ref", "--stdin", feed=branches)
        return
    new = replace(git, folder=git.folder.with_name(f"{uuid4().hex}.new"))
    try:
        new.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        await new.init(like=commits[0])
        await fetch(new, commits)
        with suppress(OSError):  # Another process was faster.
            new.folder.rename(git.folder)
    finally:
        await asyncio.to_thread(shutil.rmtree, new.folder, ignore_errors=True)


class Clones:
    """Fetches run beside the jobs, so that no job needs to hold its place for a slow one."""

    def __init__(self, services: Services) -> None:
        self.folder = services.settings.data_dir / "clones"
        self._services, self._is_worker = services, False
        self._fetches: dict[_Need, asyncio.Task[None]] = {}
        self._patient_until = WeakKeyDictionary[asyncio.Task[None], float]()
        self._failed: set[_Need] = set()
        self._made: set[Path] = set()
        self._turns: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._first_fetches = asyncio.Semaphore(FIRST_FETCHES_AT_ONCE)
        services.cleanup.push_async_callback(self._close)

    async def use(
        self, repo: Repo, commits: frozenset[str], work: Callable[[Clone], Awaitable[T]]
    ) -> T:
        git = git_for(self._services, repo, self.folder / f"{repo.org}.{repo.id}")
        try:
            await self._wait_for(git, commits)
            _mark_used(git.folder)
            async with opened(git) as clone:
                result = await work(clone)
        except (GitError, ForgeUnavailable) as error:
            # Damage can look like an outage, so a second one counts as damage.
            if isinstance(error, GitError) or (git.folder, commits) in self._failed:
                await asyncio.to_thread(_delete, git.folder)
            self._failed.add((git.folder, commits))
            raise
        finally:
            _mark_used(git.folder)
        self._failed.discard((git.folder, commits))
        return result

    async def _wait_for(self, git: Git, commits: frozenset[str]) -> None:
        need = git.folder, commits
        if need not in self._fetches:
            if not _lacking(git, commits):
                return
            self._fetches[need] = asyncio.create_task(self._fetch(git, commits))
            self._patient_until[self._fetches[need]] = time.monotonic() + PATIENCE_SECONDS
        # A job that is put back counts its attempts anew, so one that has failed has to wait.
        task, may_leave = self._fetches[need], self._is_worker and need not in self._failed
        patience = max(0, self._patient_until[task] - time.monotonic())
        await asyncio.wait([task], timeout=patience if may_leave else None)
        if not task.done():
            raise Busy(f"the clone {git.folder.name}", PATIENCE_SECONDS)
        self._fetches.pop(need, None)
        task.result()

    async def _fetch(self, git: Git, commits: frozenset[str]) -> None:
        async with self._turns[git.folder]:
            if not git.folder.exists():
                self._made.add(git.folder)
                async with self._first_fetches:
                    await fetch(git, commits)
                sizes = await asyncio.to_thread(keep_within, self.folder, git.file_megabytes)
                if sizes.get(git.folder, 0) > git.file_megabytes << 20:
                    raise TooCostly(f"more than {git.file_megabytes} MB of disk for git")
            elif lacking := _lacking(git, commits):
                await fetch(git, lacking)

    async def _close(self) -> None:
        for task in self._fetches.values():
            task.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        # A command may run where no worker would ever delete its clones.
        for folder in () if self._is_worker else self._made:
            await asyncio.to_thread(_delete, folder)

    async def serve_worker(self) -> None:
        """Keep the folder tidy. From now on, a job does not wait for a long fetch."""
        self._is_worker = True
        while True:
            with suppress(*REDIS_ERRORS):
                await self.tidy()
            await asyncio.sleep(min(TIDY_SECONDS, self._services.settings.sweep_seconds))

    async def tidy(self) -> None:
        """Delete the clones that the bot may no longer read, and those past the cap."""
        self._fetches = {n: f for n, f in self._fetches.items() if not f.done() or f.exception()}
        names = {path.name for path in self.folder.glob("*.*") if path.suffix[1:].isdecimal()}
        for org in {name.rpartition(".")[0] for name in names}:
            names -= {f"{org}.{repo_id}" for repo_id in await self._readable(org)}
        for name in names:
            await asyncio.to_thread(_delete, self.folder / name)
        await asyncio.to_thread(keep_within, self.folder, self._services.settings.clones_megabytes)

    async def _readable(self, org: str) -> Iterable[int]:
        if not self._services.settings.serves(org):
            return ()
        try:
            await require_membership(self._services, org)
        except ForgeError as error:
            if not isinstance(error, ForgeUnavailable):
                return ()
        return await repo_ids(self._services.redis, org)


def keep_within(clones: Path, megabytes: int) -> dict[Path, int]:
    """Delete the clones used longest ago, and what a killed process left. Returns all sizes."""
    room, found = megabytes << 20, []
    for folder in clones.glob("*"):
        with suppress(OSError):  # Another process is deleting it.
            used = folder.stat().st_mtime
            found.append((time.time() - used, *_bytes_and_files(folder, used), folder))
    for age, size, files, folder in sorted(found):
        kept_for = UNUSED_SECONDS if folder.suffix[1:].isdecimal() else FETCH_SECONDS
        if size > room or age > kept_for or files > MAX_PACK_FILES:
            _delete(folder)
        else:
            room -= size
    return {folder: size for _, size, _, folder in found}


@lru_cache(maxsize=10_000)
def _bytes_and_files(folder: Path, last_used: float) -> tuple[int, int]:
    size = sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
    return size, len(list(folder.glob("objects/pack/*")))


def _mark_used(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.utime(folder)


def _lacking(git: Git, commits: Iterable[str]) -> list[str]:
    return [sha for sha in commits if not (git.folder / f"refs/heads/at-{sha}").exists()]


def _delete(folder: Path) -> None:
    with suppress(OSError):  # Renamed first, so that nobody finds half a clone.
        shutil.rmtree(folder.rename(folder.with_name(f"{uuid4().hex}.old")))
