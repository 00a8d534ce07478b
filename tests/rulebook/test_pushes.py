import asyncio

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


async def test_other_branches_tags_and_other_files_leave_the_rules_alone(bot, org):
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: "## A\nOne.\n", ".provefab/rules.md": "## R1: B\nb\n"}))
    before = await bot.rules(web)

    bot.proxy.calls.clear()
    await bot.pushed(await web.commit({OWN: "## A\nTwo.\n"}, new_branch="topic"))
    await web.api("POST", "/tags", {"tag_name": "v1", "target": "topic"})
    await bot.delivered("push", "refs/tags/v1")
    assert bot.proxy.calls == []

    await bot.pushed(await web.commit({".forgejo/workflows/ci.yml": "on: push\n"}))
    assert len(bot.proxy.calls) <= 5  # One of them lists the branch, to find the agents' files.
    assert (await bot.rules(web))["digest"] == before["digest"]


async def test_a_burst_during_a_sync_causes_one_more_and_the_last_push_wins(bot, org):
    web = await org.repo("web")
    first = await bot.pushed(await web.commit({OWN: "## A\nOne.\n"}))
    bot.proxy.calls.clear()
    slow = bot.proxy.fail("/branches/main", times=1, after=True, hold=asyncio.Event())
    await bot.proxy.deliver(first)
    await slow.reached.wait()

    sha = await web.commit({OWN: "## A\nTwo.\n"})
    await eventually(lambda: any(sha.encode() in d.body for d in bot.proxy.deliveries))
    await asyncio.gather(*(bot.proxy.deliver(first) for _ in range(20)))
    slow.hold.set()
    await bot.idle()

    assert sum("/branches/main" in call for call in bot.proxy.calls) <= 3
    assert await bot.bodies(web) == {"A": "Two."}


async def test_an_older_read_never_overwrites_a_newer_one(bot, org):
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: "## A\nOld.\n"}))
    slow = bot.proxy.fail("/branches/main", times=1, after=True, hold=asyncio.Event())
    late = asyncio.create_task(sync_repo(bot.services, web.id))
    await slow.reached.wait()

    await bot.pushed(await web.commit({OWN: "## A\nNew.\n"}))
    slow.hold.set()

    assert (await late).layer.files[0].document.sections[0].body == "Old."
    assert await bot.bodies(web) == {"A": "New."}


async def test_an_invalid_file_drops_out_alone(bot, org):
    web = await org.repo("web")
    files = {
        OWN: "## Kept\nYes.\n",
        ".gitea/RULES.md": "## Shadowed\nNo.\n",
        ".gitea/DECISIONS.md": "## Café\n".encode("utf-16-le"),
        ".provefab/rules.md": "## R1: One\na\n## R1: Two\nb\n",
    }
    await bot.pushed(await web.commit(files))

    reply = await bot.rules(web)

    assert [rule["title"] for rule in reply["rules"]] == ["Kept"]
    reports = {file["path"]: file for file in reply["files"]}
    assert "UTF-8" in reports[".gitea/DECISIONS.md"]["error"]
    assert reports[".provefab/rules.md"]["status"] == "invalid"
    assert reports[".provefab/rules.md"]["error"].startswith("line 3: ")
    assert reports[".gitea/RULES.md"]["warnings"][0]["code"] == "shadowed"
    assert reports["RULES.md"]["status"] == "not_found"


async def test_links_are_followed_inside_the_repository_and_slips_are_named(bot, org):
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


async def test_a_failed_read_keeps_the_rules_until_a_retry_succeeds(bot, org):
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: "## A\nOld.\n"}))
    faults = [bot.proxy.fail("/branches/", 404, times=1), bot.proxy.fail("/git/blobs/", 404)]

    await web.commit({OWN: "## A\nNew.\n"})
    for fault in faults:
        await fault.reached.wait()
        assert await bot.bodies(web) == {"A": "Old."}
    bot.proxy.faults.clear()

    await eventually(lambda: bot.bodies(web), lambda bodies: bodies == {"A": "New."})
