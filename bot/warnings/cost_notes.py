"""What a pull request's rules add to an agent's context, for the comment on it."""

from bot.base.wording import context_tokens, count
from bot.rulebook.cost import Tokens, tokens_of
from bot.rules.model import TeamRules


def cost_notes(before: TeamRules, after: TeamRules, where: str) -> tuple[str, ...]:
    """Both must hold only rules that the comment's readers may see."""
    was, now = _size(before), _size(after)
    growth = {
        "in every task": now.always - was.always,
        "in tasks on some paths": now.scoped - was.scoped,
    }
    parts = [
        f"**{'adds' if tokens > 0 else 'saves'} about {count(abs(tokens), 'token')}** {when}"
        for when, tokens in growth.items()
        if tokens
    ]
    return (f"For agents {where}, merging {' and '.join(parts)}.",) if parts else ()


def _size(merged: TeamRules) -> Tokens:
    rules = [rule for rule in merged.rules if not rule.opts_out]
    preambles = sum(context_tokens(preamble.text) for preamble in merged.preambles)
    always = preambles + sum(tokens_of(rule) for rule in rules if not rule.paths)
    return Tokens(always, sum(tokens_of(rule) for rule in rules if rule.paths))
