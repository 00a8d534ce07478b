"""Finds a model's final answer among the reasoning, drafts and remarks that it puts around it."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from bot.model.errors import BadReply

MAX_BROKEN_OBJECTS = 200  # Each can cost a pass over the whole reply.
PLACEHOLDERS = ('"..."', '"…"')

Reply = TypeVar("Reply", bound=BaseModel)

_TAGS = "think|thinking|thought|thoughts|reasoning|analysis|scratchpad|seed:think"
_MARK = re.compile(
    rf"(?P<opens><(?:{_TAGS})>|\[THINK\]|<\|channel\|?>(?:thought|analysis))"
    rf"|(?P<closes></(?:{_TAGS})>|\[/THINK\]|<channel\|>|<\|channel\|>final)"
    r"""|\{\s*(?:\}|["']?(?P<key>\w{1,100})["']?\s*:|")""",
    re.IGNORECASE,
)
_NO_ANSWER = "The model's reply is not the JSON object that was asked for."


class SameAsExample(BadReply):
    """The answer equals an example in the instructions: by copying, or by chance."""


class _Object(NamedTuple):
    text: str
    value: dict[str, Any] | None  # None if it is not valid JSON.
    keys: set[str]


def final_answer(reply: str, instructions: str, shape: type[Reply]) -> Reply:
    """Return the last object that sets out to be the answer. If it is faulty, no draft will do."""
    objects = _objects_in(reply)
    answers = [each for each in objects if each.keys & shape.model_fields.keys()]
    answers = answers or [each for each in objects if each.value == {}]
    answers = [each for each in answers if not any(mark in each.text for mark in PLACEHOLDERS)]
    if not answers:
        raise BadReply(_NO_ANSWER)
    if any(answers[-1].value == example.value for example in _examples(instructions)):
        raise SameAsExample("The model's reply only repeats the example that it was given.")
    try:
        return shape.model_validate_json(answers[-1].text)
    except ValidationError:
        raise BadReply(_NO_ANSWER) from None


def without_example_numbers(instructions: str) -> str:
    """Put N for each number in the examples, so that no copy of one can pass for an answer."""
    for example in _examples(instructions):
        instructions = instructions.replace(example.text, re.sub(r"\d+", "N", example.text))
    return f"{instructions}\nN stands for a number."


def _examples(instructions: str) -> Iterator[_Object]:
    # An object without numbers, such as an empty list, is an answer that the model may give.
    return (each for each in _objects_in(instructions) if re.search(r"\d", each.text))


def _objects_in(text: str) -> list[_Object]:
    """List the outermost JSON objects that stand outside reasoning."""
    found: list[_Object] = []
    position, broken, is_reasoning = 0, 0, False
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark["opens"]:
            is_reasoning = True
        elif mark["closes"]:
            if not is_reasoning:  # Some servers put the opening tag into the prompt.
                found.clear()
            is_reasoning = False
        elif not is_reasoning:
            try:
                value, position = json.JSONDecoder().raw_decode(text, mark.start())
                found.append(_Object(text[mark.start() : position], value, set(value)))
            except (ValueError, RecursionError):
                found.append(_Object("", None, {mark["key"]}))
                if (broken := broken + 1) > MAX_BROKEN_OBJECTS:
                    return []
    return found
