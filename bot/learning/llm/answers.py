"""What a model has answered about one repository, so that nothing is paid for twice."""

import asyncio
import time
from collections.abc import Container, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from bot.model.answers import AnswerCache, AnswerTable
from bot.model.batches import Failed, FailureTable
from bot.rules.model import Value

MAX_REPLIES = 100

# How far a rule holds beyond the reviewed files: in their folder, for their type, or everywhere.
Reach = Literal["here", "type", "all"]


class Group(Value):
    """Lessons that one rule could state. Most groups hold a single lesson."""

    gist: str  # For later grouping only: its prompt may have held agents' observations.
    lessons: tuple[str, ...]
    opposes: tuple[str, ...] = ()  # Ids of groups.


class Judgement(Value):
    """A group's rule, and which of its remarks ask for it."""

    stamp: str  # The model and the prompt.
    read: dict[str, float]  # Keys of the remarks that it was worded from, and when each expires.
    size: int  # The group's remarks at that time.
    title: str = ""  # Empty if they yield no rule.
    text: str = ""
    reach: Reach = "here"
    asking: tuple[str, ...] = ()  # Keys of remarks, the clearest first.
    others: tuple[str, ...] = ()

    def stands_on(self, keys: Container[str]) -> bool:
        """Tell whether nobody has edited or deleted a remark that it was worded from."""
        return all(key in keys or expires < time.time() for key, expires in self.read.items())


class Comparison(Value):
    """The texts that one piece of advice was compared with, by their fingerprints."""

    same: frozenset[str] = frozenset()
    different: frozenset[str] = frozenset()


_KINDS: dict[str, TypeAdapter[Any]] = {
    "lessons": TypeAdapter(str),
    "groups": TypeAdapter(Group),
    "judgements": TypeAdapter(Judgement),
    "comparisons": TypeAdapter(Comparison),
    "replies": TypeAdapter(str),
    "spoilers": TypeAdapter(Failed | bool),
}


class _Replies(AnswerCache):
    """Replies by their prompt. They are in a table, so that they are deleted with the others."""

    def __init__(self, table: AnswerTable[str]) -> None:
        self._table = table

    async def get(self, keys: Sequence[str]) -> dict[str, str]:
        return {key: self._table[key] for key in keys if key in self._table}

    async def put(self, answers: Mapping[str, str]) -> None:
        old = dict.fromkeys(self._table if len(self._table) >= MAX_REPLIES else ())
        await self._table.write({**old, **answers})


class LearningAnswers:
    """Without arguments it starts empty, and is kept in memory only."""

    def __init__(
        self, cache: AnswerCache | None = None, stored: Mapping[str, dict[str, str]] | None = None
    ) -> None:
        def table(name: str) -> AnswerTable[Any]:
            entries = stored[name] if stored else {}
            return AnswerTable(cache or AnswerCache(), name, _KINDS[name], entries)

        self.lessons: AnswerTable[str] = table("lessons")  # By a remark's key; empty for none.
        self.groups: AnswerTable[Group] = table("groups")
        self.judgements: AnswerTable[Judgement] = table("judgements")
        self.comparisons: AnswerTable[Comparison] = table("comparisons")
        self.replies = _Replies(table("replies"))
        self.failing: FailureTable = table("spoilers")  # What got a bad reply even alone.

    @classmethod
    async def load(cls, cache: AnswerCache) -> Self:
        stored = {name: await cache.load(name) for name in _KINDS}
        return await asyncio.to_thread(cls, cache, stored)
