"""`rulekeeper report` on 100 and on 1,000 repositories, each with reviews and served rules."""

import json
import logging
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import uvloop

from bot.base.local.redis_server import embedded_redis
from bot.base.logs import log_as_json
from bot.base.settings import Settings
from bot.evidence.store import change_evidence
from bot.report.counting import count_what_is_due
from bot.report.messages import terminal_text
from bot.report.problems import look_for_problems, problems_of
from bot.report.report import load_report
from bot.rulebook.in_force import load_in_force
from bot.rulebook.served import served_key
from bot.rulebook.sync import sweep_repos
from bot.services import open_services
from tests.bench.samples import team_file
from tests.bench.scale import own_files, print_columns
from tests.learning.history import remark
from tests.support.bot import run_command
from tests.support.launching import installed
from tests.support.synthetic_forge import synthetic_forge

REMARKS = [remark(1, "Please validate input where it enters the system."), remark(2, "Why?")]


async def timed(work, rounds=3):
    seconds = []
    for _ in range(rounds):
        started = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - started)
    return median(seconds)


async def measure(count):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        forge = await stack.enter_async_context(synthetic_forge())
        url = await stack.enter_async_context(embedded_redis(folder / "redis"))
        variables = {"forge_url": forge.url, "forge_token": "x", "webhook_secret": "x" * 32}
        variables |= {"orgs": "large", "redis_url": url}
        settings = Settings(_env_file=None, **variables)
        services = await stack.enter_async_context(open_services(settings))
        redis = services.redis
        forge.add("large", ".rules", {"RULES.md": team_file(20, "Shared")})
        for number in range(count):
            repo = forge.add("large", f"repo{number}", own_files(f"repo{number}"))
            await change_evidence(redis, repo.id, REMARKS)
            await redis.hincrby(served_key(repo.id), f"{repo.name}-0", 1)
        await sweep_repos(services, "large", full=True)
        await look_for_problems(services, "large")

        async def command():
            options = {"cwd": folder, "launch": installed, **variables}
            done = await run_command("report", "large", "--json", **options)
            assert done.code == 0, done.err
            after = json.loads(done.out)["rules"][0]["corrections"]["after"]
            assert after == {"count": count, "pulls": 2 * count}

        async def work_alone():
            found = await load_in_force(redis, "large")
            terminal_text("large", await load_report(redis, found, await problems_of(redis, found)))

        first = await timed(lambda: count_what_is_due(services, "large"), rounds=1)
        await count_what_is_due(services, "large")
        forge.calls.clear()
        return {
            "the command, s": await timed(command),
            "its forge calls": len(forge.calls) // 3,
            "without start-up and listing, s": await timed(work_alone),
            "the bot's first count of all, s": first,
        }


def main(*counts):
    log_as_json(logging.ERROR)
    counts = [int(count) for count in counts] or [100, 1000]
    print_columns(counts, [uvloop.run(measure(count)) for count in counts])


if __name__ == "__main__":
    main(*sys.argv[1:])
