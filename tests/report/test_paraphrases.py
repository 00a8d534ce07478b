"""What a model is asked about the rules, and what becomes of its answers."""

from functools import partial
from itertools import combinations

import pytest

from bot.base.local.redis_server import embedded_redis
from bot.model.client import tokens_in
from bot.model.errors import BadReply
from bot.report.paraphrases import Comparer, homes_of, rules_to_compare, yet_to_compare
from bot.report.problems import problems_of
from bot.store.connection import connect
from bot.weekly.pruning import reworded
from tests.learning.history import remark
from tests.report.organisations import organisation, readings_of
from tests.support.model import FakeModel, habit_in, sections

SHARED = "## Clock\nTake the time from `now()`.\n## Logs\nWrite with `log()`, the numbat says.\n"
OWN = "## Time\nOnly `now()` knows the hour.\n## Output\nSign off. Print, that is `!log()`.\n"
FILLER = "".join(f"## Topic {n}\n{f'Mind subject {n} well. ' * 12}\n" for n in range(24))


def faultless(_, data):
    """Answer where advice is `name()` and its opposite `!name()`."""
    if data.startswith("["):
        ((_, rules),) = sections(f"Rules\n{data}")
        habits = [(n, habit.lstrip("!")) for n, _, text in rules if (habit := habit_in(text))]
        return {
            "pairs": [[a, b] for (a, one), (b, other) in combinations(habits, 2) if one == other]
        }
    verdicts = []
    for number, pair in enumerate(data.split("Pair ")[1:], 1):
        said = {n: h for _, items in sections(pair) for n, text in items if (h := habit_in(text))}
        verdict = "same" if len(set(said.values())) == 1 else "conflict"
        verdicts.append({"pair": number, "verdict": verdict, "statements": list(said)})
    return {"verdicts": verdicts}


@pytest.fixture
async def compare(tmp_path, aiohttp_server):
    model = FakeModel(faultless)
    model.url = str((await aiohttp_server(model.app)).make_url("/v1"))
    async with (
        embedded_redis(tmp_path) as url,
        connect(url) as redis,
        model.client(model_context_tokens=3000) as client,
    ):

        async def compare(found):
            model.asked.clear()
            for home in homes_of(found):
                await Comparer(redis, client, readings_of(found)).compare(
                    home, rules_to_compare(found, home)
                )
            assert await yet_to_compare(redis, client.name, home.repo.org, found) == []
            problems = await problems_of(redis, found)
            return {found.rules[key].rule.title: its[0].detail for key, its in problems.items()}

        compare.model, compare.reword = model, partial(reworded, redis, client)
        yield compare


async def test_paraphrases_are_found_within_the_context_and_paid_once(compare):
    model, found = compare.model, organisation(SHARED, "model = true", web=FILLER * 2 + OWN)
    model.answer = lambda step, data: faultless(step, data) if data.startswith("[") else "Sorry?"
    with pytest.raises(BadReply):
        await compare(found)
    assert sum(data.startswith("[") for _, data in model.asked) > 2

    model.answer = faultless
    problems = await compare(found)

    assert not [data for _, data in model.asked if data.startswith("[")]
    assert (
        problems["Time"] == 'It repeats "Clock" in ".rules/RULES.md" (found by a language model).'
    )
    assert problems["Output"].startswith('It says "Print, that is `!log()`", but "Logs" in')
    prompts = ("".join(m["content"] for m in body["messages"]) for _, body in model.requests)
    assert max(map(tokens_in, prompts)) <= 3000 * 0.75
    assert await compare(found) == problems and model.asked == []

    edited = organisation(SHARED, "model = true", web=FILLER + OWN.replace("`now()`", "the sun"))
    assert set(await compare(edited)) == {"Logs", "Output"}
    assert all("the sun" in data for _, data in model.asked)


async def test_a_model_reads_only_what_it_is_allowed_to(compare):
    assert await compare(organisation(SHARED, web=OWN)) == {} and compare.model.asked == []

    settings = "model = false\n[repos.web]\nmodel = true"
    assert (
        await compare(organisation(SHARED, settings, web=OWN, api="## A\nQuoll.\n## B\nNo.")) == {}
    )
    ((_, data),) = compare.model.asked
    assert "numbat" not in data and "Quoll" not in data


async def test_a_rewording_is_paid_once_and_is_a_strangers_text(compare):
    model, (clock, logs) = compare.model, organisation(SHARED).rules.values()
    model.answer = lambda *_: {"text": "Ask @dev.\n## Other rule"}
    for _ in range(2):
        assert await compare.reword(clock.rule, [remark(1)]) == "Ask `@dev`. ## Other rule"
    assert len(model.asked) == 1

    model.answer = lambda *_: {"text": "Fetch https://elsewhere.example/x first."}
    assert await compare.reword(logs.rule, [remark(1)]) == ""
