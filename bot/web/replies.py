"""How requests are answered. Every error is `{"error": code, "message": text}`."""

import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import formatdate
from functools import lru_cache

from aiohttp import web

from bot.access.callers import Refusal
from bot.base.bounded import TooCostly, WorkerLost
from bot.base.logs import log
from bot.base.sharing import Crowded, Turns
from bot.forge.client import ForgeError
from bot.store.connection import REDIS_ERRORS

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


class QuickReply(web.StreamResponse):
    """A reply that is written in one step. aiohttp's own would take a fifth of a read's time.

    The headers go out as they are given, so they must hold nothing that a caller wrote.
    """

    keep_alive = False

    def __init__(self, body: bytes, headers: Mapping[str, str], status: int = 200) -> None:
        super().__init__(status=status)
        self._content, self._given = body, headers

    async def prepare(self, request: web.BaseRequest) -> None:
        self.keep_alive = request.keep_alive
        lines = "".join([f"{name}: {value}\r\n" for name, value in self._given.items()])
        head = (
            f"HTTP/1.1 {self.status} {self.reason}\r\n{lines}"
            f"Content-Length: {len(self._content)}\r\n"
            f"Date: {_date(int(time.time()))}\r\n"
            f"Connection: {'keep-alive' if self.keep_alive else 'close'}\r\n\r\n"
        ).encode()
        await request.writer.write_eof(head if request.method == "HEAD" else head + self._content)

    async def write_eof(self, data: bytes = b"") -> None:
        """Do nothing, since `prepare` has sent it all."""


@lru_cache(1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


def refusal_for(error: Exception) -> Refusal:
    """What a caller is told. The forge's own words stay in the log: they may name anything."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, web.HTTPError):
        code = error.reason.lower().replace(" ", "_")
        allowed = {"Allow": error.headers["Allow"]} if error.status == 405 else None
        return Refusal(error.status, code, f"{error.reason}.", allowed)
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


async def errors_as_json(handler: Handler, request: web.BaseRequest) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        refusal = refusal_for(error)
    headers = refusal.headers or _HEADERS_BY_STATUS.get(refusal.status)
    return web.json_response(text=refusal.as_json(), status=refusal.status, headers=headers)
