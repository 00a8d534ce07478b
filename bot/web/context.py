"""What the handlers find on the application."""

from aiohttp import web

from bot.access.callers import Grant, token_of
from bot.cache.reader import Reader, View
from bot.jobs.intake import Intake
from bot.jobs.queue import Queue
from bot.services import Services

SERVICES = web.AppKey("services", Services)
QUEUE = web.AppKey("queue", Queue)
INTAKE = web.AppKey("intake", Intake)
READER = web.AppKey("reader", Reader)

REPO = "/api/v1/orgs/{org}/repos/{repo}"


async def read_as_caller(request: web.Request) -> tuple[Grant, View]:
    token = token_of(request.headers.get("Authorization"))
    names = request.match_info
    return await request.app[READER].read(token, names["org"], names["repo"])
