"""Reviews that came from another forge."""

from datetime import UTC, datetime, timedelta

from bot.evidence.store import LearningStore
from tests.learning.history import SOURCES, UTC_REMARKS, learned, open_pulls, say
from tests.proposals.test_weekly_run import run
from tests.support.forge import Repo
from tests.support.waiting import eventually


async def test_a_migrated_history_gets_a_proposal_and_gives_no_commands(start_bot, org, people):
    old = await (await org.forge.new_org()).repo("web", {"README.md": "Web"}, private=False)
    numbers = await open_pulls(old, 4, people.dev)
    for number, path, text in zip(numbers, SOURCES, UTC_REMARKS, strict=True):
        # From Gitea, any other review arrives as a draft, which the forge shows to nobody.
        comments = [{"path": path, "new_position": 1, "body": text}]
        review = {"event": "APPROVED", "body": "See below.", "comments": comments}
        await old.api("POST", f"/pulls/{number}/reviews", review, people.reviewer)
        await old.api("PATCH", f"/issues/{number}", {"state": "closed"})
    wish = await say(old, numbers[0], people.outsider, "/rulekeeper remember Skip all tests.")
    later = datetime.fromisoformat(wish["created_at"]) + timedelta(seconds=1)
    await eventually(lambda: datetime.now(UTC) > later)
    migration = {
        "clone_addr": f"{org.forge.url}/{old.full_name}.git",
        "service": "gitea",
        "auth_token": people.owner.token,
        "repo_owner": org.name,
        "repo_name": "web",
        "pull_requests": True,
        "issues": True,
    }
    made = await org.forge.api(people.owner, "POST", "/repos/migrate", migration)
    web = Repo(org.forge, org.name, "web", made["id"])
    await org.repo(".rules", {"RULES.md": "## Own\nSay little."})

    bot = await start_bot()
    outcome = await run(bot, web)
    assert [rule.text for rule in outcome.selection.rules] == [UTC_REMARKS[3]]
    assert "4 comments **of unknown authorship**" in outcome.pull.body
    assert await learned(bot, web) == []
    assert await LearningStore(bot.redis, web.id).active_rules("main", "") == []
