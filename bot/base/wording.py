"""Small helpers for the bot's own sentences."""

import re

# What a tokenizer mostly takes as one token: a short word with its space, a few capitals, digits,
# marks or letters of another alphabet, a run of white space, or any other character.
_TOKEN = re.compile(
    r" ?[A-Z]?[a-z]{1,10}| ?[A-Z]{1,4}|[0-9]{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n*"
    r"|\s{1,32}|[\x80-\u07ff]{1,3}|."
)


def count(number: int, noun: str, plural: str | None = None) -> str:
    plural = plural or re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def context_tokens(text: str) -> int:
    """Estimate what a text takes of an agent's context. docs/figures.md says how near it is."""
    return _TOKEN.subn("", text)[1]
