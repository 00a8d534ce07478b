"""A stand-in for a language model: an endpoint, and a way to answer at any scale."""

import json
import random
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from inspect import isawaitable

from aiohttp import web
from pydantic import BaseModel

from bot.base.settings import ModelSettings
from bot.evidence.model import Evidence
from bot.learning.llm import comparing, distilling, finishing, grouping, judging, proving, selecting
from bot.model.client import PROBE, ModelClient
from bot.report.effect import MATCHING

STEPS = {
    PROBE[0]: "probe",
    distilling.INSTRUCTIONS: "distil",
    grouping.INSTRUCTIONS: "group",
    judging.WORDING: "word",
    judging.CHECKING: "check",
    comparing.INSTRUCTIONS: "compare",
    selecting.INSTRUCTIONS: "select",
    finishing.INSTRUCTIONS: "finish",
    proving.INSTRUCTIONS: "confirm",
    MATCHING: "match",
}
_HABIT = re.compile(r"`(!?\w+)\(\)`")
_START = datetime.now(UTC) - timedelta(days=30)


def completion(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    return web.json_response({"choices": [{"message": message, "finish_reason": finish_reason}]})


class FakeModel:
    """`answer(step, data)` returns the reply's object or text, or a whole HTTP response."""

    def __init__(self, answer=None):
        self.answer = answer or by_habit
        self.asked = []  # Each call's step and data.
        self.requests = []
        self.tokens = []  # Of each call, at four characters a token.
        self.url = ""
        self.app = web.Application()
        self.app.router.add_post("/v1/chat/completions", self._complete)

    @property
    def steps(self):
        return [step for step, _ in self.asked]

    def client(self, budget=None, **changes):
        return ModelClient(ModelSettings(_env_file=None, **self.settings | changes), budget)

    @property
    def settings(self):
        return {"model_url": self.url, "model_name": "fake"}

    async def _complete(self, request):
        body = await request.json()
        instructions, data = (message["content"] for message in body["messages"])
        self.requests.append((request, body))
        self.asked.append((STEPS.get(instructions, "other"), data))
        answer = self.answer(*self.asked[-1])
        answer = await answer if isawaitable(answer) else answer
        if isinstance(answer, web.StreamResponse):
            return answer
        text = answer if isinstance(answer, str) else json.dumps(answer, separators=(",", ":"))
        usage = {
            "prompt_tokens": len(instructions + data) // 4,
            "completion_tokens": len(text) // 4,
        }
        self.tokens.append(sum(usage.values()))
        return web.json_response({"choices": [{"message": {"content": text}}], "usage": usage})


def sections(data):
    """Yield each heading of a prompt, with its items."""
    heading, items = None, []
    for line in data.split("\n"):
        if line.startswith("["):
            items.append(json.loads(line))
            continue
        if heading is not None:
            yield heading, items
        heading, items = line, []
    yield heading, items


def habit_in(text):
    return found[1] if (found := _HABIT.search(text)) else None


def by_habit(step, data):
    """Answer as a faultless model would, where advice is `name()` and its opposite `!name()`."""
    if step == "probe":
        return "OK"
    parts = list(sections(data))
    if step == "select":
        return {"best": [item[0] for item in parts[-1][1]]}
    if step == "finish":
        drafts = [json.loads(head[6:]) for head, _ in parts if head.startswith("Draft ")]
        rules = [{"draft": n, "title": a, "text": b, "chance": 90} for n, a, b in drafts]
        return {"rules": rules}
    if step == "confirm":
        return {"breaches": [item[0] for item in parts[0][1]]}
    items = [item for _, items in parts for item in items]
    numbers = defaultdict(list)
    for number, *_, text in items:
        numbers[habit_in(text)].append(number)
    numbers.pop(None, None)
    if step == "distil":
        ways = ["Call `{}()` instead of doing it by hand", "Reuse the `{}()` helper where it fits"]
        ways += ["Do not write out what `{}()` already does", "Prefer `{}()` to a copy of its code"]
        return {"lessons": {n: ways[n % 4].format(h) for h in numbers for n in numbers[h]}}
    if step == "group":
        groups = {f"Use the `{h}()` helper, not a copy": n for h, n in numbers.items() if n[1:]}
        opposed = [[numbers[h][0], numbers[f"!{h}"][0]] for h in numbers if f"!{h}" in numbers]
        return {"groups": groups, "opposites": opposed}
    if step == "word":
        rules = [
            {
                "group": group,
                "kind": "convention",
                "asking": [item[0] for item in items],
                **rule_for(habit_in(items[0][-1])),
            }
            for group, (_, items) in enumerate(parts, 1)
        ]
        return {"rules": rules}
    if step == "match":
        return {"matches": [[a, b] for n in numbers.values() for a in n for b in n if a < b]}
    if step == "check":
        return {"asking": [item[0] for item in items]}
    known = len(parts[0][1])
    return {"same": [[b, a] for n in numbers.values() for a in n for b in n if a <= known < b]}


def rule_for(habit):
    return {
        "title": f"Use `{habit}()`",
        "text": f"Call the shared `{habit}()` helper instead of writing its steps out by hand. A "
        "copy drifts from the original, and misses the fixes that the helper gets later.",
    }


def remark(number, habit=None, text="Please call {} here.", **more):
    body = text.format(f"`{habit}()`") if habit else f"Thanks, that makes {number}."
    fields = {"kind": "review", "pull": number, "session": str(number), "text": body}
    fields |= {"path": f"src/part{number}.py", "at": _START + timedelta(minutes=number), **more}
    return Evidence(id=f"c{number}", branch="main", **fields)


def history(size):
    """Remarks as long as real ones. Two in five ask for a habit, and one for something new."""
    rng = random.Random(0)

    def name(number):
        return "".join(random.Random(number).choices("abcdefghiklmnoprstuvw", k=7))

    remarks = []
    for number in range(size):
        chance = rng.random()
        habit = name(int((20 + number / 12) * rng.random() ** 2)) if chance < 0.4 else None
        habit = name(10**6 + number) if chance > 0.7 else habit
        text = "Could this call {}? " + "It is how the code around it does it. " * rng.randint(1, 5)
        hunk = f"+    result_{number} = compute_the_value(first_argument, second)"
        made = remark(number, habit or "none", text, pull=number // 6, diff_hunk=hunk)
        remarks.append(made if habit else made.model_copy(update={"text": text.format("it")}))
    return remarks


class Sum(BaseModel):
    """The reply to `ADD`."""

    sum: int


ADD, THREE = 'Add the numbers. Answer like this: {"sum":7}', '{"sum": 3}'


def refusal(status, message="no", headers=None):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)
