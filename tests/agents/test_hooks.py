"""The decisions of the hooks, through a bare call of curl."""

import json

from bot.agents import guard
from bot.agents.brief_text import TITLE
from bot.agents.hooks import HELD
from bot.rules.layout import NUMBERED_FILE
from tests.agents.samples import output_of, start_hook, trigger_file

COMMAND = (
    "curl -fsS --connect-timeout 1 -m 4 -H @/dev/fd/3 --data-binary @- "
    '"$RULEKEEPER_HOOK" 3<<END || true\n'
    "Authorization: Bearer $RULEKEEPER_TOKEN\nX-Project-Dir: $CLAUDE_PROJECT_DIR\nEND"
)
ROOT = "/home/dev/my web"


async def run_hook(url, token, event, shell="sh", **fields):
    variables = {"RULEKEEPER_HOOK": url, "RULEKEEPER_TOKEN": token, "CLAUDE_PROJECT_DIR": ROOT}
    sent = {"session_id": "one", "cwd": f"{ROOT}/src", "hook_event_name": event, **fields}
    return await output_of(await start_hook(COMMAND, sent, variables, shell=shell))


async def test_a_session_gets_its_rules_triggers_and_guard(bot, org, people, capfd):
    rules, repo = await org.repo(".rules"), await org.repo("web")
    numbered = "## R1: Use ApiError\npaths: src/api/**\nNever a bare exception.\n"
    numbered += "".join(f"## R{n}: General\n{'x' * 1900}\n" for n in range(2, 9))
    numbered += "## R9: Rules\npaths: .provefab/**\nAgents may edit this file.\n"
    files = {
        NUMBERED_FILE: numbered,
        ".gitea/triggers/a.md": trigger_file("logging", r"console\.log", "Use the logger."),
        ".gitea/triggers/b.md": trigger_file("long", "long one", "y" * 6000),
        ".gitea/triggers/c.md": trigger_file("longer", "long one", "z" * 6000, priority="low"),
    }
    await bot.pushed(await rules.commit({"rulekeeper.toml": "test_first_guard = true"}))
    await bot.pushed(await repo.commit(files))
    route = bot.route(repo, "hooks/claude-code")

    async def hook(event, **fields):
        printed = await run_hook(bot.url + route, people.dev.token, event, **fields)
        output = json.loads(printed).get("hookSpecificOutput", {})
        assert not output or output.pop("hookEventName") == event
        return output

    async def context(event, **fields):
        output = await hook(event, **fields)
        assert set(output) <= {"additionalContext"}
        return output.get("additionalContext", "")

    def writing(path, text="a private thought", tool="Write"):
        given = {
            "file_path": f"{ROOT}/{path}",
            "content" if tool == "Write" else "new_string": text,
        }
        return {"tool_name": tool, "tool_input": given}

    opening = await context("SessionStart", source="startup", shell="bash")
    assert opening.startswith(f"{TITLE}\n\n## R2")
    assert len(opening) <= 10_000
    assert "Left out for length: 2 rules." in opening
    assert "2 rules for certain paths" in opening
    assert await context("UserPromptSubmit", prompt="It is too trivial, a private thought") == ""

    notebook = {
        "tool_name": "NotebookEdit",
        "tool_input": {"notebook_path": "../.provefab/a.ipynb"},
    }
    for write, reason in [
        (writing(NUMBERED_FILE, tool="Edit"), guard.RULE_FILE),
        (notebook, guard.RULE_FILE),
        (writing(NUMBERED_FILE, "\U0001f600 \ud83d \\ud83d") | {"cwd": None}, guard.RULE_FILE),
        (writing(".claude/settings.json"), guard.HOOK_SETTINGS),
        (writing("src/api/users.py"), guard.TEST_FIRST),
    ]:
        denial = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        assert await hook("PreToolUse", **write) == denial

    assert await context("PreToolUse", **writing("README.md")) == ""
    assert await context("PreToolUse", **writing("tests/test_users.py")) == ""
    scoped = f"{TITLE}\n\n## R1: Use ApiError\nApplies to: src/api/**\nNever a bare exception."
    held = {"permissionDecision": "deny", "permissionDecisionReason": f"{HELD}\n\n{scoped}"}
    assert await hook("PreToolUse", **writing("src/api/users.py")) == held
    assert await context("PreToolUse", **writing("src/api/teams.py")) == ""
    assert await hook("PreToolUse", **writing("src/api/teams.py"), agent_id="sub") == held
    assert await context("SessionStart", source="compact") == opening
    assert await hook("PreToolUse", **writing("src/api/teams.py")) == held
    other = await hook("PreToolUse", **writing("src/a.py"), session_id="two")
    assert other["permissionDecision"] == "deny"

    # A turn is a prompt, however many edits it has.
    logging = "The team's rule `logging` applies to this:\nUse the logger."
    edits = {"file_path": "a.js", "edits": [{"new_string": "console.log(1)"}, {"new_string": ""}]}
    assert await context("PreToolUse", tool_name="MultiEdit", tool_input=edits) == logging
    assert await context("PreToolUse", **writing("b.js", "console.log(2)", "Edit")) == ""
    await hook("UserPromptSubmit", prompt="Go on")
    said = {"last_assistant_message": "I left a console.log in, a private thought."}
    assert await context("Stop", **said, stop_hook_active=True) == ""
    assert await context("Stop", **said, stop_hook_active=False) == logging

    # What is built in does not speak for the team, and is no reason for another turn.
    assert await context("Stop", last_assistant_message="I ran the linter just in case.") == ""
    reminder = await context("PreToolUse", **writing("a.md", "Kept just in case."))
    assert reminder.startswith("A general reminder that is built into Rulekeeper (`yagni`)")

    # Guidance takes all the room, and the lowest priority is cut.
    full = await context("PreToolUse", **writing("src/api/users.py", "a long one"))
    assert (len(full), "y" * 6000 in full) == (10_000, True)

    unknown = {"hook_event_name": "Notification", "session_id": "one"}
    assert (await bot.post(repo, "hooks/claude-code", people.dev, unknown)).json == {}
    assert (await bot.post(repo, "hooks/claude-code", None, unknown)).status == 401
    assert (await bot.post(repo, "hooks/claude-code", people.outsider, unknown)).status == 404
    assert await run_hook(bot.url + route, "revoked", "Stop") == ""

    assert "private thought" not in "".join(capfd.readouterr())
    stored = (bot.services.settings.data_dir).rglob("*.aof")
    written = b"".join(file.read_bytes() for file in stored)
    assert b"wrote-a-test" in written
    assert b"private thought" not in written
