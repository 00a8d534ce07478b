"""Advice from several repositories becomes one proposal to `.rules`, on the real forge."""

import asyncio
from types import SimpleNamespace

import pytest

from bot.evidence.store import LearningStore
from bot.proposals.model import Known
from bot.publish.bot_pull import EXPOSED_BODY
from bot.weekly.drafts import Drafter
from bot.weekly.organisation import is_widespread
from tests.learning.history import (
    LOGGER_REMARKS,
    UTC_REMARKS,
    closed_pulls,
    learned,
    remark,
    review,
    say,
)
from tests.proposals.test_weekly_run import proposals, weekly_round

WISH = "/rulekeeper remember-org Never log request bodies."


@pytest.mark.parametrize(
    ("pulls", "expected"),
    [((4,), False), ((4, 1), False), ((2, 2), True), ((9, 1, 1), True), ((1, 1, 1), True)],
)
def test_advice_is_the_organisation_s_from_two_pull_requests_elsewhere(pulls, expected):
    pooled = [
        remark(n).pooled(repo) for repo, most in enumerate(pulls, 1) for n in range(1, most + 1)
    ]
    assert is_widespread(pooled) is expected


async def test_a_wish_that_is_kept_from_the_model_is_compared_by_its_words():
    wish, other, sent = "Never log request bodies.", "Store timestamps in UTC.", []

    async def ask(texts, known):
        sent.extend([*texts, *(each.text for each in known)])
        return [None] * len(texts)

    drafter = Drafter(None, None, SimpleNamespace(same_advice=ask), None, kept_from_model={wish})
    assert await drafter.same_advice(None, [wish, other], [Known(wish)]) == [Known(wish), None]
    assert sent == [other]


async def test_shared_advice_is_proposed_once_and_private_words_stay_home(
    start_bot, org, people, subtests
):
    rules, web, api, vault = await asyncio.gather(
        org.repo(".rules", {"rulekeeper.toml": "share_reviews = true"}, private=False),
        *(org.repo(name, {"main.py": ""}, name == "vault") for name in ("web", "api", "vault")),
    )
    for repo, secret in ((api, ""), (vault, " Ask the quoll.")):
        for number in await closed_pulls(repo, 2, people.dev):
            await review(repo, number, people.reviewer, UTC_REMARKS[number] + secret)
    bot = await start_bot()
    texts = enumerate([*UTC_REMARKS, *LOGGER_REMARKS], 101)
    await LearningStore(bot.redis, web.id).change(put=[remark(n, text) for n, text in texts])

    async def published():
        (pull,) = await proposals(rules)
        return pull, (await rules.read("RULES.md", pull["head"]["ref"])).decode()

    with subtests.test("a wish is noted where it may be passed on, and reaches no brief"):
        await say(api, 1, people.dev, WISH)
        await say(vault, 1, people.dev, "/rulekeeper remember-org Feed the quoll at noon.")
        await bot.delivered("issue_comment", "remember-org", count=2)
        assert "More people can read `.rules`" in (await vault.comments(1))[-1]["body"]
        assert (len(await api.comments(1)), await learned(bot, api)) == (1, [])
        assert "bodies" not in (await bot.get(api, "brief?stage=plan", people.dev)).text

    with subtests.test("a repository leaves shared advice to the organisation"):
        alone = await bot.command("propose", web.full_name, "--dry-run")
        assert "Would propose 1 rule" in alone.text and "Left out: Store time" in alone.text

    with subtests.test("the weekly run proposes it once, without the private repository"):
        await weekly_round(bot)
        pull, file = await published()
        assert pull["head"]["ref"].startswith("rulekeeper/proposals")
        assert file.index("## Never log request bodies") < file.index("## Store timestamps in UTC")
        assert "paths: `**/*.py`" in file and "sources: PR api#1, PR api#2, PR web#101" in file
        assert "**6 pull requests** of **2 repositories**" in pull["body"]
        assert not [word for word in ("quoll", "vault", "logger") if word in pull["body"] + file]
        (own,) = await proposals(web)
        assert "logger" in own["body"] and "UTC" not in own["body"]

    with subtests.test("when a source turns private, the proposal is withdrawn"):
        await api.api("PATCH", body={"private": True})
        await bot.sweep()
        (closed,) = await proposals(rules, "all")
        assert (closed["state"], closed["body"]) == ("closed", EXPOSED_BODY)

    with subtests.test("a private `.rules` hears only those that share their reviews"):
        await rules.api("PATCH", body={"private": True})
        await rules.commit({"rulekeeper.toml": "[repos.api]\nshare_reviews = true"})
        assert "Proposed 2 rules" in (await bot.command("propose", rules.full_name)).text
        pull, file = await published()
        assert "api#1" in file and "quoll" not in pull["body"] + file

    with subtests.test("once merged, every repository has it, and it is not proposed again"):
        await rules.merge(pull["number"])
        await bot.delivered("pull_request", '"merged": true')
        await bot.sweep()
        assert any("timestamps in UTC" in title for title in await bot.bodies(vault))
        again = await bot.command("propose", rules.full_name, "--force")
        assert again.out.startswith("Nothing to propose.")
