"""Which rules a stage gets, and which of them fit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from bot.rules.globs import matches_any
from bot.rules.layout import NUMBERED_FILE
from bot.rules.model import Rule

Stage = Literal["plan", "implementation", "review"]


def is_numbered(rule: Rule) -> bool:
    return rule.source.path == NUMBERED_FILE


def applicable(rules: Iterable[Rule], stage: Stage, paths: Sequence[str]) -> list[Rule]:
    return [r for r in rules if stage == "plan" or not r.paths or matches_any(r.paths, paths)]


def _rank(rule: Rule) -> tuple[int, int]:
    if rule.locked:
        return 0, 0
    if is_numbered(rule):
        return 1, int(rule.id[1:])
    return (2 if rule.kind == "rules" else 3), 0


def fitting(rules: Iterable[Rule], room: int, size: Callable[[Rule], int]) -> list[Rule]:
    """Locked rules, numbered ones from the lowest, the other rules, then decisions.

    A numbered rule that does not fit takes all later numbers with it. Any other is skipped alone.
    """
    kept = []
    numbers_ended = False
    for rule in sorted(rules, key=_rank):
        if numbers_ended and is_numbered(rule):
            continue
        needed = size(rule)
        if needed <= room:
            kept.append(rule)
            room -= needed
        elif is_numbered(rule):
            numbers_ended = True
    return kept
