"""What is stored about the findings on one pull request."""

from datetime import datetime
from typing import Literal, Self

from bot.publish.text import shorten
from bot.rules.model import Rule, Scope, Value

Verdict = Literal["accepted", "rejected", "waived"]
Finder = Literal["agent", "check", "model"]  # The last two are the bot's own review.

STATUS = "rulekeeper/review"
MAX_TITLE, MAX_TEXT = 200, 2000


class GivenRule(Value):
    """A rule as a review was given it."""

    id: str
    title: str
    scope: Scope
    repo_id: int  # Whose readers may see its id and title: `.rules`, or the pull request's.
    url: str = ""
    wording: str = ""  # Changes with its text.

    @classmethod
    def of(cls, rule: Rule, repo_id: int, **more: str) -> Self:
        title = shorten(rule.title, MAX_TITLE)
        return cls(id=rule.id, title=title, scope=rule.scope, repo_id=repo_id, **more)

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
    by: Finder = "agent"
    key: str = ""  # What identifies one of the bot's own, wherever its line moves.
    locked_to: int | None = None  # For a locked rule: the author, who may not clear it.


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
    is_fixed: bool = False  # One of the bot's own that is gone, though its rule is not.
    first_commit: str = ""  # The one in which the bot first found the line.

    @property
    def id(self) -> str:
        return f"F{self.number}"

    @property
    def is_current(self) -> bool:
        return bool(self.reviewers)

    @property
    def verdict(self) -> Verdict | None:
        return self.decision.verdict if self.decision else None

    @property
    def is_open(self) -> bool:
        return self.is_current and self.verdict in (None, "accepted")


class GivenReview(Value):
    """One reviewer's latest round."""

    reviewer: str  # The bot's own are `check` and `model`. An agent's has a colon.
    commit: str
    rules: tuple[GivenRule, ...]


class Record(Value):
    findings: tuple[Finding, ...] = ()  # By number.
    reviews: tuple[GivenReview, ...] = ()  # The newest last.
    last_number: int = 0
    lost_up_to: int = 0  # The numbers given out before Redis was wiped.
    revision: int = 0  # Rises with each round that changes something.
    shown_revision: int = 0
    commented_up_to: int = 0  # No finding up to this number gets a line comment any more.

    def open_by(self, finder: Finder) -> list[Finding]:
        return [finding for finding in self.findings if finding.by == finder and finding.is_open]


class ChecksResult(Value):
    has_checks: bool = False
    has_findings: bool = False  # Without their record, the status cannot pass.
    failure: str = ""  # Why the status fails, whatever the findings and their answers.
    note: str = ""  # What the checks left out.


class ModelProgress(Value):
    request: str = ""  # Changes when the model should read again.
    state: Literal["due", "unfinished", "done"] | None = None
    note: str = ""
    runs: int = 0


class ReviewedPull(Value):
    """How far the bot's own review of an open pull request has come."""

    head: str
    stamp: str = ""
    asked: int = 0  # The id of the last comment that asked for a review.
    checks: ChecksResult = ChecksResult()
    model: ModelProgress = ModelProgress()
