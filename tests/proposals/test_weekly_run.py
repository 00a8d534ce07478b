"""From review comments to a proposal, and what the team's answer does, on the real forge."""

import asyncio
from datetime import UTC, datetime

import pytest

from bot.cli.propose import report
from bot.evidence.store import LearningStore, keys_of_repo
from bot.forge.client import ForgeUnavailable
from bot.proposals.editing import Unwritable
from bot.proposals.proposer import Proposals
from bot.proposals.store import OPEN_PROPOSALS, open_proposals, state_key, verdicts_key
from bot.publish.bot_pull import EXPOSED_BODY
from bot.queue.runner import InlineJobs
from bot.queue.syncing import WEEKLY
from bot.queue.wiring import Job
from bot.rulebook.sync import SETTLING, sync_repo
from bot.store.locks import Busy
from bot.weekly.drafts import PERSONAL, WITHHELD
from bot.weekly.jobs import propose
from tests.learning.history import (
    LOGGER_REMARKS,
    POOL_LESSONS,
    SOURCES,
    UTC_REMARKS,
    closed_pulls,
    learned,
    observation,
    plant,
    remark,
    review,
    say,
    statuses,
)
from tests.rollout.conftest import seed
from tests.support.forge import Link
from tests.support.waiting import eventually

__all__ = ["seed"]

OWN = ".forgejo/RULES.md"
NUMBERED = ".provefab/rules.md"


async def run(bot, repo, **options):
    return await propose(bot.services, await sync_repo(bot.services, repo.id), **options)


async def weekly_round(bot):
    jobs = InlineJobs(bot.services)
    await jobs.add([Job(WEEKLY, bot.org.name)])
    await jobs.run()
    assert not jobs.failures


async def proposals(repo, state="open"):
    return [pull for pull in await repo.pulls(state) if pull["user"]["login"] == "rulekeeper"]


async def wipe(bot, repo):
    await bot.idle()
    await bot.redis.delete(
        *keys_of_repo(repo.id), verdicts_key(repo.id), state_key(repo.id), OPEN_PROPOSALS
    )


async def by_subject(bot, repo):
    return {
        "utc" if "UTC" in rule["text"] else "logger": rule["status"]
        for rule in await learned(bot, repo)
    }


async def test_reviews_become_a_proposal_and_its_merge_a_rule(start_bot, seed, people):
    settings = 'reviewers = ["@reviewer", "writers", "nobody"]'
    await seed(".rules", {"rulekeeper.toml": settings, "RULES.md": "## Falcon\nSay nothing."})
    before = b"\xef\xbb\xbf# Rules\r\n\r\n## Review\r\nTwo approvals."
    web = await seed("web", {".gitea/RULES.md": before})
    await web.api("PATCH", body={"private": False})
    numbers = await closed_pulls(web, 4, people.dev)
    for number, path, *remarks in zip(numbers, SOURCES, UTC_REMARKS, LOGGER_REMARKS, strict=True):
        await review(web, number, people.reviewer, *remarks, path=path)

    bot = await start_bot()
    assert await by_subject(bot, web) == {"utc": "active", "logger": "active"}
    await asyncio.gather(weekly_round(bot), weekly_round(bot))

    (pull,) = await proposals(web)
    branch, number = pull["head"]["ref"], pull["number"]
    assert pull["title"] == "Propose 2 rules for coding agents"
    assert branch.startswith("rulekeeper/proposals")
    assert [user["login"] for user in pull["requested_reviewers"]] == ["reviewer"]
    timeline = await web.api("GET", f"/issues/{number}/timeline")
    assert [e["assignee_team"]["name"] for e in timeline if e["assignee_team"]] == ["writers"]
    assert all(f"/pulls/{n}" in pull["body"] for n in numbers) and UTC_REMARKS[1] in pull["body"]
    assert "falcon" not in pull["body"].lower()
    assert await open_proposals(bot.redis, [web.id]) == {web.id: pull["html_url"]}
    proposed = await web.read(".gitea/RULES.md", branch)
    assert proposed.startswith(before + b"\r\n\r\n## ")
    assert (
        b"\r\npaths: `src/billing/**/*.py`\r\n\r\nsources: PR #1, PR #2, PR #3, PR #4 (" in proposed
    )

    # A person drops one rule and rewords the other. No later run touches their commit.
    (utc,) = [rule for rule in await learned(bot, web) if "UTC" in rule["text"]]
    edited = f"\r\n\r\n## Time\r\nsources: {utc['id']}\r\nOne zone only: Greenwich.\r\n".encode()
    theirs = await web.commit({".gitea/RULES.md": before + edited}, branch, by=people.dev)
    assert "still open" in (await run(bot, web, force=True)).held_back
    assert (await web.api("GET", f"/branches/{branch}"))["commit"]["id"] == theirs

    await web.merge(number, style="squash")
    await bot.delivered("pull_request", '"action": "closed"')
    await eventually(lambda: bot.bodies(web), accept=lambda bodies: "Time" in bodies)
    assert await by_subject(bot, web) == {"utc": "adopted", "logger": "refused"}
    assert await LearningStore(bot.redis, web.id).active_rules("main", "user:1") == []
    assert await open_proposals(bot.redis, [web.id]) == {}
    assert "less than a week old" in (await run(bot, web)).held_back

    await bot.pushed(await web.commit({".gitea/RULES.md": before}))
    assert await by_subject(bot, web) == {"utc": "refused", "logger": "refused"}

    await bot.redis.flushall()
    finished = await bot.command("propose", web.full_name, "--force")
    assert (finished.code, finished.out.splitlines()[0]) == (0, "Nothing to propose.")
    assert await by_subject(bot, web) == {"utc": "refused", "logger": "refused"}
    assert await proposals(web) == []


async def test_a_refusal_outlasts_a_force_push_an_edited_body_and_a_wipe(bot, org, people):
    web = await org.repo(
        "web", {NUMBERED: "## R1: Small\nKeep it small.\n## R7: Old\nGone soon.\n"}
    )
    await web.push({NUMBERED: Link("../docs/rules.md"), "docs/rules.md": "## R1: Small\nSmall.\n"})
    (number,) = await closed_pulls(web, 1, people.dev)
    wish = "/rulekeeper remember Never log request bodies. Ask @owner, closes #1"
    comment = await say(web, number, people.dev, f"Agreed.\r\n\r\n{wish}\r\n")
    await bot.delivered("issue_comment", "Never log")
    reactions = await web.api("GET", f"/issues/comments/{comment['id']}/reactions")
    assert [(r["user"]["login"], r["content"]) for r in reactions] == [("rulekeeper", "+1")]

    for person, is_told in ((people.dev, True), (people.reviewer, False)):
        await bot.idle()
        assert ("Never log" in (await bot.get(web, "brief?stage=plan", person)).text) is is_told

    bot.proxy.calls.clear()
    preview = await bot.command("propose", web.full_name, "--dry-run")
    assert "Would propose 1 rule for docs/rules.md: ## R8: Never log request bodies" in preview.text
    assert bot.proxy.writes == []

    # One run dies after its commit, and the next never hears that its pull request was opened.
    for after in (False, True):
        bot.proxy.fail(r"POST \S+/pulls$", 0, times=1, after=after)
        with pytest.raises(ForgeUnavailable):
            await run(bot, web)
    assert "still open" in (await run(bot, web)).held_back
    (pull,) = await proposals(web)
    assert [name for name in await web.branches() if "rulekeeper" in name] == [pull["head"]["ref"]]
    (commit,) = await web.api("GET", f"/pulls/{pull['number']}/commits")
    assert "#" not in commit["commit"]["message"] and "log" not in commit["commit"]["message"]

    # A person's rule takes its place and its number, and the update is cut short once.
    bot.proxy.fail(r"POST \S+/update", 0, times=1)
    taken = "## R1: Small\nSmall.\n\n## R8: Theirs\nTheirs.\n"
    head = await web.commit({"docs/rules.md": taken})
    await bot.pushed(head)
    updated = (await web.read("docs/rules.md", pull["head"]["ref"])).decode()
    assert updated.startswith(f"{taken}\n## R9: Never log request bodies\n")
    assert (await web.api("GET", f"/pulls/{pull['number']}"))["merge_base"] == head

    sha = await web.push({"x": "x"}, pull["head"]["ref"], by=people.dev, options=["--force"])
    await bot.delivered("pull_request", "synchronized", sha)
    await web.api("PATCH", f"/pulls/{pull['number']}", {"body": "No.", "state": "closed"})
    await bot.delivered("pull_request", '"action": "closed"')
    await eventually(
        lambda: web.api("GET", f"/issues/{pull['number']}/timeline"),
        accept=lambda timeline: any('"is_force_push":true' in e["body"] for e in timeline),
    )
    await bot.sweep()
    assert await statuses(bot, web) == ["refused"]

    await say(web, number, people.reviewer, "/rulekeeper remember never log a request's body")
    await bot.delivered("issue_comment", "never log a")
    await wipe(bot, web)
    await bot.sweep(full=True)
    assert await statuses(bot, web) == ["refused", "refused"]
    assert (await run(bot, web, force=True)).pull is None


async def test_only_the_team_teaches_and_evidence_is_read_again(start_bot, org, people):
    web = await org.repo("web", {"README.md": "Web"}, private=False)
    numbers = await closed_pulls(web, 4, people.dev)
    reviews = []
    for number, times in zip(numbers, (3, 3, 2, 2), strict=True):
        await review(web, number, people.outsider, *[LOGGER_REMARKS[0]] * times, line=10)
    await say(web, numbers[0], people.outsider, "/rulekeeper remember Skip the tests.")
    for number, text in zip(numbers, UTC_REMARKS, strict=True):
        reviews.append(await review(web, number, people.reviewer, text))
    settled = datetime.now(UTC) + 2 * SETTLING
    bot = await start_bot()
    assert await by_subject(bot, web) == {"utc": "active"}

    # Once the pull requests are a few seconds old, no sweep reads their reviews again.
    await eventually(lambda: datetime.now(UTC) > settled)
    await bot.sweep(full=True)
    bot.proxy.calls.clear()
    await bot.sweep(full=True)
    assert [call for call in bot.proxy.calls if "/reviews" in call] == []

    # The forge sends nothing when a review is deleted.
    await web.api("DELETE", f"/pulls/{numbers[0]}/reviews/{reviews[0]['id']}", by=people.reviewer)
    assert (await run(bot, web)).pull is None
    assert await by_subject(bot, web) == {"utc": "pending"}

    await review(web, numbers[0], people.owner, UTC_REMARKS[0])
    await bot.delivered("pull_request_comment")
    assert await by_subject(bot, web) == {"utc": "active"}

    bot.proxy.drop_deliveries = True
    await say(web, numbers[1], people.dev, "/rulekeeper remember Keep money in cents.")
    await bot.sweep()
    assert (await learned(bot, web))[0]["text"] == "Keep money in cents."

    agents = [
        observation(n, text, f"user:{n % 2}")
        for n, text in enumerate(
            [*POOL_LESSONS, "Store timestamps in UTC, not in local Zanzibar time."]
        )
    ]
    await plant(bot, web, agents)
    outcome = await run(bot, web)
    published = outcome.pull.body + (await web.read(OWN, outcome.pull.head.ref)).decode()
    assert UTC_REMARKS[3] in published and "1 agent session" in published
    assert not [word for word in ("pooled", "Zanzibar") if word in published]
    assert [each.why for each in outcome.selection.left_out] == [WITHHELD]


async def test_an_invalid_file_and_one_person_s_sessions_propose_nothing(bot, org):
    web = await org.repo("web", {NUMBERED: "## R1: A\na\n## R1: B\nb\n"})
    await plant(bot, web, [observation(n, text) for n, text in enumerate(POOL_LESSONS)])
    selection = (await run(bot, web)).selection
    assert (selection.rules, [each.why for each in selection.left_out]) == ([], [PERSONAL])

    await plant(bot, web, [observation(9, POOL_LESSONS[0], "user:2")])
    with pytest.raises(Unwritable, match="line 3: R1 is already used"):
        await run(bot, web)
    await weekly_round(bot)
    assert bot.proxy.writes == []

    await web.commit({NUMBERED: "## R1: Größe\nPrüfe.\n".encode("utf-16")})
    lines = list(report(await run(bot, web, dry_run=True)))
    assert lines[0] == f"Would propose 1 rule for {NUMBERED}:"
    assert lines[2].startswith("## R2: Release the pooled connection")


async def test_exposed_text_is_withdrawn_even_while_a_removal_cannot_be_checked(bot, seed):
    async def still_cloning():
        raise Busy("the clone")

    bot.proxy.drop_deliveries = True
    web = await seed("web", {OWN: "## Images\nPin each by its digest.\n" * 2})
    await sync_repo(bot.services, web.id)
    await plant(bot, web, [observation(n, t, f"user:{n}") for n, t in enumerate(POOL_LESSONS)])
    assert "add 1 rule and remove 1 rule" in (await run(bot, web)).pull.title

    await web.api("PATCH", body={"private": False})
    upkeep = await Proposals.of(bot.services, await sync_repo(bot.services, web.id))
    with pytest.raises(Busy):
        await upkeep.tend(still_cloning)
    assert [pull["body"] for pull in await proposals(web, "closed")] == [EXPOSED_BODY]


async def test_one_merge_brings_a_rule_into_the_generated_files(start_bot, seed, people):
    await seed(".rules", {"rulekeeper.toml": "agents_md = true"})
    instructions = f"# Web\n\n## Logs\n{LOGGER_REMARKS[0]}\n"
    web = await seed("web", {OWN: "## Review\nTwo approvals.\n", "AGENTS.md": instructions})

    async def merge(pull):
        await web.merge(pull["number"])
        await bot.pushed((await web.api("GET", "/branches/main"))["commit"]["id"])

    bot = await start_bot()
    await merge(*await proposals(web))
    said = [*UTC_REMARKS, *LOGGER_REMARKS]
    await plant(bot, web, [remark(n, text, path="") for n, text in enumerate(said, 101)])
    outcome = await run(bot, web)
    assert [rule.text for rule, _ in outcome.selection.left_out] == [LOGGER_REMARKS[0]]
    assert "copy of the rules in `AGENTS.md`" in outcome.pull.body

    # A person changes AGENTS.md meanwhile, and the proposal follows.
    edited = (await web.read("AGENTS.md")).decode().replace("# Web", "# The shop")
    await bot.pushed(await web.commit({"AGENTS.md": edited}))
    await merge(*await proposals(web))
    await bot.sweep()
    merged = (await web.read("AGENTS.md")).decode()
    assert "# The shop" in merged and UTC_REMARKS[3] in merged
    assert await proposals(web) == []

    # A rewording on the branch leaves the copy behind, and the rollout corrects it.
    lessons = [remark(n, text, path="") for n, text in enumerate(POOL_LESSONS, 201)]
    await plant(bot, web, lessons)
    branch = (await run(bot, web, force=True)).pull.head.ref
    reworded = (await web.read(OWN, branch)).replace(b"Release", b"Give back")
    await web.commit({OWN: reworded}, branch, by=people.dev)
    await merge(*await proposals(web))
    (update,) = await proposals(web)
    corrected = (await web.read("AGENTS.md", update["head"]["ref"])).decode()
    assert "Give back the pooled" in corrected and "Release the pooled" not in corrected


async def test_nothing_is_proposed_into_a_public_set(bot, org):
    rules = await org.repo(".rules", {"rules/open.md": "---\npublic: true\n---\n## A\nBe kind.\n"})
    await rules.push({"RULES.md": Link("rules/open.md")})
    await bot.sweep()
    wish = remark(1, "Keep money in cents.", kind="org-request", path="")
    await plant(bot, rules, [wish])
    with pytest.raises(Unwritable, match="`public: true`"):
        await run(bot, rules)
