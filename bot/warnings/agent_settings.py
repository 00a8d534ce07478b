"""Reads agents' settings of any vendor: what they let run or allow, and which files they name.

Vendors share a few key names and differ in nesting, so keys are recognised at any depth.
"""

import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml

from bot.base.decoding import whole_characters
from bot.rules import commented_json
from bot.rules.agent_files import Role, folded, kind_of
from bot.rules.text import frontmatter_length

MAX_VALUES = 20_000  # YAML's aliases can spell billions.
MAX_YAML_LENGTH = 100_000  # Its parser takes a second for this much.
SUFFIXES = (".json", ".jsonc", ".toml", ".yml", ".yaml")
OPTION = "option"  # The noun for a setting that is not known to steer an agent or run anything.
ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5}))")

Keys = tuple[str | int, ...]
Leaves = list[tuple[Keys, str]]

_SERVERS = ("mcpservers", "mcp_servers", "mcp-servers", "mcp", "servers", "context_servers")
_WHAT_RUNS = ("command", "args", "bash", "run", "uses", "url", "httpurl", "serverurl", "prompt")
_RUNS = re.compile(
    r"commands?|args|bash|powershell|windows|notify|install|start|plugins?|setup-worktree.*"
    r"|.*(?:helper|[-_]cmd|command|refresh)"
)
_ALLOWS = re.compile(r"allow|.*allowed[-_]?tools|allowed|.*auto_?approve|alwaysallow|tools")
_DENIES = re.compile(r"deny|ask|disallowed[-_]?tools|exclude[-_]?tools")
_MODE = re.compile(r"permissions?|.*approval.*|sandbox.*|permissionmode|enable.*mcp.*")
_STEERS = re.compile(
    r"^(?:chat|github\.copilot|context)\.|\benv\b|(?:url|path|dirs?)$|agent|claude|executable|hook"
    r"|instruction|marketplace|mcp|model|plugin|prompt|proxy|shell|task|terminal|tool|trust|director"
)
_DESCRIBES = re.compile(
    r"(?:plugins\.|metadata\.)?"
    r"(?:\$schema|version|description|keywords|license|homepage|repository|(?:author|owner)\b.*)"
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


class Power(NamedTuple):
    """Something that a file lets run or allows."""

    noun: str
    name: str
    runs: str = ""  # Its command line or address.
    details: tuple[str, ...] = ()  # Its other settings, each as `key = value`.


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


def powers_of(path: str, text: str) -> list[Power] | None:
    """List what settings, or a skill's or command's frontmatter, let run. None: unparsable."""
    leaves = leaves_of(path, text)
    if leaves is None:
        return None
    groups: dict[tuple[str, Keys], Leaves] = {}
    found = []
    for keys, value in leaves:
        if group := _group(keys):
            groups.setdefault(group, []).append((keys[len(group[1]) :], value))
        elif value and keys and not _DESCRIBES.fullmatch(".".join(_names(keys))):
            found += _single(_names(keys), value)
    found = [*(_grouped(noun, keys, inner) for (noun, keys), inner in groups.items()), *found]
    found += (Power("shell command", "".join(run)) for run in _INLINE_SHELL.findall(text))
    return list(dict.fromkeys(found))


def _group(keys: Keys) -> tuple[str, Keys] | None:
    """Find the server, hook, step or the like that a value belongs to: its noun and its keys."""
    for depth, key in enumerate(keys[:-2]):
        name = str(key).lower()
        if name in _SERVERS and str(keys[depth + 1]).lower() not in _SERVERS:
            return "MCP server", keys[: depth + 2]
        if name == "hooks":
            # One entry for each item of an event's list, whatever lists it holds in turn.
            return "hook", keys[: depth + 2 + isinstance(keys[depth + 2], int)]
        if name == "steps":
            return "step", keys[: depth + 2]
        if name in ("tasks", "command") and depth == 0:
            return name.removesuffix("s"), keys[:2]
    return None


def _grouped(noun: str, keys: Keys, leaves: Leaves) -> Power:
    name, runs, details = "".join(_names(keys)[-1:]), [], []
    for inner, value in sorted(leaves, key=lambda leaf: "args" in leaf[0]):
        last = "".join(_names(inner)[-1:]).lower()
        if last in ("name", "label") and isinstance(keys[-1], int) and noun != "hook":
            name = value
        elif last == "matcher" and value:
            name = f"{name}({value})"
        elif last in _WHAT_RUNS:
            runs.append(value)
        elif value and last != "type":
            details.append(f"{'.'.join(_names(inner))} = {value}")
    if noun == "step" and name == "steps":  # It has no name of its own.
        name = "".join(runs[:1]).partition("@")[0]
    return Power(noun, name, " ".join(filter(None, runs)), tuple(sorted(details)))


def _single(names: list[str], value: str) -> list[Power]:
    last, setting = "".join(names[-1:]).lower(), f"{'.'.join(names)} = {value}"
    for pattern, noun in ((_ALLOWS, "permission"), (_DENIES, "restriction")):
        if pattern.fullmatch(last) and value not in ("true", "false"):
            tools = re.findall(r"(?:\([^()]*+\)|[^,])++", value)
            lead = "ask before " if last == "ask" else ""
            return [Power(noun, lead + tool.strip()) for tool in tools]
    if any(_MODE.fullmatch(name.lower()) or _ALLOWS.fullmatch(name.lower()) for name in names):
        return [Power("permission", setting)]
    if _RUNS.fullmatch(last):
        return [Power("plugin", value) if "plugin" in last else Power("command", setting)]
    return [Power("setting" if _STEERS.search(".".join(names).lower()) else OPTION, setting)]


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
