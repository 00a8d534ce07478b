import pytest

from bot.forge.client import ForgeError
from bot.rulebook.store import load_repos
from bot.rulebook.sync import sweep_repos
from tests.support.bot import stored_rules
from tests.support.waiting import eventually

OWN = ".forgejo/RULES.md"


async def cached(bot):
    """What Redis holds, which a read would have repaired on demand."""
    return {c.repo.name: c for c in await load_repos(bot.redis, bot.org.name)}


def titles(entry):
    return [section.title for file in entry.layer.files for section in file.document.sections]


async def test_the_sweep_catches_what_sends_no_webhook(bot, forge, org):
    bot.proxy.drop_deliveries = True
    web = await org.repo("web", {OWN: "## Main\n"})
    leaving, doomed = await org.repo("leaving"), await org.repo("doomed")
    await org.repo("first", auto_init=True, readme="Default")
    await bot.sweep()
    before = await cached(bot)
    assert titles(before["web"]) == ["Main"]
    assert before["first"].layer.commit
    assert before["leaving"].layer.commit is None

    await web.commit({OWN: "## Next\n"}, new_branch="release/next")
    await web.api(
        "PATCH", body={"name": "site", "private": False, "default_branch": "release/next"}
    )
    await leaving.api("POST", "/transfer", {"new_owner": (await forge.new_org()).name})
    await doomed.api("DELETE")
    await bot.sweep()

    after = await cached(bot)
    assert after.keys() == {"site", "first"}
    assert titles(after["site"]) == ["Next"]
    assert not after["site"].repo.private
    assert (await bot.rules(web))["repo"] == "site"  # By its former name, as git remotes do.


async def test_renaming_rules_away_and_back_changes_every_repository(bot, org):
    rules = await org.repo(".rules")
    web = await org.repo("web")
    await bot.pushed(await rules.commit({"RULES.md": "## Shared\nYes.\n"}))

    async def stored():
        return [rule.title for rule in (await stored_rules(bot.redis, web.id)).rules]

    for name, shared in (("old-rules", False), (".rules", True)):
        await rules.api("PATCH", body={"name": name})
        rules.name = name
        await bot.sweep()
        assert ("Shared" in await stored()) == shared
        assert ("Shared" in await bot.bodies(web)) == shared


async def test_archived_and_mirrored_repositories_are_ordinary(bot, forge, org, people):
    source = await org.repo("source", {OWN: "## Kept\nYes.\n"}, private=False)
    mirror = {"clone_addr": f"{forge.url}/{source.full_name}.git", "mirror": True}
    mirror |= {"repo_owner": org.name, "repo_name": "copy"}
    await forge.api(people.owner, "POST", "/repos/migrate", mirror)
    await source.api("PATCH", body={"archived": True})

    await bot.sweep(full=True)

    found = await cached(bot)
    assert (found["source"].repo.archived, found["copy"].repo.mirror) == (True, True)
    assert titles(found["source"]) == titles(found["copy"]) == ["Kept"]


async def test_an_idle_sweep_reads_no_repository(bot, org):
    for name in ("a", "b", "c"):
        await org.repo(name)

    async def calls_of_a_sweep():
        bot.proxy.calls.clear()
        await bot.sweep()
        return [call.partition("?")[0] for call in bot.proxy.calls]

    listings = [f"GET /orgs/{org.name}/repos", "GET /repos/issues/search"]
    await eventually(calls_of_a_sweep, lambda calls: calls == listings)


async def test_a_sweep_that_cannot_read_forgets_nothing(bot, org, people, subtests):
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: "## Kept\nYes.\n"}))

    with subtests.test("a forge that is down fails the sweep"):
        bot.proxy.fail(".", 503)
        with pytest.raises(ForgeError):
            await bot.sweep(full=True)
        bot.proxy.faults.clear()
        assert (await cached(bot)).keys() == {"web"}

    with subtests.test("a bot that lost its team"):
        await org.api("DELETE", f"/members/{people.bot.login}")
        failures = await sweep_repos(bot.services, org.name, full=True)
        assert "rulekeeper install" in str(failures[web.id])
        assert await bot.bodies(web) == {"Kept": "Yes."}


async def test_refresh_returns_when_the_cache_is_current(bot, org):
    bot.proxy.drop_deliveries = True
    await org.repo("web", {OWN: "## Fresh\n"})
    await org.repo("api")

    one = await bot.command("refresh", f"{org.name}/web")
    assert one.code == 0, one.text
    assert {name: titles(c) for name, c in (await cached(bot)).items()} == {"web": ["Fresh"]}

    everything = await bot.command("refresh", org.name.upper())
    assert (everything.code, everything.out) == (0, "Refreshed 2 repositories.\n")
