"""Puts many items to a model, in batches that fit its context."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from bot.base.wording import count
from bot.model.answers import AnswerTable
from bot.model.client import USUAL_PROMPT, ModelClient, tokens_in
from bot.model.errors import BadReply, TooLarge

MAX_BAD_IN_A_ROW = 12  # Enough to single out one item of a full batch by halving.
NUMBER_TOKENS = 3  # What numbering adds to a line.
PAUSE = 30 * 86_400  # Seconds between tries of an item that has failed twice.

Item = TypeVar("Item")
Report = Callable[[str, int, int], None]  # A step's name, the items done, and all its items.


def _silent(step: str, done: int, total: int) -> None:
    pass


class Failed(NamedTuple):
    times: int
    at: float
    model: str


FailureTable = AnswerTable[Failed | bool]  # Release 0.2.0 stored True, and no count.


@dataclass(frozen=True)
class FailingItems(Generic[Item]):
    """The items that got a bad reply even alone, in this run or an earlier one."""

    table: FailureTable
    name: Callable[[Item], str]

    def __contains__(self, item: Item) -> bool:
        return self.name(item) in self.table

    def is_due(self, item: Item, model: str) -> bool:
        last = self._last(item, model)
        return last.times < 2 or time.time() > last.at + PAUSE

    async def note(self, item: Item, model: str) -> None:
        failed = Failed(self._last(item, model).times + 1, time.time(), model)
        await self.table.write({self.name(item): failed})

    def _last(self, item: Item, model: str) -> Failed:
        last = self.table.get(self.name(item))
        return last if isinstance(last, Failed) and last.model == model else Failed(0, 0, model)


class Session:
    """One run of questions. It ends early once the model is away or keeps answering badly."""

    def __init__(
        self, model: ModelClient, report: Report | None = None, prompt_tokens: int = USUAL_PROMPT
    ) -> None:
        self.model, self._prompt_tokens = model, prompt_tokens
        self._unanswered: set[object] = set()
        self._last_bad = "The model will be asked again in a later week."
        self._report = report or _silent
        self._bad_in_a_row = 0

    @property
    def shortfall(self) -> str:
        """Say what is left unanswered, if anything."""
        if not self._unanswered:
            return ""
        items = count(len(self._unanswered), "item")
        return f"No usable answer came for {items}. {self._last_bad}"

    def room(self, instructions: str) -> int:
        """Return the tokens that a prompt has left for data."""
        return self.model.prompt_limit(self._prompt_tokens) - tokens_in(instructions)

    async def work_through(
        self,
        step: str,
        total: int,
        batches: Iterable[Sequence[Item]],
        ask: Callable[[Sequence[Item]], Awaitable[None]],
        in_turn: bool = False,
        failing: FailingItems[Item] | None = None,
    ) -> None:
        """Call `ask` on each batch. After a bad reply, call it on each half.

        Items that failed before go last and alone, or a few of them would end every later run.
        """
        waiting, cutting, done = iter(batches), asyncio.Lock(), 0
        report = self._report if total > 1 else _silent
        errors: list[Exception] = []
        aside: list[Item] = []
        too_many = float("inf")  # So many items were too large together, though each half passed.

        async def settle(batch: Sequence[Item]) -> bool:
            """Tell whether the batch was answered in one call."""
            nonlocal too_many
            if errors:
                return False
            bad = None
            if len(batch) < too_many:
                if not (bad := await self._try(ask, batch)):
                    self._bad_in_a_row = 0
                    return True
                self._bad_in_a_row += 1
                if self._bad_in_a_row >= MAX_BAD_IN_A_ROW:
                    raise bad
            if middle := len(batch) // 2:
                passed = [await settle(batch[:middle]), await settle(batch[middle:])]
                if all(passed) and isinstance(bad, TooLarge):
                    too_many = min(too_many, len(batch) - middle + 1)
            else:
                self._unanswered.add(failing.name(batch[0]) if failing else object())
                if failing:
                    await failing.note(batch[0], self.model.name)
            return False

        async def next_batch() -> Sequence[Item]:
            async with cutting:  # Cutting a batch reads its items, which can take a moment.
                return () if errors else await asyncio.to_thread(next, waiting, ())

        async def work() -> None:
            nonlocal done
            # No error cancels another call, or leaves it behind: its answer is paid for.
            try:
                while batch := await next_batch():
                    fresh: list[Item] = []
                    for item in batch:
                        (aside if failing and item in failing else fresh).append(item)
                    if fresh:
                        await settle(fresh)
                    done += len(batch)
                    if not errors:
                        report(step, done, total)
            except Exception as error:
                errors.append(error)

        if total:
            report(step, 0, total)
            await asyncio.gather(*(work() for _ in range(1 if in_turn else self.model.at_once)))
        if errors:
            raise errors[0]
        if failing:
            await self._ask_alone(aside, ask, failing)

    async def _ask_alone(
        self,
        items: Iterable[Item],
        ask: Callable[[Sequence[Item]], Awaitable[None]],
        failing: FailingItems[Item],
    ) -> None:
        for item in items:
            name = failing.name(item)
            if name in self._unanswered or not failing.is_due(item, self.model.name):
                self._unanswered.add(name)
            elif await self._try(ask, [item]):
                self._unanswered.add(name)
                await failing.note(item, self.model.name)
            else:
                await failing.table.write({name: None})

    async def _try(
        self, ask: Callable[[Sequence[Item]], Awaitable[None]], batch: Sequence[Item]
    ) -> BadReply | None:
        try:
            await ask(batch)
        except BadReply as bad:
            self._last_bad = str(bad)
            return bad
        return None


def batched(
    items: Iterable[Item], size: Callable[[Item], int], room: int, most: int
) -> Iterator[list[Item]]:
    """Cut the items into runs of at most `most`, whose sizes add up to at most `room`."""
    batch: list[Item] = []
    used = 0
    for item in items:
        needed = size(item)
        if batch and (used + needed > room or len(batch) == most):
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += needed
    if batch:
        yield batch


def line(*fields: object) -> str:
    """Write one item as JSON, so that no text can pose as another item or as an instruction."""
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def line_tokens(*fields: object) -> int:
    return tokens_in(line(*fields)) + NUMBER_TOKENS


def numbered(items: Sequence[Item], number: int, first: int = 1) -> Item:
    """Return the item that a reply names."""
    if not first <= number < first + len(items):
        raise BadReply("The model's reply names a number that it was not given.")
    return items[number - first]
