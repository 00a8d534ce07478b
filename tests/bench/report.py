"""The time and memory of `rulekeeper report`, and the tokens that a model's comparison costs.

With RULEKEEPER_TEST_EARLIER set to a checkout of an earlier release, that runs beside this one.
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import uvloop
from aiohttp.test_utils import TestServer

from bot.base.local.redis_server import embedded_redis
from tests.support.model import FakeModel
from tests.support.synthetic_forge import synthetic_forge

HERE = Path(__file__).parents[2]
WORDS = ["".join(random.Random(n).choices("abcdefghiklmnoprstuw", k=5)) for n in range(3000)]
FREQUENCIES = [1 / rank for rank in range(1, 3001)]  # As in a language.


def rule_file(count, name, words=22):
    rng = random.Random(name)
    texts = (" ".join(rng.choices(WORDS, FREQUENCIES, k=words)) for _ in range(count))
    return "".join(f"## {name} {n}\n{text}.\n\n" for n, text in enumerate(texts))


@asynccontextmanager
async def installation(checkout, shared, settings="", **variables):
    """Yield the forge, and a function that runs a command and gives its seconds and megabytes."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        forge = await stack.enter_async_context(synthetic_forge())
        files = {"RULES.md": rule_file(shared, "Shared"), "rulekeeper.toml": settings}
        forge.add("large", ".rules", files)
        variables |= {"forge_url": forge.url, "forge_token": "x", "webhook_secret": "x" * 32}
        variables["redis_url"] = await stack.enter_async_context(embedded_redis(folder / "redis"))
        env = {f"RULEKEEPER_{name.upper()}": value for name, value in variables.items()}
        env |= {"RULEKEEPER_ORGS": "large", "PYTHONPATH": str(checkout)}

        def run(*arguments):
            command = [sys.executable, "-c", "from bot.cli.main import app; app()", *arguments]
            started, options = time.perf_counter(), {"cwd": folder, "env": os.environ | env}
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
                _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            return time.perf_counter() - started, usage.ru_maxrss / 1000

        yield forge, lambda *arguments: asyncio.to_thread(run, *arguments)


def add_repositories(forge, count):
    for number in range(count):
        own = rule_file(3, f"Own{number}", words=20)
        forge.add("large", f"repo{number}", {".forgejo/RULES.md": own})


async def measure(checkout):
    async with installation(checkout, 1000) as (forge, command):
        add_repositories(forge, 300)
        await command("report", "large")  # Fills Redis.
        seconds, megabytes = await command("report", "large", "--json")

    model = FakeModel(lambda *_: {"matches": [], "pairs": []})  # The latter for 0.2.0.
    async with TestServer(model.app) as server:
        model.url = str(server.make_url("/v1"))
        variables = model.settings | {"model_tokens_per_day": "100000000"}
        async with installation(checkout, 800, "model = true", **variables) as (forge, command):
            await command("refresh", "large")
            shared = sum(model.tokens)
            add_repositories(forge, 5)
            await command("refresh", "large")
    return {
        "1,000 shared rules and 300 repositories: report, s": seconds,
        "its memory, MB": megabytes,
        "800 shared rules: tokens to compare them": shared,
        "tokens for each repository with 3 rules": (sum(model.tokens) - shared) / 5,
    }


def main():
    checkouts = [HERE, *filter(None, [os.environ.get("RULEKEEPER_TEST_EARLIER")])]
    now, *earlier = (uvloop.run(measure(checkout)) for checkout in checkouts)
    for name, figure in now.items():
        beside = (
            f"  earlier {e[name]:>10,.1f}  ratio {figure / (e[name] or 1):.2f}" for e in earlier
        )
        print(f"{name:<52}{figure:>10,.1f}{''.join(beside)}")


if __name__ == "__main__":
    main()
