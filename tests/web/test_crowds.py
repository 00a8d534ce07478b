"""No caller takes the bot from the others."""

import asyncio
import gc
import gzip

from bot.access.callers import REFUSALS_TO_REMEMBER, Grant
from bot.web.bodies import MAX_BODY_BYTES
from tests.support import heavy
from tests.support.people import Account
from tests.support.waiting import eventually

ZIPPED = {"Content-Encoding": "gzip"}


async def test_a_body_is_bounded_before_it_is_validated(bot, org, people):
    web = await org.repo("web", private=False)
    await bot.delivered("repository")
    hook = bot.route(web, "hooks/claude-code")
    many = "The body is over the limit of 10,000 JSON values."
    large = "The body is over the limit of 5,242,880 bytes."
    for path, by, body, headers, answer in [
        (hook, people.dev, heavy.hook_with_edits(500_000), {}, (400, many)),
        (hook, people.dev, gzip.compress(heavy.hook_with_edits(2_000_000)), ZIPPED, (400, many)),
        ("/mcp", None, heavy.tool_call_with_keys(web, 100_000), heavy.MCP_HEADERS, (400, many)),
        (bot.route(web, "observations"), people.dev, b"[" * 100_000, {}, (400, many)),
        (bot.route(web, "triggers/check"), people.dev, b'"a"' * 100_000, {}, (400, many)),
        ("/mcp", None, gzip.compress(b" " * 20 * MAX_BODY_BYTES, 1), ZIPPED, (413, large)),
    ]:
        reply = await bot.http("POST", path, by, headers, data=body)
        assert (reply.status, reply.json["message"]) == answer, path

    # What stands inside a text is no value.
    write = {"file_path": "/web/.forgejo/RULES.md", "content": '{"a": [1, 2]}, \\' * 100_000}
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Write"}
    reply = await bot.post(web, "hooks/claude-code", people.dev, event | {"tool_input": write})
    assert reply.json["hookSpecificOutput"]["permissionDecision"] == "deny"


async def test_strangers_neither_crowd_out_a_caller_nor_leave_work_behind(bot, org, people):
    web = await org.repo("web")
    await bot.delivered("repository")
    await bot.rules(web)
    stuck = bot.proxy.fail("/missing", hold=asyncio.Event())

    async def flood(tokens):
        callers = []
        for n, token in enumerate(tokens):
            _, writer = await asyncio.open_connection("127.0.0.1", bot.variables["port"])
            route = f"/api/v1/orgs/{org.name}/repos/missing{len(bot.proxy.calls)}-{n}/team-rules"
            header = f"Authorization: Bearer {token}\r\n" if token else ""
            writer.write(f"GET {route} HTTP/1.1\r\nHost: bot\r\n{header}\r\n".encode())
            callers.append(writer)
        return callers

    callers = await flood([None] * 100)
    await stuck.reached.wait()
    assert (await bot.get(web, "team-rules", people.reviewer)).status == 200, "a first call"
    callers += await flood([f"made-up-{n}" for n in range(100)])
    assert (await bot.get(web, "team-rules", people.dev)).status == 200, "a known token"

    for caller in callers:
        caller.transport.abort()
    assert (await bot.get(web, "team-rules", people.owner)).status == 200, "after they hung up"
    stuck.hold.set()
    await bot.rules(web)
    assert len([call for call in bot.proxy.calls if "/missing" in call]) < 100


async def test_a_repeated_refusal_costs_the_forge_nothing_and_a_token_leaves_memory(
    start_bot, forge, org
):
    bot = await start_bot(access_ttl_seconds=1)
    web = await org.repo("web")
    await bot.delivered("repository")
    bot.proxy.calls.clear()
    assert {(await bot.get(web, "team-rules", None)).status for _ in range(20)} == {404}
    assert REFUSALS_TO_REMEMBER <= len(bot.proxy.calls) < 20

    reader = await forge.new_token(forge.people.dev, "read:repository")
    await bot.rules(web, reader)

    def grants():
        gc.collect()
        return sum(type(g) is Grant and g.token == reader.token for g in gc.get_objects())

    await eventually(grants, lambda held: held == 0)


async def test_a_made_up_token_is_never_taken_for_a_caller(bot, org):
    web = await org.repo("web", private=False)
    await bot.delivered("repository")
    sent = {"session": "s", "text": "just in case"}
    for token in ("made up", "made\tup", "a.b.c", "a", "0" * 40, "a,b", '"', "gto_x", "x" * 2000):
        reply = await bot.post(web, "triggers/check", Account("nobody", token), sent)
        assert reply.status == 401, token
    assert await bot.redis.keys("*session*") == []
