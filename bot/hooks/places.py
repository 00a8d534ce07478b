"""Where a file of the agent's computer stands in the repository."""

import posixpath
import re
from dataclasses import dataclass

_DRIVE = re.compile(r"[A-Za-z]:/")
_WORKTREE = re.compile(r"^\.claude/worktrees/[^/]+/")


@dataclass(frozen=True)
class Place:
    full: str  # With forward slashes, and without `.` or `..`.
    in_repo: str | None  # From the repository's root; None outside of it.


def locate(path: str, cwd: str, root: str | None) -> Place:
    """Without a root, the working directory stands for it."""
    cwd = _clean(cwd or root or "/")
    full = _clean(path)
    if not (full.startswith("/") or _DRIVE.match(full)):
        full = _clean(f"{cwd}/{full}")
    prefix = (_clean(root) if root else cwd).rstrip("/") + "/"
    if full[: len(prefix)].lower() != prefix.lower():
        return Place(full, None)
    return Place(full, _WORKTREE.sub("", full[len(prefix) :]))


def _clean(path: str) -> str:
    return posixpath.normpath(re.sub(r"[\\/]+", "/", path))
