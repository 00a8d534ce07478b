"""Puts many items to a model, in batches that fit its context."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from bot.base.wording import count
from bot.evidence.model import Remark
from bot.learning.llm.notebook import Page
from bot.model.client import BadReply, ModelClient, ModelFailure, tokens_in

MAX_BAD_IN_A_ROW = 12  # Enough to single out one item of a full batch by halving.
NUMBER_TOKENS = 3  # What numbering adds to a line.

Item = TypeVar("Item")
Report = Callable[[str, int, int], None]  # A step's name, the items done, and all its items.

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


def _silent(step: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Spoilers(Generic[Item]):
    """The items that got a bad reply even alone, in this run or an earlier one."""

    page: Page[bool]
    name: Callable[[Item], str]


class Session:
    """One run of questions. It ends early once the model is away or keeps answering badly."""

    def __init__(
        self, model: ModelClient, report: Report | None = None, patience: int = MAX_BAD_IN_A_ROW
    ) -> None:
        self.model = model
        self._patience = patience
        self._unanswered: set[object] = set()  # The next run asks for them again.
        self._last_bad = ""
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
        return self.model.prompt_tokens - tokens_in(instructions)

    async def work_through(
        self,
        step: str,
        total: int,
        batches: Iterable[Sequence[Item]],
        ask: Callable[[Sequence[Item]], Awaitable[None]],
        in_turn: bool = False,
        spoilers: Spoilers[Item] | None = None,
    ) -> None:
        """Call `ask` on each batch. After a bad reply, call it on each half.

        Known spoilers go last and alone. Otherwise a few of them would end every later run.
        """
        waiting, cutting, done = iter(batches), asyncio.Lock(), 0
        report = self._report if total > 1 else _silent
        failures: list[ModelFailure] = []
        aside: list[Item] = []

        async def settle(batch: Sequence[Item]) -> None:
            try:
                await ask(batch)
                self._bad_in_a_row = 0
            except BadReply as bad:
                self._last_bad, self._bad_in_a_row = str(bad), self._bad_in_a_row + 1
                if failures or self._bad_in_a_row >= self._patience:
                    raise
                if len(batch) > 1:
                    await settle(batch[: len(batch) // 2])
                    await settle(batch[len(batch) // 2 :])
                elif spoilers:
                    self._unanswered.add(name := spoilers.name(batch[0]))
                    await spoilers.page.write({name: True})
                else:
                    self._unanswered.add(object())

        async def next_batch() -> Sequence[Item]:
            async with cutting:  # Cutting a batch reads its remarks, which can take a moment.
                return () if failures else await asyncio.to_thread(next, waiting, ())

        async def work() -> None:
            nonlocal done
            # A failure cancels no other call: its answer is paid for, and worth keeping.
            try:
                while batch := await next_batch():
                    fresh: list[Item] = []
                    for item in batch:
                        is_known = spoilers and spoilers.name(item) in spoilers.page
                        (aside if is_known else fresh).append(item)
                    if fresh:
                        await settle(fresh)
                    done += len(batch)
                    report(step, done, total)
            except ModelFailure as failure:
                failures.append(failure)

        if total:
            report(step, 0, total)
            await asyncio.gather(*(work() for _ in range(1 if in_turn else self.model.at_once)))
        if failures:
            raise failures[0]
        if spoilers:
            await self._ask_alone(aside, ask, spoilers)

    async def _ask_alone(
        self,
        items: Iterable[Item],
        ask: Callable[[Sequence[Item]], Awaitable[None]],
        spoilers: Spoilers[Item],
    ) -> None:
        for item in items:
            if (name := spoilers.name(item)) in self._unanswered:
                continue
            try:
                await ask([item])
            except BadReply as bad:
                self._last_bad = str(bad)
                self._unanswered.add(name)
            else:
                await spoilers.page.write({name: None})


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


def in_time(remark: Remark) -> tuple[datetime, int, str]:
    """A key to sort by. Within one second, the lower id came first."""
    return remark.created_at, len(remark.id), remark.id


def stems(text: str) -> set[str]:
    return {word.lower()[:5] for word in _WORD.findall(text)}
