"""From corrections to a rule and its report, on the real forge."""

import json
from datetime import datetime

from bot.report.effect import adoptions_in, histories
from bot.report.report import load_report
from bot.rulebook.served import ServedCounter, served_key
from bot.rulebook.sync import sync_repo
from tests.learning.history import SOURCES, closed_pulls, review
from tests.proposals.test_weekly_run import run
from tests.report.organisations import OWN, faultless, in_force_for
from tests.rollout.conftest import seed
from tests.support.model import FakeModel

__all__ = ["seed"]

REVIEWS = "## Reviews\nGet two approvals.\n"
COUNTS = {"before": {"count": 4, "pulls": 4}, "after": {"count": 1, "pulls": 2}}


async def rules_in_report(bot):
    """What the command finds after a sweep, without the cost of its process."""
    await bot.sweep()
    report = await load_report(bot.services, await in_force_for(bot))
    return {rule["title"]: rule for rule in report.as_json()["rules"]}


async def test_a_rule_keeps_its_counts_through_a_move_and_a_wipe(
    start_bot, org, seed, people, aiohttp_server
):
    model = FakeModel(faultless)
    model.url = str((await aiohttp_server(model.app)).make_url("/v1"))
    shared = await seed(".rules", {"rulekeeper.toml": "model = true\n"})
    web = await seed("web", {OWN: REVIEWS, "AGENTS.md": "## Merging\n- Get two approvals.\n"})
    numbers = await closed_pulls(web, 7, people.dev)
    for number, path in zip(numbers[:4], SOURCES, strict=False):
        await review(web, number, people.reviewer, "There is `backoff()` for that.", path=path)
    bot = await start_bot(**model.settings)
    await web.merge((await run(bot, web)).pull.number)

    await web.api("PATCH", f"/issues/{numbers[4]}", {"state": "open"})
    await web.api("POST", f"/pulls/{numbers[4]}/reviews", {"event": "APPROVED"}, people.reviewer)
    await web.api("PATCH", f"/issues/{numbers[4]}", {"state": "closed"})
    await review(web, numbers[5], people.reviewer, "Hm, `backoff()`?")
    await review(web, numbers[6], people.dev, "Note to self: `backoff()`.")
    await bot.sweep()
    await run(bot, web, force=True)  # The model reads the new remark.
    learned = (await bot.rules(web))["rules"][-1]
    await bot.services.shared(ServedCounter).save()

    rules = await rules_in_report(bot)
    assert (rules[learned["title"]]["corrections"], rules["Reviews"]["served"]) == (COUNTS, 1)
    assert rules["Reviews"]["corrections"] == {"before": None, "after": {"count": 0, "pulls": 6}}
    assert rules["Merging"]["id"] == "AGENTS.md#merging"
    assert [each["kind"] for each in rules["Merging"]["problems"]] == ["duplicate"]

    # Reads alone make nothing due again.
    await bot.redis.hincrby(served_key(web.id), "reviews", 500)
    model.asked.clear()
    await bot.sweep()
    assert model.asked == []

    title = learned["title"]
    moved = f"## {title}\n{learned['body']}\n"
    await bot.pushed(await web.commit({OWN: REVIEWS, ".forgejo/rules/net.md": moved}))
    await bot.redis.flushall()
    await bot.sweep(full=True)
    await bot.sweep()
    printed = json.loads((await bot.command("report", org.name, "--json")).out)["rules"]
    assert [rule["corrections"] for rule in printed if rule["title"] == title] == [COUNTS]

    # Without the forge, it still shows what it knows.
    bot.proxy.fail("/orgs/|/users/", 403)
    stale = await bot.command("report", org.name)
    assert stale.code == 1 and "4 of 4" in stale.out and "older or missing" in stale.err
    bot.proxy.faults.clear()

    await bot.pushed(await shared.commit({"rulekeeper.toml": ""}))
    assert (await rules_in_report(bot))[title]["corrections"] == dict.fromkeys(COUNTS)


async def test_a_rule_is_adopted_when_it_is_merged_and_not_when_it_is_written(bot, org):
    async def adoptions():
        return await adoptions_in(bot.services, await sync_repo(bot.services, web.id))

    web = await org.repo("web", {OWN: REVIEWS})
    pull = await web.open_pull({".forgejo/rules/logs.md": "## Logs\nAs JSON.\n"}, branch="logs")
    await web.commit({OWN: f"{REVIEWS}\n## Time\nUTC.\n"})
    before = await adoptions()
    await web.merge(pull["number"])
    (merge,) = await web.api("GET", "/commits?limit=1")

    after = await adoptions()
    assert after == before | {"logs": datetime.fromisoformat(merge["commit"]["committer"]["date"])}
    await bot.redis.delete(histories.key(web.id))
    assert await adoptions() == after
