"""Receives the forge's deliveries: verify, queue their jobs, answer."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

import structlog
from aiohttp import web
from gidgethub import ValidationFailure
from gidgethub.sansio import Event, validate_event
from pydantic import ValidationError

from bot.access.callers import Refusal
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
from bot.web.calls import SERVICES
from bot.web.errors import refusal_for

ANSWER_SECONDS = 4  # A forge waits five, and never tries again.
REFUSALS_LOGGED_A_MINUTE = 60

log = structlog.get_logger()
routes = web.RouteTableDef()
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

    def note_refusal(self, request: web.Request, refusal: Refusal) -> None:
        """Tell the log. Anyone can cause a refusal, so the lines are rationed."""
        delivery = request.headers.get("X-GitHub-Delivery", "")[:64]
        minute = int(time.monotonic() // 60)
        self._minute, self._logged = minute, self._logged + 1 if minute == self._minute else 1
        if self._logged <= REFUSALS_LOGGED_A_MINUTE:
            fields = {"status": refusal.status, "sender": request.remote, "delivery": delivery}
            log.warning("delivery refused", reason=refusal.message, **fields)

    async def accept(self, event: str, delivery_id: str, body: bytes) -> int:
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
        await self._batches.submit(_Accepted(delivery.org, delivery_id[:64], jobs, answer_by))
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


INTAKE = web.AppKey("intake", Intake)


@routes.post("/webhook")
async def receive(request: web.Request) -> web.Response:
    try:
        queued = await _accept(request)
    except Exception as error:
        refusal = refusal_for(error)
        DELIVERIES.labels(refusal.status).inc()
        request.app[INTAKE].note_refusal(request, refusal)
        raise refusal from None
    _ACCEPTED.inc()
    return web.Response(status=202, body=b'{"queued":%d}' % queued, content_type="application/json")


async def _accept(request: web.Request) -> int:
    body = await read_body(request)
    secret = request.app[SERVICES].settings.webhook_secret.get_secret_value()
    headers = request.headers
    try:
        validate_event(body, signature=headers.get("X-Hub-Signature-256", ""), secret=secret)
    except (ValidationFailure, TypeError):  # The latter for a signature that is not ASCII.
        message = "The signature does not match RULEKEEPER_WEBHOOK_SECRET."
        raise Refusal(401, "bad_signature", message) from None
    event, delivery_id = headers.get("X-GitHub-Event"), headers.get("X-GitHub-Delivery")
    if event and delivery_id:
        with suppress(ValidationError):
            return await request.app[INTAKE].accept(event, delivery_id, body)
    message = "Expected a forge's JSON payload, with its event and delivery headers."
    raise Refusal(400, "bad_request", message)
