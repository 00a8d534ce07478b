"""Says whether two rule texts give the same advice."""

from itertools import pairwise

from bot.learning.mining.markup import sentences
from bot.learning.mining.stance import Stance, opposed, stance_of
from bot.learning.mining.terms import COMMON, terms, words

RESTATES_AT = 0.65  # The share of their terms that two texts have in common.
STATES_AT = 0.75  # The share of a proposal's terms that one passage of a rule holds.


def restates(a: str, b: str) -> bool:
    """True when one text closely repeats the other; never for advice and its opposite."""
    one, other = set(terms(a)), set(terms(b))
    if not one or not other:
        return words(a) == words(b) and bool(a.strip())
    overlap = 2 * _weight(one & other) / (_weight(one) + _weight(other))
    return overlap >= RESTATES_AT and not opposed(_stance(a), _stance(b))


def already_states(rule_text: str, proposal_text: str) -> bool:
    """True when a rule, however long, has a passage that gives the proposal's advice."""
    if restates(rule_text, proposal_text):
        return True
    wanted, stance = set(terms(proposal_text)), _stance(proposal_text)
    parts = sentences(rule_text)
    return bool(wanted) and any(
        _weight(wanted.intersection(terms(passage))) >= STATES_AT * _weight(wanted)
        and not opposed(stance, _stance(passage))
        for passage in [*parts, *map(" ".join, pairwise(parts))]
    )


def _stance(text: str) -> Stance:
    return stance_of(sentences(text))


def _weight(found: set[str]) -> float:
    return len(found) - len(found & COMMON) / 2
