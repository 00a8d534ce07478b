"""`/rulekeeper drop`."""

from dataclasses import replace

import pytest

from bot.forge.pulls import Pull
from bot.proposals.dropping import numbers_in, without
from bot.proposals.messages import PRUNING, proposal_body
from bot.proposals.model import Pruning, Selection
from bot.proposals.verdicts import commit_message, dropped_from, recorded_rules
from tests.learning.history import LOGGER_REMARKS, UTC_REMARKS, plant, remark, say
from tests.proposals.drafts import candidate
from tests.proposals.test_messages import TARGET, WEB
from tests.proposals.test_weekly_run import OWN, by_subject, proposals, run
from tests.report.organisations import organisation

SMALL, PIN = "Keep each function on one screen.", "Pin each image by its digest."
TWICE = f"## Function\n{SMALL}\n\n## Screen\n{SMALL}\n\n## Image\n{PIN}\n\n## Digest\n{PIN}\n"


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("2", [2]),
        ("#2.", [2]),
        ("rule 2: it is about 3 files", [2]),
        ("1, 2 and 3", [1, 2, 3]),
        ("1,3 since they overlap", [1, 3]),
        ("1-3", []),
        ("2 and 4", []),
        ("0", []),
        ("the second", []),
        ("", []),
    ],
)
def test_numbers(text, numbers):
    assert numbers_in(text, 3) == numbers


def after_drops(*numbers, edit=str):
    """Drop in turn from three new rules, a removal and a rewording. Gives the title and opening."""
    old, vague = (each.rule for each in organisation(web="## A\na\n## B\nb").rules.values())
    rules = [replace(candidate(), id=f"L0000000{n}") for n in range(3)]
    selection = Selection(rules, [Pruning(old, ()), Pruning(vague, (), text="Plain.")])
    message = commit_message(selection.rules, selection.prunings)
    changes = recorded_rules(message)
    title, body = edit(message.splitlines()[0]), edit(proposal_body(WEB, TARGET, selection))
    for number in numbers:
        dropped = dropped_from(body) | {list(changes)[number - 1]}
        title, body = without(Pull.model_construct(title=title, body=body), changes, dropped)
    return title, body.partition("### ")[0]


@pytest.mark.parametrize(
    ("numbers", "changes", "opening"),
    [
        ([2], "to add 2 rules, remove 1 rule and reword 1 rule", "**2 new rules are left.** "),
        ([4, 5], "3 rules", "**Reviewers keep asking for the same 3 things.** "),
        ([1, 4, 3, 5], "1 rule", "**One new rule is left.** This pull request adds it to `"),
        ([1, 2, 3, 4], "to reword 1 rule", PRUNING),
    ],
)
def test_the_title_and_the_opening_count_what_is_left(numbers, changes, opening):
    title, said = after_drops(*numbers)
    assert title == f"Propose {changes} for coding agents"
    assert said.startswith(opening) and (PRUNING in said) == ("reword" in title)


def test_what_people_added_to_the_title_and_the_opening_stays():
    title, said = after_drops(1, 4, 5, edit="WIP: {}".format)
    assert title == "WIP: Propose 2 rules for coding agents"
    assert said.startswith("WIP: **2 new rules are left.** This pull request adds them to `")


async def test_a_drop_takes_one_change_out_and_outlasts_a_wipe(bot, org, people):
    async def comment(by, text):
        made = await say(web, pull.number, by, text)
        await bot.delivered("issue_comment", made["html_url"])
        await bot.idle()
        return made

    async def proposed():
        return (await web.read(OWN, pull.head.label)).decode()

    async def answers():
        said = [each["body"] for each in await web.comments(pull.number)]
        return [body for body in said if body.startswith("<!-- rulekeeper:drop")]

    web = await org.repo("web", {OWN: TWICE, "src/billing/invoice.py": ""}, private=False)
    await bot.idle()
    said = [*UTC_REMARKS, UTC_REMARKS[0], *LOGGER_REMARKS]
    evidence = [remark(number, text) for number, text in enumerate(said, 101)]
    await plant(bot, web, evidence)
    outcome = await run(bot, web)
    pull, (third, fourth) = outcome.pull, (each.rule.title for each in outcome.selection.prunings)
    before = await proposed()
    assert "logger" in before and f"## {fourth}\n" not in before

    await comment(people.outsider, "/rulekeeper drop 1")
    typo = await comment(people.dev, "/rulekeeper drop 7")
    assert await proposed() == before
    assert ["from 1 to 4" in answer for answer in await answers()] == [True]

    edit = {"body": "/Rulekeeper drop 2 and 4: we need neither."}
    await web.api("PATCH", f"/issues/comments/{typo['id']}", edit, people.dev)
    await bot.delivered("issue_comment", "we need neither")
    assert await by_subject(bot, web) == {"utc": "active", "logger": "refused"}
    after = await proposed()
    assert "UTC" in after and "logger" not in after
    assert f"## {third}\n" not in after and f"## {fourth}\n" in after
    assert await answers() == []
    reactions = await web.api("GET", f"/issues/comments/{typo['id']}/reactions")
    assert [each["content"] for each in reactions] == ["+1"]
    title, body = map((await proposals(web))[0].get, ("title", "body"))
    assert title == "Propose to add 1 rule and remove 1 rule for coding agents"
    assert body.startswith("**One new rule is left.** This pull request adds it to ")
    assert "### 2. Dropped" in body and "### 3. Remove: " in body and "logger" not in body

    # Neither the comment nor Redis holds the refusal. When all is dropped, the bot closes.
    await web.api("DELETE", f"/issues/comments/{typo['id']}", by=people.dev)
    await bot.idle()
    await bot.redis.delete(*await bot.redis.keys(f"*:{web.id}:*"), f"rulekeeper:proposals:{web.id}")
    await bot.sweep(full=True)
    await plant(bot, web, evidence)
    assert await by_subject(bot, web) == {"utc": "active", "logger": "refused"}
    assert await proposed() == after

    await comment(people.dev, "/rulekeeper drop 1, 3")
    assert await proposals(web) == []
    await bot.redis.flushall()
    await bot.sweep(full=True)
    await plant(bot, web, evidence)
    assert await by_subject(bot, web) == {"utc": "refused", "logger": "refused"}
    assert (await run(bot, web, force=True)).pull is None
