"""What of a model's rules is proposed, and with which check."""

import json
from dataclasses import replace

import pytest

from bot.base.bounded import allowance
from bot.changes.checking import as_new_file
from bot.learning.llm.finishing import UNSURE
from bot.learning.llm.proving import proven
from bot.learning.llm.selecting import WHY_NOT
from bot.model.answers import AnswerCache
from bot.proposals.model import Proof
from bot.rules.model import Check
from tests.learning.history import SOURCES, closed_pulls, remark, review
from tests.learning.llm.test_on_the_forge import proposals, weekly_round
from tests.proposals.drafts import candidate
from tests.support.bot import run_command
from tests.support.model import by_habit
from tests.support.waiting import eventually

PRINT = Check(kind="forbid", pattern=r"\bprint\(")


def offering(check, lines=("print(a)",) * 4):
    said = [remark(n, diff_hunk=f"@@ -0,0 +1 @@\n+{line}") for n, line in enumerate(lines)]
    draft = candidate("Log", "Use the logger.", ("src/**/*.py",), "model", said)
    return replace(draft, offered=check)


@pytest.mark.parametrize("check", [PRINT, Check(kind="forbid-code", pattern="print($$$)")])
async def test_a_check_passes_once_its_other_matches_are_confirmed(check, model, fake):
    changes = [as_new_file("src/a.py", "x = 1\nprint(x)\n"), as_new_file("b.py", "print(1)")]
    passed = await proven(offering(check), changes, AnswerCache(), model)
    assert passed.proof == Proof(check, caught=4, pulls=4, lines=2, others=1, confirmed=1)

    for reply in ({"breaches": []}, "I cannot tell."):
        fake.answer = lambda *_, reply=reply: reply
        assert (await proven(offering(check), changes, AnswerCache(), model)).proof is None
    assert (await proven(offering(check), changes, AnswerCache(), None)).proof is None


@pytest.mark.parametrize(
    ("draft", "path", "passes"),
    [
        (offering(PRINT), "src/a.py", True),
        (offering(PRINT), "docs/a.py", False),
        (offering(PRINT, ["print(a)", "echo(b)", "echo(c)", "echo(d)"]), "src/a.py", False),
        (offering(Check(kind="forbid", pattern="(?!x)print")), "src/a.py", False),
        (offering(Check(kind="forbid", pattern="print|a\n## Rule")), "src/a.py", False),
    ],
)
async def test_a_check_must_catch_the_comments_and_have_a_history(draft, path, passes):
    tried = await proven(draft, [as_new_file(path, "x = 1")], AnswerCache(), None)
    assert bool(tried.proof) is passes


async def test_a_check_that_is_too_costly_to_try_is_left_out():
    draft, changes = offering(PRINT), [as_new_file("src/a.py", "x = 1")]
    with allowance("test", seconds=-1):  # It is used up.
        assert await proven(draft, changes, AnswerCache(), None) == draft


async def test_mine_proposes_the_surest_rules_and_explains_the_rest(fake, tmp_path):
    def strict(step, data):
        reply = by_habit(step, data)
        if step == "select":
            return {"best": [6, 5, 4, 3, 2], "out": {1: "generic"}}
        if step == "finish":
            reply["rules"][0] |= {"chance": 50}
            reply["rules"][1] |= {"title": "Usually do it", "paths": ["**/*.py"]}
            reply["rules"][2] |= {"with": [4], "chance": 95}
        return reply

    fake.answer, file = strict, tmp_path / "history.jsonl"
    rows = [
        {"id": f"{h}{n}", "repo": "a/b", "pr": n, "path": f"src/ui/{n}.py", "body": f"Use `{h}()`."}
        for count, h in enumerate("fedcba", 4)
        for n in range(count)
    ]
    file.write_text("\n".join(map(json.dumps, rows)))
    printed = (await run_command("mine", str(file), cwd=tmp_path, **fake.settings)).out
    rules = [json.loads(line) for line in printed.splitlines()]
    reasons = [WHY_NOT["generic"], None, WHY_NOT["overlap"], None, None, UNSURE]
    assert [rule["why_not"] for rule in rules] == reasons
    assert [rule["proposed"] for rule in rules] == [why is None for why in reasons]
    assert {each[0] for each in rules[3]["evidence"]} == {"c", "d"}
    assert (rules[4]["title"], rules[4]["paths"]) == ("Usually do it", ["src/**/*.py"])


async def test_a_merged_rule_s_check_flags_the_next_pull_request(start_bot, org, people, fake):
    def with_check(step, data):
        reply = by_habit(step, data)
        if step == "finish":
            reply["rules"][0] |= {"paths": ["src/**/*.py"], "forbid": PRINT.pattern}
        return reply

    fake.answer = with_check
    rules = await org.repo(".rules", {"rulekeeper.toml": "model = true"})
    web = await org.repo("web", {"ruff.toml": "select = ['E501']"})
    await web.commit({"src/old.py": "print('zebra')\n"})
    for number, path in zip(await closed_pulls(web, 4, people.dev), SOURCES, strict=True):
        await review(web, number, people.reviewer, "Please call `log()`.", path=path, line=2)
    bot = await start_bot(**fake.settings)

    # Nobody may read the other match, so there is no check.
    preview = await bot.command("propose", web.full_name, "--dry-run")
    assert "Use `log()`" in preview.out and "forbid" not in preview.out
    assert "zebra" not in str(fake.asked) and "E501" not in str(fake.asked)

    await bot.pushed(await rules.commit({"rulekeeper.toml": "model = true\nmodel_review = true"}))
    await weekly_round(bot)
    (pull,) = await proposals(web)
    assert (
        "in 4 of 4 pull requests. Among 1 recently merged line, it matches 1 more" in pull["body"]
    )
    assert "zebra" in str(fake.asked) and "E501" in str(fake.asked)
    await bot.pushed(await rules.commit({"rulekeeper.toml": ""}))
    await web.merge(pull["number"], by=people.owner)
    await eventually(lambda: bot.bodies(web))
    assert rb"forbid: `\bprint\(`" in await web.read(".forgejo/RULES.md")

    breaking = await web.open_pull({"src/new.py": "x = 1\nprint(x)\n"}, by=people.dev)
    await eventually(
        lambda: web.api("GET", f"/commits/{breaking['head']['sha']}/statuses"),
        lambda found: (
            ("rulekeeper/review", "failure") in [(s["context"], s["status"]) for s in found]
        ),
    )
