"""Words a convention without a model: the sentence that asks, or else the edit that recurs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from bot.learning.mining.edit_wording import word_edits
from bot.learning.mining.features import Reading
from bot.learning.mining.imperative import capitalized, imperative, tidy
from bot.learning.mining.model import MAX_REQUEST, MAX_TEXT, MAX_TITLE
from bot.learning.mining.rule_text import as_text, as_title, main_clause
from bot.learning.mining.terms import COMMON, terms

MAX_VOICES = 12  # The most typical remarks, one a unit, speak for the rest.
LEAST_SHARED = 0.4  # Of a rule's terms, the part that another unit used too.
MOSTLY_SHARED = 0.75  # The same, for a sentence that only accompanies the rule.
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
_MOVED = re.compile(r"(?:Put|Move|Extract|Hoist) ((?:\w+ ){1,2})(?:in|into|to) ")
_PARENTHESIS = re.compile(r" \([^()]*\)$")
_PARTICULARS = re.compile(r"(Add (?!to |the )[\w -]+?) (?:for|that|where|with|when|to) (.+)")
_PLACE = re.compile(rf" (?:in|for|of) (?:{_IDENTIFIER.pattern})(?:\(\))?(?= with | using |$)")
_OBLIGING = re.compile(
    r"\S+ .*?(?:\b(?:must|should|shouldn't|ha(?:s|ve) to|needs?|requires?)|, never) "
)


class Wording(NamedTuple):
    title: str
    text: str
    worded: bool


class _Draft(NamedTuple):
    text: str
    fit: float  # High when it says most of what recurs, and little that does not.
    voice: Reading
    place: int  # Among the voice's sentences.


def word_request(text: str) -> tuple[str, str]:
    """Return a title and a text for what a person asked to have remembered, in their words."""
    body = as_text(text, MAX_REQUEST) or "(no words)"
    return capitalized(as_title(imperative(tidy(body)) or body)), body


def word_evidence(evidence: Sequence[Reading]) -> Wording:
    """Word a group whose most typical remarks come first."""
    by_unit: dict[str, Reading] = {}
    for reading in evidence:
        by_unit.setdefault(reading.remark.unit, reading)
    voices = list(by_unit.values())[:MAX_VOICES]
    shared = _shared_terms(voices)
    if requests := _requests(voices, shared):
        rule = max(requests, key=lambda request: request.fit)
        return Wording(as_title(rule.text), _with_company(rule, shared), True)
    edited = word_edits(voices)
    if edited and edited.general:
        return Wording(as_title(edited.title), as_text(edited.text), True)
    # An agent's insight holds as it stands. In a review, a statement is a complaint.
    if facts := _statements([voice for voice in voices if voice.remark.observed], shared):
        fact = max(facts, key=lambda statement: statement.fit)
        return Wording(as_title(fact.text, lead="Remember: "), _with_company(fact, shared), True)
    said = [sentence for voice in voices for sentence in voice.sentences]
    if edited and (not said or sum(bool(voice.edit) for voice in voices) > len(voices) / 2):
        return Wording(as_title(edited.title), as_text(edited.text), False)
    label = as_text(max(said, key=lambda text: _fit(text, shared), default="")) or "Recurring edit"
    return Wording(as_title(capitalized(tidy(label) or label)), label, False)


def _shared_terms(voices: Sequence[Reading]) -> dict[str, float]:
    """Weigh each term by the pairs of units that agree on it."""
    counts = Counter(chain.from_iterable(voice.features for voice in voices))
    return {
        name: count * (count - 1) * (0.5 if name in COMMON else 1)
        for name, count in counts.items()
        if count > 1 and name[0] not in "+-" and " " not in name
    }


def _requests(voices: Sequence[Reading], shared: dict[str, float]) -> list[_Draft]:
    first: dict[str, tuple[Reading, int]] = {}
    for voice in voices:
        for place, sentence in enumerate(voice.sentences):
            first.setdefault(sentence, (voice, place))
    return [
        _Draft(*fitted, *where)
        for sentence, where in first.items()
        if _coverage(terms(sentence), shared) >= LEAST_COVERED
        for rule in _instructions(sentence, shared)
        if (fitted := _fitted(rule, shared))
    ]


def _instructions(sentence: str, shared: dict[str, float]) -> Iterator[str]:
    text = _PARENTHESIS.sub("", tidy(sentence))
    if rule := imperative(text):
        yield rule
        # "Add a test for the empty cart" also stands for "Add a test".
        if (parts := _PARTICULARS.match(rule)) and len(shared.keys() & terms(parts[2])) < 2:
            yield parts[1]
        elif (place := _PLACE.search(rule)) and shared.keys().isdisjoint(terms(place[0])):
            yield rule.replace(place[0], "", 1)
    elif _OBLIGING.match(main_clause(text)) and not re.match(r"(?i)(?:we|you|if)\b", text):
        yield capitalized(text)


def _statements(voices: Sequence[Reading], shared: dict[str, float]) -> list[_Draft]:
    return [
        _Draft(*fitted, voice, place)
        for voice in voices
        for place, sentence in enumerate(voice.sentences)
        if len(terms(sentence)) >= 3 and (fitted := _fitted(capitalized(tidy(sentence)), shared))
    ]


def _fitted(rule: str, shared: dict[str, float]) -> tuple[str, float] | None:
    """As much of the rule as can be used, and its fit."""
    main = main_clause(rule)
    if not (fit := _fit(main, shared)) or not _stands_alone(main, shared):
        return None
    # A reason is kept when it stands alone too and is not about one pull request only.
    whole = _fit(rule, shared) if rule != main and _stands_alone(rule, shared) else 0
    form = (1 if len(main) <= MAX_TITLE else 0.5) * (0.7 if _OBLIGING.match(main) else 1)
    return rule if whole else main, form * max(fit, (fit + whole) / 2)


def _with_company(rule: _Draft, shared: dict[str, float]) -> str:
    """In "Never do X. Use Y." both halves are the rule, if the others said both."""
    said = set(terms(rule.text))
    parts = {rule.place: rule.text}
    for place, sentence in enumerate(rule.voice.sentences):
        if place == rule.place or shared.keys().isdisjoint(terms(sentence)):
            continue
        instruction = next(_instructions(sentence, shared), None)
        text = instruction or capitalized(tidy(sentence))
        own = set(terms(text))
        # A statement before the rule describes that one diff; after it, it gives the reason.
        belongs = place > rule.place or instruction
        adds = 2 * len(own - said) >= len(own) > 0
        recurs = len(shared.keys() & own) >= MOSTLY_SHARED * len(own)
        if belongs and adds and recurs and _stands_alone(text, shared):
            parts[place] = text
            said |= own
    whole = " ".join(f"{text}." for _, text in sorted(parts.items()))
    return as_text(whole if len(whole) <= MAX_TEXT else f"{rule.text}.")


def _stands_alone(rule: str, shared: dict[str, float]) -> bool:
    prose = _CODE.sub("code", rule)
    definite = _DEFINITE.match(prose) or _MOVED.match(prose)
    if definite and shared.keys().isdisjoint(terms(definite[1])):
        return False  # "Rename the helper" means one helper, unless the others speak of it too.
    if " " not in rule or "`" in prose or _THREAD.search(prose) or _DANGLING.search(prose):
        return False
    names = (set(terms(name)) for name in _IDENTIFIER.findall(rule))
    return all(name and 2 * len(shared.keys() & name) >= len(name) for name in names)


def _fit(rule: str, shared: dict[str, float]) -> float:
    said = set(terms(rule))
    if (covered := _coverage(said, shared)) < LEAST_COVERED:
        return 0
    precise = len(shared.keys() & said) / len(said)
    return covered * precise**0.5 if precise >= LEAST_SHARED else 0


def _coverage(said: Iterable[str], shared: dict[str, float]) -> float:
    return sum(map(shared.__getitem__, shared.keys() & said)) / (sum(shared.values()) or 1)
