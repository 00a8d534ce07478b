import asyncio
from contextlib import AsyncExitStack

import pytest

from bot.local.redis_server import RedisServer
from bot.store.connection import connect
from tests.support.process import Serving
from tests.support.trial import Trial


@pytest.fixture
async def start_trial(forge, org, proxy, variables, admit_bot, tmp_path):
    """Real `serve` processes on one embedded Redis, with leases and sweeps of a few seconds."""
    async with AsyncExitStack() as stack:

        async def start(roles=("all",), with_repos=True, **changes):
            await admit_bot(org)
            settings = variables | {"lease_seconds": 4, "sweep_seconds": 3} | changes
            others = {name: value for name, value in settings.items() if name != "port"}
            replicas = [
                Serving(tmp_path, others if n else settings, r) for n, r in enumerate(roles)
            ]
            redis = await stack.enter_async_context(connect(RedisServer(settings["data_dir"]).url))
            trial = Trial(forge, org, proxy, redis, settings, replicas)
            stack.push_async_callback(trial.end)
            starts = [replica.start() for replica in replicas]
            await asyncio.gather(*starts, *([trial.create_repos()] if with_repos else []))
            return trial

        yield start
