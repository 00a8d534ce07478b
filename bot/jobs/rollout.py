"""When AGENTS.md blocks and the overview are brought up to date. All of it is slow work."""

from collections.abc import Iterable

from redis.asyncio import Redis

from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.jobs.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.rollout import blocks, inspection, messages, overview, storage
from bot.rollout.policy import Policy
from bot.rollout.survey import BRANCH_PREFIX
from bot.services import Services

# Each job has a second kind, which asks the forge even where Redis knows of no change.
BLOCK = "agents-md"
BLOCK_AFRESH = "agents-md-afresh"
INSPECT = "inspect"
INSPECT_AFRESH = "inspect-afresh"
OVERVIEW = "overview"
OVERVIEW_AFRESH = "overview-afresh"


@wiring.on_delivery("pull_request")
def on_own_pull(delivery: Delivery) -> Iterable[Job]:
    pull = delivery.pull_request
    if pull and pull.branch.startswith(BRANCH_PREFIX) and pull.user != delivery.sender:
        yield job_for(BLOCK_AFRESH, delivery)


@wiring.on_pull_activity
def on_own_pull_found(org: str, pull: Issue) -> Iterable[Job]:
    if messages.is_rollout(pull):
        yield Job(BLOCK_AFRESH, org, pull.repository.id)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    redis, org, repos = services.redis, synced.org, synced.repos
    policy = Policy(synced.org_rules)
    due = await blocks.due_repos(redis, org, policy, repos, synced.full)
    jobs = [Job(BLOCK_AFRESH if synced.full else BLOCK, org, repo_id) for repo_id in due]
    return jobs + [Job(kind, org) for kind in await _for_the_overview(redis, synced, policy)]


async def _for_the_overview(redis: Redis, synced: Synced, policy: Policy) -> list[str]:
    org, rules, repos = synced.org, synced.org_rules, synced.repos
    if synced.sweep:
        ids = [cached.repo.id for cached in repos]
        await storage.block_states(redis, org).keep_only(ids)
        await storage.inspections(redis, org).keep_only(ids)
    if synced.full:
        return [INSPECT_AFRESH]
    if not synced.sweep:  # A push has few calls to spend, so all else waits for the sweep.
        return [OVERVIEW] if rules and await overview.is_urgent(redis, rules, repos) else []
    if await inspection.is_due(redis, org, policy, repos):
        return [INSPECT]
    return [OVERVIEW] if rules and await overview.is_due(redis, rules, repos) else []


async def give_up(services: Services, job: Job) -> None:
    await blocks.note_failure(services, job.org, job.repo_id)


@wiring.job(BLOCK, slow=True, give_up=give_up)
@wiring.job(BLOCK_AFRESH, slow=True, give_up=give_up)
async def block(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await blocks.keep_current(services, job.org, job.repo_id, trust_memory=job.kind == BLOCK):
        await follow_up([Job(OVERVIEW, job.org)])


@wiring.job(INSPECT, slow=True)
@wiring.job(INSPECT_AFRESH, slow=True)
async def inspect(services: Services, job: Job, follow_up: FollowUp) -> None:
    await inspection.inspect_org(services, job.org)
    await follow_up([Job(OVERVIEW if job.kind == INSPECT else OVERVIEW_AFRESH, job.org)])


@wiring.job(OVERVIEW, slow=True)
@wiring.job(OVERVIEW_AFRESH, slow=True)
async def update_overview(services: Services, job: Job, follow_up: FollowUp) -> None:
    await overview.update_overview(services, job.org, trust_memory=job.kind == OVERVIEW)
