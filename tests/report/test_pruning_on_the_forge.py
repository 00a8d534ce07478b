"""From a deleted script to a proposal, and what the team's answer does, on the real forge."""

import asyncio

from bot.proposals.model import Selection
from bot.proposals.proposer import Proposals
from bot.report.problems import problems_of
from bot.rulebook.in_force import load_in_force
from bot.rulebook.sync import sync_repo
from tests.learning.history import UTC_REMARKS, open_pulls, review
from tests.proposals.drafts import candidate
from tests.proposals.test_weekly_run import proposals, run, weekly_round
from tests.report.organisations import OWN
from tests.rollout.conftest import seed

__all__ = ["seed"]

PIN = "Pin each image by its digest."
KEPT = """# Rules

## Review
Two approvals, and read `docs/never-there.md`.

## Output
paths: dist/**
Leave it to the build.
"""
RULES = f"""{KEPT}
## Clients @dev
Run `tools/gen.sh` before a commit.

## Lint
Check with `npm run lint`.

## Docker
{PIN}
"""
FILES = {
    OWN: RULES,
    ".gitignore": "/dist/\n",
    "tools/gen.sh": "",
    "package.json": '{"scripts": {"lint": "x"}}',
}


async def details(bot):
    found = await load_in_force(bot.redis, bot.org.name)
    problems = await problems_of(bot.redis, found)
    return {found.rules[key].rule.title: its[0].detail for key, its in problems.items()}


async def test_a_deleted_script_is_proposed_and_a_refusal_outlasts_redis(start_bot, seed):
    await seed(".rules", {"RULES.md": f"## Wombat\n{PIN}\n"})
    web = await seed("web", FILES)
    await web.api("PATCH", body={"private": False})
    bot = await start_bot()
    assert set(await details(bot)) == {"Wombat", "Docker"}

    sha = await web.commit({"tools/gen.sh": None})
    await bot.pushed(sha)
    await bot.sweep()
    gone = f'It names "tools/gen.sh", which commit {sha[:10]} removed.'
    assert (await details(bot))["Clients @dev"] == gone
    await weekly_round(bot)

    (pull,) = await proposals(web)
    assert pull["title"] == "Propose to remove 1 rule for coding agents"
    assert "### Remove: Clients `@dev`" in pull["body"] and f"/commit/{sha})" in pull["body"]
    # The public does not get the organisation's copy, and learns nothing of it.
    await bot.delivered("pull_request", '"action": "opened"')
    (comment,) = await web.comments(pull["number"])
    assert "Wombat" not in pull["body"] + comment["body"] and "**saves about" in comment["body"]
    without = RULES.replace("## Clients @dev\nRun `tools/gen.sh` before a commit.\n\n", "")
    assert await web.read(OWN, pull["head"]["ref"]) == without.encode()

    await web.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    changes = {OWN: RULES.replace("Clients @dev", "Retitled"), "package.json": "{}"}
    await bot.pushed(await web.commit(changes))
    await bot.redis.flushall()
    again = await run(bot, web, force=True)
    assert [each.rule.title for each in again.selection.prunings] == ["Lint"]

    # Its reason is gone, so the bot takes the proposal back, which refuses nothing.
    await bot.pushed(await web.commit({"package.json": FILES["package.json"]}))
    assert await proposals(web) == []
    assert "That refuses nothing" in (await web.comments(again.pull.number))[-1]["body"]


async def test_the_organisation_prunes_within_the_limit_and_rewords(start_bot, seed, people):
    dead = "".join(f"## Old {n}\npaths: old{n}/**\nYes.\n\n" for n in range(4))
    times = "## Times\nStore timestamps in UTC.\n"
    settings = 'locked = ["Old 0"]\nshare_reviews = true\n'
    files = {"RULES.md": dead + times, "rules/pin.md": f"## A\n{PIN}\n## B\n{PIN}\n"}
    rules = await seed(".rules", files | {"rulekeeper.toml": settings})
    web = await seed("web", {"old1/a.txt": ""})
    await seed("vault-quoll", {"a.txt": ""})
    numbers = await open_pulls(web, 4, people.dev)
    said = zip(numbers, UTC_REMARKS, strict=True)
    await asyncio.gather(*(review(web, n, people.reviewer, remark) for n, remark in said))
    bot = await start_bot()
    await bot.sweep()

    # In public, the reviews of a private repository neither count nor are quoted.
    await rules.api("PATCH", body={"private": False})
    going = (await run(bot, rules, dry_run=True)).selection.prunings
    assert [each.rule.title for each in going] == ["Old 2", "Old 3", "B"]
    await rules.api("PATCH", body={"private": True})

    proposer = await Proposals.of(bot.services, await sync_repo(bot.services, rules.id))
    crowded = Selection([candidate(f"New {n}") for n in range(5)], going)
    both = await proposer.submit(crowded, dry_run=True)
    chosen = both.selection
    assert (len(chosen.rules), len(chosen.prunings), chosen.waiting) == (3, 2, 3)
    assert b"## New 2" in both.content and b"Old 2" not in both.content

    outcome = await run(bot, rules)

    assert outcome.pull.title == "Propose to remove 3 rules and reword 1 rule for coding agents"
    assert [each.rule.title for each in outcome.selection.prunings] == [
        "Old 2",
        "Old 3",
        "B",
        "Times",
    ]
    assert "quoll" not in outcome.pull.body and f"`web#{numbers[-1]}`" in outcome.pull.body
    await rules.merge(outcome.pull.number)
    await bot.delivered("pull_request", '"action": "closed"')
    assert (await run(bot, rules, force=True)).pull is None
    bodies = await bot.bodies(web, people.owner)
    assert list(bodies) == ["Old 0", "Old 1", "Times", "A"] and "local time" in bodies["Times"]
