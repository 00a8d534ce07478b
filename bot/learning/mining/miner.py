"""From the remarks of one repository and branch to its conventions."""

from collections.abc import Sequence

from bot.learning.mining.clustering import cluster
from bot.learning.mining.features import read
from bot.learning.mining.model import MAX_REMARKS, PENDING_AT, Convention, Remark
from bot.learning.mining.scope import scope_of
from bot.learning.mining.stance import opposed
from bot.learning.mining.vectors import vectorize
from bot.learning.mining.wording import word_evidence


def mine(remarks: Sequence[Remark]) -> list[Convention]:
    """Return what recurs in at least `PENDING_AT` units, best first."""
    newest = sorted(remarks, key=lambda remark: (remark.created_at, remark.id))[-MAX_REMARKS:]
    readings = [reading for reading in map(read, newest) if reading.features]
    if len(readings) < PENDING_AT:
        return []
    conventions = []
    for rows in cluster(vectorize(readings), 0.25):
        sides: list[list[int]] = []
        for row in rows:
            for side in sides:
                if not any(opposed(readings[row].stance, readings[r].stance) for r in side):
                    side.append(row)
                    break
            else:
                sides.append([row])
        for side in sides:
            members = [readings[row] for row in side]
            units = len({member.remark.unit for member in members})
            if units >= PENDING_AT:
                evidence = tuple(member.remark.id for member in members)
                paths = scope_of(member.remark.path for member in members)
                conventions.append(
                    Convention(evidence, units, paths, *word_evidence(members), float(units))
                )
    return sorted(conventions, key=lambda convention: -convention.score)
