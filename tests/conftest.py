"""One real forge for each test process; an organisation, a Redis and a bot for each test."""

import asyncio
import gc
import os
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest

from bot.base.local.programs import free_port
from bot.base.local.redis_server import RedisServer
from bot.base.settings import PREFIX, Settings
from bot.forge.orgs import HOOK_EVENTS
from bot.server import running
from bot.store import keys
from bot.store.connection import connect
from tests.support.bot import Bot
from tests.support.deliveries import SECRET
from tests.support.forge import Forge
from tests.support.proxy import Proxy
from tests.support.shortcuts import FORGE_BINARY, quick_forge, quick_people
from tests.support.trial import Trial
from tests.support.waiting import eventually

for name in [name for name in os.environ if name.startswith(PREFIX) and "_TEST_" not in name]:
    del os.environ[name]  # A developer's own settings must never point a test at their forge.
os.environ["no_proxy"] = "127.0.0.1,localhost"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command compiles the bot anew.


@pytest.fixture(scope="session", autouse=True)
def chosen_forge_on_path(tmp_path_factory):
    """By way of PATH, so that the demo runs on that binary too."""
    if FORGE_BINARY:
        folder = tmp_path_factory.mktemp("bin")
        (folder / "gitea").symlink_to(Path(FORGE_BINARY).resolve(strict=True))
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def pytest_collection_modifyitems(items):
    """Slow tests first, so that the quick ones keep every core busy to the end."""
    items.sort(key=lambda item: "forge_server" not in item.fixturenames and "demo" not in item.name)


def pytest_collection_finish():
    """Spare the collector its walks through all imported code, as `serve` does."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def forge_server(chosen_forge_on_path, tmp_path_factory):
    with quick_forge(tmp_path_factory.mktemp("forge")) as server:
        yield server


@pytest.fixture(scope="session")
def people(forge_server):
    return quick_people(forge_server)


@pytest.fixture
async def forge(forge_server, people, tmp_path):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield Forge(forge_server.url, forge_server.password, people, session, tmp_path)


@pytest.fixture
async def org(forge):
    return await forge.new_org()


@pytest.fixture
async def proxy(forge, aiohttp_server):
    proxy = Proxy(forge.url, forge.session)
    proxy.url = str((await aiohttp_server(proxy.app)).make_url("")).rstrip("/")
    yield proxy
    for fault in proxy.faults:
        if fault.hold:
            fault.hold.set()


@pytest.fixture
def variables(org, proxy, people, tmp_path):
    """The bot's settings."""
    port = free_port()
    proxy.bot_url = f"http://127.0.0.1:{port}"
    return {
        "forge_url": proxy.url,
        "forge_token": people.bot.token,
        "webhook_secret": SECRET,
        "orgs": org.name,
        "port": port,
        "data_dir": tmp_path / "data",
        "sweep_seconds": 3600,
        "access_ttl_seconds": 0,
    }


@pytest.fixture
async def admit_bot(proxy, people):
    """The team and the webhook that `install` makes, without its `.rules`."""
    hooks = []

    async def admit(org):
        await org.add_team("rulekeeper", people.bot)
        config = {"url": f"{proxy.url}/webhook", "content_type": "json", "secret": SECRET}
        body = {"type": "gitea", "active": True, "events": HOOK_EVENTS, "config": config}
        hooks.append((org, await org.api("POST", "/hooks", body)))

    yield admit
    for org, hook in hooks:
        await org.api("DELETE", f"/hooks/{hook['id']}")


@pytest.fixture
async def start_bot(forge, org, proxy, variables, admit_bot):
    """Start a bot in this process. Keywords change its settings."""
    async with AsyncExitStack() as stack:

        async def start(admitted=True, **changes):
            if admitted:
                await admit_bot(org)
            settings = Settings(_env_file=None, **variables | changes)
            started = await stack.enter_async_context(running(settings))
            stack.callback(started.queue.drain_within, 0)
            services = started.services
            bot = Bot(forge, org, proxy, services.redis, variables | changes, services=services)
            await eventually(lambda: bot.redis.hexists(keys.org(org.name), "swept_at"))
            await bot.idle()
            return bot

        yield start


@pytest.fixture
async def bot(start_bot):
    return await start_bot()


@pytest.fixture
async def start_trial(forge, org, proxy, variables, admit_bot):
    """Real `serve` processes on one embedded Redis, with leases and sweeps of a few seconds."""
    async with AsyncExitStack() as stack:

        async def start(roles=("all",), with_repos=True, **changes):
            await admit_bot(org)
            settings = variables | {"lease_seconds": 4, "sweep_seconds": 3} | changes
            redis = await stack.enter_async_context(connect(RedisServer(settings["data_dir"]).url))
            trial = Trial(forge, org, proxy, redis, settings)
            stack.push_async_callback(trial.end)
            steps = [trial.add_replica(role) for role in roles]
            await asyncio.gather(*steps, *([trial.create_repos()] if with_repos else []))
            return trial

        yield start
