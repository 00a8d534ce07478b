"""What people change after installing: the bot's account, teams, tokens and the forge's address."""

import re

import pytest

from bot.base.errors import Failure
from bot.base.settings import BOT_SCOPES, Settings
from bot.forge.issues import own_issues
from bot.forge.repos import repo_by_name
from bot.forge.version import forge_version
from bot.installing.readers import check_audience
from bot.installing.report import Report
from bot.installing.welcome import BRANCH_PREFIX
from bot.publish.comments import ensure_comment
from bot.publish.pull_branch import our_pulls
from bot.services import open_services
from bot.store import keys
from tests.installing.running import install
from tests.learning.history import observe
from tests.support.forge import Repo


@pytest.fixture
async def org(forge):
    org = await forge.new_org("private")
    yield org
    for hook in await org.api("GET", "/hooks"):
        await org.api("DELETE", f"/hooks/{hook['id']}")


async def test_refusals_comments_and_the_overview_outlive_the_bots_account(
    start_bot, forge, org, people, variables, subtests
):
    first, rules = await forge.new_account(*BOT_SCOPES), Repo(forge, org.name, ".rules", 0)
    bot = await start_bot(admitted=False, forge_token=first.token)
    await install(bot.services, org, people.owner.token)
    repo = await repo_by_name(bot.services.forge, org.name, ".rules")
    (pull,) = await rules.pulls()
    await ensure_comment(bot.services.forge, repo, pull["number"], "topic", "Before")
    await rules.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    await bot.sweep()

    def successor(**changes):
        return open_services(Settings(_env_file=None, **variables | changes))

    async def inherited(services):
        pulls = await our_pulls(services.forge, repo, BRANCH_PREFIX)
        return len(pulls), len(await own_issues(services.forge, repo))

    with subtests.test("Redis remembers the former account"):
        async with successor() as services:
            await install(services, org, people.owner.token)
            await ensure_comment(services.forge, repo, pull["number"], "topic", "After")
            assert await inherited(services) == (1, 1)
        assert await rules.pulls() == []
        (comment,) = [c for c in await rules.comments(pull["number"]) if ":topic" in c["body"]]
        assert comment["body"].endswith("After")
    with subtests.test("a setting can disown it"):
        async with successor(former_accounts=f"-{first.login}") as services:
            assert await inherited(services) == (0, 0)
    with subtests.test("or name it after a wipe"):
        async with successor(former_accounts=f"@{first.login.upper()}") as services:
            await services.redis.delete(keys.ACCOUNTS)
            assert await inherited(services) == (1, 1)
    with subtests.test("also once it is deleted"):
        await org.api("DELETE", f"/members/{first.login}")
        await forge.api(people.admin, "DELETE", f"/admin/users/{first.login}")
        async with successor(former_accounts=first.login) as services:
            assert await inherited(services) == (1, 1)


async def test_access_to_the_rules_follows_peoples_own_teams(
    start_bot, forge, org, people, subtests
):
    public, rules = "https://git.example.com", Repo(forge, org.name, ".rules", 0)
    bot = await start_bot(admitted=False, forge_public_url=public)
    web = await org.repo("web", {".forgejo/RULES.md": "## Own\nYes.\n", "RULES.md": ""})
    await org.repo("broken", {".provefab/rules.md": "## R0: Zero\n"})
    installed = await install(bot.services, org, people.owner.token)
    (pull,) = await rules.pulls()
    ours = {"RULES.md": "## Osprey\nYes.\n", "rulekeeper.toml": "share_private = true\n"}
    await rules.commit(ours, pull["head"]["ref"])
    await rules.merge(pull["number"])
    await bot.sweep(full=True)

    async def doctor():
        report = Report()
        await check_audience(bot.services, org.name, report)
        return str(report)

    async def team_names():
        return {team["name"] for team in await rules.api("GET", "/teams")}

    with subtests.test("the overview names repositories, and links lead to the public address"):
        (overview,) = await rules.api("GET", "/issues", type="issues")
        assert f"({public}/{org.name}/broken)" in overview["body"]
        block = await bot.get(web, "team-rules?format=agents-md", people.dev)
        assert forge.url not in installed + overview["body"] + block.text
        assert "exposes nothing today" in await doctor()

    newcomer, leaver = people.outsider, await forge.new_account(*BOT_SCOPES)
    team = await org.add_team("web", newcomer, level="read", units=["repo.code"], repos=[web])
    await org.add_team("admins", level="admin", repos=[])
    await org.add_team("rules-readers", leaver, people.dev, level="read", repos=[rules])
    start = {"session_id": "one", "hook_event_name": "SessionStart"}

    with subtests.test("a later team gets the public rules, and is told that others are withheld"):
        brief = await bot.get(web, "brief?stage=plan", newcomer)
        hook = await bot.post(web, "hooks/claude-code", newcomer, start)
        assert brief.json["withheld"]
        for text in (brief.json["text"], hook.text):
            assert all(word in text for word in ("withheld", "## Own", "Secrets"))
            assert "Osprey" not in text
    with subtests.test("doctor names it, and what an earlier release set up"):
        said = await doctor()
        # Gitea 1.27 does not show the bot a team that has no repository.
        assert re.search(r"is not open to the (teams admins and|team) web\.", said)
        assert f"may see its rules in {web.full_name} (team web)." in said
        assert "The team rules-readers keeps people" in said
    with subtests.test("install lets it in, but not a team that could lift the protection"):
        said = await install(bot.services, org, people.owner.token)
        assert await team_names() == {"Owners", "rulekeeper", "writers", "web"}
        assert "is not given to the team admins" in said
        assert f"have left the organisation: {leaver.login}." in said
        await rules.api("GET", by=leaver, expect=404)
        brief = await bot.get(web, "brief?stage=plan", newcomer)
        assert ("Osprey" in brief.text, "withheld" in brief.text) == (True, False)
    with subtests.test("whoever leaves their last team loses the rules"):
        await forge.api(people.owner, "DELETE", f"/teams/{team['id']}/members/{newcomer.login}")
        await rules.api("GET", by=newcomer, expect=404)


async def test_an_invitation_is_not_taken_for_access(start_bot, org, people):
    bot = await start_bot(admitted=False)
    for status in (204, 409):
        bot.proxy.fail(r"PUT /teams/\d+/members", status, times=1)
        with pytest.raises(Failure, match="accept the invitation"):
            await install(bot.services, org, people.owner.token)


async def test_a_token_for_some_repositories_gets_what_it_lists(bot, forge, org, people):
    if (await forge_version(bot.services.forge)).name != "Forgejo":
        pytest.skip("Only Forgejo limits a token to some repositories.")
    await org.repo(".rules", {"RULES.md": "## Shared\nYes.\n"})
    web, other = await org.repo("web"), await org.repo("other")
    await bot.pushed(await web.commit({".forgejo/RULES.md": "## Own\nYes.\n"}))

    for names, rules in ((["web"], ["own"]), (["web", ".rules"], ["shared", "own"])):
        listed = [{"owner": org.name, "name": name} for name in names]
        agent = await forge.new_token(people.dev, "write:repository", repositories=listed)
        brief = (await bot.get(web, "brief?stage=plan", agent)).json
        assert [rule.rpartition("/")[2] for rule in brief["rules"]] == rules
        assert ("withheld" in brief) == (".rules" not in names)
        assert (await bot.get(other, "team-rules", agent)).status == 404
        await observe(bot, web, agent, "one", "Release the connection before retrying.")
