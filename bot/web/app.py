"""Puts the routes together."""

import time

from aiohttp import web

from bot.queue.queue import Queue
from bot.rulebook.reader import Reader
from bot.services import Services
from bot.web import health, hook, openapi, rest, webhook
from bot.web.calls import QUEUE, READER, SERVICES
from bot.web.errors import errors_as_json
from bot.web.webhook import INTAKE, Intake


def monitoring_app(services: Services, queue: Queue) -> web.Application:
    """Health and metrics alone, which is all that a worker serves."""
    app = web.Application(middlewares=[errors_as_json])
    app[SERVICES], app[QUEUE], app[health.STARTED] = services, queue, time.time()
    app.add_routes(health.routes)
    return app


def full_app(services: Services, queue: Queue) -> web.Application:
    from bot.web import mcp_server  # Its import takes a second, which a worker need not spend.

    app = monitoring_app(services, queue)
    app[INTAKE], app[READER] = Intake(services, queue), Reader(services)
    app.add_routes([*webhook.routes, *rest.routes(), *hook.routes, *openapi.routes])
    mcp_server.mount(app)
    return app
