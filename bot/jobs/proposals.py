"""When rules are proposed, and when the answer is read."""

from collections.abc import Iterable

import structlog

from bot.cache.sync import sync_repo
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.jobs.learning import mine_job, served
from bot.jobs.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.learning.progress import load_progress, with_progress
from bot.proposals.history import read_proposals
from bot.proposals.proposer import propose, why_not_here
from bot.proposals.rule_file import Unwritable
from bot.services import Services
from bot.store.events import record_event

PROPOSE = "propose"
VERDICTS = "verdicts"

log = structlog.get_logger()


def propose_job(org: str, repo_id: int) -> Job:
    return Job(PROPOSE, org, repo_id)


@wiring.on_weekly
async def repos_with_something_to_say(services: Services, everything: Synced) -> Iterable[Job]:
    return [
        propose_job(everything.org, cached.repo.id)
        for cached, progress in await with_progress(services.redis, everything.repos)
        if (progress.changed or not progress.collected_until)
        and why_not_here(cached, everything.org_rules) is None
    ]


@wiring.job(PROPOSE, slow=True)
async def propose_rules(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    if cached is None:
        return
    try:
        outcome = await propose(services, cached)
    except Unwritable as error:
        await record_event(services.redis, job.repo_id, "proposal_blocked", reason=str(error))
        return
    for note in outcome.notes:
        log.warning("proposal has a problem", reason=note)


@wiring.on_delivery("pull_request", action="closed")
@wiring.on_delivery("pull_request", action="reopened")
@wiring.on_delivery("pull_request", action="deleted")
def on_closed_or_reopened(delivery: Delivery) -> Iterable[Job]:
    yield job_for(VERDICTS, delivery)


@wiring.on_pull_activity
def on_pull_activity(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(VERDICTS, org, pull.repository.id)


@wiring.job(VERDICTS)
async def read_verdicts(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (await load_progress(services.redis, job.repo_id)).proposed is False:
        return
    if (repo := await served(services, job)) and await read_proposals(services, repo):
        await follow_up([mine_job(job.org, job.repo_id)])
