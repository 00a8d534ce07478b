"""Turns a verified delivery into queued jobs."""

import asyncio
import time
from dataclasses import dataclass

from gidgethub.sansio import Event

from bot.batching import Batcher
from bot.forge.deliveries import Delivery
from bot.jobs.features import wiring
from bot.jobs.queue import Queue
from bot.jobs.wiring import Job
from bot.onboarding.probe import PROBE_PREFIX, note_arrival
from bot.services import Services
from bot.store import keys

ANSWER_SECONDS = 4  # A forge waits five, and never tries again.


@dataclass(frozen=True)
class _Accepted:
    org: str
    delivery_id: str
    jobs: list[Job]


class Intake:
    def __init__(self, services: Services, queue: Queue) -> None:
        self._services = services
        self._queue = queue
        self._batches: Batcher[_Accepted, None] = Batcher(self._store)

    async def accept(self, event: Event) -> int:
        """Returns the number of jobs once they are safely in Redis."""
        if event.event not in wiring.events:
            return 0
        delivery = Delivery.model_validate(event.data)
        if not self._services.settings.serves(delivery.org):
            return 0
        jobs: list[Job] = []
        await wiring.router.dispatch(event, delivery, jobs)
        async with asyncio.timeout(ANSWER_SECONDS):
            if (branch := delivery.ref.removeprefix("refs/heads/")).startswith(PROBE_PREFIX):
                await note_arrival(self._services, branch)
            await self._batches.submit(_Accepted(delivery.org, event.delivery_id[:64], jobs))
        return len(jobs)

    async def _store(self, batch: list[_Accepted]) -> list[None]:
        deliveries = {job: item.delivery_id for item in batch for job in item.jobs}
        await self._queue.put_delivered(deliveries)
        for org in {item.org for item in batch}:
            await self._services.redis.hset(keys.org(org), "delivered_at", time.time())
        return [None] * len(batch)
