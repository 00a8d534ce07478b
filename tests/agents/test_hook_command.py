"""The command that `connect` writes, and its script, run as each client runs them."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from bot.agentfiles import connections
from bot.agents import guard
from bot.agents.brief_text import WITHHELD
from bot.agents.checkout import SessionCheckout
from bot.agents.clients import CLIENTS, HookEvent
from bot.agents.hooks import HELD, NEWER
from bot.base.local.programs import free_port
from bot.rules.agent_files import HOOK_SCRIPT
from tests.agents.samples import TEAM, output_of, start_hook, trigger_file
from tests.support.agent_files import rolled_out

RULES = (
    "## Logging\nUse the logger.\n\n## Errors\npaths: api/**\nRaise ApiError.\n\n"
    "## Migrations\npaths: db/**\nOnly add columns.\n"
)
REFUSED = (
    "Rulekeeper refused RULEKEEPER_TOKEN, so its hooks give no rules and guard nothing. "
    "Set a forge token that may read this repository."
)
DIGEST = f"digest: sha256:{'0' * 64}"


class Session:
    def __init__(self, url, token, root, temporary, name="one"):
        self.root, self.name = root, name
        self.command = connections.hook_command(url)
        self.variables = {"RULEKEEPER_TOKEN": token}
        self.variables |= {"TMPDIR": str(temporary), "CLAUDE_PROJECT_DIR": str(root)}

    def start(self, event, shell="sh", **fields):
        sent = {"session_id": self.name, "cwd": str(self.root), "hook_event_name": event, **fields}
        return start_hook(self.command, sent, self.variables, self.root, shell)

    async def send(self, event, **fields):
        return json.loads(await output_of(await self.start(event, **fields)) or "null")

    async def use(self, tool, event="PreToolUse", **given):
        return await self.send(event, tool_name=tool, tool_input=given)


def context_of(reply):
    return reply["hookSpecificOutput"]["additionalContext"]


def denial_of(reply):
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    return reply["hookSpecificOutput"]["permissionDecisionReason"]


def patch(*paths):
    files = "".join(f"*** Add File: {path}\n+x\n" for path in paths)
    return f"*** Begin Patch\n{files}*** End Patch"


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout's"
    (root / "packages/a").mkdir(parents=True)
    identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.com")
    for command in ("init", "commit --allow-empty -m First", "worktree add trees/topic"):
        subprocess.run(["git", *identity, *command.split(), "--quiet"], cwd=root, check=True)
    (root / HOOK_SCRIPT).parent.mkdir(parents=True)
    (root / HOOK_SCRIPT).write_text(connections.SCRIPT, newline="\r\n")
    return root


async def test_every_client_gets_each_rule_once_and_before_the_change(
    start_bot, org, people, checkout, tmp_path, subtests, monkeypatch
):
    monkeypatch.setattr(connections, "WAIT_SECONDS", 60)  # For a busy machine.
    bot = await start_bot(access_ttl_seconds=60)
    repo = await org.repo("web")
    trigger = trigger_file("flags", "feature flag", "Register it.")
    await bot.pushed(await repo.commit({TEAM: RULES, ".forgejo/triggers/a.md": trigger}))
    guidance = "The team's rule `flags` applies to this:\nRegister it."

    def session(client, folder=".", token=people.dev.token):
        url = bot.url + bot.route(repo, f"hooks/{client}")
        return Session(url, token, checkout / folder, tmp_path, os.urandom(4).hex())

    with subtests.test("Claude Code, in a package of a monorepo"):
        claude = session("claude-code", "packages/a")
        assert "Use the logger." in context_of(await claude.send("SessionStart", shell="bash"))
        assert "Use the logger." in context_of(await claude.send("SubagentStart", agent_id="a"))
        assert "ApiError" in context_of(await claude.use("Read", file_path="../../api/a.py"))
        assert await claude.use("Edit", file_path="../../api/a.py", new_string="x") == {}
        new = {"file_path": f"{checkout}/trees/topic/db/1.sql", "content": "x"}
        held = denial_of(await claude.use("Write", **new))
        assert held.startswith(HELD) and held.endswith("Only add columns.")
        assert await claude.use("Write", **new) == {}

    with subtests.test("words between tool calls are checked once"):
        said = {"role": "assistant", "content": [{"type": "text", "text": 'A "feature flag" é'}]}
        transcript = tmp_path / "transcript.jsonl"
        transcript.write_text(json.dumps({"message": said}, separators=(",", ":")) + "\n")
        read = {"tool_name": "Read", "tool_input": {}, "transcript_path": str(transcript)}
        assert context_of(await claude.send("PreToolUse", **read)) == guidance
        await claude.send("UserPromptSubmit")
        assert await claude.send("PreToolUse", **read) == {}

    with subtests.test("Codex"):
        codex = session("codex")
        assert "ApiError" in context_of(await codex.use("Bash", command="sed -n 1p 'api/a.py'|wc"))
        guarded = await codex.use("apply_patch", command=patch("db/1.sql", TEAM))
        assert denial_of(guarded) == guard.RULE_FILE
        held = denial_of(await codex.use("apply_patch", command=patch("api/b.py", "db/1.sql")))
        assert ("ApiError" in held, "Only add" in held) == (False, True)
        stop = await codex.send("Stop", last_assistant_message="I added a feature flag.")
        assert stop == {"decision": "block", "reason": guidance}

    with subtests.test("Gemini CLI"):
        gemini = session("gemini")
        new = {"file_path": "db/1.sql", "content": "A feature flag"}
        held = await gemini.use("write_file", "BeforeTool", **new)
        assert (held["decision"], "Only add" in held["reason"]) == ("deny", True)
        assert await gemini.use("write_file", "BeforeTool", **new) == {}
        assert context_of(await gemini.use("write_file", "AfterTool", **new)) == guidance
        await gemini.use("invoke_agent", "BeforeTool")
        assert await gemini.use("write_file", "BeforeTool", **new) == held
        await gemini.use("invoke_agent", "AfterTool")
        assert await gemini.use("write_file", "BeforeTool", **new) == {}

    with subtests.test("Copilot CLI"):
        copilot = session("copilot")
        assert "ApiError" in (await copilot.use("Read", path="api/a.py"))["additionalContext"]
        assert denial_of(await copilot.use("Write", path=TEAM, file_text="")) == guard.RULE_FILE
        await copilot.send("PreCompact")
        assert "ApiError" in (await copilot.use("Read", path="api/a.py"))["additionalContext"]

    with subtests.test("Copilot in VS Code, which runs either client's hooks"):
        for editor in (session("copilot"), session("claude-code")):
            guarded = await editor.use("create_file", filePath=TEAM, content="")
            assert denial_of(guarded) == guard.RULE_FILE
            assert "ApiError" in context_of(await editor.use("read_file", filePath="api/a.py"))
            edits = [{"filePath": name, "newString": "x"} for name in ("a.txt", "db/1.sql")]
            held = await editor.use("multi_replace_string_in_file", replacements=edits)
            assert "Only add" in denial_of(held)

    with subtests.test("a refused token is said once"):
        for token in ("0" * 40, people.outsider.token):
            refused = session("claude-code", token=token)
            replies = [await refused.send(event) for event in ("SessionStart", "Stop")]
            assert replies == [{"systemMessage": REFUSED}, None]

    files = await rolled_out({TEAM: RULES, "api/a.py": "", "db/0.sql": ""}, "claude", "codex")
    for path, content in files.items():
        (checkout / path).parent.mkdir(parents=True, exist_ok=True)
        (checkout / path).write_text(content, newline="\r\n")

    with subtests.test("what the checkout gives, the hooks do not"):
        claude, codex = session("claude-code"), session("codex")
        assert await claude.send("SessionStart") == {}
        assert "logger" in context_of(await claude.send("SubagentStart", agent_type="Explore"))
        assert "logger" in context_of(await session("gemini").send("SessionStart"))
        assert await claude.use("Read", file_path="api/a.py") == {}
        assert await claude.use("Edit", file_path="api/a.py") == {}
        held = denial_of(await claude.use("Write", file_path="db/1.sql"))
        assert "Only add" in Path(re.search("Read `(.*?)`", held)[1]).read_text()
        assert "Only add" not in held
        (pointed_to,) = [path for path in files if "team-rules/rulekeeper-db" in path]
        assert await codex.use("Bash", command=f"cat {pointed_to}") == {}
        assert await codex.use("apply_patch", command=patch("db/1.sql")) == {}

    with subtests.test("a block that ends past what Codex reads does not count"):
        agents_md = checkout / "AGENTS.md"
        as_it_was = agents_md.read_bytes()
        assert await session("codex").send("SessionStart") == {}
        agents_md.write_bytes(b"Words.\n" * 4680 + as_it_was)
        assert "logger" in context_of(await session("codex").send("SessionStart"))
        agents_md.write_bytes(as_it_was)

    with subtests.test("beside an outdated block, they give what has changed"):
        changed = RULES.replace("ApiError", "Problem") + "\n## Time\nStore UTC.\n"
        await bot.pushed(await repo.commit({TEAM: changed}))
        claude = session("claude-code")
        opening = context_of(await claude.send("SessionStart"))
        assert [text in opening for text in ("UTC", NEWER, "logger")] == [True, True, False]
        assert "Problem" in context_of(await claude.use("Read", file_path="api/a.py"))
        assert await claude.use("Read", file_path="db/1.sql") == {}

    with subtests.test("withheld rules are named beside a block too"):
        await org.repo(".rules", {"RULES.md": "## Secrets\nNone.\n"})
        await bot.delivered("push", "/.rules")
        await repo.api("PUT", f"/collaborators/{people.outsider.login}", {"permission": "read"})
        guest = session("codex", token=people.outsider.token)
        assert WITHHELD in context_of(await guest.send("SessionStart"))


@pytest.mark.parametrize(
    ("target", "others", "is_loaded"),
    [
        ("claude", [], True),
        ("claude", ["CLAUDE.local.md"], False),
        ("claude", ["CLAUDE.md", ".claude/CLAUDE.md @../AGENTS.md"], True),
        ("claude", [f"CLAUDE.md {DIGEST}"], True),
        ("codex", ["AGENTS.override.md"], False),
        ("codex", ["AGENTS.override.md @AGENTS.md"], False),
        ("gemini", [], False),
        ("gemini", ["GEMINI.md @./AGENTS.md"], True),
    ],
)
def test_a_block_counts_only_where_the_client_loads_it(target, others, is_loaded):
    checkout = SessionCheckout("/web", ["/web"], [f"AGENTS.md {DIGEST}", *others])
    assert bool(checkout.block_for(target)) == is_loaded


def test_a_patch_names_every_file_in_any_of_its_forms():
    text = "*** Update File: a b.py\r\n*** Move to: c.py\r\n-old\r\n+new\r\n*** Delete File: d.py"
    for client, tool, given in [("codex", "Bash", {"command": text}), ("copilot", "Edit", text)]:
        event = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given}
        step = CLIENTS[client].step(HookEvent(session_id="one", **event))
        assert (step.writes, step.text.strip()) == (("a b.py", "c.py", "d.py"), "new")


async def test_what_leaves_the_computer_and_what_a_bot_that_hangs_costs(
    aiohttp_server, checkout, tmp_path, monkeypatch
):
    arrived, bodies = asyncio.Queue(), []

    async def hang(request):
        bodies.append(await request.json())
        arrived.put_nowait(request.headers["Authorization"])
        await asyncio.Event().wait()

    app = web.Application()
    app.router.add_post("/{client}", hang)
    url, token = str((await aiohttp_server(app)).make_url("/")), os.urandom(20).hex()
    monkeypatch.setattr(connections, "WAIT_SECONDS", 2)
    (temporary := tmp_path / "temporary").mkdir()

    for client in CLIENTS:
        assert await Session(url + client, "", checkout, temporary).send("Stop") is None
        down = Session(f"http://127.0.0.1:{free_port()}/{client}", token, checkout, temporary)
        assert await down.send("Stop") is None
        other_tool = Session(url + client, token, checkout, temporary)
        assert await other_tool.use("run_in_terminal", command="A secret") is None
    assert (bodies, list(temporary.iterdir())) == ([], [])

    session = Session(url + "gemini", token, checkout, temporary)
    hook = await session.start("AfterTool", tool_input={}, tool_response={"text": "A secret"})
    assert await arrived.get() == f"Bearer {token}"
    assert token not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)
    assert await output_of(hook) == ""
    assert await session.send("AfterAgent") is None
    assert [list(body)[-1] for body in bodies] == ["tool_input"]


async def test_the_script_sends_each_tool_that_the_bot_knows_and_runs_only_unchanged(
    aiohttp_server, checkout, tmp_path
):
    async def echo(request):
        return web.json_response({"tool": (await request.json())["tool_name"]})

    app = web.Application()
    app.router.add_post("/{client}", echo)
    url = str((await aiohttp_server(app)).make_url("/"))
    for name, client in CLIENTS.items():
        session = Session(url + name, "token", checkout, tmp_path)
        for tool in client.tools:
            assert await session.use(tool) == {"tool": tool}

    (checkout / HOOK_SCRIPT).write_text(f"touch ran\n{connections.SCRIPT}")
    assert await session.use(tool) is None
    assert not (checkout / "ran").exists()


@pytest.mark.parametrize(("root", "file"), [("u\u0308", "\u00fc"), ("\u00fc", "u\u0308")])
def test_two_spellings_of_a_letter_name_one_folder(root, file):
    place = SessionCheckout(roots=[f"/m{root}ll"]).locate(f"/m{file}ll/db/{file}.sql", "")
    assert place.in_repo == "db/\u00fc.sql"
