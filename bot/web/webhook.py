"""Receives the forge's deliveries: verify, queue, answer."""

from aiohttp import web
from gidgethub import BadRequest, ValidationFailure
from gidgethub.sansio import Event
from pydantic import ValidationError

from bot.access.callers import Refusal
from bot.metrics import DELIVERIES
from bot.web.context import INTAKE, SERVICES
from bot.web.errors import MAX_BODY_BYTES, refusal_for, too_large

routes = web.RouteTableDef()
_ACCEPTED = DELIVERIES.labels(202)


@routes.post("/webhook")
async def receive(request: web.Request) -> web.Response:
    try:
        queued = await _accept(request)
    except Exception as error:
        refusal = refusal_for(error)
        DELIVERIES.labels(refusal.status).inc()
        raise refusal from None
    _ACCEPTED.inc()
    return web.Response(status=202, body=b'{"queued":%d}' % queued, content_type="application/json")


async def _accept(request: web.Request) -> int:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large()
    body = await request.read()
    secret = request.app[SERVICES].settings.webhook_secret.get_secret_value()
    try:
        event = Event.from_http(request.headers, body, secret=secret)
    except (ValidationFailure, TypeError):  # The latter for a signature that is not ASCII.
        message = "The signature does not match RULEKEEPER_WEBHOOK_SECRET."
        raise Refusal(401, "bad_signature", message) from None
    except (BadRequest, LookupError, RecursionError):
        raise _malformed() from None
    if not isinstance(event.data, dict):
        raise _malformed()
    try:
        return await request.app[INTAKE].accept(event)
    except ValidationError:
        raise _malformed() from None


def _malformed() -> Refusal:
    message = "Expected a forge's JSON payload, with its event and delivery headers."
    return Refusal(400, "bad_request", message)
