"""From a file's bytes to the text that every reader starts from."""

import re

from bot.rules.model import Invalid

_LINE_END = re.compile(r"\r\n?")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def with_lf(text: str) -> str:
    return _LINE_END.sub("\n", text)


def read_text(data: bytes) -> str:
    """The text without a BOM and with LF line ends. Raises `Invalid`."""
    if data.startswith(_LFS_POINTER):
        raise Invalid(
            "lfs-pointer",
            None,
            "the file is a Git LFS pointer; take it out of LFS and commit the text itself",
        )
    try:
        text = with_lf(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid("not-utf8", line, "the file is not UTF-8; save it as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Invalid(
            "not-utf8", line, "the file holds NUL bytes, as UTF-16 does; save it as UTF-8 text"
        )
    return text


def frontmatter_length(lines: list[str]) -> int:
    """How many lines the frontmatter takes, with both `---` lines; 0 when there is none."""
    if lines[0].rstrip() != "---":
        return 0
    return next((n + 1 for n, line in enumerate(lines) if n and line.rstrip() == "---"), 0)


def quoted(text: str) -> str:
    """A short piece of a file, for a message: one line, with nothing invisible in it."""
    shown = "".join(c if c.isprintable() else f"<U+{ord(c):04X}>" for c in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'
