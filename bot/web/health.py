"""What an operator's monitoring asks."""

import asyncio
import time

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bot.access.callers import Refusal
from bot.base import metrics
from bot.base.logs import log
from bot.store import keys
from bot.store.connection import REDIS_ERRORS, TIMEOUT_SECONDS, check_usable, trouble_with_redis
from bot.web.calls import QUEUE, SERVICES

STARTED = web.AppKey("started", float)

routes = web.RouteTableDef()


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    # Not the forge: deliveries must still be taken while its API is down.
    try:
        await check_usable(request.app[SERVICES].redis)
    except REDIS_ERRORS as error:
        log.warning("not ready", reason=trouble_with_redis(error))
        raise Refusal(503, "unavailable", "Redis cannot be used. The log says why.") from None
    return web.json_response({"status": "ok"})


@routes.get("/metrics")
async def scrape(request: web.Request) -> web.Response:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await _measure(request.app)
            await check_usable(request.app[SERVICES].redis)
        metrics.REDIS_UP.set(1)
    except REDIS_ERRORS:
        metrics.REDIS_UP.set(0)
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _measure(app: web.Application) -> None:
    redis, orgs = app[SERVICES].redis, app[SERVICES].settings.orgs
    swept = [float(await redis.hget(keys.org(org), "swept_at") or app[STARTED]) for org in orgs]
    metrics.CACHE_AGE.set(time.time() - min(swept))
    metrics.STOPPED_JOBS.set(await redis.hlen(keys.STOPPED_JOBS))
    metrics.QUEUE_AGE.set(await app[QUEUE].oldest_age())
