"""Reads a request's body, and bounds what it can cost before anything validates it."""

import asyncio
import re
from itertools import islice
from typing import Any

from aiohttp import web
from pydantic_core import from_json

from bot.access.callers import Refusal, bad_request
from bot.base.sharing import Turns

MAX_BODY_BYTES = 5 * 1024 * 1024
MAX_VALUES = 10_000
SMALL_BYTES = 128 * 1024  # The rest of a larger body is read in turn, within `LARGE_SECONDS`.
LARGE_SECONDS = 30

# A string, also one that never ends, or what opens a value outside one.
_STRING_OR_OPENER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)

_strangers, _callers = Turns(8, each=4), Turns(16, each=4)


def _too_large() -> Refusal:
    return Refusal(413, "too_large", f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")


async def read_body(request: web.Request, caller: str | None = None) -> bytes:
    """Pass the `caller` once the forge has vouched for them: then no stranger is in their way."""
    length = request.content_length
    if length and length > MAX_BODY_BYTES:
        raise _too_large()
    try:
        if length and length <= SMALL_BYTES and "Content-Encoding" not in request.headers:
            return await request.read()
        body = bytearray()
        if not await _read_all(request, body, SMALL_BYTES):
            stranger = request.remote, request.path
            turn = _callers.take(caller) if caller else _strangers.take(stranger)
            async with asyncio.timeout(LARGE_SECONDS), turn:
                if not await _read_all(request, body, MAX_BODY_BYTES):
                    raise _too_large()
    except (ConnectionError, web.RequestPayloadError):  # No fault of ours to log.
        raise bad_request("The body is cut short or wrongly encoded.") from None
    except TimeoutError:
        message = f"A large body must arrive within {LARGE_SECONDS} seconds."
        raise Refusal(408, "request_timeout", message) from None
    return bytes(body)


async def _read_all(request: web.Request, body: bytearray, limit: int) -> bool:
    """Add to the body until it ends, or return False once it is past the limit."""
    while len(body) <= limit:
        if not (part := await request.content.readany()):
            return True
        body += part
        await asyncio.sleep(0)  # Unpacking a compressed body never has to wait for the network.
    return False


async def read_json(request: web.Request, caller: str | None = None) -> bytes:
    """Read a body that holds few enough values. Each wrong one costs a validator kilobytes."""
    body = await read_body(request, caller)
    if len(body) > 2 * MAX_VALUES:
        # A value comes with at most two strings: its key and itself.
        marks = islice(_STRING_OR_OPENER.finditer(body), 3 * MAX_VALUES + 1)
        first_bytes = bytes(body[mark.start()] for mark in marks)
        if len(first_bytes.replace(b'"', b"")) > MAX_VALUES or len(first_bytes) > 3 * MAX_VALUES:
            raise bad_request(f"The body is over the limit of {MAX_VALUES:,} JSON values.")
    return body


def json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = from_json(body, cache_strings="keys")
    except ValueError as error:  # Its words name a place, and quote nothing.
        raise bad_request(f"The body must be JSON, in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise bad_request("The body must be a JSON object.")
    return fields
