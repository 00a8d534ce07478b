"""An organisation of twelve repositories in six languages, made of real agent files.

RULEKEEPER_TEST_DATA names a folder that holds `expected.json` and the files that it lists.
"""

import json
import os
import posixpath
from pathlib import Path

from bot.rules.agent_scopes import read_scope
from bot.rules.text import read_text

HOMES = {
    "agents": "AGENTS.md",
    "claude": "CLAUDE.md",
    "claude-rule": ".claude/rules/",
    "copilot": ".github/copilot-instructions.md",
    "copilot-path": ".github/instructions/",
    "cursor": ".cursor/rules/",
}
# Each repository's language, and the numbers of its files. Some files are in two repositories.
ORGANISATION = {
    "sdk": ("py", [68, 43, 44, 42]),
    "browser": ("py", [28, 43, 44, 42]),
    "llm": ("py", [86, 14, 13, 76]),
    "humanizer": ("cs", [47, 48, 67, 77]),
    "dock": ("cs", [100, 95, 67, 26, 27]),
    "reflector": ("cs", [53, 54, 85, 19, 20, 21]),
    "sync": ("ts", [38, 39, 40, 17, 7, 81]),
    "zcf": ("ts", [96, 97, 98, 99, 38, 40]),
    "mise": ("rs", [55, 56, 57, 18]),
    "cockpit": ("rs", [23, 24, 25, 84]),
    "sqlserver": ("ps1", [32, 33, 34, 35, 36, 37]),
    "beads": ("go", [92, 93, 94, 1]),
}


def samples():
    """Give each agent file by its number, at a path where its agent finds it."""
    data = Path(os.environ["RULEKEEPER_TEST_DATA"])
    listed = json.loads((data / "expected.json").read_text())
    found = {}
    for entry in listed["files"] if isinstance(listed, dict) else listed:
        if home := HOMES.get(entry["kind"]):
            in_place = home in entry["path"]
            path = entry["path"] if in_place else home + posixpath.basename(entry["path"])
            found[int(Path(entry["file"]).name[:3])] = path, (data / entry["file"]).read_bytes()
    return found


def originals():
    """Give each repository's agent files, by path."""
    known = samples()
    return {name: dict(known[n] for n in numbers) for name, (_, numbers) in ORGANISATION.items()}


def file_for(pattern):
    return pattern.replace("**/", "deep/").replace("**", "file.txt").replace("*", "x")


def repositories():
    """Give each repository's files: those for agents, and an empty one for each of their scopes."""
    found = {}
    for name, files in originals().items():
        scopes = (read_scope(path, read_text(data)).paths for path, data in files.items())
        code = [f"main.{ORGANISATION[name][0]}", *(file_for(p) for s in scopes for p in s)]
        found[name] = dict.fromkeys(code, b"") | files
    return found
