"""Takes a reviewer's report: checks its citations and numbers its findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.access.callers import Grant, Refusal
from bot.briefs.brief import make_brief
from bot.briefs.pull_paths import no_such_pull
from bot.cache.reader import View
from bot.findings.conversation import read_conversation
from bot.findings.model import Claim, Finding, GivenRule, Record, Review
from bot.findings.numbering import add_round
from bot.findings.storage import change_record
from bot.forge.client import Forge, ForgeError, ForgeUnavailable
from bot.forge.models import Repo
from bot.forge.pulls import find_pull, last_head
from bot.forge.repos import find_commit
from bot.learning.redaction import redact
from bot.publish.quoting import shorten
from bot.rules.model import Rule
from bot.services import Services
from bot.store.events import record_event

MAX_FINDINGS_A_PULL = 500
MAX_TITLE = 200


@dataclass(frozen=True)
class Report:
    pull: int
    findings: Sequence[tuple[Claim, str | None]]  # Each with the rule that it says it cites.
    commit: str | None
    ref: str | None
    reviewer: str | None


@dataclass(frozen=True)
class Receipt:
    findings: list[Finding]  # In the report's order, in its words and with its valid citations.
    review: Review


async def take_report(services: Services, grant: Grant, view: View, report: Report) -> Receipt:
    """Raises `Refusal`. Safe to repeat: the same report gets the same numbers."""
    repo = grant.repo
    if repo.archived:
        raise Refusal(409, "archived", "The repository is archived, so it takes no comments.")
    brief = await make_brief(
        services, grant, view, stage="review", pull=report.pull, ref=report.ref
    )
    head, commit = await _commits(services.callers.forge_for(grant), repo, report)
    reviewer = f"name:{report.reviewer.casefold()}" if report.reviewer else None
    review = Review(
        reviewer=reviewer or await services.callers.person(grant),
        commit=commit,
        rules=tuple(_as_given(rule, grant) for rule in brief.approved.rules),
    )
    claims = [_checked(claim, cited, review) for claim, cited in report.findings]
    taken = (await read_conversation(services.forge, repo, report.pull)).taken
    now = services.forge.clock()
    findings: list[Finding] = []
    event: dict[str, object] = {}

    def change(stored: Record | None) -> Record | None:
        _require_newest(stored, review, head)
        record, numbers = add_round(stored, review, claims, taken, now)
        if len(record.findings) > MAX_FINDINGS_A_PULL:
            message = f"A pull request holds at most {MAX_FINDINGS_A_PULL} findings in all."
            raise Refusal(409, "too_many_findings", message)
        by_number = {finding.number: finding for finding in record.findings}
        # The stored citation may be another reviewer's, of a rule that this caller cannot read.
        findings[:] = [
            by_number[number].model_copy(update=dict(claim))
            for number, claim in zip(numbers, claims, strict=True)
        ]
        event["no_longer_reported"] = [f.id for f in record.findings if not f.is_current] or None
        # A clean review leaves no record, and so no comment, unless there is one to correct.
        return record if record.findings or record.lost_up_to else None

    await change_record(services.redis, repo.id, report.pull, change)
    cited = zip(findings, report.findings, strict=True)
    await record_event(
        services.redis,
        repo.id,
        "findings_reported",
        pull=report.pull,
        commit=commit,
        findings=[f"{f.id}:{f.rule.id}" if f.rule else f.id for f in findings],
        rules=[rule.id for rule in review.rules],
        citations_dropped=[f.id for f, (_, rule_id) in cited if rule_id and not f.rule] or None,
        **event,
    )
    return Receipt(findings, review)


async def _commits(forge: Forge, repo: Repo, report: Report) -> tuple[str, str]:
    """The pull request's head, and the commit that was reviewed."""
    pull = await find_pull(forge, repo, report.pull)
    if pull is None:
        raise no_such_pull(report.pull)
    head = pull.head.sha
    if not pull.is_open:
        head = await last_head(forge, repo, pull.number) or head
    if report.commit is None or head.startswith(report.commit):
        return head, head
    try:
        commit = await find_commit(forge, repo, report.commit)
    except ForgeUnavailable:
        raise
    except ForgeError:
        commit = None
    if commit is None:
        message = "The forge does not know `commit`. Leave it out to mean the pull request's head."
        raise Refusal(400, "bad_commit", message)
    return head, commit.sha


def _as_given(rule: Rule, grant: Grant) -> GivenRule:
    source = grant.rules_repo if rule.scope == "org" and grant.rules_repo else grant.repo
    title = shorten(rule.title, MAX_TITLE)
    return GivenRule(id=rule.id, title=title, scope=rule.scope, repo_id=source.id)


def _checked(claim: Claim, cited: str | None, review: Review) -> Claim:
    wanted = (cited or "").strip().casefold()
    rule = next((rule for rule in review.rules if rule.id.casefold() == wanted), None)
    return claim.model_copy(update={"text": redact(claim.text), "rule": rule})


def _require_newest(stored: Record | None, review: Review, head: str) -> None:
    """A slow run on an earlier commit must not undo the round that overtook it."""
    earlier = (r for r in (stored.reviews if stored else ()) if r.reviewer == review.reviewer)
    if review.commit != head and any(other.commit == head for other in earlier):
        message = f"This reviewer has already reported on the newer commit {head[:7]}."
        raise Refusal(409, "outdated", message)
