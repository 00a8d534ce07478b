"""Finds `/rulekeeper F2 rejected: REASON` in a comment, as people type it. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.findings.model import Verdict
from bot.rules.commands import TypedCommand, commands_in

MAX_REASON_CHARACTERS = 1000

_VERDICTS: dict[str, Verdict] = {"accept": "accepted", "reject": "rejected", "waive": "waived"}
_FLAGS = re.IGNORECASE | re.ASCII
_NUMBERS = re.compile(r"F[0-9]{1,9}\b(?:(?:[, ]+(?:and )?)F[0-9]{1,9}\b)*", _FLAGS)
_VERDICT = re.compile(
    r"[:,\u2013\u2014 -]*(accept|reject|waive)(?:e?d)?(?: ?[:,.;!\u2013\u2014]| -+ | |$)(.*)",
    _FLAGS,
)


@dataclass(frozen=True)
class Command:
    numbers: tuple[int, ...]
    verdict: Verdict | None  # None when the line names findings, but no decision that we know.
    reason: str = ""
    under_quote: bool = False  # Typed right below a quote, which Markdown makes it a part of.
    by_thread: bool = False  # It names no finding, and has its numbers from where it stands.


def parse_commands(body: str, thread: Sequence[int] = ()) -> list[Command]:
    """Return the writer's answers in order. One without a number is for the `thread`'s findings."""
    return [command for typed in commands_in(body) if (command := _read(typed, thread))]


def _read(typed: TypedCommand, thread: Sequence[int]) -> Command | None:
    words = typed.words
    if words.endswith(":") and typed.below:
        words += f" {typed.below[0].strip()}"
    named = _NUMBERS.match(words)
    numbers = tuple(map(int, re.findall("[0-9]+", named[0])) if named else thread)
    decided = _VERDICT.match(words, named.end() if named else 0)
    if decided is None:
        return Command(numbers, None, under_quote=typed.under_quote) if named else None
    verdict, reason = _VERDICTS[decided[1].lower()], decided[2].strip()[:MAX_REASON_CHARACTERS]
    return Command(numbers, verdict, reason, typed.under_quote, not named) if numbers else None
