"""Words a rule from its evidence: from a reviewer's sentence, or from the edits they propose."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from bot.evidence.model import PENDING_AT
from bot.learning.lexical.features import Reading
from bot.learning.lexical.gate import is_asked_for, is_complete
from bot.learning.lexical.imperative import capitalized, imperative, tidy
from bot.learning.lexical.markup import TokenEdit
from bot.learning.lexical.terms import COMMON, term, terms
from bot.learning.rule_text import MAX_REQUEST, as_title, main_clause
from bot.rules.inert import MAX_TEXT, MAX_TITLE, as_text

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

MAX_EXAMPLE = 120


class Phrasing(NamedTuple):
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


def word_evidence(evidence: Sequence[Reading]) -> Phrasing:
    """Word a group whose most typical remarks come first."""
    by_unit: dict[str, Reading] = {}
    for reading in evidence:
        by_unit.setdefault(reading.remark.unit, reading)
    voices = list(by_unit.values())[:MAX_VOICES]
    shared = _shared_terms(voices)
    if requests := _requests(voices, shared):
        rule = max(requests, key=lambda request: request.fit)
        is_rule = is_complete(rule.text, shared) and is_asked_for(rule.text, voices)
        return Phrasing(as_title(rule.text), _with_company(rule, shared), is_rule)
    edited = word_edits(voices)
    if edited and edited.general:
        return Phrasing(as_title(edited.title), as_text(edited.text), True)
    # An agent's insight holds as it stands. In a review, a statement is a complaint.
    if facts := _statements([voice for voice in voices if voice.remark.observed], shared):
        fact = max(facts, key=lambda statement: statement.fit)
        title, text = as_title(fact.text, lead="Remember: "), _with_company(fact, shared)
        return Phrasing(title, text, is_asked_for(text, voices))
    said = [sentence for voice in voices for sentence in voice.sentences]
    if edited and (not said or sum(bool(voice.edit) for voice in voices) > len(voices) / 2):
        return Phrasing(as_title(edited.title), as_text(edited.text), False)
    label = as_text(max(said, key=lambda text: _fit(text, shared), default="")) or "Recurring edit"
    return Phrasing(as_title(capitalized(tidy(label) or label)), label, False)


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
    recurs = len(showing) >= quorum and backing >= PENDING_AT and 2 * backing > len(voices)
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


def _title(removed: list[str], added: list[str], edits: list[TokenEdit]) -> str | None:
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


def _clutter(edit: TokenEdit) -> tuple[bool, int, int]:
    return not _example(edit), len(edit.removed + edit.added), len(edit.old + edit.new)


def _example(edit: TokenEdit) -> str:
    old, new = " ".join(edit.old.split()), " ".join(edit.new.split())
    if not old or not new or old == new or "`" in old + new:
        return ""
    return f"`{new}`, not `{old}`" if max(len(old), len(new)) <= MAX_EXAMPLE else ""
