"""Which triggers a repository has, and which of them a text fires in one session."""

import asyncio
import sys
from dataclasses import dataclass
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary, ref

from cachetools import LRUCache

from bot.access.callers import Grant
from bot.agents.prefilter import Prefilter
from bot.agents.searching import Pattern, Searcher
from bot.agents.store import NEVER_AGAIN, Sessions, TurnClaim
from bot.base.sharing import SharedWork
from bot.rulebook.reader import View
from bot.rules.model import Priority, Trigger
from bot.rules.trigger_pattern import compile_pattern
from bot.services import Services
from bot.store.events import Repeats, record_event

_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]?"

BUILT_IN = (
    Trigger(
        name="test-first",
        pattern=(
            f"simple enough|too trivial|do(?:es)?(?:n{_APOSTROPHE}t| not) need (?:a |any )?test"
            "|skip(?:ping)? (?:the )?test|no tests? (?:is |are )?needed|tests? later"
        ),
        priority="high",
        frequency="once",
        content=(
            "Small changes break too. Consider a test that fails without the change, and then the "
            "code that makes it pass."
        ),
    ),
    Trigger(
        name="no-impl-before-spec",
        pattern=(
            "let me just implement|code first|start with the implementation"
            "|implement (?:it |this )?first"
        ),
        priority="high",
        frequency="per-turn",
        content=(
            "It helps to write the expected behaviour down before the code, as a test or a short "
            "specification."
        ),
    ),
    Trigger(
        name="yagni",
        pattern=(
            "might need (?:it |this |that |them )?later|future[- ]?proof|just in case"
            "|extensible for"
        ),
        priority="medium",
        frequency="cooldown:3",
        content=(
            "Consider leaving out options, layers and extension points that nothing uses yet: "
            "they are easier to add once the need is known."
        ),
    ),
)
_PRIORITIES: tuple[Priority, ...] = get_args(Priority)

WINDOW = 2000  # Characters at the end of a text.
REMEMBERED_BYTES = 150_000_000
PREFILTER_BYTES = 70_000  # What the states of a prefilter grow to, for each trigger.

_Triggers = tuple[Trigger, ...]


def introduction(trigger: Trigger) -> str:
    if trigger in BUILT_IN:
        return f"A general reminder that is built into Rulekeeper (`{trigger.name}`):"
    return f"The team's rule `{trigger.name}` applies to this:"


def triggers_in_force(view: View) -> tuple[Trigger, ...]:
    """By priority, then name. A repository's replace its organisation's, and both replace ours."""
    layers = [cached.layer for cached in (view.rulebook.source, view.cached) if cached]
    written = [file.document.trigger for layer in layers for file in layer.files]
    by_name = {trigger.name.casefold(): trigger for trigger in (*BUILT_IN, *written) if trigger}
    for name in view.config.disabled_triggers:
        by_name.pop(name.strip().casefold(), None)
    return tuple(sorted(by_name.values(), key=lambda t: (_PRIORITIES.index(t.priority), t.name)))


class TriggerResult(NamedTuple):
    turn: int
    fired: list[Trigger]
    timed_out: list[Trigger]


@dataclass(frozen=True, eq=False)
class _Compiled:
    triggers: _Triggers
    patterns: list[Pattern]
    prefilter: Prefilter

    @property
    def size(self) -> int:
        return sum((PREFILTER_BYTES + sys.getsizeof(p.compiled) for p in self.patterns), 1000)


def _compile(triggers: _Triggers) -> _Compiled:
    patterns = [Pattern(compile_pattern(trigger.pattern)) for trigger in triggers]
    return _Compiled(triggers, patterns, Prefilter([trigger.pattern for trigger in triggers]))


def _claim(trigger: Trigger) -> TurnClaim:
    turns = int(trigger.frequency.partition(":")[2] or 1)
    wait = NEVER_AGAIN if trigger.frequency == "once" else max(turns, 1)
    return TurnClaim(f"trigger:{trigger.name.casefold()}", wait)


class Checker:
    def __init__(self, services: Services) -> None:
        self.sessions = Sessions(services.redis)
        self._redis = services.redis
        self._searcher = Searcher()
        services.cleanup.callback(self._searcher.close)
        self._repeats = Repeats()
        # Repositories with the same triggers share one compiled set.
        self._sets: LRUCache[_Triggers, _Compiled] = LRUCache(
            REMEMBERED_BYTES, getsizeof=lambda compiled: min(compiled.size, REMEMBERED_BYTES)
        )
        # Weak on both sides, so that only the bounded caches keep anything alive.
        self._by_view: WeakKeyDictionary[View, ref[_Compiled]] = WeakKeyDictionary()
        self._compiling = SharedWork[_Triggers, _Compiled](lambda t: asyncio.to_thread(_compile, t))

    async def check(
        self,
        grant: Grant,
        view: View,
        session: str,
        text: str,
        new_turn: bool = True,
        built_in: bool = True,
    ) -> TriggerResult:
        known = self._by_view.get(view)
        compiled = (known and known()) or await self._compiled(view)
        text = text[-WINDOW:]
        matched, timed_out = [], []
        if positions := compiled.prefilter.candidates(text):
            results = await self._searcher.search([compiled.patterns[p] for p in positions], text)
            for position, result in zip(positions, results, strict=True):
                if result is None:
                    timed_out.append(compiled.triggers[position])
                elif result and (built_in or compiled.triggers[position] not in BUILT_IN):
                    matched.append(compiled.triggers[position])
        for trigger in timed_out:
            if self._repeats.is_due((grant.repo.id, trigger.name)):
                await record_event(
                    self._redis, grant.repo.id, "trigger_timed_out", trigger=trigger.name
                )
        claims = [_claim(trigger) for trigger in matched]
        turn, due = await self.sessions.claim(grant, session, claims, new_turn)
        return TriggerResult(turn, [t for t in matched if _claim(t).name in due], timed_out)

    async def _compiled(self, view: View) -> _Compiled:
        triggers = triggers_in_force(view)
        compiled = self._sets.get(triggers)
        if compiled is None:
            compiled = self._sets[triggers] = await self._compiling.result(triggers)
        self._by_view[view] = ref(compiled)
        return compiled
