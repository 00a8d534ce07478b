"""Finds what is said again and again in nearly the same words. It needs no model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bot.evidence.model import (
    MAX_EVIDENCE_TEXT,
    PENDING_AT,
    Cluster,
    Evidence,
    Wording,
    in_time,
    units_in,
)
from bot.learning.rule_text import as_title, scope_of
from bot.learning.words import NOT, Sentence, differ, nearly_same, sentences
from bot.rules.inert import as_text

MAX_SENTENCES = 5  # Of one remark.
# Tools repeat their footers below any remark. So a group counts only if this share of it stands in
# a remark's first line.
FIRST_LINE_SHARE = 1 / 3
# These two keep the work in proportion to the number of remarks.
MAX_WORDINGS = 8  # Of a group, that a sentence is compared with.
MAX_CANDIDATES = 30  # For each keyword, the wordings that are found by it.

_END_OF_PROSE = re.compile(r"(?<!`)<(?:details|sub|!--)|^[-*_]{3,}\s*$", re.I | re.M)
_CODE_BLOCK = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.S)
# A quote, a tool's heading or a commit's id, on a line of its own.
_QUOTE_OR_LABEL = re.compile(r"^ *(?:>.*|_.*_|\*\*.*\*\*|[0-9a-f]{7,}|\[redacted\])[ \t\r]*$", re.M)
# A sentence goes on in lower case, or after a colon.
_WRAPPED = re.compile(r"(?<=[\w,`])\r?\n(?=[a-z])|(?<=:)\s*\n(?=[\w`])")


class Said(NamedTuple):
    sentence: Sentence
    remark: Evidence
    in_first_line: bool
    is_opening: bool


def find_recurring(remarks: Iterable[Evidence], most: int | None = None) -> list[Cluster]:
    """Find what recurs in enough pull requests or sessions, the best supported first."""
    copies: dict[object, list[Said]] = defaultdict(list)
    for remark in sorted(remarks, key=in_time):
        for said in islice(_said_in(remark), MAX_SENTENCES):
            _, keywords, order, names, decisive, _ = said.sentence
            copies[keywords, order, decisive, *names.values()].append(said)
    found, taken = [], set[str]()
    # A remark supports one rule, because a refusal covers every rule with the same evidence.
    # What it opens with has the first claim, or a "See the guide" that follows would take all.
    for group in sorted(_grouped(copies.values()), key=_openings, reverse=True):
        own = list({s.remark.id: s for s in reversed(group) if s.remark.id not in taken}.values())
        is_footer = sum(said.in_first_line for said in own) < FIRST_LINE_SHARE * len(own)
        if _units(own) >= PENDING_AT and not is_footer:
            found.append(own)
            taken.update(said.remark.id for said in own)
    return [_cluster_of(group) for group in sorted(found, key=_units, reverse=True)[:most]]


def _said_in(remark: Evidence) -> Iterator[Said]:
    """Yield the sentences of a remark's own prose that say anything."""
    text = _CODE_BLOCK.sub("\n.\n", remark.text[:MAX_EVIDENCE_TEXT])
    prose = _QUOTE_OR_LABEL.sub("", _END_OF_PROSE.split(text, maxsplit=1)[0]).strip()
    for number, line in enumerate(_WRAPPED.sub(" ", prose).splitlines()):
        for place, sentence in enumerate(sentences(line)):
            if len(sentence.keywords) > 1 or "use" in sentence.order or "add" in sentence.order:
                yield Said(sentence, remark, number == 0, number == place == 0)


def _grouped(wordings: Iterable[list[Said]]) -> list[list[Said]]:
    """Join each wording to the first group that has one like it, and none that may differ."""
    ordered = sorted(wordings, key=lambda each: (-len(each), len(each[0].sentence.keywords)))
    frequency = Counter(keyword for copies in ordered for keyword in copies[0].sentence.keywords)
    groups: list[list[Said]] = []
    compared: list[list[Sentence]] = []
    index: dict[str, list[tuple[int, Sentence]]] = defaultdict(list)
    for copies in ordered:
        sentence = copies[0].sentence
        # Two sentences that share enough keywords share one of the rarest few of each.
        rarest = sorted(sentence.keywords, key=lambda keyword: (frequency[keyword], keyword))
        keys = rarest[: len(rarest) // 2 + 1]
        alike = (n for key in keys for n, other in index[key] if nearly_same(sentence, other))
        fitting = (n for n in alike if not any(differ(sentence, each) for each in compared[n]))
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


def _cluster_of(group: Sequence[Said]) -> Cluster:
    """Take as the rule the plainest sentence with the most usual keywords, as it was written."""
    usual = Counter(frozenset(said.sentence.keywords) for said in group)

    def rank(said: Said) -> tuple[object, ...]:
        text, support = said.sentence.text, usual[frozenset(said.sentence.keywords)]
        plainness = not _is_rule(said.sentence), -support, text[0].islower(), len(text)
        return *plainness, in_time(said.remark)

    ranked = sorted(group, key=rank)
    reviews = [said for said in ranked if not said.remark.is_observation]
    public = _wording_of(reviews) if _units(reviews) >= PENDING_AT else None
    return Cluster.of([s.remark for s in ranked], _wording_of(ranked), public_wording=public)


def _wording_of(ranked: Sequence[Said]) -> Wording:
    best, paths = ranked[0].sentence, scope_of(said.remark.path for said in ranked)
    title, text = as_title(best.text), as_text(best.text)
    return Wording(title=title, text=text, paths=paths, worded=_is_rule(best))


def _is_rule(sentence: Sentence) -> bool:
    """A question, or a scrap such as "Fix the typo", is no use away from its line."""
    negates = any(keyword.startswith(NOT) for keyword in sentence.keywords)
    says_enough = len(sentence.keywords) > 2 or negates or sentence.gives_reason
    return says_enough and not sentence.text.endswith(("?", "\uff1f", ":"))


def _units(group: Iterable[Said]) -> int:
    return units_in(said.remark for said in group)


def _openings(group: Iterable[Said]) -> int:
    return _units(said for said in group if said.is_opening)
