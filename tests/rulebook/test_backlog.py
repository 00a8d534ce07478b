import pytest

from bot.base.settings import Settings
from bot.learning.jobs import CATCH_UP
from bot.queue.backlog import BATCH, FEEDERS, feed, hold_back
from bot.queue.queue import open_queue
from bot.queue.syncing import SYNC
from bot.queue.wiring import Job
from bot.services import open_services


@pytest.fixture
async def services(variables):
    async with open_services(Settings(_env_file=None, **variables)) as opened:
        yield opened


async def test_only_a_long_list_is_held_back_and_none_of_it_is_lost(services):
    many = [Job(CATCH_UP, "large", number) for number in range(2 * BATCH + 50)]
    few = [Job(SYNC, "large", 1), Job(CATCH_UP, "small", 2)]
    feeder, queued = Job(FEEDERS["slow"], "large"), []

    async def follow_up(jobs):
        if not queued:  # The first job becomes due again just as it is being queued.
            await hold_back(services.redis, many[:1] + many[BATCH:])
        queued.extend(jobs)

    assert await hold_back(services.redis, many + few) == [feeder, *few]
    for _ in range(3):
        await feed(services, feeder, follow_up)

    rest = many[:1] + many[BATCH:]
    assert queued == [*many[:BATCH], feeder, *rest[:BATCH], feeder, *rest[BATCH:]]


async def test_the_bot_works_through_a_long_list(bot, org):
    bot.proxy.fail("/repositories/", 404)
    jobs = [Job(SYNC, org.name, 900_000 + number) for number in range(BATCH + 20)]

    async with open_queue(bot.services) as queue:
        await queue.put(jobs)
    await bot.idle()

    assert len({call for call in bot.proxy.calls if "/repositories/" in call}) == len(jobs)
