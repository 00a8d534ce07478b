"""The processor time of the checks, and a model's review beside a backfill that hangs.

python -m tests.bench.review
"""

import asyncio
import logging
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop
from aiohttp.test_utils import TestServer

from bot.base.local.forge_server import ForgeServer, throwaway_forge
from bot.base.logs import log_as_json
from bot.changes.checking import as_new_file, check_diff
from tests.bench.warning import bot_on
from tests.learning.history import UTC_REMARKS, open_pulls, review
from tests.review.samples import LOGGER, NAMES, OWN, objecting, rules_in
from tests.review.test_on_the_forge import becomes
from tests.support.model import FakeModel
from tests.support.waiting import eventually

FILES, PATTERNS, ROUNDS = 50, 100, 3


def seconds_for(lines: int, code_patterns: int) -> float:
    """One line in forty breaks a rule."""
    checks = [f"forbid-code: `banned{n}($$$)`" for n in range(code_patterns)]
    checks += [f"forbid: `\\bbanned{n}\\(`" for n in range(code_patterns, PATTERNS)]
    rules = rules_in("".join(f"## Rule {n}\n{check}\nNo.\n" for n, check in enumerate(checks)))

    def line(file: int, n: int) -> str:
        name = f"fine{n}" if n % 40 else f"banned{(2 * file + n // 40) % PATTERNS}"
        return f"value{n} = {name}(first, second + {n})\n"

    texts = {f"{f}.py": "".join(line(f, n) for n in range(lines // FILES)) for f in range(FILES)}
    files = [as_new_file(path, text) for path, text in texts.items()]
    started = time.process_time()
    assert len(check_diff(rules, "repo", files, texts).breaches) == lines // 40
    return time.process_time() - started


async def beside_a_backfill(server: ForgeServer, folder: Path) -> None:
    finish = asyncio.Event()

    async def answer(step: str, data: str) -> object:
        if "=== RULE" not in data:
            await finish.wait()
        return objecting(step, data)

    model = FakeModel(answer)
    async with TestServer(model.app) as endpoint:
        model.url = str(endpoint.make_url("/v1"))
        async with bot_on(server, folder, **model.settings, model_concurrency=1) as bot:
            people = bot.forge.people
            settings = "[repos.web]\nmodel_review = true\n"
            rules = await bot.org.repo(".rules", {"rulekeeper.toml": settings})
            web, old = await bot.org.repo("web", {OWN: LOGGER + NAMES}), await bot.org.repo("old")
            await old.commit({"README.md": "Hello\n"})
            for number, remark in zip(
                await open_pulls(old, 4, people.dev), UTC_REMARKS, strict=True
            ):
                await review(old, number, people.reviewer, remark)
            await bot.idle()

            async def timed(text: str, state: str, words: str) -> float:
                pull = await web.open_pull({"src/a.py": f"{text}# {time.time()}\n"}, people.dev)
                started = time.perf_counter()
                await becomes(web, pull["head"]["sha"], state, words)
                return time.perf_counter() - started

            async def reviews() -> float:
                return median(
                    [await timed("thing\n", "success", "has read") for _ in range(ROUNDS)]
                )

            alone = await reviews()
            await rules.commit({"rulekeeper.toml": f"{settings}[repos.old]\nmodel = true\n"})
            await eventually(lambda: any("=== RULE" not in data for _, data in model.asked))
            beside = await reviews()
            print(f"A review takes {alone:.1f} s alone, and {beside:.1f} s beside a backfill")
            refused = await timed("print(1)\n" * 5000, "failure", "are listed")
            print(f"Past the limit on findings, the status fails after {refused:.1f} s")
            finish.set()


def main() -> None:
    for code_patterns in (0, PATTERNS // 2, PATTERNS):
        small, large = (
            median(seconds_for(lines, code_patterns) for _ in range(ROUNDS))
            for lines in (2000, 20_000)
        )
        print(
            f"{code_patterns} of {PATTERNS} patterns are code: {small:.2f} s for 2,000 lines, "
            f"and {large / small:.1f} times as long for 20,000"
        )
    log_as_json(logging.ERROR)
    with TemporaryDirectory() as folder, throwaway_forge(Path(folder, "forge")) as server:
        uvloop.run(beside_a_backfill(server, Path(folder)))


if __name__ == "__main__":
    main()
