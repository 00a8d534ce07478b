"""Finds the triggers that a text fires in one session."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

from cachetools import LRUCache
from redis.asyncio import Redis

from bot.access.callers import Grant
from bot.cache.reader import View
from bot.rules.model import Trigger
from bot.rules.trigger_format import compile_pattern
from bot.store.events import record_event
from bot.store.repeats import Repeats
from bot.triggers.built_in import triggers_in_force
from bot.triggers.prefilter import Prefilter
from bot.triggers.searching import Pattern, Searcher
from bot.triggers.sessions import NEVER_AGAIN, Claim, Sessions

WINDOW = 2000  # Characters at the end of a text.
REMEMBERED_TRIGGERS = 2000  # The states of a prefilter grow to some 70 kB for each.

_Triggers = tuple[Trigger, ...]


class Checked(NamedTuple):
    turn: int
    fired: list[Trigger]
    timed_out: list[Trigger]


@dataclass(frozen=True, eq=False)
class _Compiled:
    triggers: _Triggers
    patterns: list[Pattern]
    prefilter: Prefilter


def _compile(triggers: _Triggers) -> _Compiled:
    patterns = [Pattern(compile_pattern(trigger.pattern)) for trigger in triggers]
    return _Compiled(triggers, patterns, Prefilter([trigger.pattern for trigger in triggers]))


def _claim(trigger: Trigger) -> Claim:
    turns = int(trigger.frequency.partition(":")[2] or 1)
    wait = NEVER_AGAIN if trigger.frequency == "once" else max(turns, 1)
    return Claim(f"trigger:{trigger.name.casefold()}", wait)


class Checker:
    def __init__(self, redis: Redis) -> None:
        self.sessions = Sessions(redis)
        self._redis = redis
        self._searcher = Searcher()
        self._repeats = Repeats()
        # Repositories with the same triggers share one compiled set.
        self._sets: LRUCache[_Triggers, _Compiled] = LRUCache(
            REMEMBERED_TRIGGERS, getsizeof=lambda compiled: len(compiled.triggers) + 1
        )
        # Weak on both sides, so that only the bounded caches keep anything alive.
        self._by_view: WeakKeyDictionary[View, ref[_Compiled]] = WeakKeyDictionary()
        self._compiling: dict[_Triggers, asyncio.Task[_Compiled]] = {}

    def close(self) -> None:
        self._searcher.close()

    async def check(
        self, grant: Grant, view: View, session: str, text: str, new_turn: bool = True
    ) -> Checked:
        known = self._by_view.get(view)
        compiled = (known and known()) or await self._compiled(view)
        text = text[-WINDOW:]
        matched, timed_out = [], []
        if positions := compiled.prefilter.candidates(text):
            results = await self._searcher.search([compiled.patterns[p] for p in positions], text)
            for position, result in zip(positions, results, strict=True):
                if result is None:
                    timed_out.append(compiled.triggers[position])
                elif result:
                    matched.append(compiled.triggers[position])
        for trigger in timed_out:
            if self._repeats.is_due((grant.repo.id, trigger.name)):
                await record_event(
                    self._redis, grant.repo.id, "trigger_timed_out", trigger=trigger.name
                )
        claims = [_claim(trigger) for trigger in matched]
        turn, due = await self.sessions.claim(grant, session, claims, new_turn)
        return Checked(turn, [t for t in matched if _claim(t).name in due], timed_out)

    async def _compiled(self, view: View) -> _Compiled:
        triggers = triggers_in_force(view)
        compiled = self._sets.get(triggers)
        if compiled is None:
            if triggers not in self._compiling:
                task = asyncio.create_task(asyncio.to_thread(_compile, triggers))
                self._compiling[triggers] = task
                task.add_done_callback(lambda _: self._compiling.pop(triggers))
            compiled = self._sets[triggers] = await asyncio.shield(self._compiling[triggers])
        self._by_view[view] = ref(compiled)
        return compiled
