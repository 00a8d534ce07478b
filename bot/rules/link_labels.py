"""Keeps `[label]` links apart when several files' text is joined into one document.

In Markdown the first definition of a label wins, which would send one file's links to another's.
"""

import re
from collections.abc import Sequence
from itertools import count

from markdown_it.common.utils import normalizeReference

from bot.rules.markdown import Markdown, span
from bot.rules.relocate import replaced

_TEXT = r"(?:[^\[\]\\]|\\.){0,999}+"
_REFERENCE = re.compile(rf"\\.|\[(?P<text>{_TEXT})\](?:\[(?P<label>{_TEXT})\]|(?!\())")


def with_distinct_labels(parts: Sequence[tuple[str, str]]) -> list[str]:
    """Each part is its file's name and a text. A label that an earlier file defines is renamed.

    The texts come from `relocate`, which leaves none with brackets that is too intricate to parse.
    """
    definers: dict[str, dict[str, None]] = {}
    for file, text in parts:
        for label in _definitions(text).values():
            definers.setdefault(label, {})[file] = None
    renames: dict[str, dict[str, str]] = {}
    for label, (_, *later) in definers.items():
        free = (f"-{n}" for n in count(2) if f"{label}-{n}" not in definers)
        for file, suffix in zip(later, free, strict=False):
            renames.setdefault(file, {})[label] = suffix
    return [_renamed(text, renames.get(file, {})) for file, text in parts]


def _definitions(text: str) -> dict[int, str]:
    """Give the labels that a text defines, by line."""
    tokens = Markdown(text).tokens if "]:" in text else []
    labels = {span(t).start: t.meta["id"] for t in tokens if t.type == "definition"}
    return {line: label for line, label in labels.items() if not label.startswith("^")}


def _renamed(text: str, suffixes: dict[str, str]) -> str:
    if not suffixes or "[" not in text:
        return text
    prose, definitions, edits = Markdown(text).without_code(), _definitions(text), {}
    for found in _REFERENCE.finditer(prose):
        label = text[slice(*found.span("label" if found["label"] else "text"))].strip()
        if suffix := suffixes.get(normalizeReference(label)):
            # `[label]` is also the link's text, but not in `[label]:` or `[![a](b)][label]`.
            before = prose[: found.start()]
            is_bare = before.count("\n") in definitions or before.endswith("]")
            shown = "" if is_bare else text[found.start() : found.end("text") + 1]
            edits[found.span()] = f"{shown}[{label}{suffix}]"
    return replaced(text, edits)
