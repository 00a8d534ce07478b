"""Whether `.env` in the working folder may be read.

Settings say where tokens, keys and code are sent. Anyone who can open a pull request can put a
`.env` into a checkout, so the file counts only if it cannot have come that way.
"""

import subprocess
from contextlib import suppress
from pathlib import Path

ENV_FILE = Path(".env")


def why_not_read(must_be_private: bool) -> str | None:
    """Give the reason, with its cure, if the file is there and may be a checkout's."""
    if not ENV_FILE.is_file():
        return None
    if _is_tracked():
        return "git tracks it, so a branch could change it. Use environment variables"
    # An archive of a repository has no git to ask, but none of its files is private.
    if must_be_private and ENV_FILE.lstat().st_mode & 0o077:
        return "it may have come with a checkout. If it is your own, run `chmod 600 .env`"
    return None


def _is_tracked() -> bool:
    # In CI the checkout often belongs to another user, which makes git refuse to answer.
    git = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false"]
    with suppress(FileNotFoundError):
        listed = subprocess.run([*git, "ls-files", f":(icase){ENV_FILE}"], capture_output=True)
        return bool(listed.stdout)
    return False
