"""Rules out most patterns in one pass over a text, which is far cheaper than searching for each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bot.triggers.literals import fold, required_literals

GRAM = 4  # Bytes; one 32-bit number.
PROBES = 4  # Grams of each literal that are looked up.
_SLOTS = 1 << 16
_SCRAMBLE, _SHIFT = np.uint32(0x9E3779B1), np.uint32(16)


def _slots(data: bytes) -> NDArray[np.intp]:
    """A hash of the gram at each position."""
    grams: NDArray[np.uint32] = np.ndarray((len(data) - GRAM + 1,), np.uint32, data, 0, (1,))
    return ((grams * _SCRAMBLE) >> _SHIFT).astype(np.intp)


def _probes(literal: bytes) -> NDArray[np.intp]:
    slots = _slots(literal)
    return slots[[(len(slots) - 1) * step // (PROBES - 1) for step in range(PROBES)]]


class Prefilter:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._needs = [required_literals(pattern) for pattern in patterns]
        by_clue: dict[bytes, list[int]] = {}
        for position, needs in enumerate(self._needs):
            for clue in needs.clues():
                by_clue.setdefault(clue, []).append(position)
        self._short = [entry for entry in by_clue.items() if len(entry[0]) < GRAM]
        self._long = [entry for entry in by_clue.items() if len(entry[0]) >= GRAM]
        probes = np.array([_probes(clue) for clue, _ in self._long], np.intp)
        self._probes = np.ascontiguousarray(probes.reshape(-1, PROBES).T)

    def candidates(self, text: str) -> list[int]:
        """The positions, in order, of the patterns that may match. No other does."""
        folded = fold(text)
        seen = np.zeros(_SLOTS, np.bool_)
        seen[_slots(folded.ljust(GRAM))] = True
        (likely,) = np.logical_and.reduce(seen.take(self._probes)).nonzero()
        positions: set[int] = set()
        for clue, owners in self._short + [self._long[row] for row in likely.tolist()]:
            if folded.find(clue) >= 0:
                positions.update(owners)
        return [p for p in sorted(positions) if self._needs[p].is_met_by(folded)]
