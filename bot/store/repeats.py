"""Log lines that every request would repeat."""

import time
from collections.abc import Hashable

from cachetools import LRUCache

REPEAT_SECONDS = 60
REMEMBERED = 10_000


class Repeats:
    """Lets a process write each distinct line at most once a minute."""

    def __init__(self) -> None:
        self._quiet_until: LRUCache[Hashable, float] = LRUCache(REMEMBERED)

    def is_due(self, line: Hashable) -> bool:
        now = time.monotonic()
        if self._quiet_until.get(line, 0) > now:
            return False
        self._quiet_until[line] = now + REPEAT_SECONDS
        return True
