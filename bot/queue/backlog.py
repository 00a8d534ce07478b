"""Feeds a long list of jobs to the queue a batch at a time.

pydocket sets a timer for each job that waits for its turn. Thousands of those keep waking each
other, and every other organisation's jobs stand behind them.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, get_args

from redis.asyncio import Redis

from bot.queue.wiring import FollowUp, Job, Lane, wiring
from bot.services import Services
from bot.store import keys

FEEDERS: dict[Lane, str] = {lane: f"{lane}-backlog" for lane in get_args(Lane)}
BATCH = 100

# A job that was added again meanwhile has a new score, and stays for another run.
_REMOVE_UNCHANGED = """
for i = 1, #ARGV, 2 do
  if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[i])) == tonumber(ARGV[i + 1]) then
    redis.call('ZREM', KEYS[1], ARGV[i])
  end
end
return redis.call('ZCARD', KEYS[1])
"""


async def hold_back(redis: Redis, jobs: Iterable[Job]) -> list[Job]:
    """The jobs to queue now. In place of each long list comes the job that feeds it."""
    lists: defaultdict[Job, list[Job]] = defaultdict(list)
    for job in jobs:
        lists[Job(FEEDERS[wiring.kind_of(job).lane], job.org)].append(job)
    for feeder, waiting in lists.items():
        if len(waiting) > BATCH:
            now = time.time_ns() // 1000
            in_order = {job.name: now + place for place, job in enumerate(waiting)}
            await redis.zadd(keys.backlog(feeder.name), in_order)
            lists[feeder] = [feeder]
    return [job for waiting in lists.values() for job in waiting]


async def feed(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, key = services.redis, keys.backlog(job.name)
    batch: Any = await redis.zrange(key, 0, BATCH - 1, withscores=True)
    await follow_up(Job.named(name) for name, _ in batch)
    fed = [part for entry in batch for part in entry]
    if await redis.register_script(_REMOVE_UNCHANGED)([key], fed):
        await follow_up([job])  # Its turn comes after the batch.


for _lane, _feeder in FEEDERS.items():
    wiring.job(_feeder, _lane)(feed)
