"""The approved rules as the text that an agent reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.briefs.selection import fitting, is_numbered
from bot.rules.model import Preamble, Rule
from bot.wording import count

MAX_CHARACTERS = 12_000
TITLE = "# Repository rules (approved by the maintainers of this repository)"
GAP = "\n\n"


@dataclass(frozen=True)
class Approved:
    text: str  # Empty when there is nothing to say.
    rules: tuple[Rule, ...]
    omitted: int

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(rule.id for rule in self.rules)


def compose(
    rules: Sequence[Rule], preambles: Sequence[Preamble] = (), budget: int = MAX_CHARACTERS
) -> Approved:
    """The budget covers the whole text. Preambles get the room that the rules leave."""
    openings = [preamble.text for preamble in preambles if not _is_only_a_title(preamble.text)]
    if not rules and not openings:
        return Approved("", (), 0)
    room = budget - len(TITLE)
    if sum(map(_size, rules)) + sum(len(GAP + text) for text in openings) > room:
        room -= len(GAP + _left_out(len(rules), len(openings)))
    kept = fitting(rules, room, _size)
    room -= sum(map(_size, kept))
    kept_openings = []
    for text in openings:
        if len(GAP + text) <= room:
            kept_openings.append(text)
            room -= len(GAP + text)
    omitted = len(rules) - len(kept)
    notice = _left_out(omitted, len(openings) - len(kept_openings))
    parts = [TITLE, *kept_openings, *map(_section, kept), notice]
    return Approved(GAP.join(filter(None, parts)), tuple(kept), omitted)


def _section(rule: Rule) -> str:
    if is_numbered(rule):
        heading = f"## {rule.id}: {rule.title}"
    else:
        label = "Decision: " if rule.kind == "decisions" else ""
        heading = f"## {label}{rule.title} (id: {rule.id})"
    scope = f"Applies to: {', '.join(rule.paths)}" if rule.paths else ""
    return "\n".join(filter(None, (heading, scope, rule.body)))


def _size(rule: Rule) -> int:
    return len(GAP) + len(_section(rule))


def _is_only_a_title(text: str) -> bool:
    return text.startswith("# ") and "\n" not in text


def _left_out(rules: int, preambles: int) -> str:
    counts = [count(n, noun) for n, noun in ((rules, "rule"), (preambles, "preamble")) if n]
    if not counts:
        return ""
    return f"Left out for length: {' and '.join(counts)}. `get_team_rules` returns everything."
