"""The learned rules that follow the approved ones, in a budget of their own."""

from collections.abc import Iterable, Sequence

from bot.learning.learned import LearnedRule
from bot.rules.globs import matches_any
from bot.rules.hidden import make_visible

MAX_RULES = 5
MAX_CHARACTERS = 1200
HEADING = (
    "## Project Rules\n"
    "Learned from reviews and agents' observations, and not yet approved by the maintainers. "
    "Approved rules come first."
)


def concerning(
    rules: Sequence[LearnedRule], paths: Sequence[str], symbols: Sequence[str]
) -> list[LearnedRule]:
    """Those about these paths or symbols, then those about the whole repository."""
    named = [r for r in rules if matches_any(r.paths, paths) or _names_any(r.symbols, symbols)]
    return named + [rule for rule in rules if not rule.paths and rule not in named]


def _names_any(linked: Iterable[str], asked: Sequence[str]) -> bool:
    # `retry` and `Pool.retry` may be one symbol; `Pool.retry` and `Queue.retry` are not.
    return any(a == b or a.endswith(f".{b}") or b.endswith(f".{a}") for a in linked for b in asked)


def project_rules(rules: Iterable[LearnedRule]) -> tuple[str, list[str]]:
    """The section, and the ids of the rules that fit into it."""
    text = HEADING
    ids: list[str] = []
    for rule in rules:
        scope = ", ".join((*rule.paths, *rule.symbols))
        # On one line, so that nobody's remark can open a section that looks approved.
        words = f"{rule.text} ({scope})" if scope else rule.text
        line = f"\n- {make_visible(' '.join(words.split()))}"
        if len(text) + len(line) <= MAX_CHARACTERS:
            text += line
            ids.append(rule.id)
            if len(ids) == MAX_RULES:
                break
    return (text if ids else ""), ids
