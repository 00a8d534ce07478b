"""A trigger file: YAML frontmatter that says when it fires, then the text that the agent gets."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple, get_args

import regex

from bot.rules.frontmatter import find_frontmatter, read_fields
from bot.rules.model import Document, Invalid, Priority, Problem, Trigger
from bot.rules.text import quoted
from bot.rules.trigger_pattern import compile_pattern

__all__ = ["MAX_TRIGGER_FILES", "compile_pattern", "read_trigger", "replaced_triggers"]

MAX_TRIGGER_FILES = 200
MAX_NAME_LENGTH = 100

_KEYS = ("name", "trigger", "priority", "frequency")
_FREQUENCY = re.compile(r"once|per-turn|cooldown:[0-9]{1,6}")


class _Field(NamedTuple):
    value: str
    line: int


def read_trigger(text: str) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines).lines
    if not frontmatter:
        raise Invalid(
            "no-frontmatter",
            1,
            "a trigger file starts with a --- line, then name: and trigger:, then another --- line",
        )
    fields, warnings = _read_fields(lines, frontmatter)
    for key in ("name", "trigger"):
        if key not in fields:
            hints = "".join(f"; {warning.message}" for warning in warnings[:3])
            raise Invalid("missing-field", 1, f"the frontmatter needs a value for {key}:{hints}")
    content = "\n".join(lines[frontmatter.stop :]).strip()
    if not content:
        message = "there is no text for the agent after the frontmatter"
        raise Invalid("no-content", frontmatter.stop, message)
    trigger = Trigger(
        name=_name(fields["name"]),
        pattern=_pattern(fields["trigger"]),
        priority=_priority(fields.get("priority", _Field("medium", 1))),
        frequency=_frequency(fields.get("frequency", _Field("per-turn", 1))),
        content=content,
    )
    return Document(trigger=trigger, warnings=tuple(warnings))


def replaced_triggers(files: Iterable[tuple[str, Document]]) -> dict[str, Problem]:
    """By path, the files of one folder whose trigger gives way to a later one of its name."""
    names = {path: doc.trigger.name.casefold() for path, doc in files if doc.trigger}
    last = {name: path for path, name in names.items()}
    return {
        path: Problem(
            code="repeated-name",
            line=None,
            message=f"{quoted(last[name])} has the same name:, so this trigger never fires",
        )
        for path, name in names.items()
        if last[name] != path
    }


def _read_fields(lines: list[str], frontmatter: range) -> tuple[dict[str, _Field], list[Problem]]:
    fields: dict[str, _Field] = {}
    warnings = []
    for key, line, value in read_fields(lines, frontmatter):
        if key not in _KEYS:
            hint = "".join(f" (did you mean {near}?)" for near in get_close_matches(key, _KEYS, 1))
            message = f"the key {quoted(key)} is ignored{hint}"
            warnings.append(Problem(code="unknown-field", line=line, message=message))
        elif not isinstance(value, str):
            raise Invalid("invalid-field", line, f"{key}: takes one text; put it in single quotes")
        elif value.strip():
            fields[key] = _Field(value.rstrip("\n"), line)
    return fields, warnings


def _name(field: _Field) -> str:
    name = field.value.strip()
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        message = f"name: takes one line of at most {MAX_NAME_LENGTH} visible characters"
        raise Invalid("invalid-field", field.line, message)
    return name


def _pattern(field: _Field) -> str:
    if "\b" in field.value:
        message = "in double quotes YAML reads \\b as a backspace; put the trigger in single quotes"
        raise Invalid("invalid-trigger", field.line, message)
    try:
        compile_pattern(field.value)
    except regex.error as error:
        message = f"the trigger is not a usable regular expression: {error}"
        raise Invalid("invalid-trigger", field.line, message) from None
    return field.value


def _priority(field: _Field) -> Priority:
    priorities: tuple[Priority, ...] = get_args(Priority)
    for priority in priorities:
        if priority == field.value.strip().lower():
            return priority
    message = f"priority: is high, medium or low, not {quoted(field.value)}"
    raise Invalid("invalid-field", field.line, message)


def _frequency(field: _Field) -> str:
    frequency = field.value.lower().replace(" ", "")
    if not _FREQUENCY.fullmatch(frequency):
        message = f"frequency: is once, per-turn or cooldown:N, not {quoted(field.value)}"
        raise Invalid("invalid-field", field.line, message)
    return frequency
