"""What rules are learned from, and what is learned."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, TypeAdapter

from bot.base.redaction import redact
from bot.rules.model import Value

PENDING_AT = 3
ACTIVE_AT = 4
MAX_REMARKS = 30_000  # Past it, the newest count.

REVIEWS_KEPT = timedelta(days=365)
OBSERVATIONS_KEPT = timedelta(days=90)
MAX_EVIDENCE_TEXT = 4000

Kind = Literal["review", "finding", "request", "org-request", "insight", "decision"]

Status = Literal["pending", "active", "inactive", "refused", "adopted"]

RECENT = timedelta(days=90)  # A rule needs evidence that is no older.


class Evidence(Value):
    id: str  # Letters, digits and dashes only: it is written into commit messages.
    kind: Kind  # Requests are `remember` commands; the last two are agents' observations.
    branch: str
    text: str
    path: str
    at: datetime
    author: str = ""  # A login, or for an observation what `Callers.person` gives.
    person: str = ""  # Who made a request or accepted a finding, as `Callers.person` names them.
    pull: int | None = None
    url: str | None = None
    diff_hunk: str = ""  # Ends at the commented line.
    edited: bool = False
    migrated: bool = False  # From another forge, so its author is unknown.
    session: str | None = None
    symbol: str | None = None
    commit: str | None = None  # The branch's head when the symbol was named.
    repo_id: int = 0  # These two are set only while it is pooled with other repositories' evidence.
    repo: str = ""

    @property
    def is_remark(self) -> bool:
        return self.kind in ("review", "finding")

    @property
    def is_observation(self) -> bool:
        return self.kind in ("insight", "decision")

    @property
    def unit(self) -> str:
        """What must recur: a pull request, or an agent's session."""
        if self.is_observation:
            return f"{self.author}/{self.session}"
        return f"{self.repo_id or ''}#{self.pull}"

    @property
    def speaks_for(self) -> str | None:
        """The one person that it rests on. None for what a reviewer asked of somebody else."""
        return self.person or (None if self.is_remark else self.author)

    @property
    def expires(self) -> datetime:
        return self.at + (OBSERVATIONS_KEPT if self.is_observation else REVIEWS_KEPT)

    def pooled(self, repo_id: int, name: str = "") -> Self:
        """Return it as the organisation's evidence, where ids and pull requests must not clash."""
        kind = "request" if self.kind == "org-request" else self.kind
        home = {"repo_id": repo_id, "repo": name}
        return self.model_copy(update={"id": pooled_id(repo_id, self.id), "kind": kind, **home})


def units_in(evidence: Iterable[Evidence]) -> int:
    return len({each.unit for each in evidence})


def in_time(evidence: Evidence) -> tuple[datetime, int, str]:
    """A key to sort by. Within one second, the lower id came first."""
    return evidence.at, len(evidence.id), evidence.id


def pooled_id(repo_id: int, evidence_id: str) -> str:
    return f"{repo_id}-{evidence_id}"


def storable(text: str) -> str:
    # Cut after redacting, or half a credential could be left; and before, to bound the work.
    return redact(text[: 4 * MAX_EVIDENCE_TEXT].replace("\r\n", "\n")).strip()[:MAX_EVIDENCE_TEXT]


class PullReading(Value):
    """How a pull request was last read, and what it gave."""

    updated_at: datetime | None = None  # None if it could still change within the same second.
    evidence: tuple[str, ...] = ()
    reviewed: tuple[datetime, ...] | None = None  # First and last; None from release 0.1.0.
    # By an answer's key: is it shown? Not if a backfill found its command.
    answers: dict[str, bool] = Field(default_factory=dict)
    migrated: bool = False


class Suggestion(Value):
    """A rule that somebody's coding agent worded. It waits for a proposal, and is in no brief."""

    id: str
    title: str
    text: str
    paths: tuple[str, ...]
    evidence: tuple[str, ...]
    by: str  # A login; empty if the token does not tell.
    expires: datetime


class Citation(Value):
    id: str
    kind: Kind
    path: str
    at: datetime
    pull: int | None = None
    url: str | None = None


class LearnedRule(Value):
    id: str
    status: Status
    title: str
    text: str
    paths: tuple[str, ...] = Field(description="Globs; empty for the whole repository.")
    symbols: tuple[str, ...]
    sessions: int = Field(description="The distinct sessions and pull requests that support it.")
    evidence: tuple[Citation, ...] = Field(description="The most typical first, 10 at most.")
    worded: bool = Field(True, description="When false, the text is a typical remark, not a rule.")
    reason: str | None = Field(None, description="Why it has this status, where that is not plain.")


class Briefable(Value):
    """An active rule, with the limits on who is shown it and until when."""

    rule: LearnedRule
    only_for: str | None
    lapses: datetime


BRIEFABLE = TypeAdapter(list[Briefable])


class Wording(Value):
    title: str
    text: str
    paths: tuple[str, ...]  # Empty for the whole repository.
    worded: bool = True  # When false, the title and text are a label and not a rule.


class Cluster(Value):
    """One piece of advice, as it recurs or as somebody asked to have it remembered."""

    evidence: tuple[str, ...]  # Ids, the most typical first.
    wording: Wording
    public_wording: Wording | None = None  # Owes nothing to agents' observations.
    units: int = 0  # The pull requests and sessions among its evidence, when it was found.
    requested: bool = False
    by_model: bool = False
    migrated: bool = False  # Anybody may have had a say in it, so no agent sees it before a merge.
    # For one that an earlier release found, a hash of its remarks; empty until it is first read.
    inherited: str | None = ""

    @property
    def texts(self) -> set[str]:
        return {wording.text for wording in (self.wording, self.public_wording) if wording}

    @classmethod
    def of(cls, evidence: Sequence[Evidence], wording: Wording, **more: Any) -> Self:
        ids = tuple(each.id for each in evidence)
        return cls(evidence=ids, wording=wording, units=units_in(evidence), inherited=None, **more)


class TrackedRule(Value):
    rule: LearnedRule
    cluster: Cluster
    only_for: str | None  # Set when it rests on one person, such as the author of a request.
    newest: datetime  # Of its evidence.

    @property
    def lapses(self) -> datetime:
        return self.newest + RECENT

    def as_seen_by(self, person: str | None) -> LearnedRule:
        if self.rule.status == "active" and self.only_for not in (None, person):
            reason = "It rests on one person, so only that person's agents get it."
            return self.rule.model_copy(update={"status": "pending", "reason": reason})
        return self.rule


class SymbolLink(Value):
    blob: str
    signatures: tuple[str, ...]  # Empty while the symbol has not been seen in the file.


class Links(Value):
    """What the branch's code looked like where the rules are linked to it."""

    head: str = ""
    files: frozenset[str] = frozenset()  # For each rule, a linked file that is there.
    symbols: dict[str, SymbolLink] = Field(default_factory=dict)  # By the evidence's id.
    # By the evidence's id, what became of its code. Such evidence never counts again.
    outdated: dict[str, str] = Field(default_factory=dict)


class BranchState(Value):
    mined: str = ""  # A hash of the evidence that the clusters came from.
    clusters: tuple[Cluster, ...] = ()
    links: Links = Links()
    rules: tuple[TrackedRule, ...] = ()  # Best first.
