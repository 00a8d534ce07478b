"""A trigger file: YAML frontmatter that says when it fires, then the text that the agent gets."""

import re

import regex

from bot.rules.frontmatter import find_frontmatter, read_fields
from bot.rules.model import Document, Invalid, Problem, Trigger
from bot.rules.text import quoted
from bot.rules.trigger_pattern import compile_pattern

# For each key, the form of its value, and that form in words.
_FORMS = {
    "name": (r".{1,100}", "one line of at most 100 visible characters"),
    # In double quotes, YAML reads \b as a backspace.
    "trigger": (r"[^\b]+", r"a regular expression in single quotes, such as '\bsleep\('"),
    "priority": (r"high|medium|low", "high, medium or low"),
    "frequency": (r"once|per-turn|cooldown:[0-9]{1,6}", "once, per-turn or cooldown:N"),
}


def read_trigger(text: str) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines).lines
    fields = read_fields(lines, frontmatter)
    values, warnings = {}, []
    for key, field in fields.items():
        if key not in _FORMS:
            message = f"the key {quoted(key)} is ignored; the keys are {', '.join(_FORMS)}"
            warnings.append(Problem(code="unknown-field", line=field.line, message=message))
        elif field.value:
            form, in_words = _FORMS[key]
            values[key] = _tidied(key, field.text)
            if not re.fullmatch(form, values[key]) or not values.get("name", "").isprintable():
                raise Invalid("invalid-field", field.line, f"{key}: takes {in_words}")
    content = "\n".join(lines[frontmatter.stop :]).strip()
    if not (content and "name" in values and "trigger" in values):
        message = "a trigger needs name: and trigger: between two --- lines, and then its text"
        raise Invalid("missing-field", 1, message)
    pattern = values.pop("trigger")
    try:
        compile_pattern(pattern)
    except regex.error as error:
        message = f"the trigger is not a usable regular expression: {error}"
        raise Invalid("invalid-trigger", fields["trigger"].line, message) from None
    trigger = Trigger.model_validate({**values, "pattern": pattern, "content": content})
    return Document(trigger=trigger, warnings=tuple(warnings))


def _tidied(key: str, text: str) -> str:
    if key in ("priority", "frequency"):
        return "".join(text.lower().split())
    return text.strip() if key == "name" else text.rstrip("\n")
