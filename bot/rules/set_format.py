"""A rule set: a team-format file whose frontmatter says which repositories and paths it is for."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import yaml

from bot.rules.model import Document, Invalid, Problem, Scope, Selector
from bot.rules.rule_body import checked_patterns
from bot.rules.team_format import read_rules
from bot.rules.text import frontmatter_length, quoted
from bot.rules.trigger_format import compose_frontmatter, whole_characters

SELECTORS = ("repos", "topics", "except")
_KEYS = (*SELECTORS, "paths", "public")
# What people and other tools call our keys. To ignore one would give the rules to everybody.
_OTHER_NAMES = {
    **dict.fromkeys(("repository", "repositories", "only", "include", "for"), "repos"),
    **dict.fromkeys(("exclude", "excludes", "excluded", "not", "skip", "ignore"), "except"),
    **dict.fromkeys(("glob", "globs", "applyto", "files"), "paths"),
}
_NOTES = ("title", "name", "description")  # For people.

_KEY_LINE = re.compile(rf"[ \t]*({'|'.join(_KEYS)})[ \t]*:[ \t]*(.*)", re.IGNORECASE)
_ANY_KEY = re.compile(r"[ \t]*[\w-]+[ \t]*:")
_SEVERAL_QUOTED = re.compile(r"""((?:"[^"]*"|'[^']*')\s*,[^#]*)(#.*)?""")
_NAME = re.compile(r"[a-z0-9_.*-]{1,200}")
_STAR = "\ue000"  # Stands in for `*`, with which YAML would start an alias.


class _Field(NamedTuple):
    values: tuple[str, ...]
    line: int


def read_set(text: str, scope: Scope) -> Document:
    lines = text.split("\n")
    frontmatter = _find_frontmatter(lines)
    fields, warnings = _read_fields(lines, frontmatter)
    paths: tuple[str, ...] = ()
    if "paths" in fields:
        paths, odd = checked_patterns(*fields["paths"])
        warnings += odd
    selector = None
    if scope == "org":
        repos, topics, excluded = (_names(key, fields.get(key)) for key in SELECTORS)
        places = {key: field.line for key, field in fields.items()}
        selector = Selector(repos=repos, topics=topics, excluded=excluded, lines=places)
    else:
        warnings += _ignored_selectors(fields)

    document = read_rules(lines, frontmatter, "rules")
    # A bare title would head the rules of other files too, as preambles are served first.
    is_title = document.preamble.startswith("# ") and "\n" not in document.preamble
    preamble = "" if is_title else document.preamble
    if paths and preamble:
        message = "paths: does not cover the text above the first rule; give that a ## heading"
        warnings.append(Problem(code="unscoped-text", line=frontmatter.stop + 1, message=message))
    sections = (s.model_copy(update={"paths": s.paths or paths}) for s in document.sections)
    return Document(
        preamble=preamble,
        sections=tuple(sections),
        selector=selector,
        public=scope == "org" and _is_public(fields.get("public")),
        warnings=(*warnings, *document.warnings),
    )


def _find_frontmatter(lines: list[str]) -> range:
    """Its lines, with both `---`. Blank lines and a title may come first."""
    filled = (n for n, line in enumerate(lines) if line.strip() and not line.startswith("# "))
    start = next(filled, None)
    if start is None:
        return range(0)
    if key := _KEY_LINE.match(lines[start]):
        message = f"{key[1]}: must stand between two --- lines at the top of the file"
        raise Invalid("invalid-frontmatter", start + 1, message)
    if lines[start].strip() == "+++":
        message = "the frontmatter is YAML between two --- lines, not TOML"
        raise Invalid("invalid-frontmatter", start + 1, message)
    if lines[start].rstrip() != "---":
        return range(0)
    found = range(start, start + frontmatter_length(lines[start:]))
    opens_with_key = _ANY_KEY.match(lines[next(filled, start)])
    if opens_with_key and not found:
        message = "the frontmatter is never closed; end it with a --- line"
        raise Invalid("invalid-frontmatter", start + 1, message)
    is_divider = not opens_with_key and any(line.strip() for line in lines[:start])
    return range(0) if is_divider else found


def _as_yaml(line: str) -> str:
    """Allow `repos:web`, `repos: *-api` and `paths: "a", "b"`, which YAML does not."""
    if (key := _KEY_LINE.match(line)) and not line[0].isspace():
        several = _SEVERAL_QUOTED.fullmatch(key[2])
        line = f"{key[1]}: [{several[1]}]" if several else f"{key[1]}: {key[2]}"
    return line.replace("*", _STAR).replace("\t", " ").replace("\xa0", " ")


def _read_fields(lines: list[str], frontmatter: range) -> tuple[dict[str, _Field], list[Problem]]:
    fields: dict[str, _Field] = {}
    warnings: list[Problem] = []
    first_line = frontmatter.start + 2
    source = "\n".join(_as_yaml(lines[n]) for n in frontmatter[1:-1])
    mapping = compose_frontmatter(source, first_line)
    if mapping is None:
        return fields, warnings
    if not isinstance(mapping, yaml.MappingNode):
        message = 'the frontmatter must be "key: value" lines'
        raise Invalid("invalid-frontmatter", first_line, message)
    for key_node, node in mapping.value:
        key = key_node.value.lower() if isinstance(key_node, yaml.ScalarNode) else "?"
        line = first_line + key_node.start_mark.line
        if key in fields:
            raise Invalid("repeated-field", line, f"{key}: is already on line {fields[key].line}")
        if key in _KEYS:
            fields[key] = _Field(_values(key, node, line), line)
        elif key not in _NOTES:
            warnings.append(_unknown(key, line))
    return fields, warnings


def _unknown(key: str, line: int) -> Problem:
    close = get_close_matches(key[:100], [*_KEYS, *_OTHER_NAMES], 1, 0.75)
    if close:
        meant = _OTHER_NAMES.get(close[0], close[0])
        raise Invalid("unknown-field", line, f"unknown key {quoted(key)}; did you mean {meant}?")
    message = f"the key {quoted(key)} is ignored; the keys are {', '.join(_KEYS)}"
    return Problem(code="unknown-field", line=line, message=message)


def _values(key: str, node: yaml.Node, line: int) -> tuple[str, ...]:
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise Invalid("invalid-field", line, f"{key}: takes a list, or one line with commas")
    texts = [whole_characters(item.value, line).replace(_STAR, "*") for item in items]
    if key != "paths" or isinstance(node, yaml.ScalarNode):  # A listed path may hold a comma.
        texts = [part for text in texts for part in text.split(",")]
    values = tuple(dict.fromkeys(filter(None, map(str.strip, texts))))
    if not values and key != "except":
        raise Invalid("invalid-field", line, f"{key}: is empty; fill it in or remove the line")
    return values


def _names(key: str, field: _Field | None) -> tuple[str, ...]:
    if field is None:
        return ()
    for name in field.values:
        if not _NAME.fullmatch(name.lower()):
            advice = "use letters, digits, - _ . and *, with commas between names"
            if "/" in name and key != "topics":
                advice = "leave out the owner"
            raise Invalid("invalid-field", field.line, f"{key}: has {quoted(name)}; {advice}")
    return tuple(name.lower() for name in field.values)


def _is_public(field: _Field | None) -> bool:
    answer = ",".join(field.values).lower() if field else "false"
    if field and answer not in ("true", "yes", "false", "no"):
        raise Invalid("invalid-field", field.line, "public: must be true or false")
    return answer in ("true", "yes")


def _ignored_selectors(fields: dict[str, _Field]) -> Iterator[Problem]:
    for key in (*SELECTORS, "public"):
        if key in fields:
            message = f"{key}: works only in .rules; here the rules apply to this repository"
            yield Problem(code="misplaced-selector", line=fields[key].line, message=message)
