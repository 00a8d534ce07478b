"""Receives the forge's deliveries: verify, queue their jobs, answer."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web
from gidgethub import ValidationFailure
from gidgethub.sansio import Event, validate_event
from pydantic import ValidationError

from bot.access.callers import Refusal, bad_request
from bot.base.logs import log
from bot.base.metrics import DELIVERIES
from bot.base.sharing import Batcher
from bot.features import wiring
from bot.forge.deliveries import Delivery
from bot.installing.collaborators import note_created_or_deleted
from bot.installing.webhook import PROBE_PREFIX, note_arrival
from bot.queue.queue import Queue
from bot.queue.wiring import Job
from bot.services import Services
from bot.store import keys
from bot.web.bodies import read_body
from bot.web.replies import QuickReply, refusal_for

ANSWER_SECONDS = 4  # A forge waits five, and never tries again.
REFUSALS_LOGGED_A_MINUTE = 60

_ACCEPTED = DELIVERIES.labels(202)
DELIVERIES.labels(401)  # Starts at zero, or an alert on its increase would miss the first.


class _Accepted(NamedTuple):
    org: str
    delivery_id: str
    jobs: list[Job]
    answer_by: float


class Intake:
    def __init__(self, services: Services, queue: Queue) -> None:
        self._services = services
        self._queue = queue
        self._batches: Batcher[_Accepted, None] = Batcher(self._store)
        self._minute = self._logged = 0
        self._noted: dict[str, float] = {}

    async def receive(self, request: web.Request) -> web.StreamResponse:
        delivery_id = request.headers.get("X-GitHub-Delivery", "")[:64]
        try:
            queued = await self._verify_and_queue(request, delivery_id)
        except Exception as error:
            refusal = refusal_for(error)
            DELIVERIES.labels(refusal.status).inc()
            self._log(refusal, sender=request.remote, delivery=delivery_id)
            raise refusal from None
        _ACCEPTED.inc()
        return QuickReply(b'{"queued":%d}' % queued, {"Content-Type": "application/json"}, 202)

    def _log(self, refusal: Refusal, **fields: str | None) -> None:
        """Anyone can cause a refusal, so the lines are rationed."""
        minute = int(time.monotonic() // 60)
        self._minute, self._logged = minute, self._logged + 1 if minute == self._minute else 1
        if self._logged <= REFUSALS_LOGGED_A_MINUTE:
            log.warning("delivery refused", reason=refusal.message, status=refusal.status, **fields)

    async def _verify_and_queue(self, request: web.Request, delivery_id: str) -> int:
        body, signature = await read_body(request), request.headers.get("X-Hub-Signature-256", "")
        secret = self._services.settings.webhook_secret.get_secret_value()
        try:
            validate_event(body, signature=signature, secret=secret)
        except (ValidationFailure, TypeError):  # The latter for a signature that is not ASCII.
            message = "The signature does not match RULEKEEPER_WEBHOOK_SECRET."
            raise Refusal(401, "bad_signature", message) from None
        if delivery_id and (event := request.headers.get("X-GitHub-Event")):
            with suppress(ValidationError):
                return await self._queue_jobs(event, delivery_id, body)
        raise bad_request("Expected a forge's JSON payload, with its event and delivery headers.")

    async def _queue_jobs(self, event: str, delivery_id: str, body: bytes) -> int:
        """Returns the number of jobs once they are safely in Redis."""
        if event not in wiring.events:
            return 0
        # Straight from the bytes, which skips the nine tenths of a payload that we never read.
        delivery = Delivery.model_validate_json(body)
        if not self._services.settings.serves(delivery.org):
            return 0
        jobs: list[Job] = []
        routed = Event({"action": delivery.action}, event=event, delivery_id=delivery_id)
        await wiring.router.dispatch(routed, delivery, jobs)
        answer_by = asyncio.get_running_loop().time() + ANSWER_SECONDS
        if (branch := delivery.ref.removeprefix("refs/heads/")).startswith(PROBE_PREFIX):
            await note_arrival(self._services, branch)
        if event == "repository":
            await note_created_or_deleted(self._services, delivery)
        await self._batches.submit(_Accepted(delivery.org, delivery_id, jobs, answer_by))
        return len(jobs)

    async def _store(self, batch: list[_Accepted]) -> list[None]:
        now = time.time()
        async with asyncio.timeout_at(batch[0].answer_by):
            await self._queue.put_delivered(
                {j: each.delivery_id for each in batch for j in each.jobs}
            )
            for org in {each.org for each in batch}:
                # In a burst, once a second is exact enough.
                if len(batch) == 1 or now - self._noted.get(org, 0) > 1:
                    await self._services.redis.hset(keys.org(org), "delivered_at", now)
                    self._noted[org] = now
        return [None] * len(batch)
