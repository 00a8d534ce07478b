"""Finds gitea and redis-server, and fetches them from conda-forge for those who lack them."""

import asyncio
import fcntl
import shutil
import socket
import sys
from pathlib import Path

from platformdirs import user_cache_path

from bot.base.errors import Failure

PACKAGES = {"gitea": "gitea 1.25.*", "redis-server": "redis-server 8.*"}


async def find_program(name: str) -> Path:
    if on_path := shutil.which(name):
        return Path(on_path)
    return await fetch_program(name, PACKAGES[name])


async def fetch_program(name: str, package: str) -> Path:
    """Install a package of conda-forge in the user's cache, once, and return its program."""
    prefix = user_cache_path("rulekeeper", ensure_exists=True) / name
    finished = prefix / ".finished"
    with prefix.with_suffix(".lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Fetching {name} from conda-forge, once, into {prefix}", file=sys.stderr)
            await _fetch(name, package, prefix)
            finished.touch()
    return prefix / "bin" / name


async def _fetch(name: str, package: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    try:
        packages = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
        await install(packages, prefix, show_progress=False)
    except Exception as error:  # Rattler's errors share no narrower base.
        raise Failure(
            f"Could not fetch {name} from conda-forge ({error}). Install it and put it on PATH."
        ) from error


def free_port() -> int:
    """Find a port. A connection that lingers on it keeps the system from giving it out again."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
        return int(listener.getsockname()[1])
