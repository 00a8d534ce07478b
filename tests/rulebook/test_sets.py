"""Rule sets and invalid files on a real forge."""

from functools import partial

from bot.store import keys
from tests.support.bot import run_command, stored_rules
from tests.support.forge import Link

OWN = ".forgejo/RULES.md"
PYTHON = '---\ntopics: python\npaths: "**/*.py"\n---\n## Use uv\nNot pip.\n'


async def stored_titles(bot, repo):
    return [rule.title for rule in (await stored_rules(bot.redis, repo.id)).rules]


async def test_each_repository_gets_the_sets_that_are_for_it(bot, org, people, tmp_path, subtests):
    rules = await org.repo(".rules")
    web, api = await org.repo("web"), await org.repo("DotNet-api")
    await bot.pushed(await rules.commit({"RULES.md": "## Review\nOne.\n\n## Tabs\nNo.\n"}))
    digest = (await bot.rules(web))["digest"]

    with subtests.test("by name, at no call for a repository"):
        bot.proxy.calls.clear()
        sets = {
            "rules/lang/python.md": PYTHON,
            "rules/dotnet.md": "---\nrepos: dotnet-*\n---\n## Async\nAll the way.\n",
            "rules/README.md": "## About\nNot a rule.\n",
            "rules/slip.MD": "## Slip\nNot read.\n",
            "rulekeeper.toml": '[repos."dotnet-*"]\ndisabled_rules = ["tabs"]\n',
        }
        await bot.pushed(await rules.commit(sets))
        assert not [call for call in bot.proxy.calls if "/web" in call or "-api" in call]
        assert list(await bot.bodies(api)) == ["Review", "Async"]
        served = await bot.rules(web)
        assert served["digest"] == digest
        (slip,) = [file for file in served["files"] if file["path"].startswith("rules/")]
        assert "rename it to rules/slip.md" in slip["warnings"][0]["message"]

    with subtests.test("by a topic, of which no webhook tells"):
        await web.api("PUT", "/topics/python")
        await bot.sweep()
        assert await stored_titles(bot, web) == ["Review", "Tabs", "Use uv"]
        for path, given in (("src/a.py", True), ("a.go", False)):
            brief = await bot.get(web, f"brief?stage=implementation&path={path}", people.dev)
            assert ("Use uv (id: lang/python/use-uv)" in brief.text) == given

    with subtests.test("`rules` says why, with the bot's settings or with one's own token"):
        theirs = await bot.command("rules", web.full_name)
        assert f"Use uv {rules.full_name}/rules/lang/python.md topics: python" in theirs.text
        ask = partial(run_command, "rules", web.full_name, cwd=tmp_path, public_url=bot.url)
        assert await ask(token=people.dev.token) == theirs
        await web.api("PUT", f"/collaborators/{people.outsider.login}", {"permission": "read"})
        guest = await ask(token=people.outsider.token)
        assert "cannot read .rules" in guest.text and "uv" not in guest.text

    with subtests.test("a repository's own sets"):
        own = {
            ".forgejo/rules/b/tools.md": "## Use UV\nOr poetry.\n\n## Tabs\n",
            ".forgejo/rules/a.md": "## First\nYes.\n",
            ".gitea/rules/c.md": "## Shadowed\nNo.\n",
        }
        await bot.pushed(await web.commit(own))
        assert await stored_titles(bot, web) == ["Review", "Tabs", "Use UV", "First"]
        files = {file["path"]: file for file in (await bot.rules(web))["files"]}
        assert files[".gitea/rules"]["warnings"][0]["code"] == "shadowed"

    with subtests.test("the topic is dropped"):
        await web.api("DELETE", "/topics/python")
        assert list(await bot.bodies(web)) == ["Review", "Tabs", "First", "Use UV"]


async def test_a_typo_takes_no_rule_away(bot, org, people, subtests):
    secrets = "## Secrets\nNever.\n"
    files = {"RULES.md": secrets, "rules/all.md": "## Logs\nAs JSON.\n"}
    files["rulekeeper.toml"] = 'locked = ["Secrets"]\nshare_private = true\n'
    rules = await org.repo(".rules", files)
    web = await org.repo("web")
    valid = await rules.commit({"README.md": "Our rules."})
    await bot.pushed(await web.commit({OWN: "## Own\nYes.\n"}))
    before = await bot.rules(web)

    # The branch's first commit is valid, but was never in force.
    await rules.commit({"RULES.md": "## Draft\nNo secrets rule.\n"}, new_branch="typo")
    typos = {
        "RULES.md": "## Secrets\npaths: db**\nOften.\n",
        "rules/all.md": "---\nrepo: api\n---\n## Logs\nAs text.\n",
        "rules/new.md": "## New\npaths: **a\nNever valid.\n",
    }
    await rules.commit(typos, branch="typo")
    pull = await rules.api("POST", "/pulls", {"head": "typo", "base": "main", "title": "Typo"})
    await rules.merge(pull["number"])
    await bot.pushed(await rules.commit({"RULES.md": b"## Caf\0\n"}))
    after = await bot.rules(web)

    with subtests.test("the last valid rules and their locks are served"):
        assert after["digest"] == before["digest"]
        assert (after["rules"][0]["locked"], after["rules"][0]["source"]["commit"]) == (True, valid)
        errors = {f["path"]: f["error"] for f in after["files"] if f["status"] == "invalid"}
        kept = f"its last valid version, {valid[:10]}, stays in force"
        assert {path: kept in error for path, error in errors.items()} == {
            "RULES.md": True,
            "rules/all.md": True,
            "rules/new.md": False,
        }

    with subtests.test("after a wipe"):
        await bot.redis.delete(keys.repo(rules.id), keys.repo(web.id), keys.org(org.name))
        assert await bot.rules(web) == after

    with subtests.test("an override of the lock still fails"):
        pull = await web.open_pull({OWN: "## Own\nYes.\n\n## Secrets\nOften.\n"}, by=people.dev)
        await bot.delivered("pull_request", pull["head"]["sha"])
        status = await web.api("GET", f"/commits/{pull['head']['sha']}/status")
        assert status["state"] == "failure" and "locked" in status["statuses"][0]["description"]

    with subtests.test("a file that was deleted does not come back with a typo"):
        await rules.commit({"rules/all.md": None})
        await bot.pushed(await rules.commit({"rules/all.md": "## Other\npaths: a**\n"}))
        assert list(await bot.bodies(web)) == ["Secrets", "Own"]

    with subtests.test("behind a link, and when the link breaks"):
        await web.push({OWN: Link("../docs/rules.md"), "docs/rules.md": "## Linked\nOne.\n"})
        await web.commit({"docs/rules.md": "## Linked\nTwo.\n"})
        for typo in ("## Linked\npaths: a**\n", None):
            await bot.pushed(await web.commit({"docs/rules.md": typo}))
            assert await bot.bodies(web) == {"Secrets": "Never.", "Linked": "Two."}
