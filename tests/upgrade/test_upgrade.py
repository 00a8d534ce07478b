"""This version takes over the Redis, the queued jobs and the forge that a release left behind."""

import json
import re
from collections import Counter

import pytest

from bot.base.local.redis_server import embedded_redis
from tests.support.every_feature import PRIVATE_NAME
from tests.upgrade.recording import RELEASES, REVIEWED, WISH, Recording, answers

MARKER = re.compile(r"<!-- rulekeeper:([\w-]+)")
# A release's queue may hold any of these, so none may be renamed or dropped.
JOB_KINDS = {
    *("sync", "sweep", "weekly", "quick-backlog", "slow-backlog", "findings"),
    *("review", "review-other-bases", "propose", "proposal-upkeep", "verdicts"),
    *("collect", "catch-up", "mine", "forget-learned", "agents-md", "agents-md-afresh"),
    *("inspect", "inspect-afresh", "overview", "overview-afresh"),
}


@pytest.fixture
async def redis_url(variables):
    async with embedded_redis(variables["data_dir"]) as url:
        yield url


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))
async def test_an_upgrade_loses_nothing_and_repeats_nothing(
    release, start_trial, redis_url, forge_server, org, proxy
):
    recording = Recording(RELEASES / release)
    notes = recording.notes
    repos = await recording.restore_forge(forge_server, org)
    web, vault = repos["web"], repos[PRIVATE_NAME]
    await recording.restore_redis(redis_url, proxy.url)
    before = await written_by_the_bot(repos)

    # With no worker, these answers can only come from what the release stored.
    bot = await start_trial(("web",), with_repos=False, sweep_seconds=3600, lease_seconds=15)
    assert_holds(await answers(bot, (web, vault)), notes["answers"])

    worker = await bot.add_replica("worker")
    await bot.idle()
    assert_every_job_ran(worker.log, notes["jobs"])

    after = await written_by_the_bot(repos)
    proposal = max(await web.pulls(), key=lambda pull: pull["number"])
    # Without a model, a release's proposal to remove a rule whose paths match nothing is withdrawn.
    removals = [pull["number"] for pull in await vault.pulls("all") if "remove" in pull["title"]]
    assert before - after == {(vault.name, number, "issue", "open"): 1 for number in removals}
    # If the queued weekly run came after that, it has proposed the additions again, alone.
    still_open = [pull for pull in await vault.pulls() if "/proposals" in pull["head"]["label"]]
    assert len(still_open) <= 1
    for again in still_open if removals else ():
        assert after.pop((vault.name, again["number"], "issue", "open")) == 1
    withdrawn = [("issue", "closed"), ("comment", "agents-md-closed")]
    assert after - before == {
        **{(vault.name, number, *sign): 1 for number in removals for sign in withdrawn},
        ("web", notes["unchecked"], "comment", "rule-change"): 1,
        ("web", proposal["number"], "issue", "open"): 1,
    }
    learned = (await bot.get(vault, "learned-rules", bot.forge.people.dev)).json["rules"]
    assert learned and "refused" not in {rule["status"] for rule in learned}
    await assert_only_the_new_wish_is_proposed(bot, web, proposal)
    await assert_findings_keep_their_answers(bot, web)


async def written_by_the_bot(repos):
    """Count the bot's issues and pull requests by their state, and its comments by their topic."""
    written = Counter()
    for name, repo in repos.items():
        for issue in await repo.api("GET", "/issues", state="all", limit=50):
            if issue["user"]["login"] == "rulekeeper":
                written[name, issue["number"], "issue", issue["state"]] += 1
            for comment in await repo.comments(issue["number"]):
                if comment["user"]["login"] == "rulekeeper":
                    written[name, issue["number"], "comment", MARKER.match(comment["body"])[1]] += 1
    return written


def assert_holds(now, then, place="answers"):
    """Assert that an answer is the same as the release's, but for fields that were added."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{place}[{index}]")
    else:
        assert now == then, place


def assert_every_job_ran(log, jobs):
    """A record that did not open, such as the survey that a check reads, would fail its job."""
    assert {job.split(":")[0] for job in jobs} >= JOB_KINDS
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [line for line in lines if line["level"] in ("warning", "error")] == []
    assert set(jobs) - {line["job"] for line in lines if line["event"] == "job done"} == set()


async def assert_only_the_new_wish_is_proposed(bot, web, proposal):
    assert proposal["head"]["ref"].startswith("rulekeeper/proposals")
    proposed = (await web.read(".provefab/rules.md", proposal["head"]["ref"])).decode()
    assert WISH in proposed and "UTC" not in proposed
    learned = (await bot.get(web, "learned-rules", bot.forge.people.dev)).json["rules"]
    assert [rule["status"] for rule in learned if "UTC" in rule["text"]] == ["refused"]


async def assert_findings_keep_their_answers(bot, web):
    export = await bot.command("export", web.full_name)
    rows = [json.loads(line) for line in export.out.splitlines()]
    decided = {(row["pull"], row["id"]): row["decision"] for row in rows if row.get("decision")}
    assert decided == {
        (REVIEWED, "F1"): "rejected",
        (REVIEWED, "F2"): "accepted",
        (REVIEWED, "F3"): "accepted",  # Answered while no worker ran.
    }
