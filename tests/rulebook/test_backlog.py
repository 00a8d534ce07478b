import asyncio

import pytest

from bot.base.settings import Settings
from bot.queue.backlog import LONG, hold_back, work_through
from bot.queue.queue import open_queue
from bot.queue.syncing import SYNC
from bot.queue.wiring import Job, JobKind, wiring
from bot.services import open_services


@pytest.fixture
async def services(variables):
    async with open_services(Settings(_env_file=None, **variables)) as opened:
        yield opened


async def test_only_a_long_list_is_held_back_and_none_of_it_is_lost(services, monkeypatch):
    many = [Job("listed", "large", number) for number in range(LONG + 1)]
    few = [Job(SYNC, "large", 1), Job("listed", "small", 2)]
    runners, ran, queued = [Job("slow-backlog", "large", each) for each in range(2)], [], []

    async def run(services, job, follow_up):
        ran.append(job)
        if job.repo_id == 1:
            raise ValueError("It fails.")
        if job.repo_id == 2:
            raise asyncio.CancelledError  # As when the worker stops.

    async def follow_up(jobs):
        queued.extend(jobs)

    monkeypatch.setitem(wiring.kinds, "listed", JobKind(run, "slow", None))
    monkeypatch.setattr("bot.queue.backlog.TURN_SECONDS", 3600)
    assert await hold_back(services.redis, many + few) == [*runners, *few]
    with pytest.raises(asyncio.CancelledError):
        await work_through(services, runners[0], follow_up)
    await asyncio.gather(*(work_through(services, runner, follow_up) for runner in runners))

    assert sorted(ran) == many
    assert queued == many[1:3]


async def test_the_bot_works_through_a_long_list(bot, org):
    bot.proxy.fail("/repositories/", 404)
    jobs = [Job(SYNC, org.name, 900_000 + number) for number in range(LONG + 20)]

    async with open_queue(bot.services) as queue:
        await queue.put(jobs)
    await bot.idle()

    assert len({call for call in bot.proxy.calls if "/repositories/" in call}) == len(jobs)
