"""Rules out most patterns in one pass over a text, which is far cheaper than searching for each."""

import time
from collections.abc import Sequence

import re2

from bot.triggers.loosening import ANYTHING, loosen_pattern, loosen_text

# A pass has no time limit, and at worst takes time in proportion to the patterns' length.
MAX_CHARACTERS = 30_000  # The patterns past it are always searched for.
SLOW_SECONDS = 0.05  # Of CPU time. After one such pass, all are.


class Prefilter:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._everything = range(len(patterns))
        options = re2.Options()
        options.log_errors = False
        self._set: re2.Set | None = re2.Set.SearchSet(options)
        length = 0
        for pattern in patterns:
            length += len(pattern)
            try:
                self._set.Add(loosen_pattern(pattern) if length <= MAX_CHARACTERS else ANYTHING)
            except re2.error:
                self._set.Add(ANYTHING)
        try:
            self._set.Compile()
        except re2.error:
            self._set = None

    def candidates(self, text: str) -> list[int]:
        """The positions, in order, of the patterns that may match. No other does."""
        if self._set is None:
            return list(self._everything)
        started = time.thread_time()
        positions = self._set.Match(loosen_text(text))
        if time.thread_time() - started > SLOW_SECONDS:
            self._set = None
        return sorted(positions or ())
