"""What rules take of an agent's context. No I/O."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from bot.base.wording import context_tokens
from bot.rulebook.in_force import RepoInForce, RuleInForce
from bot.rules.model import Rule

_tokens = lru_cache(2048)(context_tokens)  # An organisation's texts come up in every repository.


class Tokens(NamedTuple):
    always: int  # The preambles, the rules without `paths`, and the list of skills.
    scoped: int


def tokens_of(rule: Rule) -> int:
    """Count a rule as `AGENTS.md` shows it."""
    scope = f"Applies to: {', '.join(f'`{path}`' for path in rule.paths)}" if rule.paths else ""
    parts = f"## {rule.title}", scope, rule.body
    return _tokens("".join(f"{part}\n\n" for part in parts if part))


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
    return Tokens(always + sum(repo.skills.values()), scoped)
