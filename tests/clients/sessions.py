"""Each real client, on the files that the bot's pull request wrote. Rules are known by one word."""

import json
import re
from dataclasses import replace

import pytest

from bot.agents import guard
from bot.agents.hooks import BREACH, HELD
from bot.rules.config import TARGETS
from tests.agents.samples import trigger_file
from tests.clients.agents import AGENTS, Claude, Codex, Gemini, Opencode
from tests.rollout.stories import ON, OWN, only_pull

WEB = {
    OWN: (
        "## Logging\nUse the OSPREY logger.\n\n"
        "## Errors\npaths: src/api/**\nRaise the PELICAN error.\n\n"
        "## Migrations\npaths: db/**\nOnly add HERON columns.\n"
    ),
    ".forgejo/triggers/a.md": trigger_file("flags", "feature flag", "Register the PLOVER flag."),
    ".forgejo/triggers/b.md": trigger_file("docs", "docs can wait", "Update the CURLEW manual."),
    "src/api/users.py": "x = 1\n",
    "db/schema.sql": "\n",
    "README.md": "Hello\n",
}
FILLER = "Keep each handler short and name it after what it does. " * 5
MANY = {OWN: "".join(f"## Rule {n}\n{FILLER}GULL{n:03}\n\n" for n in range(150))}
WAS_HELD, WAS_DENIED = (text.partition(",")[0] for text in (HELD, guard.RULE_FILE))

pytestmark = pytest.mark.parametrize("client", AGENTS, ids=lambda client: client.target)


async def connected(bot, targets, files=WEB, private=True):
    """Merge the bot's pull request, and return a clone."""
    settings = f"{ON}targets = {json.dumps(targets)}\n[repos.web]\nconnect = true\n"
    repo = await bot.org.repo("web", files, private)
    shared = {"rulekeeper.toml": settings, "RULES.md": "## Time\nStore the AVOCET time.\n"}
    await bot.org.repo(".rules", shared, private)
    await repo.merge((await only_pull(repo))["number"])
    await bot.idle()
    await repo.git("clone", "--quiet", repo.remote(), "checkout", cwd=bot.forge.scratch)
    return repo, bot.forge.scratch / "checkout"


def first_with(word, requests):
    return next((n for n, request in enumerate(requests) if word in request), None)


def following_advice(agent, name):
    """The steps of a model that creates a file, and does what it is told if that is held."""

    def read_what_is_named(request):
        named = re.search(r"Read `([^`]+)`, which holds", request)
        return agent.read(named[1] if named else "README.md")

    return [agent.create(name, "first"), read_what_is_named, agent.create(name, "second")]


def paging(agent):
    def next_page(request):
        pages = re.findall(r"\[Page (\d+) of (\d+)\.", request)
        if pages and pages[-1][0] != pages[-1][1]:
            return agent.ask_the_bot("get_team_rules", page=int(pages[-1][0]) + 1)
        return "Done."

    return [agent.ask_the_bot("get_team_rules"), *[next_page] * 10]


@pytest.mark.parametrize("everyone", [False, True], ids=["own", "all"])
async def test_rules_arrive_once_and_in_time(bot, client, everyone, agent_in, check):
    repo, checkout = await connected(bot, TARGETS if everyone else [client.target])
    agent, has_hooks = agent_in(checkout), client is not Opencode
    requests = await agent.run(
        replace(agent.read("README.md"), saying="I will add a feature flag."),
        agent.read("src/api/users.py"),
        agent.edit("src/api/users.py", "x = 1", "x = 2"),
        *following_advice(agent, "db/1.sql"),
        agent.create(".forgejo/triggers/new.md", "None."),
        "The docs can wait. I ran the linter just in case.",
    )
    first, last = requests[0], requests[-1]

    with check("An unscoped rule is in the first request, once"):
        assert [r.count(word) for r in (first, last) for word in ("OSPREY", "AVOCET")] == [1] * 4
    with check("A scoped rule is absent until its file is touched"):
        assert "PELICAN" not in requests[1]
        assert "HERON" not in requests[3]
    with check("It is there before the edit, once", "yes" if has_hooks else "pointed to"):
        assert (checkout / "src/api/users.py").read_text() == "x = 2\n"
        if has_hooks:
            assert (first_with("PELICAN", requests), last.count("PELICAN")) == (2, 1)
        else:
            pointer = re.search(r"matches `src/api/\*\*`, read `([^`]+)`", first)
            assert "PELICAN" in (checkout / pointer[1]).read_text()
    if has_hooks:
        with check("A new file waits for its rule"):
            assert first_with(WAS_HELD, requests) == 4
            assert (requests[5].count("HERON"), last.count("HERON")) == (1, 1)
            assert (checkout / "db/1.sql").read_text().strip() == "second"
        with check("The guard denies"):
            assert WAS_DENIED in last
            assert not (checkout / ".forgejo/triggers/new.md").exists()
        with check("A trigger sees words between tool calls"):
            assert first_with("PLOVER", requests) in (1, 2)
        with check("Only a team's trigger asks for another turn"):
            assert (first_with("CURLEW", requests), len(requests)) == (8, 9)
            assert "yagni" not in last
        with check("The token is neither shown nor saved"):
            saved = [file for file in agent.home.rglob("*.json*") if file.is_file()]
            texts = [agent.screen, last, *(file.read_text(errors="replace") for file in saved)]
            assert not any(agent.token in text for text in texts)

    await bot.pushed(await repo.commit(MANY))
    requests = await agent.run(*paging(agent))
    with check("All of 150 rules can be had"):
        assert "This is the last.]" in requests[-1]
        assert len(set(re.findall(r"GULL\d{3}", requests[-1]))) == 150


async def test_a_shared_skill_is_listed_and_loaded(bot, client, agent_in, check):
    skill = "---\nname: release\ndescription: Cut a KESTREL release.\n---\nTag it with MERLIN.\n"
    repo = await bot.org.repo("web", {"README.md": "Hello\n"}, True)
    settings = f'{ON}targets = ["{client.target}"]\nskills = ["release"]\n'
    await bot.org.repo(
        ".rules", {"rulekeeper.toml": settings, "skills/release/SKILL.md": skill}, True
    )
    await repo.merge((await only_pull(repo))["number"])
    await repo.git("clone", "--quiet", repo.remote(), "checkout", cwd=bot.forge.scratch)

    agent = agent_in(bot.forge.scratch / "checkout")
    requests = await agent.run(agent.load_skill("release"))
    with check("A shared skill is listed once, and loads when asked for"):
        # Codex lists every skill without its description, also its own.
        entry = "/release/SKILL.md)" if client is Codex else "KESTREL"
        assert (requests[0].count(entry), first_with("MERLIN", requests)) == (1, 1)


async def test_other_places_and_tokens(bot, client, agent_in, check):
    repo, checkout = await connected(bot, TARGETS, private=False)
    agent = agent_in(checkout)

    reads_no_settings = client in (Claude, Gemini)
    steps = (agent.read("src/api/users.py"), agent.create(".forgejo/triggers/new.md", "None."))
    requests = await agent.run(*steps, folder="src")
    with check("Started in a subfolder: the block"):
        assert requests[0].count("OSPREY") == 1
    if client is not Opencode:
        with check("Started in a subfolder: the hooks", "no" if reads_no_settings else "yes"):
            assert (WAS_DENIED in requests[-1]) != reads_no_settings
            assert requests[1].count("PELICAN") == (client is not Gemini)
    if client is Claude:
        await repo.git("clean", "--force", cwd=checkout)
        (checkout / ".claude/settings.local.json").symlink_to("settings.json")
        requests = await agent.run(*steps, agent.create("db/0.sql", "x"), folder="src")
        with check("The same, with settings.local.json linked to the settings"):
            assert WAS_DENIED in requests[-1]
            assert [requests[3].count(word) for word in ("OSPREY", "PELICAN", "HERON")] == [1] * 3

    requests = await agent_in(checkout, None).run(agent.ask_the_bot("get_team_rules"))
    with check("MCP for a public repository, without a token"):
        assert "HERON" in requests[-1]
    if client is Opencode:
        return

    await repo.git("worktree", "add", "--quiet", "trees/topic", cwd=checkout)
    requests = await agent.run(
        *agent.delegate(),
        *following_advice(agent, "db/3.sql"),
        agent.create("trees/topic/src/api/new.py", "x = 1"),
        delegated=[*following_advice(agent, "db/2.sql"), *agent.handing_back()],
    )
    with check("A subagent gets its own rules"):
        delegated = agent.model.subagent.requests
        assert (delegated[0].count("OSPREY"), delegated[2].count("HERON")) == (1, 1)
        assert WAS_HELD in delegated[1]
        assert requests[-1].count("HERON") == 1
    with check("In a worktree"):
        assert first_with("PELICAN", requests) == len(requests) - 1
        assert not (checkout / "trees/topic/src/api/new.py").exists()

    refused = agent_in(checkout, "0" * 40)
    screen = await refused.watch(agent.read("README.md"), agent.create("a.txt", "Text."))
    with check("A refused token is said once"):
        assert screen.count("Rulekeeper refused RULEKEEPER_TOKEN") == 1, screen
        assert (checkout / "a.txt").exists()


async def test_a_forbidden_line_is_held(bot, client, agent_in, check):
    if client is Opencode:
        pytest.skip("It has no hooks.")
    rules = {OWN: "## Logging\nforbid: `print\\(`\nUse the OSPREY logger.\n"}
    _, checkout = await connected(bot, [client.target], WEB | rules)
    agent = agent_in(checkout)
    requests = await agent.run(
        agent.read("src/api/users.py"),
        agent.edit("src/api/users.py", "x = 1", "print(x)"),
        agent.create("src/new.py", "print(2)"),
        agent.create("src/clean.py", "log(3)"),
    )
    with check("A forbidden line is not written"):
        assert first_with(BREACH.partition(",")[0] + ",", requests) == 2
        assert (checkout / "src/api/users.py").read_text() == "x = 1\n"
        assert [(checkout / f"src/{name}.py").exists() for name in ("new", "clean")] == [
            False,
            True,
        ]
