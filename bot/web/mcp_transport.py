"""Serves MCP's stateless HTTP from aiohttp, and mends what clients and gateways do to a request."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY
from pydantic_core import from_json
from yarl import URL

from bot.access.login import TOKEN_HEADER
from bot.web.bodies import MAX_BODY_BYTES, read_json
from bot.web.calls import SERVICES

_SCOPE = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b""}
_SCHEMES = re.compile(r"^(?:(?:bearer|token)(?:\s+|$))*", re.IGNORECASE)
# What clients send for a variable that is not set.
_UNSET = re.compile(r"|\$\w+|\$?\{[\w:-]+\}|%\w+%|undefined|null")

# The SDK's warnings and tracebacks quote the messages that it could not handle.
logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)


def authorization_of(request: web.Request) -> str | None:
    """Return the header with one scheme in front, or None if it holds no token."""
    for header in (TOKEN_HEADER, "Authorization"):
        token = _SCHEMES.sub("", request.headers.get(header, "").strip())
        if not _UNSET.fullmatch(token):
            return f"Bearer {token}"
    return None


async def exchange(
    server: Server[Any], request: web.Request, asker: object, caller: str | None = None
) -> web.Response:
    """Have the SDK answer one request. The server's handlers find `asker` in their scope."""
    body = await read_json(request, caller)
    headers = _implied_by(body) | {name.lower(): value for name, value in request.headers.items()}
    # Every reply is JSON, whatever a gateway has made of these two.
    headers |= {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    raw = [(n.encode(errors="replace"), v.encode(errors="replace")) for n, v in headers.items()]
    scope = {**_SCOPE, "headers": raw, "asker": asker}
    # Any Host: a proxy may rewrite it, and all rights come from the token. Browsers, which a
    # rebound DNS name could bring here, are told apart by their Origin.
    origin = str(URL(request.app[SERVICES].settings.bot_url).origin())
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        security_settings=TransportSecuritySettings(validate_host=False, allowed_origins=[origin]),
    )
    received, sent = asyncio.Queue[Any](), asyncio.Queue[Any]()
    received.put_nowait({"type": "http.request", "body": body})
    async with manager.run():
        await manager.handle_request(scope, received.get, sent.put)
    start, *parts = (sent.get_nowait() for _ in range(sent.qsize()))
    return web.Response(
        status=start["status"],
        headers={name.decode().title(): value.decode() for name, value in start["headers"]},
        body=b"".join(part.get("body", b"") for part in parts),
    )


def _implied_by(body: bytes) -> dict[str, str]:
    """Return the headers that repeat the message, since a gateway drops those it does not know."""
    headers = {}
    with suppress(ValueError, TypeError, LookupError):
        message = from_json(body)
        params, method = message["params"], message["method"]
        headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = params["_meta"][PROTOCOL_VERSION_META_KEY]
        headers[inbound.MCP_METHOD_HEADER] = method
        headers[inbound.MCP_NAME_HEADER] = params[inbound.NAME_BEARING_METHODS[method]]
    return {n: inbound.encode_header_value(v) for n, v in headers.items() if isinstance(v, str)}
