"""Puts the routes together."""

import time
from functools import partial

from aiohttp import web

from bot.queue.queue import Queue
from bot.rulebook.reader import Reader
from bot.services import Services
from bot.web import health, hook, openapi, rest
from bot.web.calls import QUEUE, READER, SERVICES
from bot.web.replies import errors_as_json
from bot.web.webhook import Intake

DRAIN_SECONDS = 5
MAX_URL_BYTES = 65_536  # Room for a brief's 200 paths.


async def start_app(services: Services, queue: Queue, monitoring_only: bool) -> web.AppRunner:
    app = web.Application()
    app[SERVICES], app[QUEUE], app[health.STARTED] = services, queue, time.time()
    app.add_routes(health.routes)
    if not monitoring_only:
        from bot.web import mcp_server  # Its import takes a second, which a worker need not spend.

        app[READER] = Reader(services)
        app.router.add_post("/webhook", Intake(services, queue).receive)
        app.add_routes([*rest.routes(), *hook.routes, *openapi.routes])
        mcp_server.mount(app)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,  # Work for a caller who hung up stops.
        shutdown_timeout=DRAIN_SECONDS,
        max_line_size=MAX_URL_BYTES,
    )
    await runner.setup()
    assert runner.server
    handler = runner.server.request_handler
    if not monitoring_only:
        handler = rest.skipping_the_router(app, handler)
    runner.server.request_handler = partial(errors_as_json, handler)
    return runner
