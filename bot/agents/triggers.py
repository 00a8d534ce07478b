"""Which triggers a repository has, and which of them a text fires in one session."""

import asyncio
import sys
from dataclasses import dataclass
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary, ref

from cachetools import LRUCache

from bot.agents.prefilter import Prefilter
from bot.agents.searching import Pattern, search
from bot.agents.store import NEVER_AGAIN, Session
from bot.base.sharing import SharedWork
from bot.operations import Call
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


def _turns_to_wait(trigger: Trigger) -> int:
    turns = int(trigger.frequency.partition(":")[2] or 1)
    return NEVER_AGAIN if trigger.frequency == "once" else max(turns, 1)


class Checker:
    def __init__(self, services: Services) -> None:
        self._repeats = Repeats()
        # Repositories with the same triggers share one compiled set.
        self._sets: LRUCache[_Triggers, _Compiled] = LRUCache(
            REMEMBERED_BYTES, getsizeof=lambda compiled: min(compiled.size, REMEMBERED_BYTES)
        )
        # Weak on both sides, so that only the bounded caches keep anything alive.
        self._by_view: WeakKeyDictionary[View, ref[_Compiled]] = WeakKeyDictionary()
        self._compiling = SharedWork[_Triggers, _Compiled](lambda t: asyncio.to_thread(_compile, t))

    async def check(
        self, call: Call, session: str, text: str, new_turn: bool = False, built_in: bool = True
    ) -> TriggerResult:
        known, repo_id = self._by_view.get(call.view), call.grant.repo.id
        compiled = (known and known()) or await self._compiled(call.view)
        text = text[-WINDOW:]
        positions = compiled.prefilter.candidates(text)
        results = await search([compiled.patterns[p] for p in positions], text)
        matched, timed_out = {}, []
        for position, result in zip(positions, results, strict=True):
            trigger = compiled.triggers[position]
            if result is None:
                timed_out.append(trigger)
            elif result and (built_in or trigger not in BUILT_IN):
                matched[f"trigger:{trigger.name.casefold()}"] = trigger
        for name in (trigger.name for trigger in timed_out):
            if self._repeats.is_due((repo_id, name)):
                await record_event(call.services.redis, repo_id, "trigger_timed_out", trigger=name)
        waits = {name: _turns_to_wait(trigger) for name, trigger in matched.items()}
        turn, due = await Session(call, session).claim(waits, new_turn)
        return TriggerResult(turn, [matched[name] for name in due], timed_out)

    async def _compiled(self, view: View) -> _Compiled:
        triggers = triggers_in_force(view)
        compiled = self._sets.get(triggers)
        if compiled is None:
            compiled = self._sets[triggers] = await self._compiling.result(triggers)
        self._by_view[view] = ref(compiled)
        return compiled
