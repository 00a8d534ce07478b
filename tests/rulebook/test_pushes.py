import asyncio

import pytest

from bot.forge.client import ForgeError
from bot.rulebook.sync import sync_repo
from tests.support.bot import stored_rules
from tests.support.forge import Link
from tests.support.waiting import eventually

OWN = ".forgejo/RULES.md"


async def stored_digest(bot, repo):
    return (await stored_rules(bot.redis, repo.id)).digest


async def test_a_push_to_rules_reaches_every_repository_from_stored_layers(bot, org):
    rules = await org.repo(".rules", {"RULES.md": "## Review\nOne.\n\n## Logs\nAs JSON.\n"})
    web, api = await org.repo("web"), await org.repo("api")
    await bot.pushed(await web.commit({OWN: "## REVIEW!\nTwo.\n"}))
    before = await stored_digest(bot, api)

    bot.proxy.calls.clear()
    sha = await rules.commit({"RULES.md": "## Review\nOne.\n\n## Logs\nAs text.\n"})
    await bot.pushed(sha)

    assert not [call for call in bot.proxy.calls if "/web" in call or "/api" in call]
    assert len(bot.proxy.calls) <= 8
    assert before != await stored_digest(bot, api) == (await bot.rules(api))["digest"]
    review, logs = (await bot.rules(web))["rules"]
    assert (review["body"], review["scope"], review["overrides_org"]) == ("Two.", "repo", True)
    assert logs["body"] == "As text."
    source = {"repository": rules.full_name, "path": "RULES.md", "branch": "main", "commit": sha}
    assert logs["source"] == source


async def test_a_repositorys_pushes_and_what_can_go_wrong_with_them(bot, org, subtests):
    web = await org.repo("web")
    files = {OWN: "## A\nOne.\n", ".provefab/rules.md": "## R1: B\nb\n"}
    first = await bot.pushed(await web.commit(files))
    before = await bot.rules(web)

    async def is_served(text):
        return await bot.bodies(web) == {"A": text, "B": "b"}

    with subtests.test("other branches, tags and other files leave the rules alone"):
        bot.proxy.calls.clear()
        await bot.pushed(await web.commit({OWN: "## A\nTwo.\n"}, new_branch="topic"))
        await web.api("POST", "/tags", {"tag_name": "v1", "target": "topic"})
        await bot.delivered("push", "refs/tags/v1")
        assert bot.proxy.calls == []

        await bot.pushed(await web.commit({".forgejo/workflows/ci.yml": "on: push\n"}))
        assert len(bot.proxy.calls) <= 5  # One lists the branch, to find the agents' files.
        assert (await bot.rules(web))["digest"] == before["digest"]

    with subtests.test("a burst during a sync causes one more, and the last push wins"):
        bot.proxy.calls.clear()
        slow = bot.proxy.fail("/branches/main", times=1, after=True, hold=asyncio.Event())
        await bot.proxy.deliver(first)
        await slow.reached.wait()

        sha = await web.commit({OWN: "## A\nBurst.\n"})
        await eventually(lambda: any(sha.encode() in d.body for d in bot.proxy.deliveries))
        await asyncio.gather(*(bot.proxy.deliver(first) for _ in range(20)))
        slow.hold.set()
        await bot.idle()

        assert sum("/branches/main" in call for call in bot.proxy.calls) <= 3
        assert await is_served("Burst.")

    with subtests.test("an older read never overwrites a newer one"):
        slow = bot.proxy.fail("/branches/main", times=1, after=True, hold=asyncio.Event())
        late = asyncio.create_task(sync_repo(bot.services, web.id))
        await slow.reached.wait()

        await bot.pushed(await web.commit({OWN: "## A\nNewer.\n"}))
        slow.hold.set()

        assert (await late).layer.files[0].document.sections[0].body == "Burst."
        assert await is_served("Newer.")

    with subtests.test("a failed read keeps the rules until a retry succeeds"):
        bot.proxy.fail("/branches/", 404, times=1)
        with pytest.raises(ForgeError):
            await sync_repo(bot.services, web.id)
        assert await is_served("Newer.")

        fault = bot.proxy.fail("/git/blobs/", 404)
        await web.commit({OWN: "## A\nRetried.\n"})
        await fault.reached.wait()
        assert await is_served("Newer.")
        bot.proxy.faults.clear()
        await eventually(lambda: is_served("Retried."))


async def test_files_as_people_place_them(bot, org, subtests):
    with subtests.test("an invalid file drops out alone"):
        api = await org.repo("api")
        files = {
            OWN: "## Kept\nYes.\n",
            ".gitea/RULES.md": "## Shadowed\nNo.\n",
            ".gitea/DECISIONS.md": "## Café\n".encode("utf-16-le"),
            ".provefab/rules.md": "## R1: One\na\n## R1: Two\nb\n",
        }
        await bot.pushed(await api.commit(files))

        reply = await bot.rules(api)

        assert [rule["title"] for rule in reply["rules"]] == ["Kept"]
        reports = {file["path"]: file for file in reply["files"]}
        assert "UTF-8" in reports[".gitea/DECISIONS.md"]["error"]
        assert reports[".provefab/rules.md"]["status"] == "invalid"
        assert reports[".provefab/rules.md"]["error"].startswith("line 3: ")
        assert reports[".gitea/RULES.md"]["warnings"][0]["code"] == "shadowed"
        assert reports["RULES.md"]["status"] == "not_found"

    with subtests.test("links are followed inside the repository, and slips are named"):
        web = await org.repo("web")
        files = {
            ".forgejo": Link("meta"),
            "meta/RULES.md": Link("../docs/rules.md"),
            "docs/rules.md": "## Linked\nOne.\n",
            "meta/decisions.md": "## Lower case\n",
            ".provefab/rules.md": Link("../../outside.md"),
        }
        await bot.pushed(await web.push(files, start=None))
        await bot.pushed(await web.commit({"docs/rules.md": "## Linked\nTwo.\n"}))

        assert await bot.bodies(web) == {"Linked": "Two."}
        reports = {file["path"]: file for file in (await bot.rules(web))["files"]}
        assert "outside the repository" in reports[".provefab/rules.md"]["error"]
        assert "letter case" in reports[".forgejo/DECISIONS.md"]["warnings"][0]["message"]


async def test_the_last_valid_settings_stay_in_force_even_after_a_wipe(bot, org):
    files = {"RULES.md": "## Secrets\nNever.\n", "rulekeeper.toml": 'locked = ["secrets"]\n'}
    rules = await org.repo(".rules", files)
    web = await org.repo("web", {OWN: "## Secrets\nSometimes.\n"})
    await bot.pushed(await rules.commit({"rulekeeper.toml": "lockd = []\n"}))
    before = await bot.rules(web)

    await bot.redis.flushall()

    assert await bot.rules(web) == before
    assert [(rule["body"], rule["locked"]) for rule in before["rules"]] == [("Never.", True)]
    reports = {file["path"]: file for file in before["files"]}
    assert "did you mean locked" in reports["rulekeeper.toml"]["error"]
    assert reports[OWN]["warnings"][0]["code"] == "locked-override"
