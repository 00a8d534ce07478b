"""Finds what is said again and again in nearly the same words. It needs no model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from bot.evidence.model import MAX_EVIDENCE_TEXT, MAX_REMARKS, PENDING_AT, Convention, Remark
from bot.learning.rule_text import as_title, scope_of
from bot.learning.words import (
    NOT,
    SHARED_AT,
    Sentence,
    is_courtesy,
    may_differ,
    nearly_same,
    sentences,
)
from bot.rules.inert import as_text

MAX_SENTENCES = 3  # Of one remark.
# These two keep the work in proportion to the number of remarks.
MAX_WORDINGS = 8  # Of a group, that a sentence is compared with.
MAX_CANDIDATES = 30  # For each keyword, the wordings that are found by it.

# Tools put their footers after one of these.
_END_OF_PROSE = re.compile(r"```|~~~|(?<!`)<(?:details|sub|!--)|^[-*_]{3,}\s*$", re.I | re.M)
_QUOTE_OR_LABEL = re.compile(r"\s*(?:>.*|_.*_|\*\*.*\*\*)\s*")
_WRAPPED = re.compile(r"\n(?=[a-z])")


class Said(NamedTuple):
    sentence: Sentence
    remark: Remark


def find_recurring(remarks: Iterable[Remark]) -> list[list[Said]]:
    """Group what recurs in enough pull requests or sessions, the best supported first."""
    newest = sorted(remarks, key=lambda remark: (remark.created_at, remark.id))[-MAX_REMARKS:]
    copies: dict[object, list[Said]] = defaultdict(list)
    for remark in newest:
        for sentence in _own_sentences(remark):
            copies[sentence.order, sentence.keywords, sentence.decisive].append(
                Said(sentence, remark)
            )
    found, taken = [], set[str]()
    for group in sorted(_grouped(list(copies.values())), key=units_in, reverse=True):
        # A remark supports one rule, because a refusal covers every rule with the same evidence.
        own = {said.remark.id: said for said in group if said.remark.id not in taken}
        if units_in(own.values()) >= PENDING_AT:
            found.append(list(own.values()))
            taken.update(own)
    return found


def convention_of(group: Sequence[Said]) -> Convention:
    """Take as the rule the plainest sentence with the most usual keywords, as it was written."""
    usual = Counter(frozenset(said.sentence.keywords) for said in group)

    def rank(said: Said) -> tuple[bool, int, bool, int]:
        text, support = said.sentence.text, usual[frozenset(said.sentence.keywords)]
        return not _is_rule(said.sentence), -support, text[0].islower(), len(text)

    ranked = sorted(group, key=rank)
    best = ranked[0].sentence
    return Convention(
        evidence=tuple(said.remark.id for said in ranked),
        units=units_in(group),
        paths=scope_of(said.remark.path for said in group),
        title=as_title(best.text),
        text=as_text(best.text),
        worded=_is_rule(best),
    )


def units_in(group: Iterable[Said]) -> int:
    return len({said.remark.unit for said in group})


def _is_rule(sentence: Sentence) -> bool:
    """A question, or a scrap such as "Fix the typo", is no use away from its line."""
    negates = any(keyword.startswith(NOT) for keyword in sentence.keywords)
    return (len(sentence.keywords) > 2 or negates) and not sentence.text.endswith(
        ("?", "\uff1f", ":")
    )


def _own_sentences(remark: Remark) -> list[Sentence]:
    """Read a review comment's first line of prose only, so that no footer can recur."""
    prose = _END_OF_PROSE.split(remark.body[:MAX_EVIDENCE_TEXT], maxsplit=1)[0]
    lines = [line for line in prose.splitlines() if not _QUOTE_OR_LABEL.fullmatch(line)]
    prose = _WRAPPED.sub(" ", "\n".join(lines).strip())
    opening = prose if remark.observed else prose.partition("\n")[0]
    found = (s for s in sentences(opening) if len(s.keywords) > 1 and not is_courtesy(s))
    return list(islice(found, MAX_SENTENCES))


def _grouped(wordings: list[list[Said]]) -> list[list[Said]]:
    """Join each wording to the first group that has one like it, and none that may differ."""
    frequency = Counter(keyword for copies in wordings for keyword in copies[0].sentence.keywords)
    groups: list[list[Said]] = []
    compared: list[list[Sentence]] = []
    index: dict[str, list[tuple[int, Sentence]]] = defaultdict(list)
    for copies in sorted(wordings, key=lambda each: (-len(each), len(each[0].sentence.keywords))):
        sentence = copies[0].sentence
        # Two sentences that share enough keywords share one of the rarest few of each.
        rarest = sorted(sentence.keywords, key=lambda keyword: (frequency[keyword], keyword))
        keys = rarest[: len(rarest) - math.ceil(SHARED_AT * len(rarest)) + 1]
        alike = (n for key in keys for n, other in index[key] if nearly_same(sentence, other))
        fitting = (n for n in alike if not any(may_differ(sentence, s) for s in compared[n]))
        number = next(fitting, len(groups))
        if number == len(groups):
            groups.append([])
            compared.append([])
        groups[number] += copies
        if len(compared[number]) < MAX_WORDINGS:
            compared[number].append(sentence)
            for key in keys:
                if len(index[key]) < MAX_CANDIDATES:
                    index[key].append((number, sentence))
    return groups
