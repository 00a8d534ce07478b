"""Reads agents' settings of any vendor: what they let run or allow, and which files they name.

Vendors share a few key names and differ in nesting, so keys are recognised at any depth.
"""

import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from bot.base.decoding import whole_characters
from bot.rules import commented_json
from bot.rules.agent_files import Role, folded, kind_of
from bot.rules.text import frontmatter_length

MAX_VALUES = 20_000  # YAML's aliases can spell billions.
MAX_YAML_LENGTH = 100_000  # Its parser takes a second for this much.
SUFFIXES = (".json", ".jsonc", ".toml", ".yml", ".yaml")
ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5}))")

Keys = tuple[str | int, ...]
Leaves = list[tuple[Keys, str]]

_SERVERS = ("mcpservers", "mcp_servers", "mcp-servers", "mcp", "servers", "context_servers")
_RUNS = re.compile(
    r"commands?|args|bash|powershell|windows|notify|install|start|plugins?|setup-worktree.*"
    r"|.*(?:helper|[-_]cmd|command|refresh)"
)
# The names of settings that run or allow something, and of those that may steer an agent.
_POWERS = re.compile(
    r"command|helper|hook|mcp|plugins?$|\b(?:run|uses|notify)$|allow|deny|tools$|permission"
    r"|approv|sandbox"
)
_STEERS = re.compile(
    r"^(?:chat|github\.copilot|context)\.|\benv\b|(?:url|path|dirs?)$|agent|claude|executable"
    r"|instruction|marketplace|model|prompt|proxy|server|shell|task|terminal|tool|trust|director"
)
_NAMES_TEXT = re.compile(
    r".*(?:instructions|(?:instructions|prompt|config)_file)|file|context_paths"
)
_NAMES_SKILLS = re.compile(r"(?:plugins\.)?(?:agents|commands|skills)|skills\.paths|.*skills_paths")
_LOCATIONS = re.compile(r"chat\.(\w+?)(?:Files)?Locations\.(.+)")
_NAMES_FILE_NAME = re.compile(r"filename|contextfilename|project_doc_fallback_filenames")
_SUBSTITUTED = re.compile(r"(?:\{file:|file://)([^{}\s]++)")
_PROJECT_FOLDER = re.compile(r"""(?:\$\{[^{}]*+\}|\$\([^()]*+\)|\$\w++|%\w++%)["']?[/\\]""")
_SHELL_WORD = re.compile(r"""[^\s"'`;|&<>()=$]+""")
_INLINE_SHELL = re.compile(r"!`([^`\n]++)`|!\{([^{}\n]++)\}")


def leaves_of(path: str, text: str) -> Leaves | None:
    """Flatten settings or frontmatter into each value with its keys. None: it can't be parsed."""
    try:
        leaves = list(islice(_flatten((), _parse(folded(path), text)), MAX_VALUES))
    except (ValueError, yaml.YAMLError, RecursionError, OverflowError):
        return None
    return leaves if len(leaves) < MAX_VALUES else None


def escaped_values(path: str, text: str) -> list[str]:
    """List the keys and values of settings or frontmatter as agents get them, if any is escaped."""
    if not path.endswith(SUFFIXES):
        path, text = ".yaml", _frontmatter(text)
    if not ESCAPE.search(text):
        return []
    if (leaves := leaves_of(path, text)) is not None:
        return ["".join(map(str, keys)) + value for keys, value in leaves]
    # The agent's parser may be more forgiving.
    unescaped = ESCAPE.sub(lambda code: chr(int(code[1] or code[2], 16)), text)
    return whole_characters(unescaped).split("\n")


def _frontmatter(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(lines[1 : max(frontmatter_length(lines) - 1, 0)])


def _parse(path: str, text: str) -> Any:
    if path.endswith((".json", ".jsonc")):
        return commented_json.load(text.strip() or "{}")
    if path.endswith(".toml"):
        return tomllib.loads(text)
    if not path.endswith(SUFFIXES):
        # These two are often prose that YAML refuses, and agents take them all the same.
        text = re.sub(r"(?m)^(description|argument-hint):.*(\n[ \t].*)*", "", _frontmatter(text))
    if len(text) > MAX_YAML_LENGTH:
        raise ValueError("too long")
    return yaml.load(text, yaml.BaseLoader) or {}


def _flatten(keys: Keys, value: Any) -> Iterator[tuple[Keys, str]]:
    if not isinstance(value, dict | list):
        yield keys, whole_characters(str(value).lower() if isinstance(value, bool) else str(value))
    elif not value:
        yield keys, ""
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten((*keys, whole_characters(key)), item)
    else:
        for index, item in enumerate(value):
            yield from _flatten((*keys, index), item)


def _names(keys: Keys) -> list[str]:
    return [key for key in keys if isinstance(key, str)]


def powers_of(path: str, text: str) -> dict[str, list[str]] | None:
    """Give the values of the settings that run or allow something, by name. None: unparsable.

    In a settings file, as opposed to frontmatter, those that may steer an agent follow them.
    """
    if (leaves := leaves_of(path, text)) is None:
        return None
    joined: dict[Keys, list[str]] = {}
    for keys, value in sorted(leaves, key=lambda leaf: "args" in leaf[0]):
        is_word = keys[-2:-1] in (("args",), ("command",)) and isinstance(keys[-1], int)
        joined.setdefault((*keys[:-2], "command") if is_word else keys, []).append(value)
    found = {"shell command": ["".join(run) for run in _INLINE_SHELL.findall(text)]}
    for pattern in (_POWERS, _STEERS) if folded(path).endswith(SUFFIXES) else (_POWERS,):
        for keys, words in joined.items():
            name = ".".join(_names(keys))
            if any(words) and keys[-1:] != ("type",) and pattern.search(name.lower()):
                found.setdefault(name, []).append(" ".join(words))
    return found


def named_files(path: str, text: str) -> list[tuple[Role, str]]:
    """List the texts that settings load, as patterns, and the paths of what they may run."""
    leaves = leaves_of(path, text)
    if leaves is None:  # The agent's parser may be more forgiving, so any word may be a path.
        words = re.findall(r"[\w./*-]+", text) if path.endswith(SUFFIXES) else []
        texts = [(Role.INSTRUCTIONS, word) for word in words if word.endswith((".md", ".mdc"))]
        return texts + [(Role.COMMANDS, word) for word in words if "." in word.strip(".")]
    # An editor's task names the project's own sources, and most run only when a person asks.
    unasked = {keys[:2] for keys, value in leaves if value == "folderOpen"}
    found = (
        (role, _PROJECT_FOLDER.sub("", name).replace("\\", "/"))
        for keys, value in leaves
        if keys[:1] != ("tasks",) or keys[:2] in unasked
        for role, name in _named_by(".".join(_names(keys)), value)
    )
    return [
        (role, name)
        for role, name in found
        if name.strip("./") and name[0] not in "/~-" and "://" not in name and len(name) < 1000
    ]


def _named_by(setting: str, value: str) -> Iterator[tuple[Role, str]]:
    yield from ((Role.INSTRUCTIONS, name) for name in _SUBSTITUTED.findall(value))
    last = setting.lower().rpartition(".")[2]
    if place := _LOCATIONS.fullmatch(setting):
        yield Role.INSTRUCTIONS if place[1] == "instructions" else Role.SKILL, place[2]
    elif _NAMES_FILE_NAME.fullmatch(last) and not kind_of(value):
        yield Role.INSTRUCTIONS, f"**/{value}"
    elif _NAMES_SKILLS.fullmatch(setting):
        yield Role.SKILL, value
    elif _NAMES_TEXT.fullmatch(last) or setting == "read":
        yield Role.INSTRUCTIONS, value
    elif _RUNS.fullmatch(last) or last in ("hooks", *_SERVERS):
        line = _PROJECT_FOLDER.sub("", value)
        yield from ((Role.COMMANDS, word) for word in [line, *_SHELL_WORD.findall(line)])
