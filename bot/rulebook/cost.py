"""What rules take of an agent's context. No I/O."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from bot.base.wording import context_tokens
from bot.rules.model import Preamble, Rule

_tokens = lru_cache(2048)(context_tokens)  # An organisation's texts come up in every repository.


class Tokens(NamedTuple):
    always: int  # The preambles, and the rules without `paths`.
    scoped: int


def rule_tokens(title: str, paths: Sequence[str], body: str) -> int:
    """Count a rule as the block in `AGENTS.md` shows it."""
    scope = f"Applies to: {', '.join(f'`{path}`' for path in paths)}" if paths else ""
    return _tokens("".join(f"{part}\n\n" for part in (f"## {title}", scope, body) if part))


def tokens_of(rule: Rule) -> int:
    return rule_tokens(rule.title, rule.paths, rule.body)


def total(rules: Iterable[tuple[Rule, int]], preambles: Iterable[Preamble]) -> Tokens:
    """Add up a repository's rules, each given with its tokens."""
    always, scoped = sum(_tokens(f"{preamble.text}\n\n") for preamble in preambles), 0
    for rule, tokens in rules:
        if rule.paths:
            scoped += tokens
        else:
            always += tokens
    return Tokens(always, scoped)
