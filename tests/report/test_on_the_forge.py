"""From corrections to a rule and its report, on the real forge."""

import json
from datetime import datetime

from bot.evidence.store import change_evidence
from bot.report.counting import count_what_is_due
from bot.report.history import history_key, history_of
from bot.report.report import load_report
from bot.rulebook.in_force import load_in_force
from bot.rulebook.served import ServedCounter, served_key
from bot.rulebook.sync import sync_repo
from tests.learning.history import SOURCES, UTC_REMARKS, open_pulls, remark, review
from tests.rollout.stories import overview_text
from tests.support.model import FakeModel, rule_for

OWN = ".forgejo/RULES.md"
REVIEWS = "## Reviews\nGet two approvals.\n"
COUNTS = {"before": {"count": 4, "pulls": 4}, "after": {"count": 1, "pulls": 10}}


async def rules_in_report(bot, org):
    """What the command finds, without the cost of its process."""
    assert await count_what_is_due(bot.services, org) == []
    report = await load_report(bot.redis, await load_in_force(bot.redis, org), {})
    return {rule["title"]: rule for rule in report.as_json()["rules"]}


async def test_a_rule_keeps_its_counts_through_a_new_title_a_move_and_a_wipe(bot, org, people):
    shared = await org.repo(".rules", {"rulekeeper.toml": "share_private = true\n"})
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: REVIEWS}))
    numbers = await open_pulls(web, 15, people.dev)
    for number, path, text in zip(numbers, SOURCES, UTC_REMARKS, strict=False):
        await review(web, number, people.reviewer, text, path=path)
    await bot.command("propose", web.full_name)
    (proposal,) = [pull for pull in await web.pulls() if pull["number"] not in numbers]
    await web.merge(proposal["number"])

    for number in numbers[4:13]:
        await web.api("POST", f"/pulls/{number}/reviews", {"event": "APPROVED"}, people.reviewer)
    await review(web, numbers[13], people.reviewer, "This timestamp should be stored in UTC.")
    await review(web, numbers[14], people.dev, "Note to self: store timestamps in UTC.")
    await bot.sweep()
    learned = (await bot.rules(web))["rules"][-1]
    await bot.services.shared(ServedCounter).save()

    rules = await rules_in_report(bot, org.name)
    assert rules[learned["title"]]["corrections"] == COUNTS
    assert rules["Reviews"]["corrections"] == {"before": None, "after": {"count": 0, "pulls": 14}}
    table = await bot.command("report", web.full_name)
    assert " 1 4 of 4 1 of 10 too little data" in table.text and "%" not in table.text

    # The overview has the counts too, and reads alone do not make it due again.
    assert "| 4 of 4 before, 1 of 10 after (too little data) |" in await overview_text(shared)
    await bot.redis.hincrby(served_key(web.id), "reviews", 500)
    await bot.sweep()
    assert "100+" not in await overview_text(shared)

    moved = f"## Time zones\n{learned['body']}\n"
    await bot.pushed(await web.commit({OWN: REVIEWS, ".forgejo/rules/time.md": moved}))
    rule = (await rules_in_report(bot, org.name))["Time zones"]
    assert (rule["corrections"], rule["served"]) == (COUNTS, 1)

    await bot.redis.flushall()
    await bot.command("refresh", org.name)
    printed = json.loads((await bot.command("report", org.name, "--json")).out)
    assert [(rule["title"], rule["corrections"]) for rule in printed["rules"][1:]] == [
        ("Time zones", COUNTS)
    ]

    # Without the forge, it still shows what it knows.
    bot.proxy.fail("/orgs/", 403)
    stale = await bot.command("report", org.name)
    assert stale.code == 1 and "4 of 4" in stale.out and "older or missing" in stale.err


async def test_a_rule_is_adopted_when_it_is_merged_and_not_when_it_is_written(bot, org):
    async def adoptions():
        history = await history_of(bot.services, await sync_repo(bot.services, web.id))
        return {each.last.id: each.since for each in history.lineages}

    web = await org.repo("web", {OWN: REVIEWS})
    pull = await web.open_pull({".forgejo/rules/logs.md": "## Logs\nAs JSON.\n"}, branch="logs")
    await web.commit({"README.md": "The branch ends in another change."}, "logs")
    await web.commit({OWN: f"{REVIEWS}\n## Time\nUTC.\n"})
    before = await adoptions()
    await web.merge(pull["number"])
    merged_at = (await web.api("GET", f"/pulls/{pull['number']}"))["merged_at"]

    after = await adoptions()
    assert after == before | {"logs/logs": datetime.fromisoformat(merged_at)}
    await bot.redis.delete(history_key(web.id))
    assert await adoptions() == after

    await web.push({OWN: "## Tabs\nNever.\n"}, start="logs~2", options=["--force"])
    assert (await adoptions()).keys() == {"reviews", "tabs"}


async def test_a_leading_model_finds_a_correction_in_other_words(start_bot, org, aiohttp_server):
    model, rule = FakeModel(), rule_for("backoff")
    model.url = str((await aiohttp_server(model.app)).make_url("/v1"))
    shared = await org.repo(".rules", {"RULES.md": "## {title}\n{text}\n".format(**rule)})
    web = await org.repo("web", dict.fromkeys(SOURCES, ""))
    bot = await start_bot(**model.settings)
    said = ["Hm, `backoff()`?", "There is `backoff()` for that.", "See `backoff()`.", "Nice."]
    later = [remark(number, text, days_old=-1) for number, text in enumerate(said, 1)]
    await change_evidence(bot.redis, web.id, later)

    async def corrected():
        await bot.sweep()
        return (await rules_in_report(bot, org.name))["Use backoff()"]["corrections"]["after"]

    assert await corrected() == {"count": 0, "pulls": 4}
    await bot.pushed(await shared.commit({"rulekeeper.toml": "model = true\n"}))
    assert await corrected() == {"count": 3, "pulls": 4}
