"""Stands between the bot and the real forge, both ways, to count calls and to cause faults."""

import asyncio
import json
import re
from dataclasses import dataclass, field
from functools import cached_property

from aiohttp import ClientError, web
from yarl import URL

from tests.support.waiting import Expected

HOP_HEADERS = {"host", "content-length", "transfer-encoding", "content-encoding", "connection"}


@dataclass
class Fault:
    pattern: str  # Searched for in "METHOD /path?query".
    status: int | None = None  # The answer; 0 closes the connection; None lets the real one pass.
    times: float = float("inf")
    after: bool = False  # The forge carries the call out first.
    hold: asyncio.Event | None = None  # Wait for this before answering.
    reached: Expected = field(default_factory=Expected)


@dataclass
class Delivery:
    headers: dict
    body: bytes
    status: int | None = None  # The bot's answer; None if it was not passed on.

    @property
    def event(self):
        return next(v for k, v in self.headers.items() if k.lower() == "x-github-event")

    @property
    def payload(self):
        return json.loads(self.body)

    @cached_property
    def text(self):
        return json.dumps(self.payload, ensure_ascii=False)


class Proxy:
    def __init__(self, forge_url, session):
        self.forge_url, self.session = forge_url, session
        self.url = self.bot_url = None
        self.calls = []  # "METHOD /path?query" of each call to the forge, without /api/v1.
        self.faults = []
        self.deliveries = []
        self.drop_deliveries = False
        self.app = web.Application(client_max_size=2**26)
        self.app.router.add_post("/webhook", self._receive)
        self.app.router.add_route("*", "/api/v1/{rest:.*}", self._call)
        self.app.router.add_route("*", r"/{owner}/{repo:[^/]+\.git}/{rest:.*}", self._call)

    def fail(self, pattern, status=None, **options):
        self.faults.append(Fault(pattern, status, **options))
        return self.faults[-1]

    @property
    def writes(self):
        return [call for call in self.calls if not re.match("GET|.*/git-upload-pack$", call)]

    async def deliver(self, delivery):
        """Pass a delivery to the bot, for the first time or again."""
        url = f"{self.bot_url}/webhook"
        try:
            async with self.session.post(
                url, data=delivery.body, headers=delivery.headers
            ) as reply:
                delivery.status = reply.status
        except ClientError:
            delivery.status = 502

    async def _receive(self, request):
        delivery = Delivery(_end_to_end(request.headers), await request.read())
        if not self.drop_deliveries:
            await self.deliver(delivery)
        self.deliveries.append(delivery)
        return web.Response(status=delivery.status or 202)

    async def _call(self, request):
        call = f"{request.method} {request.raw_path.removeprefix('/api/v1')}"
        self.calls.append(call)
        body = await request.read()
        fault = next((f for f in self.faults if f.times > 0 and re.search(f.pattern, call)), None)
        if fault is None:
            return await self._forward(request, body)
        fault.times -= 1
        reply = await self._forward(request, body) if fault.after else None
        fault.reached.set()
        if fault.hold:
            await fault.hold.wait()
        if fault.status is None:
            return reply or await self._forward(request, body)
        if fault.status == 0 and request.transport:
            request.transport.abort()
        return web.json_response({"message": "a fault"}, status=fault.status or 500)

    async def _forward(self, request, body):
        async with self.session.request(
            request.method,
            URL(self.forge_url + request.raw_path, encoded=True),
            data=body or None,
            headers=_end_to_end(request.headers),
            allow_redirects=False,
        ) as reply:
            headers = _end_to_end(reply.headers)
            return web.Response(status=reply.status, body=await reply.read(), headers=headers)


def _end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_HEADERS}
