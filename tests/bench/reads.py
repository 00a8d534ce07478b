"""Warm, authenticated reads beside the forge's own raw file and beside bare aiohttp."""

import json
import statistics
import tempfile
from contextlib import AsyncExitStack
from itertools import repeat
from pathlib import Path

import aiohttp
import uvloop

from bot.base.local.forge_server import throwaway_forge
from bot.base.local.redis_server import embedded_redis
from bot.store.connection import connect
from tests.bench import samples
from tests.bench.bare import BODY_KEY, bare_server
from tests.bench.load import request, send
from tests.support.bot import queue_is_empty
from tests.support.deliveries import SECRET
from tests.support.forge import Forge
from tests.support.people import register_people
from tests.support.process import serving
from tests.support.shortcuts import OAUTH_CONFIG, oauth_token

ROUNDS, SECONDS, CONNECTIONS = 5, 1.5, 32


async def measure(server, folder):
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession())
        people = register_people(server)
        org = await Forge(server.url, server.password, people, session, folder).new_org()
        await org.add_team("rulekeeper", people.bot)
        await org.repo(".rules", {"RULES.md": samples.team_file(18, "Shared")})
        own = {".forgejo/RULES.md": samples.team_file(4, "Own")}
        await org.repo("web", own)
        await (await org.repo("watched")).push(own | samples.trigger_files(50), start=None)

        redis_url = await stack.enter_async_context(embedded_redis(folder / "redis"))
        redis = await stack.enter_async_context(connect(redis_url))
        variables = {"forge_url": server.url, "forge_token": people.bot.token, "orgs": org.name}
        variables |= {"webhook_secret": SECRET, "redis_url": redis_url}
        bot = await stack.enter_async_context(serving(folder, variables))
        bare = await stack.enter_async_context(bare_server(redis_url))

        auth = {"Authorization": f"Bearer {people.dev.token}"}
        repos = f"/api/v1/orgs/{org.name}/repos"
        async with session.get(f"{bot.url}{repos}/web/team-rules", headers=auth) as reply:
            body = await reply.read()
        await redis.set(BODY_KEY, body)
        await queue_is_empty(redis)

        def check(number):
            sent = {"session": f"s{number % 64}", "text": f"{samples.AGENT_TEXT[:1990]} {number}"}
            headers = auth | {"Content-Type": "application/json"}
            return request(
                "POST", f"{repos}/watched/triggers/check", headers, json.dumps(sent).encode()
            )

        def get(path, headers=auth):
            return [request("GET", path, headers)]

        raw_file = f"/api/v1/repos/{org.name}/.rules/raw/RULES.md"
        oauth = {"Authorization": f"Bearer {oauth_token(server, people.dev.login, ['all'])}"}
        cases = {
            "forge's raw file": (server.url, get(raw_file)),
            "forge's raw file, OAuth": (server.url, get(raw_file, oauth)),
            "bare aiohttp, one GET": (bare, get("/")),
            "team-rules": (bot.url, get(f"{repos}/web/team-rules")),
            "brief": (bot.url, get(f"{repos}/web/brief?stage=implementation&path=src/app.py")),
            "check of 50 triggers": (bot.url, [check(number) for number in range(20_000)]),
        }
        rates = {name: [] for name in cases}
        for _ in range(ROUNDS + 1):
            for name, (url, requests) in cases.items():
                endless = (raw for batch in repeat(requests) for raw in batch)
                rates[name].append((await send(url, endless, CONNECTIONS, 200, SECONDS)).rate)
        # The first round only warms up.
        return len(body), {name: statistics.median(found[1:]) for name, found in rates.items()}


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        throwaway_forge(Path(folder, "forge"), more_config=OAUTH_CONFIG) as server,
    ):
        size, rates = uvloop.run(measure(server, Path(folder)))
    print(f"Requests a second, median of {ROUNDS} interleaved rounds; the rules are {size:,} bytes")
    for name, rate in rates.items():
        print(f"  {name:<24}{rate:>9,.0f}")
    for ours, other, target in (
        ("team-rules", "forge's raw file", 100),
        ("team-rules", "bare aiohttp, one GET", 1.6),
        ("brief", "team-rules", 0.4),
        ("check of 50 triggers", "team-rules", 0.4),
    ):
        print(f"{ours} / {other}: {rates[ours] / rates[other]:.2f} (target: {target} or more)")
    without_hashing = rates["team-rules"] / rates["forge's raw file, OAuth"]
    print(f"team-rules / forge's raw file, OAuth: {without_hashing:.2f}")


if __name__ == "__main__":
    main()
