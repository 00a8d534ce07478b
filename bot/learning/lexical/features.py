"""Reads a remark into weighted features: its terms, and what its edit changes."""

import re
from dataclasses import dataclass
from itertools import pairwise

from bot.evidence.model import Remark
from bot.learning import vocabulary
from bot.learning.lexical.markup import TokenEdit, proposed_edit, sentences, take_apart
from bot.learning.lexical.stance import Stance, stance_of
from bot.learning.lexical.terms import SMALL_TALK, term, words

REQUEST, STATEMENT, QUESTION = 1.5, 1.0, 0.5  # The weight of a sentence's terms.
FADING = 0.5  # Each sentence counts less than the one before.
MAX_SENTENCES = 5
PHRASE = 0.7  # Two terms in a row, against one term.
MAX_CHANGES = 12  # A larger edit is a rewrite, which teaches no habit.
MARK, INCIDENTAL_MARK = 0.8, 0.3  # A changed punctuation mark: alone, and beside changed words.
AS_IF_SAID = 0.6  # A changed token also meets the comments that ask for it in words.

# "See my comment" is chatter; "Add a comment" is not.
_CODE_COMMENT = re.compile(r"\b(?:add|remove|drop|delete|needs|missing) (?:\w+ )?comments?\b", re.I)
_MARK_NAMES = {".": "period", ",": "comma", ";": "semicolon", "-": "hyphen", "{": "brace"}


@dataclass(slots=True)
class Reading:
    remark: Remark
    sentences: list[str]  # Without chatter.
    edit: TokenEdit | None
    features: dict[str, float]  # `term`, `two terms`, `+added` and `-removed`.
    _stance: Stance | None = None

    @property
    def stance(self) -> Stance:
        """Read on demand, since most remarks never join a group."""
        self._stance = self._stance or stance_of(self.sentences, self.edit)
        return self._stance


def read(remark: Remark, head_weight: float) -> Reading:
    """`head_weight` stresses the first term of a request, which is mostly what it asks for."""
    parts = take_apart(remark.body)
    features: dict[str, float] = {}
    kept: list[str] = []
    for sentence in sentences(parts.prose)[:MAX_SENTENCES] + parts.anchors:
        said = words(sentence)
        if SMALL_TALK.issuperset(said) and not _CODE_COMMENT.search(sentence):
            continue
        asks = said[0] in vocabulary.VERBS or not vocabulary.ASKING.isdisjoint(said)
        if not asks and _is_courtesy(said):
            continue
        weight = REQUEST if asks else QUESTION if sentence[-1] == "?" else STATEMENT
        weight /= 1 + FADING * len(kept)
        found = list(filter(None, map(term, said)))
        own = dict.fromkeys(map(" ".join, pairwise(found)), weight * PHRASE)
        own.update(dict.fromkeys(found, weight))
        if asks and found:
            own[found[0]] = weight * head_weight
        own.update(features)  # What an earlier sentence said keeps its weight.
        features = own
        kept.append(sentence)
    edit = proposed_edit(parts, remark.diff_hunk)
    if edit:
        features = _edit_features(edit) | features
    return Reading(remark, kept, edit, features)


def _is_courtesy(said: list[str]) -> bool:
    if said[0] in vocabulary.AGREEING:
        return "but" not in said
    if vocabulary.COURTESIES.isdisjoint(said) and said[0] not in vocabulary.COURTEOUS_OPENINGS:
        return False
    return "but" not in said and len(set(said) - SMALL_TALK) <= 3


def _edit_features(edit: TokenEdit) -> dict[str, float]:
    changed = edit.removed + edit.added
    if len(changed) > MAX_CHANGES:
        return {}
    if shape := _shape(edit):
        return shape
    mark = INCIDENTAL_MARK if any(token[0].isalnum() for token in changed) else MARK
    features = {}
    for sign, tokens in (("-", edit.removed), ("+", edit.added)):
        for token in map(str.lower, tokens):
            name = term(token) if token[0].isalnum() else ""
            features[sign + (name or token)] = weight = 1.0 if name else mark
            if name := name or term(_MARK_NAMES.get(token, "")):
                features[name] = weight * AS_IF_SAID
    return features


def _shape(edit: TokenEdit) -> dict[str, float]:
    """Name an edit that changes nothing but case or spacing."""
    old, new = "".join(edit.old.split()), "".join(edit.new.split())
    if old != new and old.lower() == new.lower():
        return {term("capitalize" if new < old else "lowercase"): 1.0}
    if old != new or edit.old == edit.new:
        return {}
    if edit.old.rstrip() == edit.new.rstrip():
        return {term("whitespace"): 1.0}
    return {term("format"): 0.5}  # Any two new layouts look alike, so they need words as well.
