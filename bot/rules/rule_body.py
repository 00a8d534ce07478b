"""What follows a rule's heading: its fields, such as `paths:`, and then its text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from bot.rules.markdown import code_span
from bot.rules.model import Check, Invalid, Problem
from bot.rules.typed_paths import meant_patterns, split_list, strict_patterns, unformatted

_FIELD = re.compile(
    r"\s*(?:[-*+] +)?(?P<mark>[*_`]{0,2})"
    r"(?P<name>paths?|globs?|appl(?:y|ies)[ _-]?to|sources|forbid(?:[ _-]code)?)"
    r"(?:(?P=mark)\s*:|\s*:(?P=mark))\s*(?P<value>.*)",
    re.IGNORECASE,
)
_NUMBERED_FIELDS = ("paths:", "sources:")
_TEAM_FIELDS = (*_NUMBERED_FIELDS, "forbid:", "forbid-code:")
_BULLET = re.compile(r"\s*[-*+]\s+")
_LIKE_A_PATH = re.compile(r"[*/]|\.\w")
_OPENS_WITH_A_PATH = re.compile(r"[^\s*/]*(?:/|\*\.|\*\*/)|`\S+`")
_CODE_SPAN = re.compile(r"(`++)(.+?)(?<!`)\1(?!`)(?:\s*(?:,|and|or)\s*(?=`))?\s*")


@dataclass
class RuleBody:
    paths: tuple[str, ...] = ()
    sources: str = ""
    checks: dict[Check, int] = field(default_factory=dict)  # With the line of each.
    text: str = ""
    warnings: list[Problem] = field(default_factory=list)


def field_lines(paths: Iterable[str] = (), checks: Iterable[Check] = ()) -> list[str]:
    """Write a team-format rule's fields, in backticks so that formatters leave them alone."""
    listed = ", ".join(map(code_span, paths))
    lines = [f"paths: {listed}"] if listed else []
    return lines + [f"{check.kind}: {code_span(check.pattern)}" for check in checks]


def without_field(line: str) -> str:
    """Put in quotes a first word that would make the line a field under a rule's heading."""
    found = _FIELD.match(line)
    if found and (line.startswith(_TEAM_FIELDS) or _is_meant(*_name_and_value(found), [])):
        return f'"{found["name"]}": {found["value"]}'.rstrip()
    return line


def read_body(lines: list[str], span: range, literal: set[int], *, strict: bool) -> RuleBody:
    """Read `lines[span]`. On the `literal` lines, such as code, a field is only text."""
    body = RuleBody()
    exact = _NUMBERED_FIELDS if strict else _TEAM_FIELDS
    ahead = [(n + 1, lines[n]) for n in reversed(span)]  # The next line is last.
    seen = set()
    while _skip_blank(ahead) and (found := _FIELD.match(ahead[-1][1])):
        line, typed = ahead.pop()
        name, value = _name_and_value(found)
        if not typed.startswith(exact) and (strict or not _is_meant(name, value, ahead)):
            ahead.append((line, typed))
            if found["name"].lower()[:4] == name[:4]:
                message = f"this is rule text; a field starts with exactly {' or '.join(exact)}"
                body.warnings.append(Problem(code="near-miss-field", line=line, message=message))
            break
        if name in seen and name in ("paths", "sources"):
            raise Invalid("repeated-field", line, f"a rule has one {name}: line; join the two")
        seen.add(name)
        if not value and not strict and ahead and ahead[-1][1].startswith("`"):
            value = ahead.pop()[1].strip()  # A formatter has wrapped the line.
        rest = ""
        if name == "sources":
            body.sources = value
        elif strict:
            body.paths, warnings = strict_patterns(value, line)
            body.warnings += warnings
        elif name == "paths":
            rest = _read_paths(body, _continued(value, ahead), line)
        else:
            rest = _read_checks(body, name, value, line)
        if rest:  # A formatter has joined the next line to this one.
            ahead.append((line, rest))

    body.text = "\n".join(text for _, text in reversed(ahead)).strip()
    for line, text in reversed(ahead):
        if text.startswith(exact) and line - 1 not in literal:
            name = text.partition(":")[0]
            message = f"{name}: comes after the rule's text has begun; move it under the heading"
            if strict:
                raise Invalid("misplaced-field", line, message)
            body.warnings.append(Problem(code="misplaced-field", line=line, message=message))
            break
    return body


def _skip_blank(ahead: list[tuple[int, str]]) -> bool:
    while ahead and not ahead[-1][1].strip():
        ahead.pop()
    return bool(ahead)


def _name_and_value(found: re.Match[str]) -> tuple[str, str]:
    name = re.sub("[ _]", "-", found["name"].lower())
    return name if name.startswith(("sources", "forbid")) else "paths", found["value"].strip()


def _is_meant(name: str, value: str, ahead: list[tuple[int, str]]) -> bool:
    """Tell a field in another spelling from a sentence such as "Paths: keep them relative"."""
    if name == "sources":
        return any(text.strip() for _, text in ahead)
    if name != "paths":
        return bool(_CODE_SPAN.fullmatch(value))
    items, rest = split_list(_continued(value, list(ahead)))
    is_prose = bool(rest) or any(" " in item.rpartition("/")[2] for item in items)
    return not is_prose and any(map(_LIKE_A_PATH.search, items))


def _continued(value: str, ahead: list[tuple[int, str]]) -> str:
    """Take in the patterns that follow as a list, or that are wrapped after a comma."""
    is_list = not value
    while (is_list or value.endswith(",")) and _skip_blank(ahead):
        text = ahead[-1][1].strip()
        if is_list and (bullet := _BULLET.match(text)):
            text = text[bullet.end() :]
            if " " in text.rpartition("/")[2]:
                break
        elif is_list or _FIELD.match(text) or not _OPENS_WITH_A_PATH.match(text):
            break
        ahead.pop()
        value += f" {text}," if is_list else f" {text}"
    return value.strip()


def _read_paths(body: RuleBody, value: str, line: int) -> str:
    rest = split_list(value)[1]
    meant, mangled = unformatted(value.removesuffix(rest).strip(), line)
    body.paths, warnings = meant_patterns(split_list(meant)[0], line)
    body.warnings += mangled + warnings
    return rest


def _read_checks(body: RuleBody, kind: str, value: str, line: int) -> str:
    patterns, end = [], 0
    while found := _CODE_SPAN.match(value, end):
        is_padded = found[2].startswith(" ") and found[2].endswith(" ") and found[2].strip()
        patterns.append(found[2][1:-1] if is_padded else found[2])
        end = found.end()
    if not patterns and (not value or value.startswith("`")):
        raise Invalid("invalid-check", line, f"{kind}: needs a pattern between two backticks")
    if not patterns and re.search(r"(?:\.|\\[sSwWd]|\])_", value):
        message = f"a formatter may have turned * into _ here; put the {kind}: pattern in backticks"
        body.warnings.append(Problem(code="mangled-pattern", line=line, message=message))
    for pattern in patterns or [value]:
        body.checks[Check.model_validate({"kind": kind, "pattern": pattern})] = line
    return value[end:].lstrip(". ") if patterns else ""
