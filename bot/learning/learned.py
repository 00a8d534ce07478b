"""Learned rules as callers get them. Reading them never mines."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, TypeAdapter
from redis.asyncio import Redis

from bot.learning.evidence import Kind
from bot.rules.model import Value
from bot.store import learning_keys as keys

Status = Literal["pending", "active", "inactive", "refused", "adopted"]


class Citation(Value):
    id: str
    kind: Kind
    path: str
    at: datetime
    pull: int | None = None
    url: str | None = None


class LearnedRule(Value):
    id: str
    status: Status
    title: str
    text: str
    paths: tuple[str, ...] = Field(description="Globs; empty for the whole repository.")
    symbols: tuple[str, ...]
    sessions: int = Field(description="The distinct sessions and pull requests that support it.")
    evidence: tuple[Citation, ...] = Field(description="The most typical first, 10 at most.")
    worded: bool = Field(True, description="When false, the text is a typical remark, not a rule.")
    reason: str | None = Field(None, description="Why it has this status, where that is not plain.")


class Briefable(Value):
    """An active rule, with the limits on who is shown it and until when."""

    rule: LearnedRule
    only_for: str | None
    lapses: datetime


BRIEFABLE = TypeAdapter(list[Briefable])


async def active_rules(redis: Redis, repo_id: int, branch: str, person: str) -> list[LearnedRule]:
    """What a brief may show to this person, best first."""
    stored = await redis.hget(keys.active(repo_id), branch)
    now = datetime.now(UTC)
    return [
        entry.rule
        for entry in BRIEFABLE.validate_json(stored or "[]")
        if entry.only_for in (None, person) and now < entry.lapses
    ]
