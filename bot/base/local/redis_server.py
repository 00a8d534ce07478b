"""A persistent redis-server in the data folder, shared by every command that uses the folder."""

import asyncio
import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.base.errors import Failure
from bot.base.local import redis_keeper
from bot.base.local.programs import find_program
from bot.base.logs import log

MAX_SOCKET_PATH = 100  # The kernel's limit is 104 to 108 bytes.
START_SECONDS = 120  # Loading a large append-only file takes a while.
WATCH_SECONDS = 0.5


class RedisServer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.socket = _socket_path(self.folder)
        self.url = f"unix://{quote(str(self.socket))}"
        self.process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        """Start the server, or join the one that runs, and wait until it answers."""
        async with Redis.from_url(self.url, socket_timeout=1) as redis:
            deadline = asyncio.get_running_loop().time() + START_SECONDS
            while asyncio.get_running_loop().time() < deadline:
                if self.process and self.process.poll() is not None:
                    break
                await self.spawn_if_missing()
                with suppress(RedisError):
                    await redis.ping()
                    return
                await asyncio.sleep(0.02)
        raise Failure(f"The embedded Redis did not start. See {self.folder / 'redis.log'}.")

    async def spawn_if_missing(self) -> bool:
        # The server inherits the lock, so it is held for exactly as long as a server lives.
        with (self.folder / "redis.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            options = {
                "port": 0,
                "unixsocket": self.socket,
                "unixsocketperm": 600,
                "dir": self.folder,
                "logfile": "redis.log",
                "pidfile": self.folder / "redis.pid",
                "appendonly": "yes",
                "appendfsync": "always",
                "save": "",
            }
            arguments = [
                part for key, value in options.items() for part in (f"--{key}", str(value))
            ]
            self.process = subprocess.Popen(
                [await find_program("redis-server"), *arguments],
                pass_fds=[lock.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must not stop it before the jobs have drained.
            )
            return True

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Count this process among the server's users. The last one to leave stops it."""
        keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", redis_keeper.__file__, self.folder, self.socket],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            assert keeper.stdout
            await asyncio.to_thread(keeper.stdout.readline)
            yield
        finally:
            await asyncio.to_thread(keeper.communicate)
            if self.process:
                self.process.poll()


def _socket_path(folder: Path) -> Path:
    inside = folder / "redis.sock"
    if len(os.fsencode(inside)) <= MAX_SOCKET_PATH:
        return inside
    short = Path(tempfile.gettempdir()) / f"rulekeeper-{os.getuid()}"
    short.mkdir(mode=0o700, exist_ok=True)
    if short.lstat().st_uid != os.getuid():
        raise Failure(f"{short} belongs to another user. Choose a shorter RULEKEEPER_DATA_DIR.")
    return short / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.sock"


@asynccontextmanager
async def embedded_redis(folder: Path) -> AsyncIterator[str]:
    """Yield the server's URL, and start it again whenever it has died."""

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if await server.spawn_if_missing():
                log.warning("embedded redis restarted")

    try:
        server = RedisServer(folder)
        (server.folder / "redis.lock").open("a").close()  # It may be another user's.
    except (OSError, RuntimeError, ValueError) as error:
        raise Failure(f"Cannot use RULEKEEPER_DATA_DIR: {error}") from None
    async with server.in_use():
        await server.start()
        watcher = asyncio.create_task(keep_alive())
        try:
            yield server.url
        finally:
            watcher.cancel()
