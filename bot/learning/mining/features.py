"""Reads a remark into weighted features: its terms, and the tokens that its edit changes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from bot.learning.mining import vocabulary
from bot.learning.mining.edits import Edit, proposed_edit
from bot.learning.mining.markup import take_apart
from bot.learning.mining.model import Remark
from bot.learning.mining.stance import Stance, stance_of
from bot.learning.mining.terms import term, words

_SMALL_TALK = vocabulary.FILLER | vocabulary.CHATTER


@dataclass
class Reading:
    remark: Remark
    prose: str
    edit: Edit | None
    features: dict[str, float]

    @cached_property
    def stance(self) -> Stance:
        return stance_of(self.prose, self.edit)


def read(remark: Remark) -> Reading:
    parts = take_apart(remark.body)
    prose = "\n".join([parts.prose, *parts.anchors])
    edit = proposed_edit(parts, remark.diff_hunk)
    features: dict[str, float] = {}
    said = words(prose)
    if not _SMALL_TALK.issuperset(said):
        found = list(filter(None, map(term, said)))
        features = dict.fromkeys(map(" ".join, pairwise(found)), 0.5) | dict.fromkeys(found, 1.0)
    if edit:
        features |= {f"+{token}": 1.0 for token in edit.added}
        features |= {f"-{token}": 1.0 for token in edit.removed}
    return Reading(remark, prose, edit, features)
