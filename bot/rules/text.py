"""From a file's bytes to the text that every reader starts from."""

import re

from bot.base.decoding import decoded
from bot.rules.model import Invalid

_LINE_END = re.compile(r"\r\n?")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def with_lf(text: str) -> str:
    return _LINE_END.sub("\n", text)


def read_text(data: bytes, limit: int | None = None) -> str:
    """The text without a BOM and with LF line ends. Raises `Invalid`."""
    if limit and len(data) > limit:
        raise Invalid("too-large", None, f"the file is larger than the limit of {limit:,} bytes")
    if data.startswith(_LFS_POINTER):
        message = "the file is a Git LFS pointer; take it out of LFS and commit the text itself"
        raise Invalid("lfs-pointer", None, message)
    text, _, is_whole = decoded(data)
    if not is_whole or "\0" in text:
        raise Invalid("not-utf8", None, "the file cannot be read as text; save it as UTF-8")
    return with_lf(text)


def frontmatter_length(lines: list[str]) -> int:
    """How many lines the frontmatter takes, with both `---` lines; 0 when there is none."""
    if lines[0].rstrip() != "---":
        return 0
    return next((n + 1 for n, line in enumerate(lines) if n and line.rstrip() == "---"), 0)


def quoted(text: str) -> str:
    """A short piece of a file, for a message: one line, with nothing invisible in it."""
    shown = "".join(c if c.isprintable() else f"<U+{ord(c):04X}>" for c in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'
