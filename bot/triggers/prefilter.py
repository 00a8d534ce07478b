"""Rules out most patterns in one pass over a text, which is far cheaper than searching for each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bot.triggers.literals import fold, required_literals

GRAM = 4  # Bytes; one 32-bit number.
PROBES = 4  # Grams of each literal that are looked up.
_SLOTS = 1 << 16
_SCRAMBLE = np.array(0x9E3779B1, np.uint32)
_RARE_TO_COMMON = b"zqxjk:'-vb,.pygfwmucldrhsnioate"  # In prose; all other bytes are rarer.


def _slots(grams: NDArray[np.uint32]) -> NDArray[np.intp]:
    """A 16-bit hash of each gram: one half of a product."""
    return (grams * _SCRAMBLE).view(np.uint16)[1::2].astype(np.intp)


def _probes(literal: bytes) -> bytes:
    """Some of its grams, from the first to the last, one after the other."""
    starts = [(len(literal) - GRAM) * step // (PROBES - 1) for step in range(PROBES)]
    return b"".join(literal[start : start + GRAM] for start in starts)


def _rarest(literal: bytes) -> int:
    return min(literal, key=_RARE_TO_COMMON.find)


class Prefilter:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._needs = [required_literals(pattern) for pattern in patterns]
        self._owners: dict[bytes, list[int]] = {}
        for position, needs in enumerate(self._needs):
            for clue in needs.clues():
                self._owners.setdefault(clue, []).append(position)
        self._always = self._owners.pop(b"", [])
        literals = {literal for needs in self._needs for literal in needs.literals()}
        # Short literals cost a search each, so those that are no clue are taken to be there.
        self._assumed = {text for text in literals if len(text) < GRAM} - self._owners.keys()
        # Looking for one byte is many times faster than looking for two or three.
        self._short = [(_rarest(clue), clue) for clue in self._owners if len(clue) < GRAM]
        self._long = [literal for literal in literals if len(literal) >= GRAM]
        grams = np.frombuffer(b"".join(map(_probes, self._long)), np.uint32)
        self._probes = np.ascontiguousarray(_slots(grams).reshape(-1, PROBES).T)

    def candidates(self, text: str) -> list[int]:
        """The positions, in order, of the patterns that may match. No other does."""
        folded = fold(text).ljust(GRAM)
        at_each_byte = np.ndarray((len(folded) - GRAM + 1,), np.uint32, folded, 0, (1,))
        seen = np.zeros(_SLOTS, np.bool_)
        seen[_slots(at_each_byte)] = True
        (rows,) = np.logical_and.reduce(seen.take(self._probes)).nonzero()
        likely = [self._long[row] for row in rows.tolist()]
        likely += [clue for byte, clue in self._short if byte in folded]
        present = {literal for literal in likely if literal in folded}
        if not present and not self._always:
            return []
        positions = {p for literal in present for p in self._owners.get(literal, ())}
        positions.update(self._always)
        present |= self._assumed
        return [p for p in sorted(positions) if self._needs[p].is_met_by(present)]
