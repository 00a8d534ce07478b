"""`mcp login` at the real forge, with the application and the settings that the bot made."""

import asyncio
import re
import urllib.request
from urllib.parse import urlencode

import pytest

from bot.base.settings import OWNER_SCOPES
from bot.installing.login import offer_login
from bot.installing.report import Report
from tests.clients.agents import Claude, Codex
from tests.clients.sessions import connected
from tests.support.waiting import eventually

_ASKED = re.compile(r"(http://[!-~]+/login/oauth/authorize[!-~]+)[^!-~]")


def grant_in_a_browser(forge, login, address):
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

    def submit(page, path, **fields):
        with browser.open(page) as opened:
            form = opened.read().decode()
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
        browser.open(forge.url + path, urlencode(hidden | fields).encode()).close()

    submit(f"{forge.url}/user/login", "/user/login", user_name=login, password=forge.password)
    submit(address, "/login/oauth/grant", granted="true")


async def log_in(agent, forge):
    async with agent.in_a_terminal("mcp", "login", "rulekeeper", "--no-browser") as (login, screen):
        address = _ASKED.search(await eventually(screen, _ASKED.search))[1]
        await asyncio.to_thread(grant_in_a_browser, forge, forge.people.dev.login, address)
        assert await asyncio.wait_for(login.wait(), 60) == 0, screen()


@pytest.mark.parametrize("client", [Claude, Codex], ids=lambda client: client.target)
async def test_a_login_reaches_private_rules(start_bot, forge, people, client, agent_in, check):
    bot = await start_bot(forge_public_url=forge.url)  # The bot itself goes through a proxy.
    token = await forge.new_token(people.owner, *OWNER_SCOPES, "write:user")

    async def install():
        owner = bot.services.forge.acting_as(token.token)
        report = Report()
        await offer_login(bot.services, owner, bot.org.name, report, dry_run=False)
        return str(report)

    client_id = re.search(r"RULEKEEPER_OAUTH_CLIENT_ID=([\w-]+)", await install())[1]
    bot.services.settings.oauth_client_id = client_id  # As a restart with that setting would.
    _, checkout = await connected(bot, [client.target])
    assert (
        "new redirect URI" in await install()
    )  # Codex needs a redirect URI for the new repository.

    ask = agent_in(checkout).ask_the_bot("get_team_rules")
    with check("MCP with a token, where login is offered"):
        assert "HERON" in (await agent_in(checkout).run(ask))[-1]
    agent = agent_in(checkout, None)
    with check("`mcp login` reaches a private repository's rules"):
        assert "HERON" not in (await agent.run(ask))[-1]
        await log_in(agent, forge)
        assert "HERON" in (await agent.run(ask))[-1]
