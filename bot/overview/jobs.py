"""When the overview is brought up to date."""

from collections.abc import Iterable

from bot.overview.issue import ensure_overview, is_due, takes_issues
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.services import Services

OVERVIEW = "overview"
OVERVIEW_AFRESH = "overview-afresh"


wiring.on_news(OVERVIEW, News.STATE_CHANGED)
wiring.on_news(OVERVIEW, News.INSTRUCTIONS_CHANGED)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    """A push has few calls to spend, so what it changed waits for the sweep."""
    redis, org, rules, repos = services.redis, synced.org, synced.org_rules, synced.repos
    if rules is None or not takes_issues(rules.repo):
        return []
    if synced.full:
        return [Job(OVERVIEW_AFRESH, org)]
    return [Job(OVERVIEW, org)] if synced.sweep and await is_due(redis, rules, repos) else []


@wiring.job(OVERVIEW, lane="slow", per="org")
@wiring.job(OVERVIEW_AFRESH, lane="slow", per="org")
@wiring.job("inspect", lane="slow")  # Earlier releases queued these three.
@wiring.job("inspect-afresh", lane="slow")
@wiring.job("find-dead-rules", lane="slow")
async def overview(services: Services, job: Job, follow_up: FollowUp) -> None:
    await ensure_overview(services, job.org, replace=False, only_news=job.kind == OVERVIEW)
