import asyncio
import shutil
import sys
from pathlib import Path

import yaml

from bot.base.local.redis_server import embedded_redis
from bot.store.connection import connect
from tests.support.waiting import eventually

STAYS = """
import asyncio, pathlib, sys
from bot.base.local.redis_server import embedded_redis

async def stay():
    async with embedded_redis(pathlib.Path(sys.argv[1])):
        print(flush=True)
        await asyncio.Event().wait()

asyncio.run(stay())
"""


async def test_a_cancellation_ends_a_command_at_whatever_moment_it_comes(tmp_path):
    """A lost one would keep the worker's clock ticking, and the bot from ever stopping."""
    async with embedded_redis(tmp_path) as url, connect(url) as redis:
        for turns in range(12):
            await redis.ping()
            command = asyncio.create_task(redis.blpop("nothing", timeout=1))
            for _ in range(turns):
                await asyncio.sleep(0)

            command.cancel()

            await asyncio.wait([command])
            assert command.cancelled(), f"lost after {turns} turns of the event loop"


def test_a_sentinel_address_is_read_whole():
    url = "rediss+sentinel://bot:p%2Fw@one:1,[::1]/rules/2?sentinel_password=s&ssl_ca_certs=ca.pem"
    pool = connect(url).connection_pool
    asked = [each.connection_pool.connection_kwargs for each in pool.sentinel_manager.sentinels]

    assert [(each["host"], each["port"]) for each in asked] == [("one", 1), ("::1", 26379)]
    assert {(each["password"], each["ssl_ca_certs"]) for each in asked} == {("s", "ca.pem")}
    own = pool.connection_kwargs
    assert (pool.service_name, own["db"], own["username"], own["password"]) == (
        "rules",
        2,
        "bot",
        "p/w",
    )


async def test_the_embedded_redis_runs_for_as_long_as_it_has_a_user(tmp_path):
    folder, backup = tmp_path / "data", tmp_path / "backup"
    async with embedded_redis(folder) as url, connect(url) as redis:
        await redis.set("state", "backed up")
    shutil.copytree(folder, backup)

    user = await asyncio.create_subprocess_exec(
        sys.executable, "-c", STAYS, folder, stdout=asyncio.subprocess.PIPE
    )
    await user.stdout.readline()
    async with embedded_redis(folder) as url, connect(url) as redis:
        await redis.set("state", "later")
    assert (folder / "redis.pid").exists()
    user.kill()
    await user.wait()
    await eventually(lambda: not (folder / "redis.pid").exists())

    shutil.rmtree(folder)
    shutil.copytree(backup, folder)
    async with embedded_redis(folder) as url, connect(url) as redis:
        assert await redis.get("state") == "backed up"


def test_the_redis_of_compose_has_no_network():
    services = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())[
        "services"
    ]
    assert services["redis"]["network_mode"] == "none"
    assert services["bot"]["environment"]["RULEKEEPER_REDIS_URL"].startswith("unix://")
