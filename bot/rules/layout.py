"""Where rule files live, in the organisation's rules repository and in any other."""

import re
from dataclasses import dataclass

from bot.rules.model import Format, Kind, Problem, Scope
from bot.rules.text import quoted

RULES_REPO = ".rules"
SETTINGS_FILE = "rulekeeper.toml"
NUMBERED_FILE = ".provefab/rules.md"

AGENT_FOLDERS = (".claude", ".codex", ".cursor", ".gemini", ".github", ".opencode")
_RULE_FOLDER = re.compile(r"(?<![^/])\.(?:forgejo|gitea|provefab)/")


@dataclass(frozen=True)
class Slot:
    """One file that we look for. The first of `paths` that exists fills it."""

    paths: tuple[str, ...]
    format: Format
    kind: Kind


SLOTS: dict[Scope, tuple[Slot, ...]] = {
    "org": (
        Slot(("RULES.md",), "team", "rules"),
        Slot(("DECISIONS.md",), "team", "decisions"),
    ),
    "repo": (
        Slot((".forgejo/RULES.md", ".gitea/RULES.md"), "team", "rules"),
        Slot((".forgejo/DECISIONS.md", ".gitea/DECISIONS.md"), "team", "decisions"),
        Slot((NUMBERED_FILE,), "numbered", "rules"),
    ),
}

# The first folder that holds any trigger file is used.
TRIGGER_FOLDERS: dict[Scope, tuple[str, ...]] = {
    "org": ("triggers",),
    "repo": (".forgejo/triggers", ".gitea/triggers"),
}

# The first folder that holds any rule set is used, with all the folders inside it.
SET_FOLDERS: dict[Scope, tuple[str, ...]] = {
    "org": ("rules",),
    "repo": (".forgejo/rules", ".gitea/rules"),
}


def set_name(path: str, scope: Scope) -> str | None:
    """Name the rule set at this path, as `backend/python`. None if it would be no rule set."""
    for folder in SET_FOLDERS[scope]:
        name = path.removeprefix(f"{folder}/")
        is_readme = name.rpartition("/")[2].lower() == "readme.md"
        if name != path and name.endswith(".md") and not is_readme:
            return name.removesuffix(".md")
    return None


def classify(path: str, scope: Scope) -> tuple[Format, Kind] | None:
    for slot in SLOTS[scope]:
        if path in slot.paths:
            return slot.format, slot.kind
    folder, _, name = path.rpartition("/")
    if folder in TRIGGER_FOLDERS[scope] and name.endswith(".md"):
        return "trigger", "rules"
    return None if set_name(path, scope) is None else ("set", "rules")


def is_near_miss(wanted_path: str, found_name: str) -> bool:
    """Whether a file in the folder of `wanted_path` was most likely meant to be that file."""
    wanted = wanted_path.rpartition("/")[2]
    stem, _, extension = wanted.lower().rpartition(".")
    found_stem, _, found_extension = found_name.lower().lstrip(".").partition(".")
    slips = (extension, f"{extension}.txt", f"{extension}.{extension}", "markdown", "txt")
    same_stem = found_stem in (stem, stem.removesuffix("s"))
    return found_name != wanted and same_stem and found_extension in slips


def near_miss(wanted_path: str, found_name: str) -> Problem:
    message = f"{quoted(found_name)} is not read; rename it to {wanted_path}, in that letter case"
    return Problem(code="near-miss-name", line=None, message=message)


def misplaced(path: str, scope: Scope) -> Problem | None:
    """Explain why a file with the name of a rule file is not read where it stands."""
    found = _RULE_FOLDER.search(path)
    if found is None or classify(path, scope) or not classify(path[found.start() :], "repo"):
        return None
    message = (
        f"this file is not read here; put its rules in {SLOTS[scope][0].paths[0]} or "
        f"{SET_FOLDERS[scope][0]}/ at the repository's root, with paths: if they are for one folder"
    )
    return Problem(code="misplaced-file", line=None, message=message)


def shadowed(path: str, by: str) -> Problem:
    message = f"{path} is not read because {by} exists; keep only one of them"
    return Problem(code="shadowed", line=None, message=message)
