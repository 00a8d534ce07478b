"""A rule set: a team-format file whose frontmatter says which repositories and paths it is for."""

import re
from difflib import get_close_matches

from bot.rules.frontmatter import Field, find_frontmatter, read_fields
from bot.rules.model import Document, Invalid, Problem, Scope, Selector
from bot.rules.team_format import read_rules
from bot.rules.text import quoted
from bot.rules.typed_paths import meant_patterns, unformatted, whole_list

_KEYS = {"org": ("repos", "topics", "except", "paths", "public"), "repo": ("paths",)}
# Notes for people. Any other key may be meant to choose repositories.
_NOTES = re.compile(
    r"(?:title|name|description|summary|note|author|owner|maintainer|source|status|version|date"
    r"|created|(?:last[ _-]?)?updated|licen[cs]e)s?"
)
_LIKE_PATHS = ("paths", "globs", "applyto", "files")
_LOST_KEY = re.compile(r"\n\s*\w[\w-]*[ :=]")
_NAME = re.compile(r"[a-z0-9_.*-]{1,200}")
_EXAMPLE = 'write lines such as "repos: web, api-*" between two --- lines at the top of the file'


def read_set(text: str, scope: Scope) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines)
    fields: dict[str, Field] = {}
    warnings = []
    spaced = [re.sub("[\t\xa0]", " ", line) for line in lines[: frontmatter.lines.stop]]
    for key, field in read_fields(spaced, frontmatter.lines).items():
        if field.node is None and _LOST_KEY.search(field.typed):
            raise Invalid("invalid-frontmatter", field.line + 1, f"this is not YAML; {_EXAMPLE}")
        if key in _KEYS[scope]:
            fields[key] = _unescaped(field) if frontmatter.lines.start else field
        elif not _NOTES.fullmatch(key):
            message = f"unknown key {quoted(key)}; use {', '.join(_KEYS[scope])} or description"
            if scope == "org" or get_close_matches(key[:100], _LIKE_PATHS, 1, 0.75):
                raise Invalid("unknown-field", field.line, message)
            warnings.append(Problem(code="unknown-field", line=field.line, message=message))
    paths: tuple[str, ...] = ()
    if given := fields.get("paths"):
        value = given.value  # In a YAML list, a path may hold a comma.
        items = whole_list(value, given.line) if isinstance(value, str) else value
        paths, odd = meant_patterns([item for item in items if item], given.line)
        warnings += odd

    document = read_rules(lines, frontmatter, "rules", paths, frontmatter.lines.stop)
    for stray in (each for each in document.warnings if each.code == "misplaced-selector"):
        if scope == "org" or stray.message.startswith("paths:"):
            message = f"here this line would leave the rules in force everywhere; {_EXAMPLE}"
            raise Invalid("invalid-frontmatter", stray.line, message)
    # A bare title would head the rules of other files too, as preambles are served first.
    is_title = document.preamble.startswith("# ") and "\n" not in document.preamble
    preamble = "" if is_title else document.preamble
    if paths and preamble:
        message = "paths: does not cover the text above the first rule; give that a ## heading"
        line = frontmatter.lines.stop + 1
        warnings.append(Problem(code="unscoped-text", line=line, message=message))
    repos, topics, excluded = (_names(fields.get(key)) for key in ("repos", "topics", "except"))
    selector = Selector(repos=repos, topics=topics, excluded=excluded)
    return Document(
        preamble=preamble,
        sections=document.sections,
        selector=selector if scope == "org" else None,
        public="public" in fields and _is_true(fields["public"]),
        warnings=(*warnings, *document.warnings),
    )


def _unescaped(field: Field) -> Field:
    """Below the first line, a formatter takes frontmatter for Markdown and rewrites its stars."""
    typed, mangled = unformatted(field.typed, field.line)
    if mangled:
        message = f"a formatter such as Prettier seems to have turned * into _; {_EXAMPLE}"
        raise Invalid("invalid-frontmatter", field.line, message)
    return field._replace(typed=typed)


def _names(field: Field | None) -> tuple[str, ...]:
    if field is None:
        return ()
    listed = field.value.strip("[]") if isinstance(field.value, str) else ",".join(field.value)
    typed = (part.strip(" `\"'").lower() for part in listed.split(","))
    names = tuple(dict.fromkeys(filter(None, typed)))
    if not (names or field.key == "except") or not all(map(_NAME.fullmatch, names)):
        message = f'{field.key}: takes names with commas and without the owner, as in "web, api-*"'
        raise Invalid("invalid-field", field.line, message)
    return names


def _is_true(field: Field) -> bool:
    answer = str(field.value).lower()
    if answer not in ("true", "yes", "false", "no"):
        raise Invalid("invalid-field", field.line, f"{field.key}: must be true or false")
    return answer in ("true", "yes")
