"""Replays a large model's answers to prompts about remarks that were written for these tests.

After a change of what the prompts show, delete `recorded.json` and run the tests that use it with
RULEKEEPER_TEST_MODEL_URL, and if needed RULEKEEPER_TEST_MODEL_NAME and RULEKEEPER_TEST_MODEL_KEY.
"""

import json
import os
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.support.model import by_habit

FILE = Path(__file__).with_name("recorded.json")
URL, NAME, KEY = (os.environ.get(f"RULEKEEPER_TEST_MODEL_{n}", "") for n in ("URL", "NAME", "KEY"))


def recorded():
    return json.loads(FILE.read_text("utf-8")) if FILE.exists() else []


def replaying(fake):
    """Return an `answer` for the fake model."""

    async def answer(step, data):
        if step in ("select", "finish"):  # The stand-in lets every rule through as it is.
            return by_habit(step, data)
        asked = {"step": step, "data": data.split("\n")}
        for entry in recorded():
            if entry.items() >= asked.items():
                return entry["answer"]
        if not URL:
            return web.json_response({"error": {"message": f"Not recorded: {data}"}}, status=404)
        body, headers = fake.requests[-1][1] | {"model": NAME}, {"Authorization": f"Bearer {KEY}"}
        async with aiohttp.request(
            "POST", f"{URL}/chat/completions", json=body, headers=headers, raise_for_status=True
        ) as reply:
            said = (await reply.json())["choices"][0]["message"]["content"].strip()
        entries = [*recorded(), asked | {"answer": said}]
        FILE.write_text(json.dumps(entries, indent=1, ensure_ascii=False) + "\n", "utf-8")
        return said

    return answer
