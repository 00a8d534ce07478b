"""The Redis servers that operators bring: shared, full, read-only, old, restricted, replicated."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest
from redis.exceptions import RedisError

from bot.base.errors import Failure
from bot.base.local.programs import find_program, free_port
from bot.base.settings import Settings
from bot.installing import replicas
from bot.installing.moving import claim_redis
from bot.installing.service_checks import check_redis
from bot.queue.wiring import Job
from bot.server import running
from bot.services import open_forge, open_redis
from bot.store import keys
from bot.store.connection import ACL, connect
from bot.store.ownership import served_orgs, take_on_orgs
from tests.support.bot import run_command
from tests.support.deliveries import push, signed
from tests.support.waiting import eventually


@pytest.fixture
async def start_redis(tmp_path):
    """Start a server with these lines of configuration, and return its port."""
    async with AsyncExitStack() as stack:

        async def start(*lines, flags=()):
            port = free_port()
            config = tmp_path / f"{port}.conf"
            usual = [f"port {port}", "bind 127.0.0.1", f"dir {tmp_path}", "logfile redis.log"]
            config.write_text("\n".join([*usual, *lines]))
            program = await find_program("redis-server")
            server = await asyncio.create_subprocess_exec(program, config, *flags)
            stack.push_async_callback(server.wait)
            stack.callback(server.kill)

            def listens():
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    return True

            await eventually(listens)
            return port

        yield start


async def health(bot):
    ready, metrics = await bot.http("GET", "/readyz"), await bot.http("GET", "/metrics")
    return ready.status, "rulekeeper_redis_up 1.0" in metrics.text


async def test_a_full_or_read_only_redis_is_not_ready_and_doctor_says_why(
    start_redis, start_bot, org, subtests
):
    primary = await start_redis("repl-diskless-sync-delay 600")
    bot = await start_bot(redis_url=f"valkey://127.0.0.1:{await start_redis()}")
    faults = {
        "maxmemory": ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        "read only replica": (f"REPLICAOF 127.0.0.1 {primary}", "REPLICAOF NO ONE"),
    }
    for cause, (spoil, mend) in faults.items():
        with subtests.test(cause):
            await bot.redis.execute_command(*spoil.split())
            assert await health(bot) == (503, False)
            doctor = await bot.command("doctor")
            assert (doctor.code, cause in doctor.text) == (1, True), doctor.text
            await bot.redis.execute_command(*mend.split())
            assert await health(bot) == (200, True)

    web = await org.repo("web")
    await bot.delivered("repository", "created")
    assert await bot.redis.exists(keys.repo(web.id))


@pytest.mark.parametrize(
    ("config", "mark", "expected"),
    [
        (['rename-command XAUTOCLAIM ""'], "FAIL", "too old"),
        (['rename-command GETEX ""'], "FAIL", "too old"),
        (["user default on >hunter2 ~* resetchannels +@all"], "FAIL", ACL),
        (["user default on >hunter2 ~* resetchannels &rulekeeper:* +@all"], "FAIL", ACL),
        (["user default on >hunter2 ~* &* +@all -@scripting"], "FAIL", ACL),
        (["requirepass other"], "FAIL", "does not accept the user and password"),
        (["maxmemory 1gb", "maxmemory-policy allkeys-lru"], "FAIL", "drops keys (allkeys-lru)"),
        (["maxmemory 1gb", "maxmemory-policy volatile-lru"], "note", "drops keys"),
        (["save 60 1"], "note", "only snapshots"),
        (['save ""', 'rename-command CONFIG ""'], "note", "does not say"),
    ],
)
async def test_what_is_wrong_with_a_server_is_named(start_redis, config, mark, expected):
    port = await start_redis(*config)

    async with connect(f"redis://default:hunter2@127.0.0.1:{port}") as redis:
        line = await check_redis(redis)

    assert (line.mark, expected in str(line)) == (mark, True), line
    assert "hunter2" not in str(line)


async def test_the_bot_works_through_sentinel_with_a_narrow_acl_and_follows_a_failover(
    start_redis, start_bot, org
):
    user = f"user bot on >p/w {ACL}"
    primary = await start_redis(user, "repl-diskless-sync-delay 0")
    replica = await start_redis(user, f"replicaof 127.0.0.1 {primary}")
    async with connect(f"redis://127.0.0.1:{primary}") as old:
        await eventually(old.info, lambda info: info.get("slave0", {}).get("state") == "online")
        watching = f"sentinel monitor rules 127.0.0.1 {primary} 1"
        port = await start_redis(watching, flags=["--sentinel"])
        bot = await start_bot(redis_url=f"redis+sentinel://bot:p%2Fw@127.0.0.1:{port}/rules")
        assert await health(bot) == (200, True)
        assert "does not say" in str(await check_redis(bot.redis))
        assert {e["object"] for e in await old.acl_log()} == {"info"}

        async with connect(f"redis://127.0.0.1:{port}") as sentinel:

            async def fails_over():
                with suppress(RedisError):  # Until it has found the replica.
                    return await sentinel.execute_command("SENTINEL", "FAILOVER", "rules")

            async def primary_port():
                # What clients ask. It changes a moment after GET-MASTER-ADDR-BY-NAME does.
                return (await sentinel.sentinel_masters())["rules"]["port"]

            await eventually(fails_over)
            await eventually(primary_port, lambda port: port == replica)
        await old.replicaof("127.0.0.1", replica)  # Sentinel would do this some seconds later.

    # The bot's connections still lead to the old primary, and the forge never delivers twice.
    body = push(org.name)
    assert (await bot.http("POST", "/webhook", headers=signed(body), data=body)).status == 202
    assert await health(bot) == (200, True)
    web = await org.repo("web")
    await eventually(lambda: bot.redis.exists(keys.repo(web.id)))


async def test_redis_belongs_to_one_forge_and_one_set_of_organisations(
    start_redis, variables, forge, org, admit_bot, monkeypatch, subtests, tmp_path
):
    monkeypatch.setattr(replicas, "BEAT_SECONDS", 0.2)
    await admit_bot(org)
    variables = variables | {"redis_url": f"redis://127.0.0.1:{await start_redis()}"}
    elsewhere, fewer = {"forge_url": forge.url}, {"orgs": "other"}

    def bot(role="worker", **changes):
        return running(
            Settings(_env_file=None, **variables | {"port": free_port()} | changes), role
        )

    async def claim(**changes):
        settings = Settings(_env_file=None, **variables | changes)
        async with open_redis(settings) as (redis, _), open_forge(settings) as client:
            await claim_redis(redis, client, settings)

    async def refusal(**changes):
        with pytest.raises(Failure, match="`rulekeeper claim`") as error:
            async with bot(**changes):
                pass
        return str(error.value)

    web = await org.repo("web")
    async with bot("web", forge_url=f"{variables['forge_url']}/typo", orgs="typo"):
        pass
    async with bot() as first:
        redis = first.services.redis
        await eventually(lambda: redis.exists(keys.repo(web.id)))
        with subtests.test("another forge, or another organisation, is refused"):
            assert f"belongs to the forge at {variables['forge_url']}" in await refusal(**elsewhere)
            assert f"also serves {org.name}" in await refusal(**fewer)
        with subtests.test("also after a wipe"):
            await redis.delete(keys.OWNER)
            await eventually(lambda: served_orgs(redis))
            await refusal(**elsewhere)
        with subtests.test("a replica starts"):
            async with bot(forge_url=variables["forge_url"].upper() + "/"):
                assert len(await replicas.live_replicas(redis)) == 2
        with subtests.test("an added organisation's jobs wait for a replica that serves it"):
            more = Settings(_env_file=None, **variables | {"orgs": f"{org.name},added"})
            await take_on_orgs(redis, more)
            await first.queue.put([Job("sweep", "added")])
            await eventually(lambda: redis.zscore(f"{keys.QUEUE}:queue", "sweep:added:0:0"))
            assert not await redis.hexists(keys.STARTED_JOBS, "sweep:added:0:0")
        with subtests.test("it is not handed over while a bot runs"):
            busy = await run_command("claim", cwd=tmp_path, **variables | elsewhere)
            assert (busy.code, "Stop it first" in busy.text) == (1, True)

    with subtests.test("nor to a forge with other repositories"):
        await refusal(**fewer)
        await web.api("PATCH", "", {"name": "shop"})
        with pytest.raises(Failure, match="does not show the repositories"):
            await claim(**elsewhere)
        await forge.api(forge.people.owner, "PATCH", f"/repos/{org.name}/shop", {"name": "web"})

    moved = await run_command("claim", cwd=tmp_path, **variables | elsewhere)
    assert moved.code == 0, moved.text
    async with bot(**elsewhere) as second:
        assert await served_orgs(second.services.redis) == {org.name}
    await refusal()
