"""Finds the advice that recurs in remarks, by the words that they share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bot.evidence.model import MAX_REMARKS, PENDING_AT, Convention, Remark
from bot.learning.lexical.clustering import (
    cluster,
    row_maxima,
    scale_rows,
    sum_rows,
    unit_rows,
    vectorize,
)
from bot.learning.lexical.features import Reading, read
from bot.learning.lexical.gate import without_boilerplate
from bot.learning.lexical.stance import Stance, opposed
from bot.learning.lexical.wording import word_evidence
from bot.learning.rule_text import scope_of

BREADTH = 0.3  # How much further units add to a score, as an exponent.
# One word in common may be only a subject, so a group's strongest feature counts this much less.
LONE_WORD = 0.15
STRAY_BELOW = 0.4  # Of the typicality of a group's third-best remark.
HOPEFUL = 0.9  # Of the least score: below it, parting with strays will not save a cluster.
MAX_GROUPS = 1000
MAX_STANCES = 24  # A remark is held against this many of its side's most typical stances.

Rows = list[int]

USUAL_SIZE = 500
# Among few remarks every word is rare, so position has to tell a request from its particulars.
YOUNG_SIZE, YOUNG_HEAD_WEIGHT = 100, 1.2


@dataclass(frozen=True)
class ScoredRows:
    rows: Rows  # The most typical remark first, and no strays.
    score: float


class Corpus:
    """The remarks of one run: each row has a reading, a vector and a unit."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings
        self.vectors, self.features = vectorize(readings)
        numbers: dict[str, int] = {}
        self.units = np.array([numbers.setdefault(r.remark.unit, len(numbers)) for r in readings])

    def groups(self, link: float, apart: float, least_score: float) -> list[ScoredRows]:
        """Return the groups that recur, best first, and no two with the same advice."""
        clusters = defaultdict(list)
        for row, label in enumerate(cluster(self.vectors, self.units, link, apart).tolist()):
            clusters[label].append(row)
        rough, _ = self._measure(clusters.values())
        hopeful = (group for group in rough if group.score >= HOPEFUL * least_score)
        groups, common = self._measure(side for g in hopeful for side in self._sides(g.rows))
        strong = [index for index, group in enumerate(groups) if group.score >= least_score]
        strong = sorted(strong, key=lambda index: -groups[index].score)[:MAX_GROUPS]
        if not strong:
            return []
        return self._distinct([groups[index] for index in strong], common[strong], apart)

    def _recurs(self, rows: Rows) -> bool:
        return len({self.readings[row].remark.unit for row in rows}) >= PENDING_AT

    def _measure(self, candidates: Iterable[Rows]) -> tuple[list[ScoredRows], sparse.csr_array]:
        """Return the candidates that recur, and for each what its units have in common."""
        clusters = [rows for rows in candidates if len(rows) >= PENDING_AT and self._recurs(rows)]
        if not clusters:
            return [], self.vectors[:0]
        rows = np.concatenate(clusters)
        sizes = np.array([len(members) for members in clusters])
        owner = np.repeat(np.arange(len(clusters)), sizes)
        members = self.vectors[rows]

        # Each unit has one voice, however often it repeats itself.
        keys, voice = np.unique(owner * len(self.units) + self.units[rows], return_inverse=True)
        voices = scale_rows(sum_rows(members, voice), 1 / np.bincount(voice))
        chorus = keys // len(self.units)
        units = np.bincount(chorus)
        # For each feature, the sum of its products over all pairs of different units.
        agreement = abs(sum_rows(voices, chorus).power(2) - sum_rows(voices.power(2), chorus))
        agreed = agreement.sum(axis=1) - LONE_WORD * row_maxima(agreement)
        scores = agreed / (units * (units - 1)) * (units - 2) ** BREADTH

        common, cells = agreement.sqrt(), members.tocoo()
        common.sort_indices()
        typical = np.bincount(
            cells.row, cells.data * common[owner[cells.row], cells.col], len(rows)
        )
        groups = []
        orders = np.split(np.lexsort((-typical, owner)), np.cumsum(sizes)[:-1])
        for order, score in zip(orders, scores.tolist(), strict=True):
            kept = order[typical[order] >= STRAY_BELOW * typical[order[2]]]
            groups.append(ScoredRows(rows[kept].tolist(), score))
        return groups, common

    def _sides(self, rows: Rows) -> list[Rows]:
        """Divide a cluster so that no part holds advice and its opposite."""
        sides: list[tuple[Rows, list[Stance]]] = []
        for row in rows:
            stance = self.readings[row].stance
            for members, stances in sides:
                if stance in stances:
                    members.append(row)
                    break
                if not any(opposed(stance, other) for other in stances):
                    members.append(row)
                    if len(stances) < MAX_STANCES:
                        stances.append(stance)
                    break
            else:
                sides.append(([row], [stance]))
        return [members for members, _ in sides]

    def _distinct(
        self, groups: list[ScoredRows], common: sparse.csr_array, apart: float
    ) -> list[ScoredRows]:
        # Single terms only: phrases and edits are what kept two forms of one request apart.
        single = [" " not in name and name[0] not in "+-" for name in self.features]
        subjects = unit_rows(common[:, np.flatnonzero(single)])
        alike = (subjects @ subjects.T > apart).tolil().rows
        kept: dict[int, ScoredRows] = {}
        for index, group in enumerate(groups):
            rivals = (kept[other] for other in alike[index] if other in kept)
            if self._recurs(group.rows) and all(self._opposed(group, rival) for rival in rivals):
                kept[index] = group
        return list(kept.values())

    def _opposed(self, one: ScoredRows, other: ScoredRows) -> bool:
        verdicts = [
            opposed(self.readings[mine].stance, self.readings[theirs].stance)
            for mine in one.rows[:PENDING_AT]
            for theirs in other.rows[:PENDING_AT]
        ]
        return 3 * sum(verdicts) >= len(verdicts)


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
    newest = without_boilerplate(newest)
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
