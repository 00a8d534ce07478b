"""Counts how often each rule is served.

A read adds one to a number in memory. Every few seconds each replica adds its numbers to Redis's.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.rulebook.reader import View
from bot.services import Services
from bot.store.records import ask_each, repo_key

SAVED_AFTER_SECONDS = 5
KEPT_SECONDS = 400 * 86_400  # Since the last read.

served_key = repo_key("served:{}")  # Hash: for each rule in this repository's files, by its id.

_Answer = tuple[View, tuple[str, ...] | None]  # The ids of its rules; None for all of the view's.


class ServedCounter:
    def __init__(self, services: Services) -> None:
        self._redis = services.redis
        self._answers: Counter[_Answer] = Counter()
        self._closing = asyncio.Event()
        self._saver = asyncio.create_task(self._keep_saving())
        services.cleanup.push_async_callback(self._close)

    def count(self, view: View, ids: tuple[str, ...] | None = None) -> None:
        """Note an answer that held these of the view's rules, or else all of them."""
        self._answers[view, ids] += 1

    async def save(self) -> None:
        """Add what was counted to Redis. Through an outage, the counts wait in memory."""
        answers, self._answers = self._answers, Counter()
        counts = await asyncio.to_thread(_by_rule, answers)
        try:
            async with self._redis.pipeline() as pipeline:
                for (home, rule_id), times in counts.items():
                    pipeline.hincrby(served_key(home), rule_id, times)
                for home in {home for home, _ in counts}:
                    pipeline.expire(served_key(home), KEPT_SECONDS)
                await pipeline.execute()
        except RedisError:
            self._answers.update(answers)

    async def _keep_saving(self) -> None:
        is_last = False
        while not is_last:
            with suppress(TimeoutError):
                is_last = await asyncio.wait_for(self._closing.wait(), SAVED_AFTER_SECONDS)
            await self.save()

    async def _close(self) -> None:
        self._closing.set()
        await self._saver


def _by_rule(answers: Counter[_Answer]) -> Counter[tuple[int, str]]:
    """Count by each rule's id and the repository that holds it."""
    # Most repositories get the same rules from `.rules`, so those are spelled out only once.
    groups: Counter[tuple[int, tuple[str, ...]]] = Counter()
    for (view, ids), times in answers.items():
        own, inherited = view.own_ids, view.inherited_ids
        if ids is not None:
            own, inherited = (tuple(filter(set(ids).__contains__, i)) for i in (own, inherited))
        groups[view.cached.repo.id, own] += times
        if source := view.rulebook.source:
            groups[source.repo.id, inherited] += times
    counts: Counter[tuple[int, str]] = Counter()
    for (home, group), times in groups.items():
        counts.update({(home, rule_id): times for rule_id in group})
    return counts


async def load_served(redis: Redis, homes: Sequence[int]) -> dict[int, dict[str, int]]:
    """For each repository, the counts of its own rules by id, also of those that are gone."""
    rows = await ask_each(redis, homes, lambda ask, home: ask.hgetall(served_key(home)))
    return {home: {i: int(times) for i, times in row.items()} for home, row in rows.items()}
