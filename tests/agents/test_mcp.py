"""The official MCP client against a running bot."""

import asyncio
import json
import logging
import re
from contextlib import asynccontextmanager

import httpx2
import jsonschema
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from bot.rules.layout import NUMBERED_FILE
from bot.web.bodies import MAX_BODY_BYTES
from bot.web.calls import REPO
from tests.support.waiting import eventually

TOOLS = {
    *("get_team_rules", "get_brief", "check_triggers"),
    *("record_observation", "list_learned_rules", "report_findings"),
    *("list_remarks", "suggest_rule", "review_diff"),
}
LESSON = "Always release the pooled connection before retrying a timed out query."


@asynccontextmanager
async def connected(bot, who, mode="auto", path="/mcp", **headers):
    headers |= {"Authorization": f"Bearer {who.token}"} if who else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(bot.url + path, http_client=http), mode=mode) as client,
    ):
        yield client


async def call(client, tool, repo, **fields):
    result = await client.call_tool(tool, {"org": repo.owner, "repo": repo.name, **fields})
    answer = json.loads(result.content[0].text)
    assert result.is_error == ("error" in answer)
    assert result.is_error or result.structured_content == answer
    return answer


async def test_two_callers_at_once_get_from_every_tool_what_http_gives_them(bot, org, people):
    rules, repo = await org.repo(".rules"), await org.repo("web", private=False)
    shared = {"RULES.md": "## Secret\nFor members.", "rulekeeper.toml": "model = true"}
    await bot.pushed(await rules.commit(shared))
    files = {NUMBERED_FILE: "## R1: Use ApiError\npaths: src/**\nAlways.", "src/pool.py": "a = 1\n"}
    await bot.pushed(await repo.commit(files))
    pull = (await repo.open_pull({"src/pool.py": "a = 2\n"}))["number"]
    document = (await bot.http("GET", "/openapi.json")).json

    async def use_every_tool(who, mode):
        async with connected(bot, who, mode) as client:
            answers = {}

            async def both(tool, method, route, over_http=None, **fields):
                answers[tool] = await call(client, tool, repo, **fields)
                sent = {"params" if method == "GET" else "json": fields | (over_http or {})}
                reply = await bot.http(
                    method, bot.route(repo, route.format(pull=pull)), who, **sent
                )
                described = document["paths"][f"{REPO}/{route}"][method.lower()]
                assert described["operationId"] == tool
                content = described["responses"][
                    str(reply.status) if reply.status < 300 else "default"
                ]["content"]
                schema = content["application/json"]["schema"]
                jsonschema.validate(reply.json, schema | {"components": document["components"]})
                assert answers[tool] == reply.json

            assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
            await both("get_team_rules", "GET", "team-rules")
            await both("get_brief", "GET", "brief", stage="review", pull=pull)
            check = {"session": "mcp", "text": "too trivial"}
            await both("check_triggers", "POST", "triggers/check", {"session": "http"}, **check)
            await both("review_diff", "POST", "review", diff="--- a\n+++ a\n@@ -0,0 +1 @@\n+x\n")
            observation = {"session": "0", "kind": "insight", "text": LESSON, "path": "src/pool.py"}
            await both("record_observation", "POST", "observations", **observation)
            await both("list_learned_rules", "GET", "learned-rules")
            await both("list_remarks", "GET", "remarks")
            findings = [{"path": "src/pool.py", "line": 1, "text": "Bare.", "rule": "R1"}]
            await both(
                "report_findings", "POST", "pulls/{pull}/findings", pull=pull, findings=findings
            )
            return answers

    member, outsider = await asyncio.gather(
        use_every_tool(people.dev, "auto"), use_every_tool(people.outsider, "legacy")
    )

    assert member["get_brief"]["rules"] == ["R1", "secret"]
    assert member["report_findings"]["findings"][0]["rule"] == "R1"
    assert not {tool: answer for tool, answer in member.items() if "error" in answer}
    assert outsider["get_brief"]["rules"] == ["R1"]
    assert "Secret" not in json.dumps(outsider)
    for tool in ("record_observation", "list_learned_rules", "list_remarks", "report_findings"):
        assert outsider[tool]["error"] == "forbidden"

    # Four sessions make a learned rule, which reaches only who may see it and where it matters.
    async with connected(bot, people.dev) as client:
        observation = {"kind": "insight", "text": LESSON, "path": "src/pool.py"}
        for session in "12":
            await call(client, "record_observation", repo, session=session, **observation)
        listed = await eventually(
            lambda: call(client, "list_learned_rules", repo), accept=lambda reply: reply["rules"]
        )
        assert [rule["status"] for rule in listed["rules"]] == ["pending"]
        early = await call(client, "get_brief", repo, stage="review", path="src/pool.py")
        assert early["learned"] == []
        await call(client, "record_observation", repo, session="3", **observation)
        brief = await eventually(
            lambda: call(client, "get_brief", repo, stage="review", path="src/pool.py", ref=None),
            accept=lambda brief: brief["learned"],
        )
        assert "## Project Rules\n" in brief["text"]
        assert "pooled connection" in brief["text"]
        for elsewhere in ({"path": ["README.md"]}, {"path": ["src/pool.py"], "branch": "other"}):
            assert not (await call(client, "get_brief", repo, stage="plan", **elsewhere))["learned"]
        full_name = {"stage": "plan", "path": "src/pool.py", "branch": "refs/heads/main"}
        assert (await call(client, "get_brief", repo, **full_name))["learned"] == brief["learned"]
        block = (await call(client, "get_team_rules", repo, format="agents-md"))["block"]
    over_http = await bot.get(repo, "team-rules?format=agents-md", people.dev)
    assert block == over_http.text
    assert f"digest: {over_http.headers['X-Fremforge-Rules-Digest']}" in block
    theirs = await bot.get(repo, "brief?stage=review&path=src/pool.py", people.outsider)
    assert theirs.json["learned"] == []
    edit = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/web", "tool_name": "Edit"}
    edit["tool_input"] = {"file_path": "/web/src/pool.py"}
    assert "pooled connection" in (await bot.post(repo, "hooks/claude-code", people.dev, edit)).text
    assert (await bot.post(repo, "hooks/claude-code", people.dev, edit)).json == {}


async def test_errors_are_plain_and_nothing_sent_is_logged(start_bot, org, people, capfd, caplog):
    bot = await start_bot(public_url="https://rules.example.com/bot")
    repo = await org.repo("web", private=False)
    caplog.set_level(logging.DEBUG)

    async with connected(bot, None, Host="rules.example.com") as client:
        for tool in (await client.list_tools()).tools:
            assert 100 < len(tool.description) < 2000
            assert tool.input_schema["required"][:2] == ["org", "repo"]
            assert tool.output_schema["properties"]
        assert (await call(client, "get_team_rules", repo))["rules"] == []
        check = await call(client, "check_triggers", repo, session="s", text="a private thought")
        assert check["error"] == "unauthorized"
        assert (await call(client, "get_brief", repo, stage=7))["error"] == "bad_request"
        assert (await call(client, "get_rules", repo))["error"] == "not_found"
        fault = bot.proxy.fail("GET /repos", 500)
        assert await call(client, "get_team_rules", repo) == {
            "error": "unavailable",
            "message": "The forge cannot be asked right now. Try again.",
        }
        fault.times = 0

    async def post(message, **headers):
        headers |= {"Accept": "application/json, text/event-stream"}
        return await bot.http("POST", "/mcp", json={"jsonrpc": "2.0", **message}, headers=headers)

    listing = {"id": 1, "method": "tools/list"}
    assert (await post(listing, Host="upstream:8080")).status == 200
    assert (await post(listing, Origin="https://rules.example.com")).status == 200
    assert (await post(listing, Origin="https://elsewhere.example")).status == 403
    await post({"method": "a private thought"})
    await post({"id": 2, "method": "tools/call", "params": {"name": ["a private thought"]}})
    assert "private thought" not in "".join(capfd.readouterr()) + caplog.text

    # The one method that would stream ends at once.
    method, version = "subscriptions/listen", "2026-07-28"
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    params = {
        "notifications": {"toolsListChanged": True},
        "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()},
    }
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    listening = await post({"id": 3, "method": method, "params": params}, **headers)
    assert listening.json["error"]["message"] == "Method not found"
    assert (await post({"padding": "x" * MAX_BODY_BYTES})).json["error"] == "too_large"

    # The mount takes its own path and no other.
    for method, path, code in [
        ("GET", "/mcp", "method_not_allowed"),
        ("POST", "/mcp/more", "not_found"),
        ("GET", "/webhook", "method_not_allowed"),
    ]:
        assert (await bot.http(method, path)).json["error"] == code

    document = await bot.http("GET", "/openapi.json")
    assert document.json["servers"] == [{"url": "https://rules.example.com/bot"}]
    referred = set(re.findall(r'"\$ref": "#/components/schemas/([^"]+)"', document.text))
    assert referred <= set(document.json["components"]["schemas"])
    assert "$defs" not in document.text
    findings = document.json["paths"][f"{REPO}/pulls/{{pull}}/findings"]["post"]
    assert [parameter["name"] for parameter in findings["parameters"]] == ["org", "repo", "pull"]
