"""The tokens that may be spent in one UTC day, counted for all replicas together."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.base.settings import PREFIX
from bot.model.errors import ModelUnavailable
from bot.store.keys import MODEL_TOKENS

Purpose = Literal["learning", "report", "review"]

# The share of the limit that is kept for each purpose. Whoever comes first gets the rest.
RESERVED: dict[Purpose, float] = {"learning": 0.25, "report": 0.1, "review": 0.25}


def _today() -> date:
    return datetime.now(UTC).date()


@dataclass(frozen=True)
class DailyBudget:
    redis: Redis
    purpose: Purpose
    limit: int  # For all purposes together.

    async def is_spent(self) -> bool:
        counts = await self.redis.mget(self._keys(_today()))
        return self._is_spent(*(int(tokens or 0) for tokens in counts))

    async def charge(self, tokens: int, even_if_spent: bool = False) -> date:
        """Count a call before it is sent, so that it counts however it ends. Returns its day.

        Raises `ModelUnavailable`. Counting and reading are one step, so only one call can overdraw.
        """
        day = _today()
        if self._is_spent(*await self._add(day, tokens)) and not even_if_spent:
            await self.correct(day, -tokens)
            raise ModelUnavailable(
                f"Today's share of {PREFIX}MODEL_TOKENS_PER_DAY for {self.purpose} is spent. "
                "Work goes on at 00:00 UTC."
            )
        return day

    async def correct(self, day: date, difference: int) -> None:
        with suppress(RedisError):  # Better to keep the estimate than to lose a paid answer.
            await self._add(day, difference)

    async def _add(self, day: date, tokens: int) -> list[int]:
        """Return the counts as they were before."""
        keys = self._keys(day)
        async with self.redis.pipeline() as pipeline:
            pipeline.mget(keys)
            for key in (keys[0], f"{keys[0]}:{self.purpose}"):
                pipeline.incrby(key, tokens)
                pipeline.expire(key, timedelta(days=2))
            return [int(before or 0) for before in (await pipeline.execute())[0]]

    def _keys(self, day: date) -> list[str]:
        return [f"{MODEL_TOKENS}:{day}", *(f"{MODEL_TOKENS}:{day}:{name}" for name in RESERVED)]

    def _is_spent(self, total: int, *by_purpose: int) -> bool:
        unused = {
            purpose: max(0, share * self.limit - spent)
            for (purpose, share), spent in zip(RESERVED.items(), by_purpose, strict=True)
        }
        kept_for_others = 0 if unused[self.purpose] else sum(unused.values())
        return total + kept_for_others >= self.limit
