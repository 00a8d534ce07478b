"""Stops the embedded Redis once its last user is gone, even one that was killed.

Each user starts this file as a process of its own, with the data folder and the socket, and keeps
its standard input open. It imports nothing of ours, so that it starts at once.
"""

import fcntl
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 30


def keep(folder: Path, address: str) -> None:
    with (folder / "users.lock").open("a") as users:
        fcntl.flock(users, fcntl.LOCK_SH)  # Waits while another keeper stops the server.
        print(flush=True)
        sys.stdin.read()
        fcntl.flock(users, fcntl.LOCK_UN)
        with suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _stop_server(folder, address)


def _stop_server(folder: Path, address: str) -> None:
    """Ask until it has let go of its lock: a server that is still starting does not listen."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with (folder / "redis.lock").open("a") as running:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            with socket.socket(socket.AF_UNIX) as line, suppress(OSError):
                line.settimeout(1)
                line.connect(address)
                line.sendall(b"SHUTDOWN\r\n")
                line.recv(1)
            time.sleep(0.01)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), sys.argv[2])
