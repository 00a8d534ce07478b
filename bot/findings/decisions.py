"""Carries the team's decisions to the tallies, the evidence, the record and the log."""

from collections.abc import Awaitable, Callable

from bot.findings.answers import with_decisions
from bot.findings.model import Decision, Finding, Record
from bot.findings.privacy import for_audience
from bot.findings.storage import change_record
from bot.findings.tallies import RuleTally, add_up, save_tallies
from bot.forge.models import Repo
from bot.forge.pulls import find_pull
from bot.learning.evidence import record_finding_decision
from bot.services import Services
from bot.store.events import record_event

Mine = Callable[[], Awaitable[None]]


def tallies_of(record: Record, pull: int) -> list[RuleTally]:
    """A waiver says nothing for or against a rule. A finding that was since fixed still counts."""
    return add_up(
        RuleTally(
            rule_id=finding.rule.id,
            title=finding.rule.title,
            scope=finding.rule.scope,
            accepted=int(finding.decision.verdict == "accepted"),
            rejected=int(finding.decision.verdict == "rejected"),
            rejected_pulls=[pull] if finding.decision.verdict == "rejected" else [],
        )
        for finding in record.findings
        if finding.rule and finding.decision and finding.decision.verdict != "waived"
    )


async def apply_decisions(
    services: Services,
    repo: Repo,
    pull: int,
    before: Record,
    decisions: dict[int, Decision],
    mine: Mine,
) -> Record:
    """The record is written last, so a run that died is done again in full."""
    redis, after = services.redis, with_decisions(before, decisions)
    await save_tallies(redis, repo.id, pull, tallies_of(after, pull))
    changed = {
        f.number: f.decision for f in before.findings if f.decision != decisions.get(f.number)
    }
    if not changed:
        return after
    # Evidence can be quoted in a proposal later, when the repository's audience may be wider.
    taught = [
        finding
        for finding in for_audience(after, {repo.id}).findings
        if finding.number in changed
        and (_accepts(finding.decision) or _accepts(changed[finding.number]))
    ]
    if taught:
        await _teach(services, repo, pull, taught)
        await mine()
    await change_record(redis, repo.id, pull, lambda now: now and with_decisions(now, decisions))
    for finding in after.findings:
        if finding.number in changed:
            await _log(services, repo, pull, finding)
    return after


def _accepts(decision: Decision | None) -> bool:
    return decision is not None and decision.verdict == "accepted"


async def _teach(services: Services, repo: Repo, number: int, findings: list[Finding]) -> None:
    pull = await find_pull(services.forge, repo, number)
    for finding in findings:
        decision = finding.decision
        await record_finding_decision(
            services.redis,
            repo.id,
            branch=pull.base.label if pull else repo.default_branch,
            pull=number,
            finding_id=finding.id,
            path=finding.path,
            text=finding.text,
            accepted=_accepts(decision),
            url=decision.url if decision else "",
            at=decision.at if decision else finding.reported_at,
        )


async def _log(services: Services, repo: Repo, pull: int, finding: Finding) -> None:
    decision = finding.decision
    await record_event(
        services.redis,
        repo.id,
        "finding_decided",
        pull=pull,
        finding=finding.id,
        rule=finding.rule.id if finding.rule else None,
        decision=decision.verdict if decision else "withdrawn",
        by=decision.by if decision else None,
    )
