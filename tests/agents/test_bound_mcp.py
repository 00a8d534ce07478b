"""The MCP server that is bound to one repository, and what both servers forgive."""

import json
import re

import pytest

from bot.access.callers import Refusal
from bot.agents.pages import PAGE_BYTES, page_of
from tests.agents.test_mcp import TOOLS, connected
from tests.support.people import Account

OWN = ".forgejo/RULES.md"
FOUR_RULES = (
    "## Review\nGet two approvals.\n\n## Logs\nLog as JSON.\n\n## Time\nStore UTC.\n\n"
    "## Migrations\npaths: db/**\nOnly add columns.\n"
)
LISTING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.structured_content is None
    return result.content[0].text


async def test_the_bound_server_needs_no_arguments_and_answers_in_pages(bot, org, people):
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: FOUR_RULES}))
    async with connected(bot, people.dev, path=bot.route(web, "mcp")) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == TOOLS
        assert not [t for t in tools if {"org", "repo"} & t.input_schema["properties"].keys()]

        assert await text_of(client, "get_team_rules") == (
            "# Repository rules (approved by the maintainers of this repository)\n\n"
            "## Review (id: review)\nGet two approvals.\n\n## Logs (id: logs)\nLog as JSON.\n\n"
            "## Time (id: time)\nStore UTC.\n\n"
            "## Migrations (id: migrations)\nApplies to: db/**\nOnly add columns."
        )
        assert "Only add" not in await text_of(client, "get_brief")
        assert "Only add" in await text_of(client, "get_brief", path="db/1.sql")
        assert await text_of(client, "check_triggers", session="s", text="Fine.") == "No guidance."
        elsewhere = await text_of(client, "get_team_rules", repo="other")
        assert f"answers for {web.full_name} alone" in elsewhere

        many = "".join(f"## Rule {n}\n{'word ' * 55}end{n}.\n\n" for n in range(150))
        await bot.pushed(await web.commit({OWN: many}))
        pages = [await text_of(client, "get_team_rules")]
        while more := re.search(
            r"There is more: call get_team_rules again with page=(\d+)", pages[-1]
        ):
            pages.append(await text_of(client, "get_team_rules", page=int(more[1])))
        assert re.findall(r"end(\d+)\.", "".join(pages)) == [str(n) for n in range(150)]
        assert pages[-1].endswith("[Page 4 of 4. This is the last.]")
        assert all(page.startswith("## Rule") for page in pages[1:])


@pytest.mark.parametrize("text", ["語" * 20_000, "a\n" * 20_000, "word " * 9000, "😀" * 9000])
def test_a_text_without_rules_to_cut_at_still_fits_its_pages(text):
    pages = []
    with pytest.raises(Refusal, match="this reply has"):
        while True:
            pages.append(page_of(text, len(pages) + 1, "tool").rpartition("\n\n[Page")[0])
    assert "".join("".join(pages).split()) == "".join(text.split())
    assert all(len(page.encode()) <= PAGE_BYTES and page.count("\n") < 2000 for page in pages)


async def test_login_is_asked_for_only_where_an_anonymous_caller_cannot_read(
    start_bot, org, people
):
    bot = await start_bot(public_url="https://rules.example.com/bot")
    public, private = await org.repo("public", private=False), await org.repo("private")
    await bot.delivered("repository", count=2)

    async def listing(route, by=None, **headers):
        return await bot.http("POST", route, by, headers, json=LISTING)

    assert (await listing(bot.route(public, "mcp"))).status == 200
    unset = await listing(bot.route(public, "mcp"), Authorization="Bearer ${RULEKEEPER_TOKEN}")
    assert unset.status == 200
    assert (await listing(bot.route(private, "mcp"), people.dev)).status == 200
    assert (await listing(bot.route(private, "mcp"), people.outsider)).status == 404
    expired = await listing(bot.route(public, "mcp"), Account("nobody", "0" * 40))
    assert (expired.status, "invalid_token" in expired.headers["WWW-Authenticate"]) == (401, True)

    bodies = set()
    for name in ("private", "missing"):
        route = f"/api/v1/orgs/{org.name}/repos/{name}/mcp"
        metadata = f"/.well-known/oauth-protected-resource{route}"
        refused = await listing(route)
        bodies.add((refused.status, refused.text))
        challenge = f'Bearer resource_metadata="https://rules.example.com/bot{metadata}"'
        assert refused.headers["WWW-Authenticate"] == challenge
        assert (await bot.http("GET", metadata)).json == {
            "resource": f"https://rules.example.com/bot{route}",
            "authorization_servers": [bot.variables["forge_url"]],
            "scopes_supported": ["read:repository"],
            "bearer_methods_supported": ["header"],
        }
    assert [status for status, _ in bodies] == [401]


async def test_what_models_and_gateways_do_to_a_call_is_forgiven(start_bot, org, people):
    bot = await start_bot(access_ttl_seconds=60)
    web = await org.repo("web")
    await bot.pushed(await web.commit({OWN: FOUR_RULES}))
    token, named = people.dev.token, {"org": org.name, "repo": "web"}

    async def rules(arguments, path="/mcp", meta=None, **headers):
        params = {"name": "get_brief", "arguments": {"stage": "review"} | arguments}
        message = LISTING | {"method": "tools/call", "params": params | (meta or {})}
        headers = {"Authorization": f"Bearer {token}"} | headers
        skipped = ["Accept", "Content-Type"]
        reply = await bot.http(
            "POST", path, headers=headers, data=json.dumps(message), skip_auto_headers=skipped
        )
        answer = json.loads(reply.json["result"]["content"][0]["text"])
        return answer.get("error") or answer["rules"]

    general = ["review", "logs", "time"]
    for spelling in (
        {"org": org.name, "repo": "web.git"},
        {"org": org.name, "repo": web.full_name},
        {"repo": web.full_name},
        {"org": org.name, "repo": f"git@forge.example:{web.full_name}.git"},
        {"repo": f"https://forge.example/sub/{web.full_name}/"},
    ):
        assert await rules(spelling) == general, spelling
    assert await rules({"repo": "web"}) == "bad_request"

    for path in ('["db/1.sql"]', "['a.py', 'db/1.sql']", "a.py, db/1.sql", "a.py\ndb/1.sql"):
        assert await rules(named | {"path": path}) == ["migrations", *general], path
    assert await rules(named | {"path": "[id].tsx"}) == general
    assert await rules(named | {"path": '["db/1.sql"'}) == "bad_request"

    for path in ("/mcp/", "//mcp", "/mcp//", "/mcp?tenant=a"):
        assert await rules(named, path) == general, path
    for header in (token, f"bearer Bearer {token}", f"token  {token}"):
        assert await rules(named, Authorization=header) == general
    assert (
        await rules(named, Accept="text/event-stream", **{"Content-Type": "text/plain"}) == general
    )
    stated = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in stated.items()}}
    assert await rules(named, meta=meta, **{"MCP-Protocol-Version": "2026-07-28"}) == general
    assert await rules(named, meta=meta) == general
