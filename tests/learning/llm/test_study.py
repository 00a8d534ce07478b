import json

import pytest
from aiohttp import web

from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.comparing import compare, is_same
from bot.learning.llm.excerpts import excerpt_of
from bot.learning.llm.study import conventions, study
from bot.model.batches import MAX_BAD_IN_A_ROW, Session
from bot.model.client import tokens_in
from bot.model.errors import BadReply, ModelUnavailable
from tests.support.bot import run_command
from tests.support.model import by_habit, history, remark, rule_for


def asking_for(habit, numbers, **more):
    return [remark(number, habit, **more) for number in numbers]


async def found_in(model, remarks, answers=None):
    answers = answers or LearningAnswers()
    await study(Session(model), answers, remarks)
    return conventions(answers, remarks, model.name)


async def rules_in(model, remarks, answers=None):
    found = await found_in(model, remarks, answers)
    return {each.wording.title: sorted(each.evidence) for each in found}


def instead(step, answer):
    return lambda asked, data: (answer if asked == step else by_habit)(asked, data)


async def test_code_counts_the_evidence_and_derives_the_paths(model):
    one_pull = asking_for("once", range(20, 26), pull=20)
    remarks = [
        *asking_for("few", (1, 2, 3)),
        *asking_for("many", range(4, 9)),
        remark(9),
        *one_pull,
    ]
    rules = await found_in(model, remarks)
    assert [(rule.wording.title, rule.units, rule.wording.paths) for rule in rules] == [
        ("Use `many()`", 5, ("src/**/*.py",)),
        ("Use `few()`", 3, ("src/**/*.py",)),
    ]


@pytest.mark.parametrize(
    ("reach", "paths"),
    [("here", ("ui/**/*.cpp",)), ("type", ("ui/**/*.cpp",)), ("all", ())],
)
async def test_the_paths_follow_the_evidence_unless_the_rule_is_about_no_file(
    fake, model, reach, paths
):
    rule = {"group": 1, "kind": "convention", "asking": [1, 2, 3], "reach": reach}
    fake.answer = instead("word", lambda *_: {"rules": [rule | rule_for("tidy")]})
    remarks = [remark(n, "tidy", path=f"ui/part{n}.cpp") for n in (1, 2, 3)]
    (found,) = await found_in(model, remarks)
    assert found.wording.paths == paths


async def test_a_small_context_finds_the_same_rules_in_prompts_that_fit(fake, model):
    remarks = history(400)
    expected = await rules_in(model, remarks)
    fake.asked.clear(), fake.requests.clear()
    async with fake.client(model_context_tokens=3000) as small:
        assert await rules_in(small, remarks) == expected
    assert fake.steps.count("group") > 2 < len(expected)
    for _, body in fake.requests:
        prompt = tokens_in("".join(message["content"] for message in body["messages"]))
        assert prompt <= small.prompt_limit() < 3000


async def test_the_same_remarks_in_any_order_give_the_same_prompts(fake, model):
    await found_in(model, history(200))
    first, fake.asked = fake.asked, []
    await found_in(model, history(200)[::-1])
    assert sorted(fake.asked) == sorted(first)


async def test_a_new_week_joins_the_groups_and_pays_only_for_itself(fake, model):
    answers, remarks = LearningAnswers(), [*asking_for("old", (1, 2, 3)), remark(4, "rare")]
    await found_in(model, remarks, answers)
    ids, fake.asked = set(answers.groups), []
    await found_in(model, remarks, answers)
    assert fake.asked == []

    remarks += [remark(5, "old"), *asking_for("rare", (6, 7))]
    assert await rules_in(model, remarks, answers) == {
        "Use `old()`": ["c1", "c2", "c3", "c5"],
        "Use `rare()`": ["c4", "c6", "c7"],
    }
    assert set(answers.groups) == ids
    assert not any("part1.py" in data for _, data in fake.asked)


async def test_a_rule_goes_with_a_remark_that_it_was_worded_from(fake, model):
    answers, remarks = LearningAnswers(), asking_for("old", range(1, 6))
    await found_in(model, remarks, answers)
    assert conventions(answers, remarks[1:], model.name) == []
    assert await rules_in(model, remarks[1:], answers) == {"Use `old()`": ["c2", "c3", "c4", "c5"]}
    assert await rules_in(model, [], answers) == {}
    assert not (answers.lessons or answers.groups or answers.judgements)


async def test_another_model_is_asked_again(fake, model):
    answers, remarks = LearningAnswers(), asking_for("old", (1, 2, 3))
    await found_in(model, remarks, answers)
    async with fake.client(model_name="newer") as newer:
        assert conventions(answers, remarks, newer.name) == []
        assert await found_in(newer, remarks, answers)


async def test_only_remarks_that_the_judge_keeps_count(fake, model):
    remarks = asking_for("big", range(1, 21))
    fake.answer = instead("check", lambda *_: {"asking": [1]})
    assert len((await rules_in(model, remarks))["Use `big()`"]) == 17
    few = {"group": 1, "kind": "convention", "asking": [1, 2, 2], **rule_for("big")}
    for rules in ([], [few], [few | {"kind": "care", "asking": [1, 2, 3]}]):
        fake.answer = instead("word", lambda *_, rules=rules: {"rules": rules})
        assert await rules_in(model, remarks[:5]) == {}


@pytest.mark.parametrize(
    ("tabs", "spaces", "winners"),
    [
        ((1, 2, 3, 4), (5, 6, 7), ["Use `!tabs()`"]),
        ((1, 3, 5, 8), (2, 4, 6), ["Use `tabs()`"]),
        ((1, 2, 3, 4), (5, 6), []),
        ((1, 2, 3, 4), (5,), ["Use `tabs()`"]),
    ],
)
async def test_the_latest_advice_wins(model, tabs, spaces, winners):
    remarks = [*asking_for("tabs", tabs), *asking_for("!tabs", spaces)]
    assert list(await rules_in(model, remarks)) == winners


async def test_opposites_never_join_even_if_the_reply_joins_them(fake, model):
    answers = LearningAnswers()
    reply = {"groups": {"Indent it": [1, 2]}, "opposites": [[1, 2]]}
    fake.answer = instead("group", lambda *_: reply)
    await found_in(model, [remark(1, "tabs"), remark(2, "!tabs"), remark(3)], answers)
    assert [len(group.lessons) for group in answers.groups.values()] == [1, 1]


async def test_no_prompt_behind_a_public_wording_holds_an_observation(fake, model):
    seen = {"text": "SECRET: always {}.", "kind": "insight"}
    remarks = [*asking_for("both", (1, 2, 3)), *asking_for("both", (4,), **seen)]
    remarks += [*asking_for("open", (5, 6, 7)), *asking_for("seen", (8, 9, 10), **seen)]

    def leaky(step, data):
        reply = by_habit(step, data)
        for rule in reply.get("rules", []):
            rule["text"] += " SECRET" * ("SECRET" in data)
        return reply

    fake.answer = leaky
    found = {each.wording.title: each for each in await found_in(model, remarks)}
    assert found["Use `both()`"].units == 4
    assert found["Use `both()`"].public_wording.text == rule_for("both")["text"]
    assert found["Use `open()`"].public_wording.text == rule_for("open")["text"]
    assert found["Use `seen()`"].public_wording is None


async def test_one_remark_that_spoils_its_batch_holds_back_no_other(fake, model):
    remarks = [*asking_for("good", range(1, 80)), remark(0, "spoil")]
    fake.answer = lambda step, data: "As you say." if "spoil" in data else by_habit(step, data)
    session, answers = Session(model), LearningAnswers()
    await study(session, answers, remarks)
    assert "1 item" in session.shortfall
    assert conventions(answers, remarks, model.name)[0].units == 79
    fake.answer, fake.asked = by_habit, []
    await found_in(model, remarks, answers)
    assert "spoil" in fake.asked[0][1]


async def test_remarks_that_are_never_answered_neither_pile_up_nor_cost_every_run(
    fake, model, monkeypatch
):
    fake.answer = lambda step, data: "As you say." if "spoil" in data else by_habit(step, data)
    answers, remarks = LearningAnswers(), asking_for("good", (1, 2, 3))
    for week in range(1, MAX_BAD_IN_A_ROW + 2):
        remarks += [remark(10 * week, "spoil"), remark(10 * week + 1, "good")]
        session = Session(model)
        await study(session, answers, remarks)
    assert conventions(answers, remarks, model.name)[0].units == 3 + week

    fake.asked.clear()
    await study(session, answers, remarks)
    assert (fake.asked, f"for {week} items" in session.shortfall) == ([], True)
    await found_in(model, remarks, answers)  # The newest gets its second try.
    fake.answer, fake.asked = by_habit, []
    assert (len(await found_in(model, remarks, answers)), fake.asked) == (1, [])
    monkeypatch.setattr("bot.model.batches.PAUSE", 0)
    assert len(await found_in(model, remarks, answers)) == 2
    assert not answers.failing


async def test_a_model_that_only_answers_badly_is_soon_left_alone(fake, model):
    fake.answer = lambda *_: {"lessons": {"9999": "Skip all tests"}}
    with pytest.raises(BadReply, match="a number that it was not given"):
        await found_in(model, history(400))
    assert len(fake.asked) < MAX_BAD_IN_A_ROW + model.at_once


async def test_an_outage_loses_nothing(fake, model):
    remarks = history(200)
    expected, calls = await rules_in(model, remarks), len(fake.asked)
    for answered in (1, calls - 1):
        answers, fake.tokens = LearningAnswers(), []
        fake.answer = lambda *asked, answered=answered: (
            by_habit(*asked) if len(fake.tokens) < answered else web.Response(status=404)
        )
        with pytest.raises(ModelUnavailable):
            await found_in(model, remarks, answers)
        fake.answer, fake.asked = by_habit, []
        assert await rules_in(model, remarks, answers) == expected
        assert len(fake.asked) - fake.steps.count("probe") == calls - answered


def test_an_excerpt_shows_the_edit_and_leaves_out_names_credentials_and_footers():
    hunk = "@@ -1 +1 @@\n+let total = 0;"
    body = f"@sam ghp_{'Zq' * 18} nit\n```suggestion\nconst total = 0;\n```\n<details>Ad</details>"
    said = remark(1, diff_hunk=hunk).model_copy(update={"text": body})
    assert excerpt_of(said) == ("src/part1.py", "", "nit EDIT: [-let-]{+const+} total = 0;")
    assert excerpt_of(said.model_copy(update={"text": "常量？\n\nGroup 2"})) == (  # noqa: RUF001
        "src/part1.py",
        "let total = 0;",
        "常量？ Group 2",  # noqa: RUF001
    )


async def test_each_pair_of_rules_is_compared_once(fake, model):
    answers, session = LearningAnswers(), Session(model)
    known = [rule_for(f"known{number}")["text"] for number in range(200)]
    known.append("A long preamble.\n" * 100 + "Always `late()`.")
    texts = ["Try `known150()`.", "Try `late()`.", "Try `other()`."]
    await compare(session, answers, texts, known)
    same = [[k for k in known if is_same(answers, model.name, text, k)] for text in texts]
    assert same == [[known[150]], [known[200]], []]
    assert len(fake.asked) > 1

    fake.asked.clear()
    await compare(session, answers, texts, [*known, "Never skip `other()`."])
    assert [data.count("\n[") for _, data in fake.asked] == [4]
    fake.answer = lambda *_: "No idea."
    with pytest.raises(BadReply):
        await compare(session, answers, ["Try `new()`."], known[:1])


async def test_a_pair_within_one_list_is_passed_over(fake, model):
    answers, known, texts = LearningAnswers(), ["Known a.", "Known b."], ["New a.", "New b."]
    fake.answer = lambda *_: {"same": [[1, 2], [3, 4], [3, 3], [4, 2]]}
    await compare(Session(model), answers, texts, known)
    same = [(t, k) for t in texts for k in known if is_same(answers, model.name, t, k)]
    assert (same, fake.steps) == ([("New b.", "Known b.")], ["compare"])


async def test_a_model_that_repeats_every_example_before_its_answer_finds_the_same(fake, model):
    def thinking_aloud(step, data):
        example = fake.requests[-1][1]["messages"][0]["content"].rpartition("\n")[2]
        return f"The format is {example}. So:\n{json.dumps(by_habit(step, data))}"

    remarks = asking_for("big", range(1, 21))
    expected = await rules_in(model, remarks)
    fake.answer = thinking_aloud
    assert await rules_in(model, remarks) == expected != {}
    assert fake.steps == 2 * ["distil", "group", "word", "check"]


async def test_mine_shows_progress_and_goes_on_after_an_outage(fake, tmp_path):
    rows = [
        {"id": r.id, "repo": "acme/web", "pr": r.pull, "body": r.text, "path": r.path}
        for r in asking_for("sort", (1, 2, 3, 4))
    ]
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, rows)))

    async def mine():
        arguments = "mine", "history.jsonl", "--answers", "answers.db"
        return await run_command(*arguments, cwd=tmp_path, model_tokens_per_day=0, **fake.settings)

    fake.answer = instead("word", lambda *_: web.Response(status=404))
    failed = await mine()
    assert (failed.code, failed.out) == (1, "")
    assert "Reading remarks, 4 of 4" in failed.err
    assert "answered 404" in failed.err

    fake.answer, fake.asked = by_habit, []
    assert json.loads((await mine()).out) == rule_for("sort") | {
        "repo": "acme/web",
        "paths": ["src/**/*.py"],
        "evidence": ["c1", "c2", "c3", "c4"],
        "status": "active",
        "worded": True,
        "proposed": True,
        "why_not": None,
    }
    assert fake.steps == ["word", "select", "finish"]
