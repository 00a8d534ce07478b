"""Jobs that only another release knows never hold up the others."""

from structlog.testing import capture_logs

from bot.queue.queue import BUNDLE_FROM, open_queue
from bot.queue.runner import note_stop, stopped_jobs
from bot.queue.syncing import SWEEP, SYNC
from bot.queue.wiring import Job
from bot.store import keys


async def test_a_job_of_an_unknown_kind_is_logged_and_skipped_wherever_it_waits(bot, org):
    places = ("queued", "bundled", "held-back", "stopped", "stopped-for-refresh")
    unknown = queued, bundled, held_back, stopped, for_refresh = [Job(p, org.name) for p in places]
    known = [Job(SYNC, org.name, 900_000 + number) for number in range(BUNDLE_FROM + 1)]
    runner = Job("quick-backlog", org.name)
    await bot.redis.zadd(keys.backlog(runner.name), {held_back.name: 1, known[0].name: 2})
    await note_stop(bot.redis, stopped.name, "The forge did not answer.", outage=True)
    await note_stop(bot.redis, for_refresh.name, "A fault.", outage=False)

    with capture_logs() as lines:
        async with open_queue(bot.services) as queue:
            await queue.put([queued, runner, Job(SWEEP, org.name)])
            await queue.put_delivered(dict.fromkeys([bundled, *known[1:]], "a-delivery"))
        await bot.idle()
        await bot.sweep(full=True)

    problems = [(line["event"], line.get("job")) for line in lines if line["log_level"] != "info"]
    assert sorted(problems) == sorted(("job of an unknown kind skipped", j.name) for j in unknown)
    assert {f"GET /repositories/{job.repo_id}" for job in known} <= set(bot.proxy.calls)
    assert await stopped_jobs(bot.redis) == {}
    assert not await bot.redis.exists(keys.backlog(runner.name))
