"""What rules take of an agent's context. No I/O."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from bot.base.wording import context_tokens
from bot.rulebook.in_force import InForce, RepoInForce, RuleInForce
from bot.rules.model import Rule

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


def tokens_by_rule(found: InForce) -> dict[RuleInForce, int]:
    return {each: tokens_of(each.rule) for each in found.rules.values()}


def total(repo: RepoInForce, tokens: Mapping[RuleInForce, int]) -> Tokens:
    """Add up what a repository's agents load."""
    always, scoped = sum(_tokens(f"{preamble.text}\n\n") for preamble in repo.preambles), 0
    instructions = set()
    for each in repo.rules:
        if each.is_instruction:
            # Teams keep one copy for each kind of agent, and an agent loads only its own.
            if (each.rule.body, each.rule.paths) in instructions:
                continue
            instructions.add((each.rule.body, each.rule.paths))
        if each.rule.paths:
            scoped += tokens[each]
        else:
            always += tokens[each]
    return Tokens(always, scoped)
