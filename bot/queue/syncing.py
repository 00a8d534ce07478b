"""The jobs that all others follow from: a sync, a deletion, the sweep and the weekly round."""

import time
from collections.abc import AsyncIterable, Sequence
from datetime import datetime

from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue, active_pulls, open_issues
from bot.forge.repos import repo_by_id
from bot.queue.runner import clear_stop, stopped_jobs
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos, reached_by
from bot.rulebook.sync import SETTLING, org_rules, sweep_repos, sync_repo
from bot.services import Services
from bot.store import keys
from bot.store.records import delete_repo_keys, keep_only_repos

SYNC = "sync"
FORGET = "forget-learned"  # Jobs that an earlier release queued have this name.
SWEEP = "sweep"
WEEKLY = "weekly"
FULL_EVERY_SECONDS = 86_400


# A push's list of commits is cut short, so it never decides whether to look. A rename of the
# default branch arrives as `create`.
wiring.on_delivery(SYNC, "push", "create", when=Delivery.is_of_default_branch)
wiring.on_delivery(SYNC, "repository")
wiring.on_delivery(FORGET, "repository.deleted")


@wiring.job(FORGET)
async def forget(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await repo_by_id(services.forge, job.repo_id) is None:
        await delete_repo_keys(services.redis, job.repo_id)


@wiring.job(SYNC)
async def sync(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, cached = services.redis, await sync_repo(services, job.repo_id)
    repos = await reached_by(redis, cached) if cached else await load_repos(redis, job.org)
    await announce(services, cached.repo.org if cached else job.org, repos, follow_up)


async def announce(
    services: Services, org: str, repos: Sequence[CachedRepo], follow_up: FollowUp, **how: bool
) -> None:
    """Let each feature compare the repositories with what it last acted on."""
    synced = Synced(org, await org_rules(services, org), repos, **how)
    for hook in wiring.on_synced:
        await follow_up(await hook(services, synced))


@wiring.job(SWEEP, per="org")
async def sweep(services: Services, job: Job, follow_up: FollowUp) -> None:
    last_full = await services.redis.hget(keys.org(job.org), "fully_swept_at")
    full = time.time() - float(last_full or 0) >= FULL_EVERY_SECONDS
    await sweep_org(services, job.org, full, follow_up)


async def sweep_org(services: Services, org: str, full: bool, follow_up: FollowUp) -> None:
    redis, started = services.redis, time.time()
    failed = await sweep_repos(services, org, full)
    stopped = {Job.named(name): stop for name, stop in (await stopped_jobs(redis)).items()}
    # What an outage stopped is tried at every sweep; what always fails, once a day.
    resumed = {j for j, stop in stopped.items() if j.org == org and (full or stop.outage)}
    resumed.discard(Job(SWEEP, org))
    await follow_up(resumed | ({Job(SYNC, org, repo_id) for repo_id in failed} - stopped.keys()))
    repos = await load_repos(redis, org)
    await keep_only_repos(redis, org, [cached.repo.id for cached in repos])
    await announce(services, org, repos, follow_up, sweep=True, full=full)
    for job in stopped:
        if (job.kind, job.org) == (SYNC, org) and job.repo_id not in failed:
            await clear_stop(redis, job.name)  # This sweep has done its work.
    await _sweep_pulls(services, org, full, follow_up)
    await redis.hset(keys.org(org), "swept_at", started)
    if full:
        await redis.hset(keys.org(org), "fully_swept_at", started)


async def sweep_one(services: Services, cached: CachedRepo, follow_up: FollowUp) -> None:
    """What a full sweep does for one repository that has just been synced."""
    repo, repos = cached.repo, await reached_by(services.redis, cached)
    await announce(services, repo.org, repos, follow_up, full=True)
    if repo.takes_pull_requests:
        await follow_up(await _jobs_for(repo.org, open_issues(services.forge, repo, "pulls")))


async def _jobs_for(org: str, pulls: AsyncIterable[Issue]) -> set[Job]:
    return {job async for pull in pulls for job in wiring.jobs_for_pull(org, pull)}


async def _sweep_pulls(services: Services, org: str, full: bool, follow_up: FollowUp) -> None:
    stored = await services.redis.hget(keys.org(org), "pulls_since")
    next_since = services.forge.clock() - SETTLING
    searches: list[datetime | None] = [datetime.fromisoformat(str(stored))] if stored else []
    if full or not stored:
        searches.append(None)
    for since in searches:
        await follow_up(await _jobs_for(org, active_pulls(services.forge, org, since)))
    await services.redis.hset(keys.org(org), "pulls_since", next_since.isoformat())


@wiring.job(WEEKLY, per="org")
async def weekly(services: Services, job: Job, follow_up: FollowUp) -> None:
    repos = await load_repos(services.redis, job.org)
    everything = Synced(job.org, await org_rules(services, job.org), repos)
    for hook in wiring.on_weekly:
        await follow_up(await hook(services, everything))
