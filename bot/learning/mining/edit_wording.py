"""States the edit that reviewers keep suggesting."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.learning.mining.edits import Edit
from bot.learning.mining.features import Reading
from bot.learning.mining.model import PENDING_AT
from bot.learning.mining.terms import term, terms

MAX_EXAMPLE = 120


class EditWording(NamedTuple):
    title: str
    text: str
    general: bool  # False when it is only an example of the edit.


def word_edits(voices: Sequence[Reading]) -> EditWording | None:
    """Word the edits that remarks from different units suggest, if they suggest any."""
    edits = [voice.edit for voice in voices if voice.edit and voice.edit.old != voice.edit.new]
    if not edits:
        return None
    quorum = max(2, len(edits) // 2 + 1)
    removed = _recurring((edit.removed for edit in edits), quorum)
    added = _recurring((edit.added for edit in edits), quorum)
    showing = [
        edit for edit in edits if {*removed} <= {*edit.removed} and {*added} <= {*edit.added}
    ]
    example = _example(min(showing or edits, key=_clutter))
    # A unit that names the word in prose backs the edit as well.
    named = {term(token.lower()) for token in removed + added}
    backing = sum(voice.edit in showing or not named.isdisjoint(voice.features) for voice in voices)
    recurs = len(showing) >= quorum and backing >= max(PENDING_AT, len(voices) / 2)
    title = _title(removed, added, showing) if recurs else None
    if title and not example and "`" in title and not title.startswith("Write"):
        title = None  # Only an example shows where the word belongs.
    if title is None:
        if not example and (old := _spelled_apart(removed)) and (new := _spelled_apart(added)):
            example = f"`{new}`, not `{old}`"
        return EditWording(f"Write {example}", f"Write {example}.", False) if example else None
    text = f"{title}. For example, write {example}." if example not in title else f"{title}."
    return EditWording(title, text, general=True)


def _recurring(changes: Iterable[tuple[str, ...]], quorum: int) -> list[str]:
    counts = Counter(token for tokens in changes for token in tokens)
    return [token for token, count in counts.items() if count >= quorum]


def _title(removed: list[str], added: list[str], edits: list[Edit]) -> str | None:
    if added == ["."] and sum(edit.new.rstrip().endswith(".") for edit in edits) >= PENDING_AT:
        return "End sentences with a full stop"
    if sum(edit.old.rstrip() == edit.new for edit in edits) >= PENDING_AT:
        return "Leave no spaces at the end of a line"
    old, new = _spelled(removed, edits[0].old), _spelled(added, edits[0].new)
    if old and new:
        if any(edit.old.replace(old, new).split() == edit.new.split() for edit in edits):
            return f"Write `{new}`, not `{old}`"
        return f"Add `{new}` and leave out `{old}`"
    if not terms(old + new):
        return None  # "Add `the`" is no rule.
    # With one side only, the other side must be empty, or something else took the word's place.
    if new and 2 * sum(not _has_word(edit.removed) for edit in edits) > len(edits):
        return f"Add `{new}` where it applies"
    if old and 2 * sum(not _has_word(edit.added) for edit in edits) > len(edits):
        return f"Leave out `{old}` where it is not needed"
    return None


def _has_word(tokens: Iterable[str]) -> bool:
    return any(token[0].isalpha() for token in tokens)


def _spelled_apart(tokens: Iterable[str]) -> str:
    return " ".join(token for token in tokens if token[0].isalpha())


def _spelled(tokens: list[str], source: str) -> str:
    """Return the tokens as the source writes them, if they include a word and stand together."""
    names = [token for token in tokens if token[0].isalpha()]
    if not names or "`" in tokens:
        return ""
    any_token = "|".join(
        rf"\b{token}\b" if token[0].isalnum() else re.escape(token) for token in tokens
    )
    for run in re.findall(rf"(?:(?:{any_token}) ?)+", source):
        if all(name in run for name in names):
            balanced = run.count("(") == run.count(")") and run.count("<") == run.count(">")
            return str(run).strip() if balanced else " ".join(names)
    return ""


def _clutter(edit: Edit) -> tuple[bool, int, int]:
    return not _example(edit), len(edit.removed + edit.added), len(edit.old + edit.new)


def _example(edit: Edit) -> str:
    old, new = " ".join(edit.old.split()), " ".join(edit.new.split())
    if not old or not new or old == new or "`" in old + new:
        return ""
    return f"`{new}`, not `{old}`" if max(len(old), len(new)) <= MAX_EXAMPLE else ""
