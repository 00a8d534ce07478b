"""When an agent loads one of its instruction files, in Rulekeeper's own path patterns.

Each format has its own frontmatter keys, and its own idea of what a pattern matches.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from string import ascii_lowercase, digits
from typing import Literal

import yaml

from bot.rules.globs import glob_error
from bot.rules.text import frontmatter_length, quoted

MAX_PATTERNS = 256
MAX_FIELD_LENGTH = 8000

Mode = Literal[
    "always",
    "paths",
    "description",  # The agent decides by the file's description.
    "manual",  # Only when a person names the file.
    "unclear",
]
_Fields = dict[str, str]  # Lower-case key, and all that is typed after its colon.

_KEY = re.compile(r"""[ \t]*["']?([A-Za-z][\w-]*)["']?[ \t]*:(.*)""")
_LATE_FRONTMATTER = re.compile(
    r"^---[ \t]*\n(?:.*\n){0,8}?(?:paths|globs|applyTo|alwaysApply|trigger|inclusion)[ \t]*:",
    re.MULTILINE | re.IGNORECASE,
)
_ITEM = re.compile(r"(?:\\.|\{(?:[^{}]|\{[^{}]*\})*\}|[^,\n])+")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_CLASS = re.compile(r"(?<!\\)\[([^\[\]/\\]+)\]")
# A folder or file that a web framework names after a route's parameter: `[id]`, `[...slug].tsx`.
_ROUTE_NAME = re.compile(r"(?<![^/{,])\[\[?(?:\.\.\.)?([\w=-]{2,})\]\]?(?![^/.,}])")
_INEXPRESSIBLE = re.compile(r"^!|(?<!\\)(?:\?|\[[!^]|[+!@*]\([^)]*\))")
_EVERYTHING = ("**", "**/*")


@dataclass(frozen=True)
class AgentScope:
    mode: Mode
    paths: tuple[str, ...] = ()  # From the repository's root. Only in the mode "paths".
    reason: str = ""  # In the mode "unclear". May quote the file.
    is_for_review: bool = False  # Copilot's code review reads it, and its coding agent does not.
    body: str = ""  # The text after the frontmatter.


class _Unclear(Exception):
    pass


def read_scope(path: str, text: str) -> AgentScope:
    """Work out when agents load the file at `path`, whose text comes from `read_text`."""
    folder, inside = home_of(path)
    reader = next((r for start, r in _READERS.items() if inside.lower().startswith(start)), None)
    fields, body = _split(text) if reader else ({}, text)
    try:
        if reader and not fields and _LATE_FRONTMATTER.search("\n".join(body.split("\n")[:14])):
            raise _Unclear("its frontmatter must start on the first line and end with ---")
        scope = reader(fields) if reader else AgentScope("always")
        is_for_review = "-agent" in fields.get("excludeagent", "").lower()
        return replace(_within(folder, scope), body=body, is_for_review=is_for_review)
    except _Unclear as unclear:
        return AgentScope("unclear", reason=str(unclear), body=body)


def home_of(path: str) -> tuple[str, str]:
    """Split a path into the folder that the file speaks for, and the rest.

    `web/.cursor/rules/a.mdc` and `web/AGENTS.md` both speak for `web`.
    """
    parts = path.split("/")
    lower = f"/{path.lower()}"
    starts = [lower.rfind(f"/{start}") for start in (*_READERS, ".claude/claude.md")]
    if max(starts) >= 0:
        cut = lower.count("/", 0, max(starts))
    elif re.fullmatch(r"(agents?|claude|gemini|qwen|warp|crush)(\.\w+)?\.md", parts[-1].lower()):
        cut = len(parts) - 1
    else:
        dotted = (n for n, part in enumerate(parts) if part.startswith("."))
        cut = max(dotted, default=len(parts) - 1)
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def _within(folder: str, scope: AgentScope) -> AgentScope:
    if not folder or scope.mode not in ("always", "paths"):
        return scope
    if re.search(r"[,*]", folder) or folder != folder.strip():
        raise _Unclear(f"no pattern can name the folder {quoted(folder)}")
    inside = scope.paths or ("**",)
    paths = (p if p.startswith(f"{folder}/") else f"{folder}/{p}" for p in inside)
    return AgentScope("paths", tuple(dict.fromkeys(paths)))


def _split(text: str) -> tuple[_Fields, str]:
    """Read frontmatter key by key, since most of Cursor's is not valid YAML as a whole."""
    lines = text.lstrip().split("\n")
    length = frontmatter_length(lines)
    inside = [line for line in lines[1 : length - 1] if line.strip()] if length else []
    fields: dict[str, list[str]] = {}
    value: list[str] = []
    margin = min((_indent(line) for line in inside), default=0)
    for line in inside:
        if _indent(line) == margin and (found := _KEY.match(line)):
            value = fields[found[1].lower()] = [found[2]]
        elif not line.lstrip().startswith("#"):
            value.append(line)
    if not length or (inside and not fields):  # Two dividers with prose between them.
        return {}, text
    return {key: "\n".join(value) for key, value in fields.items()}, "\n".join(lines[length:])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _values(fields: _Fields, key: str) -> list[str]:
    """Read a field as one text or a list, in YAML or in the bare form that YAML refuses."""
    typed = fields.get(key, "")
    if len(typed) > MAX_FIELD_LENGTH:
        raise _Unclear(f"{key}: is longer than {MAX_FIELD_LENGTH:,} characters")
    try:
        (mapping,) = yaml.compose_all(f"key: {typed}", yaml.BaseLoader)
        node = mapping.value[0][1]
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        is_tagged = re.search(r"(?:^|[\s\[,])!", typed)  # To YAML, `!old/**` is a type's name.
        if not is_tagged and all(isinstance(each, yaml.ScalarNode) for each in nodes):
            return [n.value.strip() for n in nodes if n.value.strip() not in ("", "null", "~")]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        pass
    bare = re.sub(r"\s#.*|^\s*- ", "", typed, flags=re.MULTILINE).strip()
    return [bare[1:-1] if bare.startswith("[") and bare.endswith("]") else bare]


def _word(fields: _Fields, key: str) -> str:
    return "".join(_values(fields, key)).strip("\"'").lower()


def _patterns(fields: _Fields, key: str, translate: Callable[[str], list[str]]) -> tuple[str, ...]:
    items = (item for value in _values(fields, key) for item in _ITEM.findall(value))
    found: dict[str, None] = {}
    count = 0
    for typed in filter(None, (item.strip().strip("\"'`“”\u2018\u2019") for item in items)):
        if _INEXPRESSIBLE.search(typed):
            raise _Unclear(f"the pattern {quoted(typed)} needs more than * and **")
        for plain in _expanded(_ROUTE_NAME.sub(_literal_unless_a_class, typed)):
            count += 1
            if count > MAX_PATTERNS:
                raise _Unclear(f"{key}: stands for more than {MAX_PATTERNS} patterns")
            for pattern in translate(_tidied(plain)):
                if glob_error(pattern) or "," in pattern or ".." in pattern.split("/"):
                    raise _Unclear(f"the pattern {quoted(typed)} names no path in the repository")
                found[pattern] = None
    return tuple(found)


def _literal_unless_a_class(name: re.Match[str]) -> str:
    """`[locale]` is a name, while `[a-z]`, `[abc]` and `[Tt]` each stand for one character."""
    inside = name[1].lower()
    is_class = re.fullmatch(r"(.-.)+|(.)\2", inside) or inside in digits + ascii_lowercase
    return name[0] if is_class else re.sub(r"[\[\]]", r"\\\g<0>", name[0])


def _expanded(pattern: str) -> Iterator[str]:
    """Spell out `{a,b}` and `[Tt]`, one result at a time."""
    waiting = [pattern]
    while waiting:
        pattern = waiting.pop()
        if choice := _BRACES.search(pattern):
            options = [option.strip() for option in choice[1].split(",")]
        elif choice := _CLASS.search(pattern):
            options = _characters(choice[1])
        else:
            yield pattern
            continue
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        waiting += [before + option + after for option in reversed(options)]


def _characters(listed: str) -> list[str]:
    characters: list[str] = []
    for first, last in re.findall(r"(.)(?:-(.))?", listed):
        codes = range(ord(first), ord(last or first) + 1)
        if not 0 < len(codes) <= MAX_PATTERNS:
            raise _Unclear(f"{quoted(f'[{listed}]')} cannot be spelled out")
        characters += map(chr, codes)
    return characters


def _tidied(pattern: str) -> str:
    pattern = re.sub(r"\\([\[\]{}()!#@+? ])|\\", lambda escape: escape[1] or "/", pattern)
    pattern = re.sub(r"^\./", "/", re.sub(r"//+", "/", pattern))
    return "/".join(s if s == "**" else re.sub(r"\*\*+", "*", s) for s in pattern.split("/"))


def _from_root(pattern: str) -> list[str]:
    return [pattern.removeprefix("/") + "**" * pattern.endswith("/")]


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


def _scoped(paths: tuple[str, ...]) -> AgentScope:
    is_everywhere = not paths or any(path in _EVERYTHING for path in paths)
    return AgentScope("always") if is_everywhere else AgentScope("paths", paths)


def _on_request(fields: _Fields) -> AgentScope:
    return AgentScope("description" if fields.get("description", "").strip(" \"'") else "manual")


def _attached(fields: _Fields, key: str) -> AgentScope:
    paths = _patterns(fields, key, _names_at_any_depth)
    return AgentScope("paths", paths) if paths else _on_request(fields)


def _claude(fields: _Fields) -> AgentScope:
    return _scoped(_patterns(fields, "paths", _like_gitignore))


def _cline(fields: _Fields) -> AgentScope:
    return _scoped(_patterns(fields, "paths", _from_root))


def _copilot(fields: _Fields) -> AgentScope:
    scope = _attached(fields, "applyto")
    return _scoped(scope.paths) if scope.paths else scope


def _cursor(fields: _Fields) -> AgentScope:
    is_always = _word(fields, "alwaysapply") in ("true", "yes", "on")
    return AgentScope("always") if is_always else _attached(fields, "globs")


def _cursor_or_always(fields: _Fields) -> AgentScope:
    return _cursor(fields) if fields.keys() & {"alwaysapply", "globs"} else AgentScope("always")


def _by_keyword(key: str, patterns_key: str = "globs") -> Callable[[_Fields], AgentScope]:
    """Make the reader of a format in which one key names the mode."""

    def read(fields: _Fields) -> AgentScope:
        match re.sub(r"[ _-]", "", word := _word(fields, key)):
            case "":
                return _cursor_or_always(fields)
            case "always" | "alwayson" | "alwaysapply":
                return AgentScope("always")
            case "glob" | "filematch" | "byfilepatterns":
                return _attached(fields, patterns_key)
            case "auto" | "modeldecision" | "agentrequested" | "bymodeldecision":
                return AgentScope("description")
            case "manual" | "manually" | "off":
                return AgentScope("manual")
        raise _Unclear(f"{key}: has the unknown value {quoted(word)}")

    return read


def _by_trigger_words(fields: _Fields) -> AgentScope:
    return AgentScope("description" if "triggers" in fields else "always")


_READERS: dict[str, Callable[[_Fields], AgentScope]] = {
    ".claude/rules/": _claude,
    ".cursor/rules/": _cursor,
    ".github/instructions/": _copilot,
    ".clinerules/": _cline,
    ".windsurf/rules/": _by_keyword("trigger"),
    ".devin/rules/": _by_keyword("trigger"),
    ".agent/rules/": _by_keyword("trigger"),
    ".agents/rules/": _by_keyword("trigger"),
    ".kiro/steering/": _by_keyword("inclusion", "filematchpattern"),
    ".augment/rules/": _by_keyword("type"),
    ".aiassistant/rules/": _by_keyword("apply", "patterns"),
    ".trae/rules/": _cursor_or_always,
    ".continue/rules/": _cursor_or_always,
    ".openhands/microagents/": _by_trigger_words,
}
