import re
import tomllib
from importlib.resources import files

import pytest

from bot.base.errors import Failure
from bot.base.settings import OWNER_SCOPES
from bot.installing import webhook as probe
from bot.installing.report import Report
from bot.installing.uninstall import Uninstallation
from bot.rules.config import OrgConfig, parse_config
from tests.installing.running import install
from tests.support.forge import Repo
from tests.support.waiting import eventually

READ_ONLY = {"permission": "read", "units_map": {"repo.code": "read"}}


@pytest.fixture
async def owner_token(forge):
    return (await forge.new_token(forge.people.owner, *OWNER_SCOPES)).token


@pytest.fixture
async def bot(start_bot, org):
    yield await start_bot(admitted=False)
    for hook in await org.api("GET", "/hooks"):
        await org.api("DELETE", f"/hooks/{hook['id']}")


async def hook_ids(org):
    return [hook["id"] for hook in await org.api("GET", "/hooks")]


async def test_from_install_to_served_rules_to_uninstall(bot, forge, org, people, owner_token):
    web = await org.repo("web", auto_init=True, readme="Default")
    rules = Repo(forge, org.name, ".rules", 0)

    preview = await bot.command("install", org.name, "--dry-run", owner_token=owner_token)
    assert (preview.code, preview.out.count("would")) == (0, 5)
    assert await org.api("GET", "/hooks") == []
    await rules.api("GET", expect=404)

    first = await bot.command("install", org.name, owner_token=owner_token)
    assert first.code == 0, first.text
    assert "A signed delivery from the forge reached the bot" in first.text
    (pull,) = await rules.pulls()
    assert pull["html_url"] in first.out
    assert "**1 repository will get a pull request**" in pull["body"]
    assert sorted(await rules.branches()) == ["main", pull["head"]["ref"]]
    assert len(await rules.api("GET", "/issues/pinned")) == 1
    await rules.api("GET", by=people.outsider, expect=404)
    await rules.api("POST", "/contents/x", {"content": ""}, by=people.dev, expect=403)
    merge = f"/pulls/{pull['number']}/merge"
    for writer in (people.dev, people.bot):
        await rules.api("POST", merge, {"Do": "merge"}, by=writer, expect=405)

    await rules.merge(pull["number"])
    await eventually(lambda: bot.bodies(web), lambda bodies: "Secrets" in bodies)
    doctor = await bot.command("doctor", org.name)
    assert doctor.code == 0, doctor.text
    assert f"rules {web.full_name}: none of its own, and 2 from .rules" in doctor.text
    assert "merged with a typo" not in doctor.text

    typo = await rules.open_pull({"RULES.md": "## Secrets\nforbid: (\nNever.\n"})
    status = f"/commits/{typo['head']['sha']}/status"
    await eventually(lambda: rules.api("GET", status), lambda found: found["state"] == "failure")
    merge = f"/pulls/{typo['number']}/merge"
    await eventually(
        lambda: rules.api("POST", merge, {"Do": "merge"}, expect=405),
        lambda refusal: "status checks" in refusal["message"],
    )

    hooks = await hook_ids(org)
    await org.add_team("newcomers", people.outsider, repos=[web])
    second = await install(bot.services, org, owner_token)
    assert [line for line in second.splitlines() if not line.startswith("ok")] == [
        "done   Let the team newcomers read .rules."
    ]
    await rules.api("POST", "/contents/x", {"content": ""}, by=people.outsider, expect=403)
    assert await hook_ids(org) == hooks
    assert len(await rules.pulls("all")) == 2

    required = {"enable_status_check": True, "status_check_contexts": ["rulekeeper/*"]}
    await web.api("POST", "/branch_protections", {"rule_name": "main", **required})
    gone = await bot.command("uninstall", org.name, owner_token=owner_token)
    assert gone.code == 0, gone.text
    assert f"{web.full_name} still requires rulekeeper/rules on main" in gone.text
    assert await org.api("GET", "/hooks") == []
    assert "rulekeeper" not in [team["name"] for team in await org.api("GET", "/teams")]
    assert b"## Secrets" in await rules.read("rules/public.md")
    assert f"{rules.full_name} no longer requires" in gone.text
    await rules.api("POST", merge, {"Do": "merge"}, by=people.dev, expect=405)
    await rules.merge(typo["number"])


async def test_an_existing_rules_repository_gets_advice_and_only_missing_files(
    bot, org, owner_token
):
    rules = await org.repo(".rules", {"RULES.md": "## Ours\n"}, private=False)
    await org.add_team("contractors", repos=[])

    report = await install(bot.services, org, owner_token)

    assert "Any writer can change" in report
    assert "require the status rulekeeper/rules" in report
    assert "It is public" in report
    assert await rules.api("GET", "/branch_protections") == []
    assert "contractors" not in [team["name"] for team in await rules.api("GET", "/teams")]
    (pull,) = await rules.pulls()
    changed = await rules.api("GET", f"/pulls/{pull['number']}/files")
    assert sorted(file["filename"] for file in changed) == ["rulekeeper.toml"]

    await rules.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    await bot.redis.flushall()
    await rules.api("POST", "/branch_protections", {"rule_name": "main", "required_approvals": 2})
    assert "needs 2 approvals" in await install(bot.services, org, owner_token)
    assert await rules.pulls() == []
    assert len(await org.api("GET", "/hooks")) == 1


async def test_a_new_secret_replaces_the_webhook_once_it_works(bot, org, owner_token, monkeypatch):
    await install(bot.services, org, owner_token)
    (old,) = await hook_ids(org)
    secret = type(bot.services.settings.webhook_secret)
    monkeypatch.setattr(bot.services.settings, "webhook_secret", secret("a-new-secret"))
    with monkeypatch.context() as unreachable:
        unreachable.setattr(probe, "WAIT_SECONDS", 1)
        unreachable.setattr(bot.services.settings, "public_url", f"{bot.url}/nowhere")
        failed = await install(bot.services, org, owner_token)
    assert "ALLOWED_HOST_LIST" in failed
    assert old in await hook_ids(org)

    rotated = await install(bot.services, org, owner_token)

    assert "FAIL" not in rotated
    (new,) = await hook_ids(org)
    assert new != old


async def test_wrong_tokens_are_explained_before_anything_changes(bot, forge, org, owner_token):
    narrow = await forge.new_token(forge.people.bot, "read:repository", "read:user")
    cases = [
        ({}, 2, "RULEKEEPER_OWNER_TOKEN is not set"),
        ({"owner_token": forge.people.dev.token}, 1, "must belong to an owner"),
        (
            {"owner_token": owner_token, "forge_token": narrow.token},
            1,
            "RULEKEEPER_FORGE_TOKEN lacks write:repository, write:issue, read:organization.",
        ),
    ]
    for variables, code, message in cases:
        finished = await bot.command("install", org.name, **variables)
        assert (finished.code, message in finished.text) == (code, True), finished.text
    assert len(await org.api("GET", "/teams")) == 2


async def test_a_team_that_people_use_is_neither_trusted_nor_deleted(bot, org, people, owner_token):
    team = await org.api("POST", "/teams", {"name": "rulekeeper", **READ_ONLY})
    members = f"/teams/{team['id']}/members"
    for member in (people.bot, people.outsider):
        await bot.forge.api(people.owner, "PUT", f"{members}/{member.login}")

    with pytest.raises(Failure, match="without write access"):
        await install(bot.services, org, owner_token)

    owner = bot.services.forge.acting_as(owner_token)
    for expected in ("Took rulekeeper off the team", "stays, because it holds outsider"):
        report = Report()
        await Uninstallation(bot.services, owner, org.name, report).run()
        assert expected in str(report)
    assert len(await bot.forge.api(people.owner, "GET", members)) == 1


def test_the_starter_settings_show_every_default():
    text = (files("bot.installing") / "starter/rulekeeper.toml").read_text()
    shown = re.findall(r"^# (\w+ = .*)", text, re.MULTILINE)

    assert parse_config(text.encode()) == OrgConfig(agents_md=True)
    defaults = OrgConfig().model_dump(mode="json", exclude={"agents_md", "repos"})
    assert tomllib.loads("\n".join(shown[:-1])) == defaults | {"model": False}
