"""Folds a round of review into the record, so that a finding keeps its number. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from bot.findings.model import Claim, Finding, GivenReview, Record

MAX_REVIEWERS = 20

# Nothing looser: a near match would hand the answer to one finding to another.
_INCIDENTAL = re.compile(r"\blines? \d+(?:[-\u2013]\d+)?|[.!]+$")


@dataclass(frozen=True)
class Taken:
    """The numbers that the conversation already uses, whatever Redis remembers."""

    shown_up_to: int = 0
    answered: frozenset[int] = frozenset()


def add_round(
    stored: Record | None, review: GivenReview, claims: Sequence[Claim], taken: Taken, now: datetime
) -> tuple[Record, list[int]]:
    """The new record, and the number of each claim."""
    record = stored or Record(
        last_number=max([taken.shown_up_to, *taken.answered]), lost_up_to=taken.shown_up_to
    )
    last_number = max(record.last_number, taken.shown_up_to)
    free = (number for number in count(last_number + 1) if number not in taken.answered)
    known = _match(record.findings, claims, review)
    findings = {f.number: _without(f, review.reviewer) for f in record.findings}
    numbers: dict[Claim, int] = {}
    for claim, first in _first_of_equals(claims):
        if first not in numbers:
            if earlier := known.get(first):
                finding = _reported_again(earlier, first, review)
            else:
                finding = Finding(
                    **dict(first),
                    number=next(free),
                    commit=review.commit,
                    reviewers=(review.reviewer,),
                    reported_at=now,
                )
            findings[finding.number], numbers[first] = finding, finding.number
        numbers[claim] = numbers[first]

    reviews = record.reviews
    if review not in reviews:
        others = [other for other in reviews if other.reviewer != review.reviewer]
        reviews = (*others, review)[-MAX_REVIEWERS:]
    changes = {
        "findings": tuple(findings.values()),
        "reviews": reviews,
        "last_number": max([last_number, *findings]),
    }
    changed = record.model_copy(update=changes)
    if changed != record:
        changed = changed.model_copy(update={"revision": record.revision + 1})
    return changed, [numbers[claim] for claim in claims]


def _subject(claim: Claim) -> tuple[str, str]:
    words = " ".join(claim.text.replace("`", "").casefold().split())
    return claim.path, _INCIDENTAL.sub("", words)


def _first_of_equals(claims: Sequence[Claim]) -> Iterator[tuple[Claim, Claim]]:
    firsts: dict[object, Claim] = {}
    for claim in claims:
        yield claim, firsts.setdefault((_subject(claim), claim.line, claim.rule), claim)


def _match(
    findings: Sequence[Finding], claims: Sequence[Claim], review: GivenReview
) -> dict[Claim, Finding]:
    earlier: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        earlier[_subject(finding)].append(finding)
    reported: dict[tuple[str, str], list[Claim]] = defaultdict(list)
    for first in dict.fromkeys(first for _, first in _first_of_equals(claims)):
        reported[_subject(first)].append(first)
    matches: dict[Claim, Finding] = {}
    for subject, alike in reported.items():
        matches |= _pair(earlier[subject], alike, review)
    return matches


def _pair(
    findings: list[Finding], claims: list[Claim], review: GivenReview
) -> dict[Claim, Finding]:
    """Pairs what has the same words in the same file, and so differs only by line or rule."""
    own = sorted((f for f in findings if review.reviewer in f.reviewers), key=_line)
    if len(own) == len(claims):
        # Lines that all moved keep their order, even when one lands where another was.
        in_order = dict(zip(sorted(claims, key=_line), own, strict=True))
        if all(_may_be(finding, claim, review) for claim, finding in in_order.items()):
            return in_order
    candidates = sorted(
        ((claim, f) for claim in claims for f in findings if _may_be(f, claim, review)),
        key=lambda pair: (abs(_line(pair[0]) - _line(pair[1])), not pair[1].is_current),
    )
    nearest: dict[Claim, Finding] = {}
    used: set[int] = set()
    for claim, finding in candidates:
        if claim not in nearest and finding.number not in used:
            nearest[claim] = finding
            used.add(finding.number)
    return nearest


def _line(claim: Claim) -> int:
    return claim.line or 0


def _may_be(finding: Finding, claim: Claim, review: GivenReview) -> bool:
    if finding.rule and claim.rule and finding.rule.key != claim.rule.key:
        return False
    # Within one commit nothing moves, so another reviewer's other line is another place.
    anothers = finding.is_current and review.reviewer not in finding.reviewers
    return not (anothers and finding.commit == review.commit and finding.line != claim.line)


def _without(finding: Finding, reviewer: str) -> Finding:
    others = tuple(other for other in finding.reviewers if other != reviewer)
    return finding.model_copy(update={"reviewers": others})


def _reported_again(finding: Finding, claim: Claim, review: GivenReview) -> Finding:
    others = _without(finding, review.reviewer).reviewers
    # A citation stays while another reviewer or an answer rests on it.
    rule = claim.rule or (finding.rule if others or finding.decision else None)
    reviewers = tuple(sorted([*others[: MAX_REVIEWERS - 1], review.reviewer]))
    # A reviewer who cannot read `.rules` must not uncover a quote by repeating it.
    text = claim.text if claim.quotes or not finding.quotes else finding.text
    quotes = tuple(dict.fromkeys([*finding.quotes, *claim.quotes]))
    changes = {"rule": rule, "commit": review.commit, "reviewers": reviewers, "quotes": quotes}
    return finding.model_copy(update=dict(claim) | changes | {"text": text})
