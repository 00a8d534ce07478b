"""What is stored about the findings on one pull request."""

from datetime import datetime
from typing import Literal

from bot.rules.model import Scope, Value

Verdict = Literal["accepted", "rejected", "waived"]


class GivenRule(Value):
    """A rule as a review was given it."""

    id: str
    title: str
    scope: Scope
    repo_id: int  # Whose readers may see its id and title: `.rules`, or the pull request's.

    @property
    def key(self) -> tuple[Scope, str]:
        return self.scope, self.id


class Quote(Value):
    """A passage of a finding that repeats another repository's text."""

    text: str
    repo_id: int


class Claim(Value):
    """What a reviewer says is wrong, and where."""

    path: str
    line: int | None
    text: str
    rule: GivenRule | None = None
    quotes: tuple[Quote, ...] = ()  # Kept, so that they stay hidden after the rule has changed.


class Decision(Value):
    verdict: Verdict
    reason: str
    by: str
    url: str
    comment_id: int
    at: datetime


class Finding(Claim):
    number: int
    commit: str  # The one that `line` belongs to.
    reviewers: tuple[str, ...]  # Those whose latest round reports it.
    reported_at: datetime  # By the forge's clock, to compare with the times of comments.
    decision: Decision | None = None

    @property
    def id(self) -> str:
        return f"F{self.number}"

    @property
    def is_current(self) -> bool:
        return bool(self.reviewers)


class GivenReview(Value):
    """One reviewer's latest round."""

    reviewer: str
    commit: str
    rules: tuple[GivenRule, ...]


class Record(Value):
    findings: tuple[Finding, ...] = ()  # By number.
    reviews: tuple[GivenReview, ...] = ()  # The newest last.
    last_number: int = 0
    lost_up_to: int = 0  # The numbers given out before Redis was wiped.
    revision: int = 0  # Rises with each round that changes something.
    shown_revision: int = 0
