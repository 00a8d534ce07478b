"""Whose words share a prompt, and who may then read the answer, on the real forge."""

import asyncio

from bot.evidence.store import answer_keys, change_evidence
from bot.publish.bot_pull import EXPOSED_BODY
from tests.learning.history import learned, observe, plant, remark
from tests.proposals.test_weekly_run import proposals, run


async def test_a_proposal_is_withdrawn_with_a_repository_that_only_shared_its_prompt(
    start_bot, org, fake
):
    rules, web, api, vault = await asyncio.gather(
        org.repo(".rules", {"rulekeeper.toml": "model = true"}, private=False),
        *(org.repo(name, {"main.py": ""}, private=False) for name in ("web", "api", "vault")),
    )
    bot = await start_bot(**fake.settings)
    for repo, habit in ((web, "sort"), (api, "sort"), (vault, "feed")):
        await change_evidence(bot.redis, repo.id, [remark(n, f"Call `{habit}()`.") for n in (1, 2)])
    assert "vault" not in (await run(bot, rules)).pull.body
    await bot.sweep()

    await vault.api("PATCH", body={"private": True})
    await bot.sweep()
    (closed,) = await proposals(rules, "all")
    assert (closed["state"], closed["body"]) == ("closed", EXPOSED_BODY)


async def test_observations_alone_reach_the_model_and_no_prompt_mixes_branches(
    start_bot, org, people, fake
):
    await org.repo(".rules", {"rulekeeper.toml": "model = true"})
    bot = await start_bot(**fake.settings)
    web = await org.repo("web", {"src/db.py": ""})
    for branch, habit in (("main", "sort"), ("topic", "feed")):
        for session in range(3):
            text = f"Call `{habit}()`, as case {session} shows."
            await observe(bot, web, people.dev, f"{branch}{session}", text, branch=branch)
        (rule,) = await learned(bot, web, branch=branch)
        assert (rule["title"], rule["status"]) == (f"Use `{habit}()`", "pending")
    assert [rule["title"] for rule in await learned(bot, web)] == ["Use `sort()`"]
    assert not [data for _, data in fake.asked if "sort()" in data and "feed()" in data]

    seen = await observe(bot, web, people.dev, "last", "Call `feed()` first.", branch="topic")
    assert [rule["status"] for rule in await learned(bot, web, branch="topic")] == ["active"]

    ids = [seen["id"], *(each["id"] for each in rule["evidence"])]
    await change_evidence(bot.redis, web.id, drop=ids)
    await plant(bot, web, [])
    assert not await bot.redis.exists(answer_keys["branches"](web.id))
