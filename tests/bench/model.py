"""Counts the calls and tokens of learning with a model, against a faultless stand-in."""

import asyncio
import time
import tracemalloc
from collections.abc import Awaitable
from contextlib import suppress

from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.comparing import compare
from bot.learning.llm.study import conventions, study
from bot.model.batches import Session
from bot.model.client import tokens_in
from bot.model.errors import ModelUnavailable
from bot.proposals.model import MAX_RULES
from tests.support.model import ADD, FakeModel, Sum, history, remark, rule_for

SIZES = (1_000, 3_000, 10_000, 30_000)
WEEK = 50
IN_FORCE = [rule_for(f"known{number}")["text"] for number in range(40)]


def costly(count: int) -> list:
    """Remarks of the shapes that take longest to read."""
    shapes = ("<details ", "@a.", "[a](", "://a:", "<a ")
    texts = [(shapes[n % len(shapes)] * 4000)[: 3900 + n] for n in range(count)]
    return [
        remark(10**5 + n, diff_hunk=f"+{text}").model_copy(
            update={"text": f"```suggestion\n{text[::-1]}\n```"}
        )
        for n, text in enumerate(texts)
    ]


async def run(fake: FakeModel, answers: LearningAnswers, remarks: list) -> tuple[int, int]:
    """Study the remarks and compare the best rules, as a weekly run does."""
    async with fake.client() as model:
        session = Session(model)
        await study(session, answers, remarks)
        best = (await asyncio.to_thread(conventions, answers, remarks, model.name))[: 4 * MAX_RULES]
        await compare(session, answers, [found.wording.text for found in best], IN_FORCE)
        return model.calls, model.tokens


async def longest_pause(work: Awaitable[object]) -> float:
    """Return the most processor time that passed between two turns of the event loop."""
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        start = time.process_time()
        await asyncio.sleep(0.005)
        longest = max(longest, time.process_time() - start)
    await task
    return longest


async def memory_for_an_error(megabytes: int) -> int:
    """Return the most bytes that are held while an endpoint answers 404 with a huge body."""

    async def huge(step: str, data: str) -> web.StreamResponse:
        response = web.StreamResponse(status=404)
        await response.prepare(fake.requests[-1][0])
        with suppress(ConnectionError):
            for _ in range(16 * megabytes):
                await response.write(b"x" * 2**16)
        return response

    fake = FakeModel(huge)
    async with TestServer(fake.app) as server:
        fake.url = str(server.make_url("/v1"))
        tracemalloc.start()
        async with fake.client() as model:
            with suppress(ModelUnavailable):
                await model.ask(ADD, "1 2", Sum)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


async def main() -> None:
    small, large = await memory_for_an_error(2), await memory_for_an_error(100)
    print(
        f"memory for an error of 100 MB: {large / 2**20:.1f} MB,"
        f" {large / small:.1f} times that for one of 2 MB"
    )
    fake = FakeModel()
    async with TestServer(fake.app) as server:
        fake.url = str(server.make_url("/v1"))
        print("remarks  calls  for 1,000: calls   tokens  CPU s | next 50: tokens | none: calls")
        for size in SIZES:
            remarks, answers, start = history(size + WEEK), LearningAnswers(), time.process_time()
            calls, tokens = await run(fake, answers, remarks[:size])
            seconds, thousands = time.process_time() - start, size / 1000
            _, week = await run(fake, answers, remarks)
            idle, _ = await run(fake, answers, remarks)
            print(
                f"{size:7,} {calls:6} {calls / thousands:17.1f} {tokens / thousands:8,.0f}"
                f" {seconds / thousands:6.2f} | {week:15,} | {idle:11}"
            )
        pause = await longest_pause(run(fake, answers, remarks + costly(WEEK)))
    print(f"longest pause of the event loop, with {WEEK} costly remarks more: {pause:.2f} s")
    prompts = ("".join(m["content"] for m in body["messages"]) for _, body in fake.requests)
    print(f"largest prompt, at 3 bytes a token: {max(map(tokens_in, prompts)):,}")
    print(f"largest call with its reply, at 4 characters a token: {max(fake.tokens):,}")
    print("targets: 200,000 for 1,000; 25,000 for the next 50; no call for none; 8,000 a call")


if __name__ == "__main__":
    asyncio.run(main())
