"""Runs patterns that anyone with push access can write, without letting them hold up the bot."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import regex

INLINE_SECONDS = 0.002  # On the event loop, for one pattern; a check stops starting them after it.
PATTERN_SECONDS = 0.1  # In a thread, for one pattern.
CHECK_SECONDS = 1.0  # For all patterns of one check, waiting included.
DISTRUST_SECONDS = 10  # For how long a pattern that was slow goes straight to a thread.
THREADS = 2


_threads = ThreadPoolExecutor(THREADS, "triggers")


@dataclass(eq=False)
class Pattern:
    compiled: regex.Pattern[str]
    slow_until: float = 0
    # One thread at a time, so that a flood on one pattern leaves room for the others.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


async def search(patterns: Sequence[Pattern], text: str) -> list[bool | None]:
    """For each pattern, whether it matches; None if it ran out of time.

    Nearly every search ends within microseconds, far less than handing it to a thread costs.
    """
    deadline = time.monotonic() + INLINE_SECONDS
    results = {pattern: _search_inline(pattern, text, deadline) for pattern in patterns}
    if slow := [pattern for pattern in patterns if results[pattern] is None]:
        later = await asyncio.gather(*(_search_aside(pattern, text) for pattern in slow))
        results.update(zip(slow, later, strict=True))
    return [results[pattern] for pattern in patterns]


def _search_inline(pattern: Pattern, text: str, deadline: float) -> bool | None:
    now = time.monotonic()
    if now > deadline or now < pattern.slow_until:
        return None
    try:
        return pattern.compiled.search(text, timeout=INLINE_SECONDS, concurrent=False) is not None
    except (TimeoutError, MemoryError):
        pattern.slow_until = now + DISTRUST_SECONDS
        return None


async def _search_aside(pattern: Pattern, text: str) -> bool | None:
    # Only with `concurrent` does the search let go of the interpreter's lock.
    find = partial(pattern.compiled.search, text, timeout=PATTERN_SECONDS, concurrent=True)
    try:
        async with asyncio.timeout(CHECK_SECONDS), pattern.turn:
            return await asyncio.get_running_loop().run_in_executor(_threads, find) is not None
    except (TimeoutError, MemoryError):
        return None
