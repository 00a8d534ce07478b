"""Works through a long list of jobs without queueing each.

The queue spends more on a waiting job than most jobs take, and every other organisation's jobs
would stand behind thousands of them. So a few runners take the list's jobs one by one, and go to
the back of the queue every half second.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import structlog
from redis.asyncio import Redis

from bot.queue.runner import attempt
from bot.queue.wiring import AT_ONCE, FollowUp, Job, wiring
from bot.services import Services
from bot.store import keys

LONG = 100
TURN_SECONDS = 0.5

# A job is noted as taken until the runner's next call, so a runner that dies loses none.
_TAKE_NEXT = """
local name = redis.call('ZPOPMIN', KEYS[1])[1]
if name then redis.call('SET', KEYS[2], name) else redis.call('DEL', KEYS[2]) end
return name
"""


async def hold_back(redis: Redis, jobs: Iterable[Job]) -> list[Job]:
    """Return the jobs to queue now. In place of each long list come its runners."""
    lists: defaultdict[Job, list[Job]] = defaultdict(list)
    for job in jobs:
        lists[Job(f"{wiring.kind_of(job).lane}-backlog", job.org)].append(job)
    for first, waiting in lists.items():
        if len(waiting) > LONG:
            now = time.time_ns() // 1000
            in_order = {job.name: now + place for place, job in enumerate(waiting)}
            await redis.zadd(keys.backlog(first.name), in_order, nx=True)
            runners = AT_ONCE[wiring.kind_of(first).lane]
            lists[first] = [first._replace(repo_id=each) for each in range(runners)]
    return [job for waiting in lists.values() for job in waiting]


async def work_through(services: Services, runner: Job, follow_up: FollowUp) -> None:
    redis, until = services.redis, time.monotonic() + TURN_SECONDS
    waiting = keys.backlog(Job(runner.kind, runner.org).name)
    taken = f"{keys.PREFIX}jobs:taken:{runner.name}"
    name: Any = await redis.get(taken)
    if name:
        await follow_up([Job.named(name)])
    while name := await redis.register_script(_TAKE_NEXT)([waiting, taken]):
        job = Job.named(name)
        with structlog.contextvars.bound_contextvars(job=name, repository=job.repo_id or None):
            try:
                await attempt(services, job, follow_up, last=False)
            except Exception:  # It is logged, and the queue knows how to try again.
                await follow_up([job])
        if time.monotonic() > until:
            await redis.delete(taken)
            await follow_up([runner])
            return


for _lane in AT_ONCE:
    wiring.job(f"{_lane}-backlog", _lane)(work_through)
