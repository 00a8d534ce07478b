"""Instructions read in place, and the import of those that are shared, on the real forge."""

from bot.importing.messages import OUTDATED
from bot.publish.pull_branch import our_pulls, was_refused
from bot.rulebook.instructions import instruction_records, instructions_of
from bot.rulebook.store import load_repo
from tests.support.forge import Link

PYTHON = "## Packages\n\nAdd dependencies with `uv add`.\n"
TESTS = "## Tests\n\nRun `pytest -x` first.\n"


async def imports_in(repo):
    return [p for p in await repo.pulls() if p["head"]["label"].startswith("rulekeeper/import")]


async def test_instructions_are_read_in_place_and_shared_ones_imported(bot, seed, people, subtests):
    rules = await seed(".rules", {"RULES.md": "## Wombat\nFeed it.\n"})
    api = await seed("api", {"AGENTS.md": PYTHON + TESTS, "CLAUDE.md": Link("AGENTS.md")})
    jobs, site = [await seed(name, {"CLAUDE.md": PYTHON}) for name in ("jobs", "site")]
    await site.api("PATCH", body={"private": False})
    await bot.sweep()

    async def run_import(*options, target=""):
        finished = await bot.command("import", bot.org.name + target, *options)
        assert finished.code == 0, finished.text
        return finished.out

    async def ids_in(repo):
        found = await instructions_of(bot.services, await load_repo(bot.redis, repo.id))
        return [rule.id for rule in found.rules]

    with subtests.test("they are stored, and listed, but never served as rules"):
        bot.proxy.calls.clear()
        assert await ids_in(api) == ["AGENTS.md#packages", "AGENTS.md#tests"]
        assert [call for call in bot.proxy.calls if "/git/" in call] == []
        assert (
            "2 instructions in 1 agent file" in (await bot.get(api, "origins", people.owner)).text
        )
        assert [rule["title"] for rule in (await bot.rules(api))["rules"]] == ["Wombat"]

    with subtests.test("without the stored ones, the forge is asked"):
        await bot.redis.delete(instruction_records.key(bot.org.name))
        assert await ids_in(jobs) == ["CLAUDE.md#packages"]
        await bot.sweep()
        assert len(await instruction_records(bot.redis, bot.org.name).all()) == 4

    with subtests.test("a dry run shows the plan and writes nothing"):
        bot.proxy.calls.clear()
        said = await run_import("--dry-run", target="/api")
        assert "api and jobs, to become rules in .rules/rules/shared.md:\n  Packages\n" in said
        assert "Left out: site. Text moves only if" in said
        assert bot.proxy.writes == []

    with subtests.test("one pull request, in .rules, which a second run leaves as it is"):
        assert "Opened" in await run_import()
        assert "Already proposed" in await run_import()
        (pull,) = await imports_in(rules)
        assert await imports_in(api) == []
        branch = pull["head"]["ref"]
        assert await rules.read("rulekeeper.toml", branch) == b"agents_md = true\n"
        shared = f'---\nrepos: ["api", "jobs"]\n---\n\n{PYTHON}'
        assert await rules.read("rules/shared.md", branch) == shared.encode()

    with subtests.test("after the merge the copies are named, and nothing is left to import"):
        await rules.merge(pull["number"])
        assert "There is nothing to propose." in await run_import()
        await bot.sweep()
        (rollout,) = await api.pulls()
        assert "- `Packages` in `AGENTS.md`" in rollout["body"]

    with subtests.test("an earlier release's pull request is closed, which refuses nothing"):
        branch, title = (
            "rulekeeper/import-20260101-abcdef",
            "Import the instructions for coding agents",
        )
        files = {".forgejo/rules/claude.md": PYTHON}
        number = (await jobs.open_pull(files, people.bot, branch=branch, title=title))["number"]
        await bot.sweep(full=True)
        forge, repo = bot.services.forge, (await load_repo(bot.redis, jobs.id)).repo
        (closed,) = await our_pulls(forge, repo, "rulekeeper/import")
        assert not closed.is_open and not await was_refused(forge, repo, closed)
        assert OUTDATED in (await jobs.comments(number))[-1]["body"]
