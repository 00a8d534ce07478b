"""The same checks as a command, a route and a hook."""

import json
import os
import subprocess
from unittest.mock import Mock

from bot.agents.hooks import BREACH
from bot.cli.review import _changed
from tests.review.samples import LOGGER, NAMES, NO_EVAL, OWN
from tests.support.bot import run_command

DIFF = "--- /dev/null\n+++ b/src/a.py\n@@ -0,0 +1,2 @@\n+thing = 1\n+print(thing)\n"


def git(folder, *arguments):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


async def review(folder, *arguments, **variables):
    done = await run_command("review", "--json", *arguments, cwd=folder, **variables)
    found = map(json.loads, done.out.splitlines())
    return done.code, [(f["rule"], f["path"], f["line"], f["by"]) for f in found]


async def test_the_command_in_a_checkout(tmp_path, model):
    git(tmp_path, "init", "--initial-branch=main")
    write(tmp_path, {OWN: LOGGER, "AGENTS.md": NAMES, "src/old.py": "print(0)\n"})
    write(tmp_path, {"long.txt": "near\n" * 20 + "old\n" + "near\n" * 20})
    write(tmp_path, {"src/\udcff.py": "print(0)\n"})  # A name that is not UTF-8.
    found = [("use-the-logger", f"src/{name}.py", 1, "check") for name in ("old", "\ufffd")]
    assert await review(tmp_path) == (1, found)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Start")
    git(tmp_path, "checkout", "-b", "topic")
    write(tmp_path, {"src/a.py": "thing = 1\nprint(thing)\n"})
    assert await review(tmp_path, "--staged") == (0, [])
    write(tmp_path, {"tool.py": "x = 1\nprint(x)\n"})
    (tmp_path / "src/b.py").symlink_to("../tool.py")
    assert ("use-the-logger", "src/b.py", 2, "check") in (await review(tmp_path))[1]
    (tmp_path / "src/b.py").unlink()
    git(tmp_path, "add", ".")
    check = ("use-the-logger", "src/a.py", 2, "check")
    assert await review(tmp_path / "src", "--staged") == (1, [check])

    write(tmp_path, {OWN: "## None\nforbid: (\n", ".gitattributes": "* binary\n"})
    git(tmp_path, "commit", "-am", "Drop the rule")
    assert await review(tmp_path) == (2, [])
    write(tmp_path, {"long.txt": "near\n" * 20 + "new\n" + "near\n" * 20})
    code, found = await review(tmp_path, "--base", "main", **model.settings)
    assert [prompt.count("  near") for _, prompt in model.asked] == [2 * 5]
    by_model = [("AGENTS.md#names", "src/a.py", line, "model") for line in (1, 2)]
    assert (code, found) == (1, [*by_model, check])
    assert await review(tmp_path, "--base", "nowhere") == (2, [])
    assert await review(tmp_path, "--base", "main...HEAD") == (2, [])


async def test_the_organisations_checks_reach_route_command_and_hook(bot, org, people, model):
    shared = await org.repo(".rules", {"RULES.md": f"{LOGGER}\n{NAMES}"})
    repo = await org.repo("web")
    await bot.pushed(await repo.commit({OWN: NO_EVAL}))
    await bot.delivered("push", f'"full_name": "{shared.full_name}"')

    text = (
        "Never call print(), but log.\n\nThe line matches `\\bprint\\(`, which this rule forbids."
    )
    place = {"rule": "use-the-logger", "title": "Use the logger", "path": "src/a.py", "line": 2}
    reply = await bot.post(repo, "review", people.dev, {"diff": DIFF})
    assert reply.json == {"findings": [place | {"text": text, "by": "check"}]}
    assert (await bot.post(repo, "review", people.dev, {"diff": "print(1)"})).status == 400

    folder = bot.forge.scratch / "checkout"
    write(folder, {"change.diff": DIFF, "RULES.md": "Does not make this the .rules repository."})
    git(folder, "init")
    git(folder, "remote", "add", "origin", f"git@forge.example:{repo.full_name}.git")
    variables = {"public_url": bot.url, "token": people.dev.token, **model.settings}
    check = ("use-the-logger", "src/a.py", 2, "check")
    assert await review(folder, "--diff", "change.diff", **variables) == (1, [check])
    assert model.asked == []
    settings = 'model = true\nlocked = ["Use the logger"]\n'
    added = {"rulekeeper.toml": settings, "rules/bad.md": "## Bad\nforbid: (\nNo.\n"}
    await bot.pushed(await shared.commit(added))
    write(folder, {OWN: "## Use the logger\nPrint away.\n"})
    done = await run_command("review", "--json", "--diff", "change.diff", cwd=folder, **variables)
    assert len(done.out.splitlines()) == 3
    assert "The checks in rules/bad.md of .rules cannot run" in done.text

    async def denial(client, tool, given):
        event = {"session_id": client, "cwd": "/w", "hook_event_name": "PreToolUse"}
        body = event | {"tool_name": tool, "tool_input": given}
        output = (await bot.post(repo, f"hooks/{client}", people.dev, body)).json
        return output.get("hookSpecificOutput", {}).get("permissionDecisionReason", "")

    edit = {"file_path": "/w/a.py", "old_string": "eval(a)\nb", "new_string": "eval(a)\nc"}
    assert await denial("claude-code", "Edit", edit) == ""
    edit["new_string"] += "\neval(\n  d)"
    assert (await denial("claude-code", "Edit", edit)).startswith(f"{BREACH}\n\nNo eval, in a.py:")
    assert await denial("claude-code", "Edit", edit) == ""
    patch = "*** Add File: b.py\n+print(1)\n*** Update File: src/c.py\n@@\n-x\n+print(2)\n"
    held = await denial("codex", "apply_patch", {"command": patch})
    assert ("in src/c.py" in held, "in b.py" in held) == (True, False)
    assert await denial("codex", "apply_patch", {"command": patch}) == ""


async def test_a_folder_is_not_listed_again_for_each_changed_file(tmp_path, monkeypatch):
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    write(tmp_path, {f"src/{number}.py": "x = 1\n" for number in range(20)})
    (tmp_path / "link.py").symlink_to("src/1.py")
    scandir = Mock(wraps=os.scandir)
    monkeypatch.setattr(os, "scandir", scandir)

    change = await _changed(tmp_path, "HEAD", staged=False)

    assert (len(change.files), change.texts["link.py"]) == (21, "x = 1\n")
    assert scandir.call_count < 5
