"""What a model is asked about the rules, and what becomes of its answers."""

from functools import partial

import pytest

from bot.base.local.redis_server import embedded_redis
from bot.model.batches import Session
from bot.model.client import tokens_in
from bot.model.errors import BadReply
from bot.report import comparing
from bot.report.problems import problems_of
from bot.store.connection import connect
from bot.weekly.pruning import reworded
from tests.learning.history import remark
from tests.report.organisations import faultless, organisation
from tests.support.model import FakeModel

SHARED = "## Clock\nTake the time from `now()`.\n## Logs\nWrite with `log()`, the numbat says.\n"
OWN = "## Time\nOnly `now()` knows the hour.\n## Output\nSign off. Print, that is `!log()`.\n"
FILLER = "".join(f"## Topic {n}\n{f'Mind subject {n} well. ' * 12}\n" for n in range(24))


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
            records, answers = comparing.comparisons(redis, "acme"), comparing.report_answers(redis)
            for home in found.homes:
                last = await records.get(home.repo.id) or comparing.RuleComparison()
                rules = comparing.rules_to_compare(found, home)
                now = await comparing.compare(Session(client), answers, home, rules, last)
                await records.save(home.repo.id, now)
            problems = await problems_of(redis, found)
            return {found.rules[k].rule.title: its[0].predicate for k, its in problems.items()}

        compare.model, compare.reword = model, partial(reworded, redis, client)
        yield compare


async def test_paraphrases_are_found_within_the_context_and_paid_once(compare):
    model, found = compare.model, organisation(SHARED, "model = true", web=FILLER * 2 + OWN)
    model.answer = lambda step, data: faultless(step, data) if data.startswith("[") else "Sorry?"
    with pytest.raises(BadReply):
        await compare(found)
    assert sum(data.startswith("[") for _, data in model.asked) > 1

    model.answer = faultless
    problems = await compare(found)

    assert not [data for _, data in model.asked if data.startswith("[")]
    assert problems["Time"] == 'repeats "Clock" in ".rules/RULES.md" (found by a language model)'
    assert problems["Output"].startswith('says "Print, that is `!log()`", but "Logs" in')
    prompts = ("".join(m["content"] for m in body["messages"]) for _, body in model.requests)
    assert max(map(tokens_in, prompts)) <= 3000 * 0.75
    assert await compare(found) == problems and model.asked == []

    edited = organisation(SHARED, "model = true", web=FILLER + OWN.replace("`now()`", "the sun"))
    assert set(await compare(edited)) == {"Logs", "Output"}
    assert all("the sun" in data for _, data in model.asked)


async def test_a_repository_costs_little_however_many_rules_the_organisation_has(compare):
    many = "".join(f"## Topic {n}\nWrite each log line of part {n} well.\n" for n in range(400))
    await compare(organisation(many + SHARED, "model = true"))
    assert sum(data.count("\n") + 1 for _, data in compare.model.asked) < 3 * 400

    problems = await compare(organisation(many + SHARED, "model = true", web=OWN))
    assert set(problems) == {"Clock", "Time", "Logs", "Output"} and len(compare.model.asked) == 2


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
