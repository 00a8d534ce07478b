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


class Failed(NamedTuple):
    times: int
    at: float
    model: str


@dataclass(frozen=True)
class FailingItems(Generic[Item]):
    """The items that got a bad reply even alone, in this run or an earlier one."""

    table: AnswerTable[Failed | bool]  # Release 0.2.0 stored True, and no count.
    name: Callable[[Item], str]

    def last(self, item: Item, model: str) -> Failed:
        last = self.table.get(self.name(item))
        return last if isinstance(last, Failed) and last.model == model else Failed(0, 0, model)


class Session:
    """One run of questions. It ends early once the model is away or keeps answering badly."""

    def __init__(
        self, model: ModelClient, report: Report | None = None, prompt_tokens: int = USUAL_PROMPT
    ) -> None:
        self.model, self._report, self._prompt_tokens = model, report, prompt_tokens
        self.unanswered: set[object] = set()
        self._last_bad = "The model will be asked again in a later week."
        self._bad_in_a_row = 0

    @property
    def shortfall(self) -> str:
        """Say what is left unanswered, if anything."""
        items = count(len(self.unanswered), "item")
        return f"No usable answer came for {items}. {self._last_bad}" if self.unanswered else ""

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
        errors: list[Exception] = []
        aside: list[Item] = []
        too_many = float("inf")  # So many items were too large together, though each half passed.

        async def settle(batch: Sequence[Item]) -> bool:
            """Tell whether the batch was answered in one call."""
            nonlocal too_many
            if errors or not batch:
                return False
            bad = None
            if len(batch) < too_many and not (bad := await self._try(ask(batch))):
                return True
            if middle := len(batch) // 2:
                passed = [await settle(batch[:middle]), await settle(batch[middle:])]
                if all(passed) and isinstance(bad, TooLarge):
                    too_many = min(too_many, len(batch) - middle + 1)
            else:
                await self._give_up(batch[0], failing)
            return False

        async def next_batch() -> Sequence[Item]:
            async with cutting:  # Cutting a batch reads its items, which can take a moment.
                return () if errors else await asyncio.to_thread(next, waiting, ())

        async def work() -> None:
            nonlocal done
            # No error cancels another call, or leaves it behind: its answer is paid for.
            try:
                while batch := await next_batch():
                    failed = [i for i in batch if failing and failing.name(i) in failing.table]
                    aside.extend(failed)
                    await settle([item for item in batch if item not in failed])
                    done += len(batch)
                    if not errors:
                        self._show(step, done, total)
            except Exception as error:
                errors.append(error)

        if total:
            self._show(step, 0, total)
            await asyncio.gather(*(work() for _ in range(1 if in_turn else self.model.at_once)))
        if errors:
            raise errors[0]
        while failing and aside:
            item, self._bad_in_a_row = aside.pop(0), 0  # These are expected to fail.
            name, last = failing.name(item), failing.last(item, self.model.name)
            if name in self.unanswered or (last.times > 1 and time.time() <= last.at + PAUSE):
                self.unanswered.add(name)
            elif await settle([item]):
                await failing.table.write({name: None})

    def _show(self, step: str, done: int, total: int) -> None:
        if self._report and total > 1:
            self._report(step, done, total)

    async def _try(self, asking: Awaitable[None]) -> BadReply | None:
        try:
            await asking
        except BadReply as bad:
            self._last_bad, self._bad_in_a_row = str(bad), self._bad_in_a_row + 1
            if self._bad_in_a_row >= MAX_BAD_IN_A_ROW:
                raise
            return bad
        self._bad_in_a_row = 0
        return None

    async def _give_up(self, item: Item, failing: FailingItems[Item] | None) -> None:
        self.unanswered.add(failing.name(item) if failing else object())
        if failing:
            times, _, model = failing.last(item, self.model.name)
            await failing.table.write({failing.name(item): Failed(times + 1, time.time(), model)})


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
