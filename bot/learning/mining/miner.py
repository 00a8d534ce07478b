"""From the remarks of one repository and branch to its conventions."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.learning.mining.features import Reading, read
from bot.learning.mining.groups import Corpus
from bot.learning.mining.model import MAX_REMARKS, PENDING_AT, Convention, Remark
from bot.learning.mining.scope import scope_of
from bot.learning.mining.wording import word_evidence

USUAL_SIZE = 500
# Among few remarks every word is rare, so position has to tell a request from its particulars.
YOUNG_SIZE, YOUNG_HEAD_WEIGHT = 100, 1.2


@dataclass(frozen=True)
class Thresholds:
    """For a history of the usual size. `tests.corpus.review_history` cross-validates them."""

    link: float = 0.17  # The mean similarity at which two clusters join.
    apart: float = 0.3  # The cosine below which two recurring groups are different advice.
    score: float = 0.29  # The least score of a convention.

    def for_size(self, remarks: int) -> "Thresholds":
        """Among few remarks likeness is rarely chance, but rarity can't tell subject from form."""
        chance = (remarks / USUAL_SIZE) ** 0.15
        young = min(chance, 1.0)
        # A lower score lets junk in, except in a history of a few dozen remarks.
        score = self.score * max(chance, min(1.0, 0.8 + remarks / 1000))
        return Thresholds(self.link * young, 1 - (1 - self.apart) * young, score)


DEFAULT_THRESHOLDS = Thresholds()


def mine(
    remarks: Sequence[Remark], thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> list[Convention]:
    """Return what recurs in at least `PENDING_AT` units, best first."""
    newest = sorted(remarks, key=lambda remark: (remark.created_at, remark.id))[-MAX_REMARKS:]
    head_weight = YOUNG_HEAD_WEIGHT if len(newest) < YOUNG_SIZE else 1.0
    readings = [reading for remark in newest if (reading := read(remark, head_weight)).features]
    if len(readings) < PENDING_AT:
        return []
    limits = thresholds.for_size(len(readings))
    return [
        _convention([readings[row] for row in group.rows], group.score)
        for group in Corpus(readings).groups(limits.link, limits.apart, limits.score)
    ]


def _convention(evidence: list[Reading], score: float) -> Convention:
    remarks = [reading.remark for reading in evidence]
    wording = word_evidence(evidence)
    return Convention(
        evidence=tuple(remark.id for remark in remarks),
        units=len({remark.unit for remark in remarks}),
        paths=scope_of(remark.path for remark in remarks),
        title=wording.title,
        text=wording.text,
        worded=wording.worded,
        score=round(score, 4),
    )
