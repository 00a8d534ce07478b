import asyncio

from bot.queue.runner import MAX_DEATHS
from bot.queue.wiring import Job
from bot.store import keys
from tests.installing.running import examine
from tests.support.waiting import eventually


async def test_a_forge_that_is_down_slow_and_throttling(start_trial):
    trial = await start_trial(forge_timeout_seconds=8)
    down = trial.proxy.fail(".", 0)
    await trial.work()
    await down.reached.wait()

    trial.proxy.fail("/git/trees/", 429, times=2)
    trial.proxy.fail("/git/blobs/", 502, times=2)
    trial.proxy.fail("/branches/", 504, times=1, hold=asyncio.Event())
    down.times = 0

    await trial.ends_like_a_clean_run()
    log = trial.replicas[0].log.read_text()
    assert "job failed" in log and "Traceback" not in log


async def test_a_forge_that_fails_after_carrying_out_each_write(start_trial):
    trial = await start_trial()
    writes = {"/comments": 500, "/statuses/": 0, "/web/contents": 502, "/web/pulls$": 504}
    faults = [
        trial.proxy.fail(f"^POST .*{path}", status, times=1, after=True)
        for path, status in writes.items()
    ]

    await trial.work()

    await trial.ends_like_a_clean_run()
    assert all(fault.reached.is_set() for fault in faults)


async def test_a_job_that_always_fails_stops_and_doctor_shows_it(start_bot, org):
    bot = await start_bot(job_attempts=2)
    web = await org.repo("web")
    await bot.pushed(await web.commit({"README.md": "Hello"}))
    bot.proxy.calls.clear()
    bot.proxy.fail("/web/branches/", 422)
    await bot.pushed(await web.commit({".forgejo/RULES.md": "## A\n"}))

    assert sum("/web/branches/" in call for call in bot.proxy.calls) == 2
    report = str(await examine(bot.services, org))
    assert f"The job sync for {web.full_name} stopped" in report
    assert "rulekeeper_stopped_jobs 1.0" in (await bot.http("GET", "/metrics")).text

    await bot.sweep()
    bot.proxy.faults.clear()
    await bot.sweep()
    assert await bot.redis.hlen(keys.STOPPED_JOBS) == 0


async def test_a_job_that_keeps_killing_its_process_stops(bot, org):
    web = await org.repo("web")
    created = await bot.delivered("repository")
    job = Job("sync", org.name, web.id)
    await bot.redis.hset(keys.STARTED_JOBS, job.name, MAX_DEATHS)

    await bot.proxy.deliver(created)

    assert "died" in await eventually(lambda: bot.redis.hget(keys.STOPPED_JOBS, job.name))
