"""The running bot: web, worker or both."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import structlog
from aiohttp import web

from bot.base.errors import Failure
from bot.base.settings import Settings
from bot.installing.replicas import heartbeat
from bot.installing.service_checks import check_git, check_redis
from bot.queue.queue import Queue, open_queue
from bot.queue.worker import working
from bot.services import Services, open_services
from bot.store.ownership import take_on_orgs
from bot.web.app import start_app

Role = Literal["all", "web", "worker"]

log = structlog.get_logger()


@dataclass(frozen=True)
class Bot:
    services: Services
    queue: Queue
    tasks: list[asyncio.Task[None]]  # When one ends, the bot cannot go on.


@asynccontextmanager
async def running(settings: Settings, role: Role = "all") -> AsyncIterator[Bot]:
    async with AsyncExitStack() as stack:
        services = await stack.enter_async_context(open_services(settings))
        await take_on_orgs(services.redis, settings)
        queue = await stack.enter_async_context(open_queue(services))
        runner = await start_app(services, queue, monitoring_only=role == "worker")
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        except OSError as error:
            problem = f"Cannot listen on {settings.host}:{settings.port} ({error.strerror})."
            if role != "worker":
                raise Failure(f"{problem} Set RULEKEEPER_HOST or RULEKEEPER_PORT.") from None
            log.warning("this worker serves no metrics", reason=problem)
        tasks = [await stack.enter_async_context(heartbeat(services, role))]
        if role != "web":
            # Stops first, so that deliveries are still taken while the jobs drain.
            tasks.append(await stack.enter_async_context(working(services, queue)))
        yield Bot(services, queue, tasks)


async def serve(settings: Settings, role: Role) -> None:
    stop = stop_signal()
    async with running(settings, role) as bot:
        gc.freeze()  # Or each full collection walks all imported code, and requests wait for it.
        if (redis := await check_redis(bot.services.redis)).mark == "FAIL":
            log.warning("redis needs attention", reason=f"{redis.text} {redis.fix}".strip())
        if role != "web" and (git := await check_git(settings)).mark == "FAIL":
            log.error("git needs attention", reason=f"{git.text} {git.fix}")
        for task in bot.tasks:
            task.add_done_callback(lambda _: stop.set())
        log.info("serving", role=role, url=settings.bot_url, orgs=settings.orgs)
        await stop.wait()
        log.info("draining")


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
