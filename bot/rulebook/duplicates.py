"""Finds the rules that have the same text, where an agent gets both. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from bot.base.wording import context_tokens
from bot.rulebook.in_force import InForce, RuleInForce
from bot.rules.formatting import text_key
from bot.rules.globs import may_overlap
from bot.rules.headings import heading_key
from bot.rules.model import Rule

MAX_COPIES = 3  # That one rule is paired with.
# A text as short as "Yes." means nothing without its heading, which must then be the same too.
FEWEST_TOKENS = 4

_PARAGRAPH_OR_ITEM = re.compile(r"\n[ \t]*\n|^[ \t]*(?:[-+*]|[0-9]{1,9}[.)]) ", re.MULTILINE)


class Pair(NamedTuple):
    """In a duplicate, `rule` repeats `other`. Equal rules make two pairs."""

    kind: Literal["duplicate", "conflict"]
    rule: RuleInForce
    other: RuleInForce
    quotes: tuple[str, str] = ("", "")  # Of a conflict: what each of the two says.
    by_model: bool = False


def exact_duplicates(found: InForce) -> list[Pair]:
    """Compare the organisation's rules once, and each repository's own with all that it gets."""
    shared = _by_text(each for each in found.rules.values() if each.rule.scope == "org")
    pairs = [pair for copies in shared.values() for pair in _pairs_of(copies, copies)]
    for repo in found.repos.values():
        own = [each for each in repo.rules if each.home is repo.cached]
        rules = _by_text(each for each in own if not each.is_instruction)
        for key, copies in rules.items():
            pairs += _pairs_of(copies, [*shared.get(key, ()), *copies])
        for each in own:
            for key in _passages(each.rule) if each.is_instruction else ():
                repeated = [*shared.get(key, ()), *rules.get(key, ())][:MAX_COPIES]
                pairs += [Pair("duplicate", each, other) for other in repeated]
    return where_both_apply(pairs)


def _by_text(rules: Iterable[RuleInForce]) -> dict[str, list[RuleInForce]]:
    copies = defaultdict(list)
    for each in rules:
        copies[_key(each.rule)].append(each)
    return copies


def _key(rule: Rule) -> str:
    text = text_key(rule.body)
    is_short = context_tokens(rule.body[:200]) < FEWEST_TOKENS
    return f"## {heading_key(rule.title)}\n{text}" if is_short else text


def _passages(instruction: Rule) -> list[str]:
    """An instruction is often a long list, of which one item or paragraph repeats a rule."""
    return [_key(instruction), *map(text_key, _PARAGRAPH_OR_ITEM.split(instruction.body))]


def _pairs_of(rules: list[RuleInForce], copies: list[RuleInForce]) -> Iterator[Pair]:
    for each in rules:
        for other in copies[:MAX_COPIES]:
            if other is not each:
                yield from (Pair("duplicate", each, other), Pair("duplicate", other, each))


def where_both_apply(pairs: Iterable[Pair]) -> list[Pair]:
    """Keep the first finding about each two rules that can meet in one task."""

    @cache
    def repos_of(each: RuleInForce) -> frozenset[int]:
        return frozenset(repo.id for repo in each.repos)

    kept: dict[tuple[RuleInForce, RuleInForce], Pair] = {}
    for pair in pairs:
        one, other = pair.rule, pair.other
        if one is other or (one, other) in kept or repos_of(one).isdisjoint(repos_of(other)):
            continue
        if may_overlap(one.rule.paths, other.rule.paths):
            kept[one, other] = pair
    return list(kept.values())
