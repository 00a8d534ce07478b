"""Every error is answered as `{"error": code, "message": text}`."""

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from bot.access.callers import Refusal
from bot.base.bounded import TooCostly, WorkerLost
from bot.base.sharing import Crowded, Turns
from bot.forge.client import ForgeError
from bot.store.connection import REDIS_ERRORS

log = structlog.get_logger()


def refusal_for(error: Exception) -> Refusal:
    """What a caller is told. The forge's own words stay in the log: they may name anything."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, web.HTTPError):
        return Refusal(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}.")
    if isinstance(error, TooCostly):
        return Refusal(422, "too_costly", f"Answering takes {error.limit}, which is the limit.")
    if isinstance(error, Crowded):
        message = f"More than {Turns.MOST_WAITING:,} callers are waiting. Try again."
        return Refusal(503, "unavailable", message)
    if isinstance(error, ForgeError):
        log.warning("forge is unavailable", reason=str(error))
        return Refusal(503, "unavailable", "The forge cannot be asked right now. Try again.")
    if isinstance(error, (WorkerLost, *REDIS_ERRORS)):
        log.warning("request could not be answered", reason=repr(error))
        return Refusal(503, "unavailable", "The bot cannot answer right now. Try again.")
    log.error("request failed", exc_info=error)
    return Refusal(500, "internal", "Something went wrong in the bot. Its log has the cause.")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        refusal = refusal_for(error)
        allowed = error.allowed_methods if isinstance(error, web.HTTPMethodNotAllowed) else ()
    extra = {
        401: {"WWW-Authenticate": "Bearer"},
        405: {"Allow": ", ".join(sorted(allowed))},
        503: {"Retry-After": "5"},
    }
    return web.json_response(
        {"error": refusal.code, "message": refusal.message},
        status=refusal.status,
        headers=extra.get(refusal.status),
    )
