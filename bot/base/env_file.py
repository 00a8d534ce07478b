"""Reads `.env` in the working folder.

Settings say where tokens, keys and code are sent. Anyone who can open a pull request can put a
`.env` into a checkout, so the file counts only if it cannot have come that way.
"""

import subprocess
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from bot.base.decoding import to_text
from bot.base.errors import WrongUse

ENV_FILE = Path(".env")


def read_env_file(must_be_private: bool) -> tuple[dict[str, str], str | None]:
    """Give its variables, with their names in capitals. Or give none, with the reason and cure."""
    if not (ENV_FILE.is_file() or ENV_FILE.is_fifo()):  # Password managers offer it as a pipe.
        return {}, None
    text = to_text(ENV_FILE.read_bytes())
    if reason := _why_not_trusted(must_be_private):
        return {}, reason if "RULEKEEPER_" in text.upper() else None
    if "\0" in text:
        raise WrongUse("Cannot read .env: it is not text. Save it as UTF-8.")
    written = dotenv_values(stream=StringIO(text, newline=None))
    return {name.upper(): value for name, value in written.items() if value}, None


def _why_not_trusted(must_be_private: bool) -> str | None:
    # In CI the checkout often belongs to another user, which makes git refuse to answer.
    git = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "ls-files"]
    with suppress(FileNotFoundError):
        if subprocess.run([*git, f":(icase){ENV_FILE}"], capture_output=True).stdout:
            return "git tracks it, so a branch could change it. Use environment variables"
    # An archive of a repository has no git to ask, but none of its files is private.
    if must_be_private and ENV_FILE.lstat().st_mode & 0o077:
        return "it may have come with a checkout. If it is your own, run `chmod 600 .env`"
    return None
