"""What a model has answered about one repository, so that nothing is paid for twice."""

import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from bot.model.answers import AnswerCache, AnswerTable
from bot.model.batches import Failed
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


@dataclass
class _Replies(AnswerCache):
    """Replies by their prompt. They are in a table, so that they are deleted with the others."""

    table: AnswerTable[str]

    async def get(self, keys: Sequence[str]) -> dict[str, str]:
        return {key: self.table[key] for key in keys if key in self.table}

    async def put(self, answers: Mapping[str, str]) -> None:
        old = dict.fromkeys(self.table if len(self.table) >= MAX_REPLIES else ())
        await self.table.write({**old, **answers})


class LearningAnswers:
    """It is empty until it is loaded. Without a cache, it is kept in memory only."""

    def __init__(self, cache: AnswerCache | None = None) -> None:
        cache = cache or AnswerCache()
        self.lessons = AnswerTable[str](cache, "lessons", str)  # By a remark's key; empty for none.
        self.groups = AnswerTable[Group](cache, "groups", Group)
        self.judgements = AnswerTable[Judgement](cache, "judgements", Judgement)
        self.comparisons = AnswerTable[Comparison](cache, "comparisons", Comparison)
        self.replies = _Replies(AnswerTable(cache, "replies", str))
        self.failing = AnswerTable[Failed | bool](cache, "spoilers", Failed | bool)

    @classmethod
    async def load(cls, cache: AnswerCache) -> Self:
        new = cls(cache)
        tables = new.lessons, new.groups, new.judgements, new.comparisons, new.replies.table
        for table in (*tables, new.failing):
            await table.load()
        return new
