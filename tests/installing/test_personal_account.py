"""A user is served as an organisation is."""

import re
from dataclasses import replace

import pytest

from bot.base.settings import USER_SCOPES
from bot.demo.tour import staged
from bot.forge import issues, repos
from tests.faults.test_audience import from_the_bot, whole_history, words_in
from tests.support.forge import Org, Repo
from tests.support.shortcuts import quick_forge
from tests.support.waiting import eventually

FOR_ORGANISATIONS = re.compile(r"(?i)organi[sz]ation|\bteams\b|\b(?:the|a) team \w+[.:]|bot's team")
SKILL = "---\nname: release\ndescription: Ask the quokka.\n---\nTag it.\n"


@pytest.fixture
def own_forge(chosen_forge_on_path, tmp_path):
    with quick_forge(tmp_path / "forge") as server:
        yield server


async def test_the_demo_under_a_personal_account(own_forge, tmp_path):
    async with staged(own_forge, tmp_path / "data", org="owner") as tour:
        story = "\n".join([line async for line in tour.lines()])
        texts, owner = [story], tour.cast.owner
        for repo in await repos.org_repos(owner, "owner"):
            listed = await owner.all(issues.Issue, f"/repos/{repo.full_name}/issues", state="all")
            for issue in listed:
                comments = await issues.comments(owner, repo, issue.number)
                texts += [issue.body, *(comment.body for comment in comments)]

    assert "Added the account rulekeeper as a collaborator to .rules and web." in story
    assert "A signed delivery from the forge reached the bot." in story
    assert "The bot warns" in story
    assert "The status rulekeeper/review fails" in story
    assert 'the bot proposes the rule "Store timestamps in UTC' in story
    assert "No problem" in story.partition("`rulekeeper report owner`")[2]
    lines = "\n".join(texts).split("\n")
    assert "\n".join(filter(FOR_ORGANISATIONS.search, lines)) == ""


@pytest.fixture
async def user(forge):
    return await forge.new_account("all")


@pytest.fixture
async def org(forge, user):
    yield Org(forge, user.login.lower())
    for hook in await forge.api(user, "GET", "/user/hooks"):
        await forge.api(user, "DELETE", f"/user/hooks/{hook['id']}")


async def test_a_collaborator_of_one_repository_sees_no_word_of_the_others(
    start_bot, forge, user, people
):
    async def create(name, files):
        made = await forge.api(user, "POST", "/user/repos", {"name": name, "private": True})
        repo = Repo(forge, user.login, name, made["id"])
        await repo.commit(files)
        return repo

    async def seen_by(who, repo):
        texts = [await whole_history(repo, who)]
        for each in await repo.api("GET", "/issues", by=who, state="all"):
            timeline = await repo.api("GET", f"/issues/{each['number']}/timeline", by=who)
            texts += [str(each), str(timeline)]
        return words_in(texts)

    guest, name, admin = people.outsider, user.login, people.admin
    forge.people = replace(people, owner=user)
    account = {
        "login_name": name,
        "source_id": 0,
    }
    partner = await create("partner", {".forgejo/RULES.md": "## Own\nThe platypus.\n"})
    vault = await create("vault-quoll", {".forgejo/RULES.md": "## Wombat review\nThe echidna.\n"})
    await partner.api("PUT", f"/collaborators/{guest.login}", {"permission": "write"})
    token = (await forge.new_token(user, *USER_SCOPES)).token
    bot = await start_bot(admitted=False)
    # A private user is hidden even from collaborators, such as the bot.
    await forge.api(admin, "PATCH", f"/admin/users/{name}", account | {"visibility": "private"})

    refused = await bot.command("install", name, owner_token=people.dev.token)
    assert (refused.code, await forge.api(people.dev, "GET", "/user/hooks")) == (1, [])
    installed = await bot.command("install", name, owner_token=token)
    assert installed.code == 0, installed.text
    rules = Repo(forge, name, ".rules", 0)
    await rules.merge((await rules.pulls())[0]["number"])
    added = {
        "RULES.md": "## Wombat review\nGive the bilby two reviewers.\n",
        "rulekeeper.toml": 'agents_md = true\nskills = ["release"]\n',
        "skills/release/SKILL.md": SKILL,
    }
    await rules.merge((await rules.open_pull(added))["number"])
    await partner.open_pull({".forgejo/DECISIONS.md": "## Storage\nFiles.\n"}, by=guest)
    await bot.sweep()

    assert await seen_by(guest, partner) == {"platypus"}
    served = [text for r in (partner, vault, rules) for text in await from_the_bot(bot, r, guest)]
    assert words_in(served) == {"platypus"}
    assert await seen_by(user, vault) >= {"wombat", "quokka", "echidna"}
    open_pulls = issues.active_pulls(bot.services.forge, name, None)
    assert {pull.repo_id async for pull in open_pulls} == {partner.id, vault.id}

    await forge.api(admin, "PATCH", f"/admin/users/{name}", account | {"visibility": "public"})
    await create("new", {"README.md": "Hello."})
    await eventually(lambda: bot.redis.keys("*:created"))
    doctor = await bot.command("doctor", name)
    assert "no access to new, so it does nothing there." in doctor.text
    assert f"withheld from {name}/partner ({guest.login})" in doctor.text
    assert doctor.code == 0, doctor.text

    # A reader of `.rules` may see its words, and the next sweep notices that.
    await rules.api("PUT", f"/collaborators/{guest.login}", {"permission": "read"})
    await bot.sweep()
    assert await seen_by(guest, partner) >= {"bilby", "quokka"}
    assert not await seen_by(guest, rules) & {"echidna"}

    gone = await bot.command("uninstall", name, owner_token=token)
    assert gone.code == 0, gone.text
    assert await forge.api(user, "GET", "/user/hooks") == []
    assert [each["login"] for each in await partner.api("GET", "/collaborators")] == [guest.login]
    assert not FOR_ORGANISATIONS.search(installed.text + doctor.text + gone.text)
