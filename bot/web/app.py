"""Puts the routes together."""

import time

from aiohttp import web

from bot.briefs.briefer import Briefer
from bot.cache.reader import Reader
from bot.jobs.intake import Intake
from bot.jobs.queue import Queue
from bot.services import Services
from bot.triggers.checker import Checker
from bot.web import health, hook, openapi, rest, team_rules, webhook
from bot.web.calls import BRIEFER, CHECKER
from bot.web.context import INTAKE, QUEUE, READER, SERVICES
from bot.web.errors import MAX_BODY_BYTES, errors_as_json


def monitoring_app(services: Services, queue: Queue) -> web.Application:
    """Health and metrics alone, which is all that a worker serves."""
    app = web.Application(middlewares=[errors_as_json], client_max_size=MAX_BODY_BYTES)
    app[SERVICES], app[QUEUE], app[health.STARTED] = services, queue, time.time()
    app.add_routes(health.routes)
    return app


def full_app(services: Services, queue: Queue) -> web.Application:
    from bot.web import mcp_server  # Its import takes a second, which a worker need not spend.

    app = monitoring_app(services, queue)
    app[INTAKE], app[READER] = Intake(services, queue), Reader(services)
    app[BRIEFER], app[CHECKER] = Briefer(services), Checker(services.redis)
    app.on_cleanup.append(_stop_searches)
    app.add_routes(webhook.routes)
    app.add_routes(team_rules.routes)
    app.add_routes(rest.routes())
    app.add_routes(hook.routes)
    app.add_routes(openapi.routes)
    mcp_server.mount(app)
    return app


async def _stop_searches(app: web.Application) -> None:
    app[CHECKER].close()
