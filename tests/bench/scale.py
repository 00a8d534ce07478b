"""A real bot and Redis against a synthetic forge of 1,000 and of 10,000 repositories.

With RULEKEEPER_TEST_EARLIER set to a checkout of an earlier release, that runs beside this one.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import uvloop
from redis.asyncio import Redis

from bot.base.local.redis_server import embedded_redis
from bot.store import keys
from bot.store.connection import connect
from tests.bench.load import request, send
from tests.bench.samples import team_file
from tests.support.bot import queue_is_empty, unfinished_jobs
from tests.support.deliveries import SECRET, push, signed
from tests.support.process import Serving, serving
from tests.support.synthetic_forge import SyntheticForge, synthetic_forge

PATIENCE = 1200


def own_files(name, version=1):
    return {".forgejo/RULES.md": team_file(2, name, version), "README.md": name}


def delivery(repo):
    body = push(repo.org, repo.id, padding="x" * 7000)  # A real push is about 7 kB.
    return request("POST", "/webhook", signed(body), body)


@dataclass
class World:
    forge: SyntheticForge
    bot: Serving
    redis: Redis
    folder: Path

    async def swept(self, after=0):
        """Wait for a sweep and its jobs, looking often enough to time a short one."""
        async with asyncio.timeout(PATIENCE):
            while float(await self.redis.hget(keys.org("large"), "swept_at") or 0) <= after:
                await asyncio.sleep(0.02)
            while await unfinished_jobs(self.redis):
                await asyncio.sleep(0.02)

    async def deliver(self, *repos):
        return await send(self.bot.url, map(delivery, repos), min(64, len(repos)), 202)

    async def until(self, key, field, differs_from):
        for _ in range(PATIENCE * 100):
            if await self.redis.hget(key, field) != differs_from:
                return time.perf_counter()
            await asyncio.sleep(0.005)
        raise TimeoutError(key)


@asynccontextmanager
async def world_of(count, **settings):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        forge = await stack.enter_async_context(synthetic_forge())
        forge.add("large", ".rules", {"RULES.md": team_file(20, "Shared")})
        for number in range(count):
            forge.add("large", f"repo{number}", own_files(f"repo{number}"))
        forge.add("small", "web", own_files("web"))
        url = await stack.enter_async_context(embedded_redis(folder / "redis"))
        redis = await stack.enter_async_context(connect(url))
        variables = {"forge_url": forge.url, "forge_token": "x", "webhook_secret": SECRET}
        variables |= {"orgs": "large,small", "redis_url": url, "sweep_seconds": 86_400}
        bot = await stack.enter_async_context(serving(folder, variables | settings))
        yield World(forge, bot, redis, folder)


async def measure(count):
    async with world_of(count) as world:
        forge, redis, started = world.forge, world.redis, time.perf_counter()
        await world.swept()
        figures = {"first sweep and its jobs, s": time.perf_counter() - started}
        figures["first sweep, forge calls"] = len(forge.calls)

        idle = []
        for _ in range(5):
            forge.calls.clear()
            now = time.time()
            await redis.delete(keys.sweep_turn("large"))
            await world.swept(after=now)
            idle.append(time.perf_counter() - forge.calls[0][0])
        figures["second sweep, s"] = idle[0]
        figures["idle sweep, median of 5, s"] = statistics.median(idle)
        figures["idle sweep, forge calls"] = len(forge.calls)

        last = forge.repos[count + 1]
        forge.calls.clear()
        forge.commit(last, own_files(last.name) | {"README.md": "Changed"})
        await world.deliver(last)
        await queue_is_empty(redis)
        figures["push without a rule file, forge calls"] = len(forge.calls)

        resident = subprocess.check_output(["ps", "-o", "rss=", str(world.bot.process.pid)])
        figures["bot's memory, MB"] = int(resident) / 1000
        figures["Redis's memory, MB"] = (await redis.info("memory"))["used_memory"] / 1e6
        return figures | await starve_the_small_one(world)


async def starve_the_small_one(world):
    forge, small = world.forge, world.forge.by_name["small", "web"]
    forge.latency = 0.005
    before = await world.redis.hget(keys.repo(small.id), "version")
    started = time.perf_counter()
    await world.deliver(*list(forge.repos.values())[1:1001])
    forge.commit(small, own_files("web", version=2))
    pushed = time.perf_counter()
    await world.deliver(small)
    fresh = await world.until(keys.repo(small.id), "version", before)
    await queue_is_empty(world.redis, PATIENCE)
    return {
        "1,000 pushes in one organisation, s": time.perf_counter() - started,
        "meanwhile, a push in another, s": fresh - pushed,
        "most forge calls at once": forge.most_at_once,
    }


def print_columns(heads, columns):
    print(f"{'Repositories':<42}" + "".join(f"{head:>11}" for head in heads) + "      ratio")
    for name in columns[0]:
        cells = [column[name] for column in columns]
        shown = "".join(f"{cell:>11,.{2 * isinstance(cell, float)}f}" for cell in cells)
        print(f"  {name:<40}{shown}{cells[-1] / cells[0]:>11.2f}")


def main(*counts):
    counts = [int(count) for count in counts] or [1000, 10_000]
    columns = [uvloop.run(measure(count)) for count in counts]
    print_columns(counts, columns)
    if earlier := os.environ.get("RULEKEEPER_TEST_EARLIER"):
        os.environ["PYTHONPATH"] = earlier  # For the bot's process.
        print(f"\nAt {counts[0]:,} repositories")
        print_columns(["earlier", "now"], [uvloop.run(measure(counts[0])), columns[0]])


if __name__ == "__main__":
    main(*sys.argv[1:])
