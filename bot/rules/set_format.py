"""A rule set: a team-format file whose frontmatter says which repositories and paths it is for."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from bot.rules.frontmatter import Field, find_frontmatter, read_fields
from bot.rules.model import Document, Invalid, Problem, Scope, Selector
from bot.rules.team_format import read_rules
from bot.rules.text import quoted
from bot.rules.typed_paths import meant_patterns, split_list, unformatted

SELECTORS = ("repos", "topics", "except")
_KEYS = (*SELECTORS, "paths", "public")
# What people and other tools call our keys.
_OTHER_NAMES = {
    **dict.fromkeys(("repository", "repositories", "only", "include", "for"), "repos"),
    **dict.fromkeys(("exclude", "excludes", "excluded", "not", "skip", "ignore"), "except"),
    **dict.fromkeys(("glob", "globs", "applyto", "files"), "paths"),
}
# Notes for people. Any other key may be meant to choose repositories.
_NOTES = re.compile(
    r"(?:title|name|description|summary|note|author|owner|maintainer|source|status|version|date"
    r"|created|(?:last[ _-]?)?updated|licen[cs]e)s?"
)
_SEVERAL_QUOTED = re.compile(r"""([\w-]+\s*:\s*)((?:"[^"]*"|'[^']*')\s*,[^#]*)(?:#.*)?""")
_NAME = re.compile(r"[a-z0-9_.*-]{1,200}")
# Private characters stand in for the parts of a pattern that YAML would take for its own syntax.
_PATTERN_SYNTAX = re.compile(r"[*`]|\{[^:]*\}")
_HIDE = str.maketrans("*`{},", "\ue000\ue001\ue002\ue003\ue004")
_SHOW = {private: plain for plain, private in _HIDE.items()}


def read_set(text: str, scope: Scope) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines)
    fields: dict[str, Field] = {}
    warnings = []
    as_yaml = [_as_yaml(line) for line in _unescaped(lines, frontmatter.lines)]
    for field in read_fields(as_yaml, frontmatter.lines):
        if field.key in (_KEYS if scope == "org" else ("paths",)):
            fields[field.key] = field
        elif not _NOTES.fullmatch(field.key):
            warnings.append(_ignored(field, scope))
    paths, odd = _paths(fields["paths"]) if "paths" in fields else ((), [])

    document = read_rules(lines, frontmatter, "rules", paths)
    for stray in (each for each in document.warnings if each.code == "misplaced-selector"):
        if scope == "org" or stray.message.startswith("paths:"):
            message = (
                "this line must stand in the frontmatter, between two --- lines at the top of "
                "the file; here it would leave the rules in force everywhere"
            )
            raise Invalid("invalid-frontmatter", stray.line, message)
    # A bare title would head the rules of other files too, as preambles are served first.
    is_title = document.preamble.startswith("# ") and "\n" not in document.preamble
    preamble = "" if is_title else document.preamble
    if paths and preamble:
        message = "paths: does not cover the text above the first rule; give that a ## heading"
        line = frontmatter.lines.stop + 1
        warnings.append(Problem(code="unscoped-text", line=line, message=message))
    repos, topics, excluded = (_names(fields.get(key)) for key in SELECTORS)
    places = {key: field.line for key, field in fields.items()}
    selector = Selector(repos=repos, topics=topics, excluded=excluded, lines=places)
    return Document(
        preamble=preamble,
        sections=document.sections,
        selector=selector if scope == "org" else None,
        public="public" in fields and _is_true(fields["public"]),
        warnings=(*warnings, *odd, *document.warnings),
    )


def _unescaped(lines: list[str], frontmatter: range) -> Iterator[str]:
    """Below the first line, a formatter takes frontmatter for Markdown and rewrites its stars."""
    for index, line in enumerate(lines[: frontmatter.stop]):
        if frontmatter.start and index in frontmatter:
            line, mangled = unformatted(line, index + 1)
            if mangled:
                message = (
                    "a formatter such as Prettier seems to have turned * into _ here; "
                    "mend that, and move the frontmatter to the first line of the file"
                )
                raise Invalid("invalid-frontmatter", index + 1, message)
        yield line


def _as_yaml(line: str) -> str:
    """Allow `repos: *-api` and `paths: "a", "b"`, which YAML does not."""
    if several := _SEVERAL_QUOTED.fullmatch(line):
        line = f"{several[1]}[{several[2]}]"
    line = _PATTERN_SYNTAX.sub(lambda found: found[0].translate(_HIDE), line)
    return line.replace("\t", " ").replace("\xa0", " ")


def _ignored(field: Field, scope: Scope) -> Problem:
    """Warn of a key that has no effect, or raise `Invalid` if to ignore it could do harm."""
    key, line, _ = field
    if key in _KEYS:
        message = f"{key}: works only in .rules; here the rules apply to this repository"
        return Problem(code="misplaced-selector", line=line, message=message)
    message = f"unknown key {quoted(key)}; the keys are {', '.join(_KEYS)} and description"
    if close := get_close_matches(key[:100], [*_KEYS, *_OTHER_NAMES], 1, 0.75):
        message = f"unknown key {quoted(key)}; did you mean {_OTHER_NAMES.get(close[0], close[0])}?"
    if close or scope == "org":
        raise Invalid("unknown-field", line, message)
    return Problem(code="unknown-field", line=line, message=message)


def _values(field: Field) -> list[str]:
    key, line, value = field
    if value is None:
        raise Invalid("invalid-field", line, f"{key}: takes a list, or one line with commas")
    texts = [value] if isinstance(value, str) else value
    values = [text.translate(_SHOW).strip() for text in texts if text.strip(", ")]
    if not values and key != "except":
        raise Invalid("invalid-field", line, f"{key}: is empty; fill it in or remove the line")
    return values


def _paths(field: Field) -> tuple[tuple[str, ...], list[Problem]]:
    items = _values(field)
    if isinstance(field.value, str):  # A listed path may hold a comma.
        items, rest = split_list(items[0])
        if rest:
            raise Invalid("invalid-pattern", field.line, f"put a comma before {quoted(rest)}")
    return meant_patterns(items, field.line)


def _names(field: Field | None) -> tuple[str, ...]:
    if field is None:
        return ()
    typed = (part.strip(" `") for part in ",".join(_values(field)).split(","))
    names = tuple(dict.fromkeys(name.lower() for name in typed if name))
    for name in names:
        if not _NAME.fullmatch(name):
            advice = "use letters, digits, - _ . and *, with commas between names"
            if "/" in name and field.key != "topics":
                advice = "leave out the owner"
            raise Invalid("invalid-field", field.line, f"{field.key}: has {quoted(name)}; {advice}")
    return names


def _is_true(field: Field) -> bool:
    answer = ",".join(_values(field)).lower()
    if answer not in ("true", "yes", "false", "no"):
        raise Invalid("invalid-field", field.line, f"{field.key}: must be true or false")
    return answer in ("true", "yes")
