"""From a deleted script to a proposal, and what the team's answer does, on the real forge."""

import asyncio

import pytest

from bot.proposals.model import Selection
from bot.proposals.proposer import Proposals
from bot.report.comparing import comparisons
from bot.report.problems import problems_of
from bot.rulebook.sync import sync_repo
from bot.weekly.pruning import still_prunable
from tests.learning.history import closed_pulls, review
from tests.proposals.drafts import candidate
from tests.proposals.test_weekly_run import proposals, run, weekly_round
from tests.report.organisations import OWN, faultless, in_force_for
from tests.rollout.conftest import seed
from tests.support.model import FakeModel

__all__ = ["seed"]

PIN = "Pin each image by its digest."
CLIENTS = "## Clients @dev\nRun `tools/gen.sh` before a commit.\n\n"
RULES = f"""# Rules

## Review
Two approvals, and read `docs/never-there.md`.

## Output
paths: dist/**
Leave it to the build.

## Types
Import from `web/src/api.gen.ts`.

## Scripts
paths: src/**/*.js
Never add JavaScript files here.

{CLIENTS}## Lint
Check with what is in `lint/`.

## Docker
{PIN}
"""
FILES = {OWN: RULES, ".gitignore": "/dist/\n"}
FILES |= dict.fromkeys(["tools/gen.sh", "web/src/api.gen.ts", "lint/all.sh"], "")


@pytest.fixture
async def model(aiohttp_server):
    model = FakeModel(faultless)
    model.url = str((await aiohttp_server(model.app)).make_url("/v1"))
    return model


async def problems(bot):
    await bot.sweep()
    found = await in_force_for(bot)
    problems = await problems_of(bot.redis, found)
    return {found.rules[key].rule.title: its[0].predicate for key, its in problems.items()}


async def test_a_deleted_script_is_a_fact_until_a_model_finds_its_rule_obsolete(
    start_bot, seed, model
):
    rules = await seed(".rules", {"RULES.md": f"## Wombat\n{PIN}\n"})
    web = await seed("web", FILES)
    await web.api("PATCH", body={"private": False})
    bot = await start_bot(**model.settings)

    ignoring = {"web/src/api.gen.ts": None, "web/.gitignore": "*.gen.ts\n"}
    await bot.pushed(await web.commit({"tools/gen.sh": None} | ignoring))
    found = await problems(bot)
    assert found.keys() == {"Wombat", "Docker", "Scripts", "Clients @dev"}
    assert found["Clients @dev"] == 'names "tools/gen.sh", which was deleted'
    await weekly_round(bot)
    assert await proposals(web) == [] and model.asked == []

    await bot.pushed(await rules.commit({"rulekeeper.toml": "[repos.web]\nmodel = true\n"}))
    assert "Scripts" not in await problems(bot) and "Wombat" not in str(model.asked)
    await weekly_round(bot)

    (pull,) = await proposals(web)
    assert "Clients `@dev`" in pull["body"] and "`tools/gen.sh`, which was deleted" in pull["body"]
    # The public does not get the organisation's copy, and learns nothing of it.
    assert "Wombat" not in pull["body"]
    assert await web.read(OWN, pull["head"]["ref"]) == RULES.replace(CLIENTS, "").encode()

    await web.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    changes = {OWN: RULES.replace("Clients @dev", "Retitled"), "lint/all.sh": None}
    await bot.pushed(await web.commit(changes))
    await bot.redis.flushall()
    assert "Retitled" in await problems(bot)
    again = await run(bot, web, force=True)
    assert [each.rule.title for each in again.selection.prunings] == ["Lint"]

    # It stays while the model has yet to judge again, as after a wipe.
    await bot.idle()
    judged = comparisons(bot.redis, web.owner)
    verdicts = await judged.get(web.id)
    await judged.forget(web.id)
    prunable = await still_prunable(bot.services, await sync_repo(bot.services, web.id))
    assert again.selection.prunings[0].id in prunable
    await judged.save(web.id, verdicts)

    # Its reason is gone, so the bot takes the proposal back.
    await bot.pushed(await web.commit({"lint/new.sh": ""}))
    assert await proposals(web) == []


async def test_the_organisation_prunes_within_the_limit_and_rewords(start_bot, seed, people, model):
    def titles(prunings):
        return [each.rule.title for each in prunings]

    dead = "".join(f"## Old {n}\npaths: old{n}/**\nYes.\n\n" for n in range(4))
    same = "Pin each image with `digest()`."  # The model finds that the headings add nothing.
    settings = 'model = true\nshare_reviews = true\nlocked = ["Old 0"]\n'
    files = {"RULES.md": f"{dead}## Times\nCall `utc()`.\n", "rulekeeper.toml": settings}
    rules = await seed(".rules", files | {"rules/pin.md": f"## A\n{same}\n## B\n{same}\n"})
    web = await seed("web", {"old1/a.txt": ""})
    numbers = await closed_pulls(web, 4, people.dev)
    await asyncio.gather(*(review(web, n, people.reviewer, "Why not `utc()`?") for n in numbers))
    bot = await start_bot(**model.settings)
    await bot.sweep()

    # In public, the reviews of a private repository neither count nor are quoted.
    await rules.api("PATCH", body={"private": False})
    going = (await run(bot, rules, dry_run=True)).selection.prunings
    assert titles(going) == ["Old 2", "Old 3", "B"]
    await rules.api("PATCH", body={"private": True})

    proposer = await Proposals.of(bot.services, await sync_repo(bot.services, rules.id))
    crowded = Selection([candidate(f"New {n}") for n in range(5)], going)
    both = await proposer.submit(crowded, dry_run=True)
    chosen = both.selection
    assert (len(chosen.rules), len(chosen.prunings), chosen.waiting) == (3, 2, 3)

    first = await run(bot, rules)
    assert titles(first.selection.prunings) == ["Old 2", "Old 3", "B", "Times"]
    assert f"web#{numbers[-1]}" in first.pull.body

    # A lock withdraws the rewording, and that refuses nothing.
    locking = settings.replace('"Old 0"', '"Old 0", "Times"')
    await bot.pushed(await rules.commit({"rulekeeper.toml": locking}))
    assert await proposals(rules) == []
    await bot.pushed(await rules.commit({"rulekeeper.toml": settings}))

    await rules.merge((await run(bot, rules, force=True)).pull.number)
    await bot.delivered("pull_request", '"action": "closed"')
    assert (await run(bot, rules, force=True)).pull is None
    bodies = await bot.bodies(web, people.owner)
    assert list(bodies) == ["Old 0", "Old 1", "Times", "A"] and "In tests too" in bodies["Times"]
