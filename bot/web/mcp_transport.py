"""Serves MCP's stateless HTTP from aiohttp, and mends what clients and gateways do to a request."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp_asgi.resource import ASGIContext, ASGIResource
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY
from pydantic_core import from_json
from yarl import URL

from bot.access.login import TOKEN_HEADER
from bot.web.bodies import MAX_BODY_BYTES
from bot.web.calls import SERVICES

_PATH = "/mcp"
_SCHEMES = re.compile(r"^(?:(?:bearer|token)(?:\s+|$))*", re.IGNORECASE)
# What clients send for a variable that is not set.
_UNSET = re.compile(r"|\$\w+|\$?\{[\w:-]+\}|%\w+%|undefined|null")


def authorization_of(request: web.Request) -> str | None:
    """Return the header with one scheme in front, or None if it holds no token."""
    for header in (TOKEN_HEADER, "Authorization"):
        token = _SCHEMES.sub("", request.headers.get(header, "").strip())
        if not _UNSET.fullmatch(token):
            return f"Bearer {token}"
    return None


def asgi_app(app: web.Application, server: Server[Any]) -> Any:
    asgi = server.streamable_http_app(
        streamable_http_path=_PATH,
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        # Any Host: a proxy may rewrite it, and all rights come from the token. Browsers, which a
        # rebound DNS name could bring here, are told apart by their Origin.
        transport_security=TransportSecuritySettings(
            validate_host=False, allowed_origins=[str(URL(app[SERVICES].settings.bot_url).origin())]
        ),
    )
    # No route of the adapter's own: it would take every path that no other route has.
    ASGIResource(asgi).lifespan_mount(app)
    # The SDK's warnings and tracebacks quote the messages that it could not handle.
    logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)
    return asgi


class Exchange(ASGIContext):
    """One request, with its body read. The server's handlers find `state` in their scope."""

    def __init__(self, asgi: Any, request: web.Request, body: bytes, state: object) -> None:
        super().__init__(asgi, request, "")
        self._body, self._state = body, state
        self._body_was_given = False

    @property
    def scope(self) -> Any:
        headers = {name.lower(): value for name, value in self.request.headers.items()}
        headers = _implied_by(self._body) | headers
        # Every reply is JSON, whatever a gateway has made of these two.
        headers |= {"accept": "application/json, text/event-stream"}
        headers |= {"content-type": "application/json"}
        raw = [(n.encode(errors="replace"), v.encode(errors="replace")) for n, v in headers.items()]
        return {**super().scope, "path": _PATH, "headers": raw, "rulekeeper": self._state}

    async def on_receive(self) -> dict[str, Any]:
        """Give the body once, then wait.

        The adapter would go on giving empty chunks without ever waiting, and the SDK's loop that
        watches for a disconnect would then stop the whole process.
        """
        if self._body_was_given:
            await asyncio.Event().wait()
        self._body_was_given = True
        return {"type": "http.request", "body": self._body, "more_body": False}

    def is_websocket(self) -> bool:
        return False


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
