"""Finds and replaces the generated block in an AGENTS.md, keeping every byte around it."""

import codecs
import re
from dataclasses import dataclass

from bot.base.decoding import decoded
from bot.base.wording import paragraphs
from bot.rules.block import END, START
from bot.rules.markdown import Markdown, span
from bot.rules.model import Invalid
from bot.rules.text import read_text, with_lf

_DIGEST_LINE = re.compile(r"^digest: (\S+)[ \t]*$", re.MULTILINE)
_LINE_END = re.compile(rb"\r\n|\r|\n")


@dataclass(frozen=True)
class Block:
    start_line: int  # Of the start marker, from 1.
    start_byte: int  # Where the start marker begins.
    end_byte: int  # Just past the end marker.
    text: str  # With LF line ends and a final one, as `render_block` gives it.
    digest: str | None


def find_block(current: bytes) -> Block | None:
    """Raises `Invalid` for a file that cannot be changed safely, as `splice` does."""
    markers = _marker_lines(current)
    if not markers:
        return None
    first, last = markers[0], markers[-1]
    lines = current.splitlines(keepends=True)
    start = sum(map(len, lines[:first])) + lines[first].index(START.encode())
    end = sum(map(len, lines[:last])) + lines[last].index(END.encode()) + len(END)
    text = with_lf(current[start:end].decode()) + "\n"
    digest = _DIGEST_LINE.search(text)
    return Block(first + 1, start, end, text, digest[1] if digest else None)


def splice(current: bytes | None, block: str, kept: str = "", at_top: bool = False) -> bytes:
    """Replace the block, or add it in a way that `without_block` undoes byte for byte.

    `current` is None for a new file. The `kept` lines follow the block.
    """
    if current is None:
        return block.encode()
    old = find_block(current)
    text = current.removeprefix(codecs.BOM_UTF8)
    line_ends = _LINE_END.findall(current, old.start_byte if old else 0) or [b"\n"]
    newline = line_ends[0 if old or at_top else -1]
    new = paragraphs(block.removesuffix("\n"), kept).encode().replace(b"\n", newline)
    if old:
        result = current[: old.start_byte] + new + current[old.end_byte :]
    elif not text:
        result = current + new
    elif at_top and not text.startswith(b"---"):  # Frontmatter must stay first.
        result = current.removesuffix(text) + new + newline * 2 + text
    elif text.endswith(newline):
        result = current + newline + new + newline
    else:
        result = current + newline * 2 + new
    if find_block(result) is None:
        line = old.start_line if old else len(current.splitlines())
        raise Invalid("block-in-code", line, "the text above would turn the rules into code")
    return result


def without_block(current: bytes, kept: str = "") -> bytes | None:
    """Take the block out, leaving the `kept` lines in its place. None if the bot made the file."""
    old = find_block(current)
    if old is None:
        return current
    before, after = current[: old.start_byte], current[old.end_byte :]
    newline = _LINE_END.findall(current, old.start_byte)[0]
    if kept:
        return before + kept.encode().replace(b"\n", newline) + after
    if not before and after == newline:
        return None
    if not before.removeprefix(codecs.BOM_UTF8):
        return before + after.removeprefix(newline).removeprefix(newline)
    if not after:
        return before.removesuffix(newline).removesuffix(newline)
    if before.endswith(newline * 2):
        before = before.removesuffix(newline)
    return before + after.removeprefix(newline)


def _marker_lines(current: bytes) -> range:
    if decoded(current).encoding != "utf-8":
        message = "the file is not UTF-8, so the rules cannot join it; save it as UTF-8"
        raise Invalid("not-utf8", None, message)
    markdown = Markdown(read_text(current))
    block = block_lines(markdown)
    for fence in markdown.unclosed_fences():
        # After a whole block it does no harm; otherwise it hides, or would hide, a marker.
        if fence.level == 0 and not block:
            line = span(fence).start + 1
            raise Invalid("unclosed-fence", line, "this code fence is never closed")
    return block


def block_lines(markdown: Markdown, first_line: int = 1) -> range:
    """Give the block's lines with both markers, or none. Raises `Invalid`."""
    code = markdown.lines_in("fence", "code_block")
    prose = ((n, line.strip(" \t")) for n, line in enumerate(markdown.lines) if n not in code)
    markers = {n: line for n, line in prose if line in (START, END)}
    if markers and list(markers.values()) != [START, END]:
        message = f"the bot's text must stand once, between {START} and {END}; mend the markers"
        raise Invalid("lone-marker", first_line + list(markers)[:3][-1], message)
    return range(min(markers), max(markers) + 1) if markers else range(0)
