"""Folds a round of review into the record, so that a finding keeps its number. No I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from bot.findings.model import Claim, Finding, GivenReview, Record

MAX_REVIEWERS = 20
MAX_GONE = 100  # Of the bot's own findings that no longer hold, the newest are kept.
OWN_REVIEWERS = ("check", "model")

_LONG_AGO = datetime.fromtimestamp(0, UTC)
# Nothing looser: a near match would hand the answer to one finding to another.
_INCIDENTAL = re.compile(r"\blines? \d+(?:[-\u2013]\d+)?|[.!]+$")


@dataclass(frozen=True)
class Taken:
    """The numbers that the conversation already uses, whatever Redis remembers."""

    shown_up_to: int = 0
    answered: frozenset[int] = frozenset()
    keys: Mapping[int, str] = field(default_factory=dict)  # Of the bot's own findings.

    def record(self) -> Record:
        """Start a record. After a wipe, the bot's findings wait in it, empty, for their lines."""
        blank = Finding(
            path="", line=None, text="", number=0, commit="", reviewers=(), reported_at=_LONG_AGO
        )
        findings = (blank.model_copy(update={"number": n, "key": k}) for n, k in self.keys.items())
        lost = (n for n in range(self.shown_up_to, 0, -1) if n not in self.keys)
        return Record(
            findings=tuple(findings),
            last_number=max([self.shown_up_to, *self.answered, *self.keys]),
            lost_up_to=next(lost, 0),
            commented_up_to=max(self.keys, default=0),
        )


def add_round(
    stored: Record | None,
    review: GivenReview,
    claims: Sequence[Claim],
    taken: Taken,
    now: datetime,
    unread: Collection[str] = (),
) -> tuple[Record, list[int]]:
    """The new record, and the number of each claim. Findings in `unread` files stay as they are."""
    record = stored or taken.record()
    last_number = max(record.last_number, taken.shown_up_to)
    free = (number for number in count(last_number + 1) if number not in taken.answered)
    distinct: dict[object, Claim] = {}
    firsts = [distinct.setdefault((_subject(c), c.line, c.rule), c) for c in claims]
    known = _match(record.findings, distinct.values(), review)
    findings = {f.number: f if f.path in unread else _without(f, review) for f in record.findings}
    numbers: dict[Claim, int] = {}
    for claim in distinct.values():
        earlier = known.get(claim) or Finding(
            **dict(claim), number=next(free), commit=review.commit, reviewers=(), reported_at=now
        )
        findings[earlier.number] = _reported(earlier, claim, review)
        numbers[claim] = earlier.number

    is_own, reviews = review.reviewer in OWN_REVIEWERS, record.reviews
    if is_own:
        review = review.model_copy(update={"rules": ()})
        gone = [n for n, f in findings.items() if f.key and f.path and not f.is_current]
        for number in gone[:-MAX_GONE]:
            del findings[number]
    if review not in reviews:
        others = [other for other in reviews if other.reviewer != review.reviewer]
        reviews = (*others, review)[-MAX_REVIEWERS:]
    changes = {
        "findings": tuple(findings.values()),
        "reviews": reviews,
        "last_number": max([last_number, *findings]),
    }
    changed = record.model_copy(update=changes)
    # Every push gives the bot's own findings a new commit, so there only a new number is news.
    is_news = changed.last_number != record.last_number if is_own else changed != record
    changed = changed.model_copy(update={"revision": record.revision + is_news})
    return changed, [numbers[claim] for claim in firsts]


def _subject(claim: Claim) -> object:
    """Say what must be equal for two claims to be one. No agent can take over the bot's own."""
    words = " ".join(claim.text.replace("`", "").casefold().split())
    return claim.key or (claim.path, _INCIDENTAL.sub("", words))


def _match(
    findings: Iterable[Finding], claims: Iterable[Claim], review: GivenReview
) -> dict[Claim, Finding]:
    alike: dict[object, tuple[list[Finding], list[Claim]]] = defaultdict(lambda: ([], []))
    for finding in findings:
        alike[_subject(finding)][0].append(finding)
    for claim in claims:
        alike[_subject(claim)][1].append(claim)
    return dict(pair for group in alike.values() for pair in _pair(*group, review).items())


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
    if not claim.key and finding.rule and claim.rule and finding.rule.key != claim.rule.key:
        return False
    # Within one commit nothing moves, so another reviewer's other line is another place.
    anothers = finding.is_current and review.reviewer not in finding.reviewers
    return not (anothers and finding.commit == review.commit and finding.line != claim.line)


def _without(finding: Finding, review: GivenReview) -> Finding:
    if review.reviewer not in finding.reviewers:
        return finding
    others = tuple(other for other in finding.reviewers if other != review.reviewer)
    rule = finding.rule if finding.key else None
    is_fixed = rule is not None and any(rule.key == each.key for each in review.rules)
    return finding.model_copy(update={"reviewers": others, "is_fixed": is_fixed})


def _reported(finding: Finding, claim: Claim, review: GivenReview) -> Finding:
    if claim.key:
        again = dict(claim, commit=review.commit, reviewers=(review.reviewer,), is_fixed=False)
        if not finding.is_current:
            again["first_commit"] = review.commit
        if finding.decision and finding.rule and claim.rule:  # It was about the earlier wording.
            again["rule"] = claim.rule.model_copy(update={"wording": finding.rule.wording})
        return finding.model_copy(update=again)
    others = _without(finding, review).reviewers
    # A citation stays while another reviewer or an answer rests on it.
    rule = claim.rule or (finding.rule if others or finding.decision else None)
    reviewers = tuple(sorted([*others[: MAX_REVIEWERS - 1], review.reviewer]))
    # A reviewer who cannot read `.rules` must not uncover a quote by repeating it.
    text = claim.text if claim.quotes or not finding.quotes else finding.text
    quotes = tuple(dict.fromkeys([*finding.quotes, *claim.quotes]))
    changes = {"rule": rule, "commit": review.commit, "reviewers": reviewers, "quotes": quotes}
    return finding.model_copy(update=dict(claim) | changes | {"text": text})
