"""A burst of 5,000 deliveries for 1,000 repositories, beside bare aiohttp with one XADD."""

import statistics

import uvloop

from tests.bench.bare import bare_server
from tests.bench.load import send
from tests.bench.scale import PATIENCE, delivery, own_files, world_of
from tests.support.bot import queue_is_empty, stored_rules

ROUNDS, REPOSITORIES, CONNECTIONS = 3, 1000, 64


async def measure():
    async with world_of(REPOSITORIES) as world:
        await world.swept()
        repos = list(world.forge.repos.values())[1 : REPOSITORIES + 1]
        burst = [delivery(repo) for repo in repos] * 5
        ours, yardstick, lost = [], [], 0
        async with bare_server(world.bot.variables["redis_url"]) as bare:
            for version in range(2, ROUNDS + 2):
                yardstick.append(await send(bare, burst, CONNECTIONS, 202))
                await world.redis.delete("bare:deliveries")
                for repo in repos:
                    world.forge.commit(repo, own_files(repo.name, version))
                ours.append(await send(world.bot.url, burst, CONNECTIONS, 202))
                await queue_is_empty(world.redis, PATIENCE)
                for repo in repos:
                    merged = (await stored_rules(world.redis, repo.id)).model_dump_json()
                    lost += f"Version {version}" not in merged
        return ours, yardstick, lost


def main():
    ours, yardstick, lost = uvloop.run(measure())
    rate, bare = (statistics.median(load.rate for load in loads) for loads in (ours, yardstick))
    print(f"Deliveries a second, median of {ROUNDS} interleaved bursts, the bot's worker running")
    print(f"  bare aiohttp, signature and XADD {bare:>8,.0f}")
    print(f"  bot                              {rate:>8,.0f}")
    print(f"bot / bare: {rate / bare:.2f} (target: 0.8 or more)")
    print(
        f"slowest answer: {max(load.slowest for load in ours):.2f} s of the forge's 5; lost: {lost}"
    )


if __name__ == "__main__":
    main()
