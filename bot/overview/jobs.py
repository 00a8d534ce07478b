"""When the overview is brought up to date. All of it is slow work."""

from collections.abc import Iterable

from redis.asyncio import Redis

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import block_states
from bot.overview import inspection
from bot.overview.issue import ensure_overview, is_due, is_urgent, takes_issues
from bot.overview.store import inspections
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.services import Services

INSPECT = "inspect"
INSPECT_AFRESH = "inspect-afresh"
OVERVIEW = "overview"
OVERVIEW_AFRESH = "overview-afresh"


@wiring.on_news(News.STATE_CHANGED)
@wiring.on_news(News.INSTRUCTIONS_CHANGED)
def on_state_changed(org: str, repo_id: int) -> Iterable[Job]:
    yield Job(OVERVIEW, org)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    return [Job(kind, synced.org) for kind in await _due_kinds(services.redis, synced)]


async def _due_kinds(redis: Redis, synced: Synced) -> list[str]:
    org, rules, repos = synced.org, synced.org_rules, synced.repos
    if synced.sweep:
        ids = [cached.repo.id for cached in repos]
        await block_states(redis, org).keep_only(ids)
        await inspections(redis, org).keep_only(ids)
    if rules is None or not takes_issues(rules.repo):
        return []
    if synced.full:
        return [INSPECT_AFRESH]
    if not synced.sweep:  # A push has few calls to spend, so all else waits for the sweep.
        return [OVERVIEW] if await is_urgent(redis, rules, repos) else []
    if not await is_due(redis, rules, repos):
        return []
    return [INSPECT if await inspection.uninspected(redis, org, Policy(rules), repos) else OVERVIEW]


@wiring.job(INSPECT, lane="slow")
@wiring.job(INSPECT_AFRESH, lane="slow")
async def inspect(services: Services, job: Job, follow_up: FollowUp) -> None:
    await inspection.inspect_org(services, job.org)
    await follow_up([Job(OVERVIEW if job.kind == INSPECT else OVERVIEW_AFRESH, job.org)])


@wiring.job(OVERVIEW, lane="slow")
@wiring.job(OVERVIEW_AFRESH, lane="slow")
async def overview(services: Services, job: Job, follow_up: FollowUp) -> None:
    await ensure_overview(services, job.org, replace=False, only_news=job.kind == OVERVIEW)
