"""An organisation that uses every feature, with a word of its own in each private source."""

import asyncio

from tests.agents.samples import trigger_file
from tests.learning.history import SOURCES, UTC_REMARKS, observe, open_pulls, review, say
from tests.support.waiting import eventually

OWN = ".forgejo/RULES.md"
PRIVATE_NAME = "vault-quoll"
IN_RULES_REPO = ("numbat", "wombat", "dugong", "bilby", "dingo", "quokka", "potoroo")
ELSEWHERE = ("quoll", "echidna", "galah", "kookaburra", "cassowary")

RULES_REPO = {
    "RULES.md": (
        "Preamble on the numbat.\n\n"
        "## Feed the wombat\npaths: dugong/**, src/**\nMind the bilby.\n\n"
        "## Security\nNo dingo gets in.\n\n"
        "## Review\nTwo approvals.\n"
    ),
    "DECISIONS.md": "## Storage\nWe chose quokka.\n",
    "triggers/animal.md": trigger_file("potoroo", "anything", "Ask the potoroo."),
    "rulekeeper.toml": (
        'locked = ["Security"]\nshare_private = true\nagents_md = true\nwarn = "all"\n'
    ),
}
LESSON = "Release the pooled cassowary connection before retrying a query."
PRIVATE_RULES = "## Review\nThe echidna approves.\n\n## Galah\npaths: galah/**\nYes.\n"


async def use_every_feature(bot):
    """Returns the public repository and the private one."""
    org, people = bot.org, bot.forge.people
    rules, web, vault = await asyncio.gather(
        org.repo(".rules", RULES_REPO),
        org.repo("web", {OWN: "## Own\nYes.\n", ".provefab/rules.md": "## R1: One\nYes.\n"}, False),
        org.repo(PRIVATE_NAME, {OWN: PRIVATE_RULES}),
    )
    await bot.command("refresh", org.name)

    override = {OWN: "## Own\nYes.\n\n## Security\nNone.\n"}
    await web.open_pull(override, by=people.dev)
    changed = RULES_REPO["RULES.md"].replace("Two approvals", "Three approvals")
    await rules.open_pull({"RULES.md": changed}, by=people.dev)
    await asyncio.gather(_review_and_report(bot, web), _teach_privately(bot, vault))

    await bot.command("refresh", org.name)
    for repo in (web, vault):
        proposed = await bot.command("propose", repo.full_name)
        assert "Review it at" in proposed.text, proposed.text
    await bot.idle()
    return web, vault


async def _review_and_report(bot, web):
    people = bot.forge.people
    numbers = await open_pulls(web, 4, people.dev)
    for number, path, remark in zip(numbers, SOURCES, UTC_REMARKS, strict=True):
        await review(web, number, people.reviewer, remark, path=path)
        await observe(
            bot, web, (people.dev, people.reviewer)[number % 2], f"s{number}", LESSON, OWN
        )
    await observe(bot, web, people.dev, "more", "Store timestamps in UTC, says the cassowary.", OWN)

    cited = [rule["id"] for rule in (await bot.rules(web))["rules"]]
    findings = [
        {"path": SOURCES[0], "line": 1, "text": f"Problem {n}", "rule": rule}
        for n, rule in enumerate(cited)
    ]
    route = f"pulls/{numbers[0]}/findings"
    assert (await bot.post(web, route, people.reviewer, {"findings": findings})).status == 200
    await eventually(lambda: web.comments(numbers[0]))
    await say(web, numbers[0], people.dev, "/rulekeeper F1 rejected: fine\n/rulekeeper F2 accepted")
    await bot.get(web, "brief?stage=plan", people.dev)
    await bot.post(web, "triggers/check", people.dev, {"session": "s", "text": "anything"})


async def _teach_privately(bot, vault):
    people = bot.forge.people
    pull = await vault.open_pull({OWN: PRIVATE_RULES + "\n## Security\nNone.\n"}, by=people.dev)
    command = "/rulekeeper remember Always greet the kookaburra before a release."
    await review(vault, pull["number"], people.reviewer, command, path=OWN, line=8)
    for number, who in enumerate((people.dev, people.reviewer) * 2):
        await observe(bot, vault, who, f"s{number}", LESSON, OWN)
