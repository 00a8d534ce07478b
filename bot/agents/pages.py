"""Cuts a tool's text into pages that every client passes to its model whole."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, Field

from bot.access.callers import bad_request
from bot.base.wording import count

# Copilot CLI keeps about 20 kB of a reply, Codex 10,000 tokens and opencode 2,000 lines.
PAGE_BYTES = 15_000
LINE_BYTES = 8  # What a line counts for beside its text, so that a page has under 2,000.

# Where to cut, best first: before a rule, a line, a word.
_CUTS = [re.compile(cut) for cut in (r"(?<=\n\n)(?=## )", r"(?<=\n)", r"(?<= )")]


class PageArgument(BaseModel):
    page: int = Field(1, ge=1, description="For the rest of a reply that says there is more.")


def page_of(text: str, number: int, tool: str) -> str:
    pages, size = [""], 0
    for piece in _pieces(text):
        if size + _size(piece) > PAGE_BYTES:
            pages.append("")
            size = 0
        pages[-1] += piece
        size += _size(piece)
    if number > len(pages):
        raise bad_request(f"`page`: this reply has {count(len(pages), 'page')}.")
    if len(pages) == 1:
        return text
    more = f"There is more: call {tool} again with page={number + 1}."
    end = more if number < len(pages) else "This is the last."
    return f"{pages[number - 1].rstrip()}\n\n[Page {number} of {len(pages)}. {end}]"


def _pieces(text: str, depth: int = 0) -> Iterator[str]:
    if _size(text) <= PAGE_BYTES:
        yield text
    elif depth == len(_CUTS):
        step = PAGE_BYTES // 5  # A character takes up to four bytes.
        yield from (text[start : start + step] for start in range(0, len(text), step))
    else:
        for part in _CUTS[depth].split(text):
            yield from _pieces(part, depth + 1)


def _size(text: str) -> int:
    return len(text.encode()) + LINE_BYTES * text.count("\n")
