import asyncio
import json
import signal

from bot.store import keys
from tests.support.deliveries import push, signed
from tests.support.waiting import eventually

COMMENT = r"^POST .*/issues/\d+/comments"
COMMIT = r"^POST .*/web/contents"


def hold_after(trial, pattern):
    """The forge carries the write out, and the bot hears nothing until it is released."""
    return trial.proxy.fail(pattern, times=1, after=True, hold=asyncio.Event())


async def test_a_worker_killed_between_its_writes(start_trial):
    trial = await start_trial()
    held = [hold_after(trial, COMMENT), hold_after(trial, COMMIT)]
    await trial.work()
    for write in held:
        await write.reached.wait()

    await trial.replicas[0].stop(signal.SIGKILL)
    await trial.replicas[0].start()

    await trial.ends_like_a_clean_run()


async def test_redis_killed_in_the_middle_of_a_job_and_then_wiped(start_trial):
    trial = await start_trial()
    comment, commit = hold_after(trial, COMMENT), hold_after(trial, COMMIT)
    await trial.work()
    await comment.reached.wait()
    await trial.redis.set("written-before", "yes")

    trial.signal_redis(signal.SIGKILL)
    comment.hold.set()
    await eventually(lambda: "embedded redis restarted" in trial.replicas[0].log.read_text())
    await eventually(lambda: trial.http("GET", "/readyz"), lambda reply: reply.status == 200)
    assert await trial.redis.get("written-before") == "yes"

    await commit.reached.wait()
    await trial.redis.flushall()
    commit.hold.set()

    await trial.ends_like_a_clean_run()


async def test_a_frozen_redis_gets_refusals_and_the_sweep_makes_up_for_them(start_trial):
    trial = await start_trial()
    body = push(trial.org.name, trial.web.id)
    trial.signal_redis(signal.SIGSTOP)

    _, *replies, metrics = await asyncio.gather(
        trial.work(),
        trial.http("POST", "/webhook", headers=signed(body), data=body),
        trial.get(trial.web, "team-rules", None),
        trial.http("GET", "/readyz"),
        trial.http("GET", "/metrics"),
    )
    trial.signal_redis(signal.SIGCONT)

    assert [(reply.status, reply.json["error"]) for reply in replies] == [(503, "unavailable")] * 3
    assert "rulekeeper_redis_up 0.0" in metrics.text
    await trial.ends_like_a_clean_run()


async def test_three_replicas_with_deliveries_dropped_doubled_and_reordered(start_trial):
    trial = await start_trial(roles=("web", "all", "worker"))
    trial.proxy.drop_deliveries = True
    await trial.work()
    await eventually(lambda: any(d.event == "pull_request" for d in trial.proxy.deliveries))
    kept = [delivery for delivery in trial.proxy.deliveries if b".rules" not in delivery.body]

    for replica in trial.replicas[:2]:
        trial.proxy.bot_url = replica.url
        await asyncio.gather(*(trial.proxy.deliver(delivery) for delivery in kept[::-1] * 3))

    await trial.ends_like_a_clean_run()


async def test_sigterm_lets_the_running_job_finish(start_trial):
    trial = await start_trial(sweep_seconds=3600)
    await trial.idle()
    comment = trial.proxy.fail(COMMENT, times=1, hold=asyncio.Event())
    await trial.work()
    await comment.reached.wait()
    bot = trial.replicas[0]

    bot.process.send_signal(signal.SIGTERM)
    await eventually(lambda: "draining" in bot.log.read_text())
    comment.hold.set()

    assert await bot.process.wait() == 0
    assert len(await trial.web.comments(trial.pull["number"])) == 1
    assert not (trial.variables["data_dir"] / "redis.pid").exists()
    lines = [json.loads(line) for line in bot.log.read_text().splitlines()]
    drained = lines[[line["event"] for line in lines].index("draining") :]
    finished = [line for line in drained if line["event"] == "job done" and line["delivery"]]
    assert trial.web.id in [line["repository"] for line in finished]


async def test_a_revoked_token_is_shown_and_a_new_one_resumes_the_work(start_trial, forge):
    doomed = await forge.new_token(forge.people.bot, "all")
    trial = await start_trial(forge_token=doomed.token, job_attempts=1)
    await eventually(lambda: trial.bodies(trial.web))
    await forge.revoke(doomed)
    await trial.work()
    await eventually(lambda: trial.redis.hlen(keys.STOPPED_JOBS), lambda stopped: stopped >= 2)

    doctor = await trial.command("doctor")
    assert doctor.code == 1
    assert "The forge does not know RULEKEEPER_FORGE_TOKEN" in doctor.text
    assert doomed.token not in doctor.text + str(await trial.redis.hgetall(keys.STOPPED_JOBS))

    await trial.replicas[0].stop()
    trial.replicas[0].variables["forge_token"] = forge.people.bot.token
    await trial.replicas[0].start()
    await trial.ends_like_a_clean_run()
