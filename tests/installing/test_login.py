import re

from bot.access.login import CLAUDE_CALLBACK
from bot.base.settings import OWNER_SCOPES
from bot.installing.login import offer_login
from bot.installing.report import Report


async def test_the_application_is_made_if_the_token_may_and_else_described(bot, forge, org, people):
    await org.repo("web")
    usual = await forge.new_token(people.owner, *OWNER_SCOPES)
    wider = await forge.new_token(people.owner, *OWNER_SCOPES, "write:user")

    async def offer(token, dry_run=False):
        owner = bot.services.forge.acting_as(token.token)
        report = Report()
        await offer_login(bot.services, owner, org.name, report, dry_run)
        return str(report)

    async def applications():
        listed = await forge.api(people.owner, "GET", "/user/applications/oauth2")
        return [each for each in listed if each["name"] == "Rulekeeper"]

    command = ("install", org.name, "--oauth", "--dry-run")
    printed = await bot.command(*command, owner_token=usual.token)
    assert (printed.code, "cannot set up the OAuth application" in printed.out) == (0, True)
    steps = await offer(usual)
    assert f"/org/{org.name}/settings/applications" in steps
    assert (await offer(wider, dry_run=True)).startswith("would  Save")
    assert await applications() == []

    created = await offer(wider)
    (application,) = await applications()
    assert f"RULEKEEPER_OAUTH_CLIENT_ID={application['client_id']} " in created
    assert not application["confidential_client"]
    callbacks = [CLAUDE_CALLBACK, *re.findall(r"http://127\.0\.0\.1/callback/\S+", steps)]
    assert (application["redirect_uris"], len(callbacks)) == (callbacks, 2)

    await org.repo("api")
    bot.services.settings.oauth_client_id = application["client_id"]
    assert "with 1 new redirect URI." in await offer(wider)
    assert await offer(wider) == "ok     The OAuth application Rulekeeper knows every repository."
    assert [len(each["redirect_uris"]) for each in await applications()] == [3]
