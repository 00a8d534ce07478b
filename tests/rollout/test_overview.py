import pytest

from bot.forge.client import ForgeError
from bot.forge.issues import pin_issue
from bot.overview.issue import ensure_overview, overview_lines
from bot.rulebook.store import load_repo
from tests.rollout.stories import OWN, overview_issue, overview_text, wipe_and_sweep

RULES = (
    "## Logs\nAs JSON.\n\n## Python\npaths: **/*.py\n\nTyped.\n\n## Go\npaths: **/*.go\n\nVet.\n"
)


async def test_the_overview_follows_the_organisation_until_a_person_closes_it(
    start_bot, org, seed, people, proxy
):
    rules = await seed(".rules", {"RULES.md": RULES})
    web = await seed("web", {OWN: "## Logs\nAny.\n", "main.py": ""})
    for repo in (rules, web):
        await repo.api("PATCH", body={"private": False})
    proxy.fail("POST .*/issues$", 502, times=1, after=True)
    bot = await start_bot()

    issue = await overview_issue(rules)
    assert "RULES.md) applies to `**/*.go`, which no repository has" in issue["body"]
    assert "`**/*.py`" not in issue["body"]
    assert "/web): `Logs`" in issue["body"]

    home = (await load_repo(bot.redis, rules.id)).repo
    with pytest.raises(ForgeError, match="403"):
        await pin_issue(bot.services.forge, home, issue["number"])
    for _ in range(2):
        await pin_issue(bot.services.forge.acting_as(people.owner.token), home, issue["number"])
    assert (await overview_issue(rules))["pin_order"] == 1

    broken = ".forgejo/DECISIONS.md"
    await bot.pushed(await web.commit({broken: b"\0", "main.py": None}))
    await bot.sweep()
    assert "### Invalid files (1)" in await overview_text(rules)
    assert "RULES.md applies to **/*.py" in str(await overview_lines(bot.services, org.name))

    await bot.pushed(await web.commit({broken: None, "a.go": "", "a.py": ""}))
    assert (await bot.command("refresh", web.full_name)).code == 0
    assert "**Nothing needs attention.**" in await overview_text(rules)
    proxy.calls.clear()
    await bot.sweep()
    assert [call for call in proxy.calls if "/.rules/issues" in call or "/trees/" in call] == []

    # The cache still says public: visibility is read again before each write.
    await web.api("PATCH", body={"private": True})
    assert "web" not in (await ensure_overview(bot.services, org.name)).body
    assert "- 1 repository: `Logs`" in await overview_text(rules)
    assert "  web: Logs" in await overview_lines(bot.services, org.name)

    await rules.api("PATCH", f"/issues/{issue['number']}", {"state": "closed"})
    await web.api("PATCH", body={"private": False})
    proxy.calls.clear()
    await wipe_and_sweep(bot)
    assert await ensure_overview(bot.services, org.name) is None
    assert proxy.writes == []

    await rules.api("PATCH", f"/issues/{issue['number']}", {"state": "open"})
    await bot.sweep()
    assert "/web): `Logs`" in await overview_text(rules)
    proxy.calls.clear()

    # Deleted, it comes back only when `install` asks for it.
    await rules.api("DELETE", f"/issues/{issue['number']}")
    await bot.sweep(full=True)
    assert proxy.writes == []
    assert (await ensure_overview(bot.services, org.name)).number > issue["number"]

    await rules.api("PATCH", body={"has_issues": False})
    assert await ensure_overview(bot.services, org.name) is None
