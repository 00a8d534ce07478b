"""When an agent loads one of its instruction files, in Rulekeeper's own path patterns.

Each format has its own frontmatter keys, and its own idea of what a pattern matches.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Literal

from bot.rules.frontmatter import Field, read_fields
from bot.rules.globs import glob_error
from bot.rules.model import Invalid
from bot.rules.text import frontmatter_length, quoted
from bot.rules.typed_paths import MAX_ALTERNATIVES, expanded, whole_list

Mode = Literal[
    "always",
    "paths",
    "description",  # The agent decides by the file's description.
    "manual",  # Only when a person names the file.
    "unclear",
]
_Fields = dict[str, Field]

_FOLDER = re.compile(  # Of the files whose frontmatter decides.
    r"(?<![^/])\.(?:(claude|cursor|windsurf|devin|agents?|augment|aiassistant|trae|continue|omp)"
    r"/rules|(github)/instructions|(clinerules)|(kiro)/steering|(openhands)/microagents)/",
    re.IGNORECASE,
)
_MODES: dict[Mode, str] = {  # What the rarer formats call each.
    "always": "always alwayson alwaysapply",
    "paths": "glob filematch byfilepatterns",
    "description": "auto modeldecision agentrequested bymodeldecision",
    "manual": "manual manually off",
}
_MODE_KEYS = {"kiro": "inclusion", "augment": "type", "aiassistant": "apply"}  # Else `trigger`.
_LATE_FRONTMATTER = re.compile(
    r"^---[ \t]*\n(?:.*\n){0,8}?(?:paths|globs|applyTo|alwaysApply|trigger|inclusion)[ \t]*:",
    re.MULTILINE | re.IGNORECASE,
)
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_CLASS = re.compile(r"(?<!\\)\[[\w.-]+\]")
# A folder or file that a web framework names after a route's parameter: `[id]`, `[...slug].tsx`.
_ROUTE_NAME = re.compile(r"(?<![^/{,])\[\[?(?:\.\.\.)?([\w=-]{2,})\]\]?(?![^/.,}])")
_INEXPRESSIBLE = re.compile(r"(?a)^!|(?<!\\)(?:\?|\[[\w.=-]*[^\w.=\[\]-]|[+!@*]\([^)]*\))")
_EVERYTHING = ("**", "**/*")


@dataclass(frozen=True)
class AgentScope:
    mode: Mode
    paths: tuple[str, ...] = ()  # From the repository's root. Only in the mode "paths".
    reason: str = ""  # In the mode "unclear". May quote the file.
    is_for_review: bool = False  # Copilot's code review reads it, and its coding agent does not.
    body: str = ""  # The text after the frontmatter.


def read_scope(path: str, text: str) -> AgentScope:
    """Work out when agents load the file at `path`, whose text comes from `read_text`."""
    folder, inside = home_of(path)
    found, lines, body = _FOLDER.match(inside), text.lstrip().split("\n"), text
    length = frontmatter_length(lines) if found else 0
    fields: _Fields = {}
    try:
        if length == 2 or any(":" in line for line in lines[:length]):  # Else two dividers.
            fields, body = read_fields(lines, range(length)), "\n".join(lines[length:])
        if found and not fields and _LATE_FRONTMATTER.search("\n".join(lines[:14])):
            raise _unclear("its frontmatter must start on the first line and end with ---")
        scope = _scope("".join(found.groups("")).lower(), fields) if found else AgentScope("always")
        is_for_review = "-agent" in _word(fields, "excludeagent")
        return replace(_within(folder, scope), body=body, is_for_review=is_for_review)
    except Invalid as invalid:
        return AgentScope("unclear", reason=invalid.problem.message, body=body)


def _unclear(reason: str) -> Invalid:
    return Invalid("unclear-scope", None, reason)


def home_of(path: str) -> tuple[str, str]:
    """Split a path into the folder that the file speaks for, and the rest.

    `web/.cursor/rules/a.mdc` and `web/AGENTS.md` both speak for `web`.
    """
    parts, lower = path.split("/"), path.lower().split("/")
    if folders := list(_FOLDER.finditer(path)):
        cut = path.count("/", 0, folders[-1].start())
    elif "/".join(lower[-2:]) in (".claude/claude.md", ".junie/agents.md", ".omp/agents.md"):
        cut = len(parts) - 2
    elif re.fullmatch(r"(agents?|claude|gemini|qwen|warp|crush)(\.\w+)?\.md", lower[-1]):
        cut = len(parts) - 1
    else:
        dotted = (n for n, part in enumerate(parts) if part.startswith("."))
        cut = max(dotted, default=len(parts) - 1)
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def _within(folder: str, scope: AgentScope) -> AgentScope:
    if not folder or scope.mode not in ("always", "paths"):
        return scope
    if re.search(r"[,*]", folder) or folder != folder.strip():
        raise _unclear(f"no pattern can name the folder {quoted(folder)}")
    inside = scope.paths or ("**",)
    paths = (p if p.startswith(f"{folder}/") else f"{folder}/{p}" for p in inside)
    return AgentScope("paths", tuple(dict.fromkeys(paths)))


def _scope(agent: str, fields: _Fields) -> AgentScope:
    if agent in ("claude", "clinerules"):
        translate = _like_gitignore if agent == "claude" else _from_root
        return _scoped(_patterns(fields, ["paths"], translate))
    if agent == "openhands":
        return AgentScope("description" if "triggers" in fields else "always")
    keys = ["applyto"] if agent == "github" else ["globs", "filematchpattern", "patterns"]
    if agent != "github" and (mode := _mode(agent, fields)) != "paths":
        return AgentScope(mode)
    if paths := _patterns(fields, keys, _names_at_any_depth):
        return _scoped(paths) if agent == "github" else AgentScope("paths", paths)
    return AgentScope("description" if _word(fields, "description") else "manual")


def _mode(agent: str, fields: _Fields) -> Mode:
    """Read the key that names the mode. Without one, Cursor's keys decide."""
    key = _MODE_KEYS.get(agent, "trigger")
    if agent != "cursor" and (word := _word(fields, key)):
        for mode, words in _MODES.items():
            if re.sub("[ _-]", "", word) in words.split():
                return mode
        raise _unclear(f"{key}: has the unknown value {quoted(word)}")
    is_silent = agent not in ("cursor", "omp") and not fields.keys() & {"alwaysapply", "globs"}
    is_always = _word(fields, "alwaysapply") in ("true", "yes", "on")
    return "always" if is_silent or is_always else "paths"


def _scoped(paths: tuple[str, ...]) -> AgentScope:
    is_everywhere = not paths or any(path in _EVERYTHING for path in paths)
    return AgentScope("always") if is_everywhere else AgentScope("paths", paths)


def _values(fields: _Fields, key: str) -> list[str]:
    value = fields[key].value if key in fields else []
    return [v for v in ([value] if isinstance(value, str) else value) if v not in ("null", "~")]


def _word(fields: _Fields, key: str) -> str:
    return "".join(_values(fields, key)).strip("\"'").lower()


def _patterns(
    fields: _Fields, keys: list[str], translate: Callable[[str], list[str]]
) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for typed in (t for key in keys for v in _values(fields, key) for t in whole_list(v, None)):
        if _INEXPRESSIBLE.search(typed.replace("\\]", "]")):
            raise _unclear(f"the pattern {quoted(typed)} needs more than * and **")
        braced = _CLASS.sub(_as_braces, _ROUTE_NAME.sub(_literal_unless_a_class, typed))
        for plain in expanded(braced, None, _BRACES):
            found |= dict.fromkeys(translate(_tidied(plain)))
        if len(found) > MAX_ALTERNATIVES:
            raise _unclear(f"it has more than {MAX_ALTERNATIVES} patterns")
    for pattern in found:
        if glob_error(pattern) or "," in pattern or ".." in pattern.split("/"):
            raise _unclear(f"the pattern {quoted(pattern)} names no path in the repository")
    return tuple(found)


def _literal_unless_a_class(name: re.Match[str]) -> str:
    """`[locale]` is a name, while `[a-z]`, `[abc]` and `[Tt]` each stand for one character."""
    inside = name[1].lower()
    is_class = re.fullmatch(r"(.-.)+|(.)\2", inside) or inside in digits + ascii_lowercase
    return name[0] if is_class else re.sub(r"[\[\]]", r"\\\g<0>", name[0])


def _as_braces(listed: re.Match[str]) -> str:
    known = f"-._{digits}{ascii_uppercase}{ascii_lowercase}"
    return "{" + ",".join(each for each in known if fnmatchcase(each, listed[0])) + "}"


def _tidied(pattern: str) -> str:
    pattern = re.sub(r"\\([\[\]{}()!#@+? ])|\\", lambda escape: escape[1] or "/", pattern)
    pattern = re.sub(r"^\./", "/", re.sub(r"//+", "/", pattern))
    return "/".join(s if s == "**" else re.sub(r"\*\*+", "*", s) for s in pattern.split("/"))


def _from_root(pattern: str) -> list[str]:
    return [re.sub("/$", "/**", pattern).removeprefix("/")]


def _names_at_any_depth(pattern: str) -> list[str]:
    """A pattern with a slash starts at the root; `*.py` and `Makefile` match in any folder."""
    return _from_root(pattern if "/" in pattern or pattern == "**" else f"**/{pattern}")


def _like_gitignore(pattern: str) -> list[str]:
    """Claude Code drops a final `/**` and reads the rest as a line of `.gitignore`."""
    stem = re.sub(r"/(\*\*)?$", "", pattern)
    if stem in ("", "*", *_EVERYTHING):
        return ["**"]
    (anchored,) = _names_at_any_depth(stem)
    name = anchored.rpartition("/")[2]
    if stem != pattern:
        return [f"{anchored}/**"]
    if name == "*":  # It matches folders too, and so all that they hold.
        return [re.sub(r"(\*\*/)?\*$", "**", anchored)]
    # `docs` may be a folder, and `Makefile` a file.
    return [anchored] if "." in name[1:] or "*" in name else [anchored, f"{anchored}/**"]
