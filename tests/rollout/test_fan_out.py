"""Many more repositories than a day's limit, on real Redis and the real queue."""

import asyncio
from contextlib import suppress

import pytest
from docket import Worker

from bot.overview.issue import overview_lines
from bot.queue.queue import open_queue
from bot.queue.runner import InlineJobs
from bot.queue.syncing import SYNC
from bot.queue.wiring import AT_ONCE, Job, Synced
from bot.rollout.daily_limit import opened_key
from bot.rollout.jobs import BLOCK, on_synced
from bot.rulebook.store import load_repo, load_repos
from bot.rulebook.sync import org_rules as cached_rules
from tests.rollout.samples import ORG, URL
from tests.rollout.stories import ON, SETTINGS, org_rules
from tests.support.synthetic_forge import SyntheticForge
from tests.support.waiting import eventually

PER_DAY = 25


@pytest.fixture
def forge():
    forge = SyntheticForge(URL)
    forge.add(ORG, ".rules", {"RULES.md": org_rules(), SETTINGS: ON}, has_issues=False)
    for number in range(150):
        forge.add(ORG, f"service-{number}", {"README.md": "Hi"})
    return forge


async def due_jobs(services):
    repos = await load_repos(services.redis, ORG)
    jobs = await on_synced(services, Synced(ORG, await cached_rules(services, ORG), repos))
    return [job for job in jobs if job.kind == BLOCK]


async def run_due(services):
    jobs = InlineJobs(services)
    await jobs.add(await due_jobs(services))
    await jobs.run()
    assert not jobs.failures


def pull_counts(forge):
    return [len(repo.pulls) for repo in forge.repos.values() if repo.pulls]


async def test_the_fan_out_keeps_to_its_limit_through_a_crash_and_lets_a_sync_pass(forge, services):
    redis = services.redis
    stuck = []

    async def hang():
        if len(pull_counts(forge)) >= 3:
            stuck.append(asyncio.current_task())
            await asyncio.Event().wait()

    forge.after_write = hang
    async with open_queue(services) as queue, Worker(queue.docket, concurrency=32) as worker:
        await queue.put(await due_jobs(services))
        working = asyncio.create_task(worker.run_forever())
        await eventually(lambda: len(stuck) == AT_ONCE["slow"])

        # With the rollout stuck and all the other jobs behind it, a push is still read.
        last = forge.by_name[ORG, "service-149"]
        pushed = forge.commit(last, {"README.md": "Hello"})
        await queue.put([Job(SYNC, ORG, last.id)])
        await eventually(
            lambda: load_repo(redis, last.id), accept=lambda c: c.layer.commit == pushed
        )

        # The jobs die in the middle of their writes, and the queue is never heard of again.
        queue.drain_within(0)
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working
    forge.after_write = None

    await run_due(services)
    assert pull_counts(forge) == [1] * PER_DAY
    assert sum(len(repo.branches) - 1 for repo in forge.repos.values()) == PER_DAY
    assert await due_jobs(services) == []
    assert "150 things need attention." in (await overview_lines(services, ORG))[0]

    # A day later, only the next in line cost a job.
    for turn, time in await redis.zrangebyscore(opened_key(ORG), 0, "+inf", withscores=True):
        await redis.zadd(opened_key(ORG), {turn: time - 86_400})
    assert len(await due_jobs(services)) == PER_DAY
    await run_due(services)
    assert pull_counts(forge) == [1] * 2 * PER_DAY
