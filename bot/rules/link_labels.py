"""Keeps `[label]` links apart when several files' text is joined into one document.

In Markdown the first definition of a label wins, which would send one file's links to another's.
"""

import re
from collections.abc import Sequence
from itertools import count

from markdown_it.common.utils import normalizeReference

from bot.rules.markdown import Markdown, span
from bot.rules.model import Invalid

_TEXT = r"(?:[^\[\]\\]|\\.){0,999}+"
_REFERENCE = re.compile(rf"\\.|\[(?P<text>{_TEXT})\](?:\[(?P<label>{_TEXT})\]|(?!\())")


def with_distinct_labels(parts: Sequence[tuple[str, str]]) -> list[str]:
    """Each part is its file's name and a text. A label that an earlier file defines is renamed."""
    definers: dict[str, dict[str, None]] = {}
    for file, text in parts:
        for label in _defined_labels(text):
            definers.setdefault(label, {})[file] = None
    renames: dict[str, dict[str, str]] = {}
    for label, (_, *later) in definers.items():
        free = (f"-{n}" for n in count(2) if f"{label}-{n}" not in definers)
        for file, suffix in zip(later, free, strict=False):
            renames.setdefault(file, {})[label] = suffix
    return [_renamed(text, renames[file]) if file in renames else text for file, text in parts]


def _parsed(text: str) -> Markdown | None:
    try:
        return Markdown(text)
    except Invalid:
        return None  # Such a text is copied as code.


def _defined_labels(text: str) -> list[str]:
    markdown = _parsed(text) if "]:" in text else None
    tokens = markdown.tokens if markdown else []
    labels = [token.meta["id"] for token in tokens if token.type == "definition"]
    return [label for label in labels if not label.startswith("^")]


def _renamed(text: str, suffixes: dict[str, str]) -> str:
    markdown = _parsed(text) if "[" in text else None
    if markdown is None:
        return text
    definitions = {span(token).start for token in markdown.tokens if token.type == "definition"}
    prose = markdown.without_code()
    pieces, copied, line = [], 0, 0
    for found in _REFERENCE.finditer(prose):
        group = "label" if found["label"] else "text"
        label = text[slice(*found.span(group))].strip()
        if suffix := suffixes.get(normalizeReference(label)):
            line += text.count("\n", copied, found.start())
            # `[label]` is also the link's text, but not in `[label]:` or `[![a](b)][label]`.
            bare = line in definitions or prose.endswith("]", 0, found.start())
            shown = "" if bare else text[found.start() : found.end("text") + 1]
            pieces += [text[copied : found.start()], f"{shown}[{label}{suffix}]"]
            copied = found.end()
            line += found[0].count("\n")
    return "".join(pieces) + text[copied:]
