"""Rules with `paths:` in each agent's own scoped form, with patterns that mean the same there."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from bot.base.fingerprints import fingerprint
from bot.rules.config import Target
from bot.rules.edits import with_checksum

AGENT_NAMES: dict[Target, str] = {
    "claude": "Claude Code",
    "codex": "Codex",
    "copilot": "Copilot",
    "cursor": "Cursor",
    "gemini": "Gemini CLI",
    "opencode": "opencode",
}
PREFIX = "rulekeeper-"
CLAUDE_LOADER = ".claude/rules/rulekeeper.md"  # Holds only an import of AGENTS.md.
NOTICE = "Rulekeeper generates this file"


class Form(NamedTuple):
    folder: str
    extension: str

    def path(self, paths: Sequence[str]) -> str:
        """Name the file for the rules with these patterns. Other rules never change the name."""
        words = "-".join(re.findall(r"[a-z0-9]+", " ".join(paths).lower()))[:32].strip("-")
        name = "-".join(filter(None, [words, fingerprint(sorted(paths))[:6]]))
        return f"{self.folder}/{PREFIX}{name}{self.extension}"


CLAUDE = Form(".claude/rules", ".md")
CURSOR = Form(".cursor/rules", ".mdc")
COPILOT = Form(".github/instructions", ".instructions.md")
POINTED_TO = Form(".agents/team-rules", ".md")  # No agent loads this folder by itself.
FORMS = (CLAUDE, CURSOR, COPILOT, POINTED_TO)
OWN_FORMS: dict[Target, Form] = {"claude": CLAUDE, "cursor": CURSOR, "copilot": COPILOT}


def has_our_name(path: str) -> bool:
    folder, name = posixpath.split(path)
    named = (form for form in FORMS if form.folder == folder and name.endswith(form.extension))
    return name.startswith(PREFIX) and any(named)


def is_named_for_us(path: str) -> bool:
    """Is it any of the files that the bot puts into agents' folders?"""
    return path.startswith(".") and posixpath.basename(path).startswith("rulekeeper")


def is_ours(path: str, data: bytes) -> bool:
    """A file with our name and without our notice is somebody else's."""
    return has_our_name(path) and NOTICE.encode() in b" ".join(data.split())


def _is_root_name(pattern: str) -> bool:
    """Whether it matches in the root alone, which agents take for a name in any folder."""
    return "/" not in pattern and pattern != "**"


def scoped_file(
    form: Form, paths: Sequence[str], text: str, places: Sequence[str], claude_only: bool = False
) -> bytes:
    """Write one file, for rules from these `places`.

    With `claude_only`, Copilot CLI matches none of a Claude file's patterns.
    """
    escaped = [re.sub(r"[\\\[\]{}?]|^[!#]|(?<=[+!@*])\(", r"\\\g<0>", path) for path in paths]
    if form == CLAUDE:
        listed = (f"  - {_quoted(_for_claude(path, claude_only))}" for path in escaped)
        fields = ["paths:", *listed]
    elif form == COPILOT:
        fields = [f"applyTo: {_quoted(','.join(escaped))}"]
    elif form == CURSOR:  # Cursor takes quotes and spaces for part of a pattern.
        fields = [f"globs: {','.join(escaped)}", "alwaysApply: false"]
    else:
        fields = []
    frontmatter = "\n".join(["---", *fields, "---", "", ""]) if fields else ""
    notice = f"{NOTICE} from the team's rules. To change one, edit {' or '.join(places)}."
    return with_checksum(frontmatter + notice, f"{text}\n").encode()


def _for_claude(pattern: str, anchored: bool) -> str:
    # Claude Code drops a final /**, and would then find `lib` in any folder.
    if re.fullmatch(r"[^/]+/\*\*", pattern) and not anchored:
        return f"{pattern}/*"
    return f"/{pattern}" if anchored or _is_root_name(pattern) else pattern


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
