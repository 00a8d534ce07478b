"""Words a convention without a model: the sentence that asks, or else the edit that recurs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.learning.mining.edit_wording import word_edits
from bot.learning.mining.features import Reading
from bot.learning.mining.imperative import capitalized, imperative, tidy
from bot.learning.mining.model import MAX_TITLE
from bot.learning.mining.rule_text import as_text, as_title, main_clause
from bot.learning.mining.scope import scope_of
from bot.learning.mining.terms import COMMON, terms

__all__ = ["Wording", "scope_of", "word_evidence", "word_request"]

MAX_VOICES = 12  # The most typical remarks, one a unit, speak for the rest.
LEAST_SHARED = 0.4  # Of a rule's terms, the part that another unit used too.
LEAST_COVERED = 0.3  # Of what the units share, the part that a rule must say.

_CODE = re.compile(r"`[^`]*`")
_IDENTIFIER = re.compile(r"`[^`]+`|\b\w+(?:_|::)\w+|\b[a-z]+[A-Z]\w*|\d[\d.]+")
_THREAD = re.compile(
    r"\b(?:this|these|those|here|above|below|i(?!\.e)|my|me|was|were|another|(?:one|two) more)\b"
    r"|#\d|\?",
    re.I,
)
_DANGLING = re.compile(
    r"^(?:(?:do not|never|always) )?(?:\w+ )?(?:it|them|they|that|one|both|there|the same)\b"
    r"|\b(?:like|as|to|with|use|of|be|is|the|a|an|and|or|e\.g|add|do|write|by|for|in)\W*$",
    re.I,
)
_DEFINITE = re.compile(r"\w+ (?:\w+ )?the (\S+(?: (?!to |in |as |for |with )\S+)?)")
_PARENTHESIS = re.compile(r" \([^()]*\)$")
_PARTICULARS = re.compile(r"(Add (?!to |the )[\w -]+?) (?:for|that|where|with|when|to) (.+)")
_OBLIGING = re.compile(r"\S+ .*?\b(?:must|should|shouldn't|ha(?:s|ve) to|needs?|requires?) ")


class Wording(NamedTuple):
    title: str
    text: str
    worded: bool


def word_request(text: str) -> tuple[str, str]:
    """Return a title and a text for what a person asked to have remembered, in their words."""
    body = as_text(text) or "(no words)"
    return capitalized(as_title(imperative(tidy(body)) or body)), body


def word_evidence(evidence: Sequence[Reading]) -> Wording:
    """Word a group whose most typical remarks come first."""
    by_unit: dict[str, Reading] = {}
    for reading in evidence:
        by_unit.setdefault(reading.remark.unit, reading)
    voices = list(by_unit.values())[:MAX_VOICES]
    shared = _shared_terms(voices)
    if rule := _best(_requests(voices, shared), shared):
        return Wording(as_title(rule), as_text(f"{rule}."), True)
    edited = word_edits(voices)
    if edited and edited.general:
        return Wording(as_title(edited.title), as_text(edited.text), True)
    # An agent's insight holds as it stands. On a diff, a statement is a complaint about that diff.
    observed = not any(voice.remark.diff_hunk for voice in voices)
    if observed and (fact := _best(_statements(voices), shared)):
        return Wording(as_title(fact, lead="Remember: "), as_text(f"{fact}."), True)
    said = [sentence for voice in voices for sentence in voice.sentences]
    if edited and (not said or sum(bool(voice.edit) for voice in voices) > len(voices) / 2):
        return Wording(as_title(edited.title), as_text(edited.text), False)
    label = as_text(max(said, key=lambda text: _fit(text, shared), default="")) or "Recurring edit"
    return Wording(as_title(label), label, False)


def _shared_terms(voices: Sequence[Reading]) -> dict[str, float]:
    """Weigh each term by the pairs of units that agree on it."""
    counts = Counter(name for voice in voices for name in voice.features if " " not in name)
    return {
        name: count * (count - 1) * (0.5 if name in COMMON else 1)
        for name, count in counts.items()
        if count > 1 and name[0] not in "+-"
    }


def _requests(voices: Sequence[Reading], shared: dict[str, float]) -> Iterator[str]:
    for sentence in dict.fromkeys(sentence for voice in voices for sentence in voice.sentences):
        if shared.keys().isdisjoint(terms(sentence)):
            continue
        text = _PARENTHESIS.sub("", tidy(sentence))
        if rule := imperative(text):
            yield rule
            # "Add a test for the empty cart" also stands for "Add a test".
            if (parts := _PARTICULARS.match(rule)) and len(shared.keys() & terms(parts[2])) < 2:
                yield parts[1]
        elif _OBLIGING.match(main_clause(text)) and not re.match(r"(?i)(?:we|you|if)\b", text):
            yield capitalized(text)


def _statements(voices: Sequence[Reading]) -> Iterator[str]:
    for voice in voices:
        yield from (capitalized(tidy(text)) for text in voice.sentences if len(terms(text)) >= 3)


def _best(rules: Iterator[str], shared: dict[str, float]) -> str | None:
    """Choose the rule that says most of what recurs, and least of what does not."""
    fits: dict[str, float] = {}
    for rule in rules:
        main = main_clause(rule)
        if not _stands_alone(main, shared) or not (fit := _fit(main, shared)):
            continue
        # A reason is kept when it stands alone too and is not about one pull request only.
        whole = _fit(rule, shared) if rule != main and _stands_alone(rule, shared) else 0
        form = (1 if len(main) <= MAX_TITLE else 0.5) * (0.7 if _OBLIGING.match(main) else 1)
        fits[rule if whole else main] = form * max(fit, (fit + whole) / 2)
    return max(fits, key=fits.__getitem__, default=None)


def _stands_alone(rule: str, shared: dict[str, float]) -> bool:
    prose = _CODE.sub("code", rule)
    if (definite := _DEFINITE.match(prose)) and shared.keys().isdisjoint(terms(definite[1])):
        return False  # "Rename the helper" means one helper, unless the others speak of it too.
    if " " not in rule or "`" in prose or _THREAD.search(prose) or _DANGLING.search(prose):
        return False
    names = (set(terms(name)) for name in _IDENTIFIER.findall(rule))
    return all(name and 2 * len(shared.keys() & name) >= len(name) for name in names)


def _fit(rule: str, shared: dict[str, float]) -> float:
    said = dict.fromkeys(terms(rule))
    agreed = [shared[name] for name in said if name in shared]
    if not agreed:
        return 0
    covered, precise = sum(agreed) / sum(shared.values()), len(agreed) / len(said)
    return covered * precise**0.5 if covered >= LEAST_COVERED and precise >= LEAST_SHARED else 0
