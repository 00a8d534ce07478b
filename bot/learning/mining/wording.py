"""Words a convention from its evidence, without a model."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.learning.mining.features import Reading
from bot.learning.mining.imperative import capitalized, imperative, tidy
from bot.learning.mining.markup import sentences
from bot.learning.mining.rule_text import as_text, as_title
from bot.learning.mining.scope import scope_of

__all__ = ["Wording", "scope_of", "word_evidence", "word_request"]


class Wording(NamedTuple):
    title: str
    text: str
    worded: bool


def word_request(text: str) -> tuple[str, str]:
    """Return a title and a text for what a person asked to have remembered, in their words."""
    body = as_text(text) or "(no words)"
    return capitalized(as_title(imperative(tidy(body)) or body)), body


def word_evidence(readings: Sequence[Reading]) -> Wording:
    for reading in readings:
        for sentence in sentences(reading.prose):
            if rule := imperative(tidy(sentence)):
                return Wording(as_title(rule), as_text(f"{rule}."), True)
    label = as_text(readings[0].prose) or "A recurring edit"
    return Wording(as_title(label), label, False)
