"""Whose words share a prompt, and who may then read the answer, on the real forge."""

import asyncio

from bot.evidence.store import LearningStore
from bot.publish.bot_pull import EXPOSED_BODY
from tests.learning.history import learned, observe, remark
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
        await LearningStore(bot.redis, repo.id).change(
            [remark(n, f"Call `{habit}()`.") for n in (1, 2)]
        )
    assert "vault" not in (await run(bot, rules)).pull.body
    await bot.sweep()

    await vault.api("PATCH", body={"private": True})
    await bot.sweep()
    (closed,) = await proposals(rules, "all")
    assert (closed["state"], closed["body"]) == ("closed", EXPOSED_BODY)


async def test_observations_alone_reach_the_model_but_not_those_of_other_branches(
    start_bot, org, people, fake
):
    await org.repo(".rules", {"rulekeeper.toml": "model = true"})
    bot = await start_bot(**fake.settings)
    web = await org.repo("web", {"src/db.py": ""})
    for branch, habit in (("main", "sort"), ("topic", "feed")):
        for session in range(3):
            text = f"Call `{habit}()` before the pooled connection closes."
            await observe(bot, web, people.dev, f"{branch}{session}", text, branch=branch)
        (rule,) = await learned(bot, web, branch=branch)
        assert f"`{habit}()`" in rule["title"] and rule["status"] == "pending"
    assert [rule["title"] for rule in await learned(bot, web)] == ["Use `sort()`"]
    assert not [data for _, data in fake.asked if "feed()" in data]
