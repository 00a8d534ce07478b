"""`rulekeeper serve` as a process of its own."""

import asyncio
import signal
from contextlib import asynccontextmanager

import aiohttp

from bot.local.programs import free_port
from tests.support.bot import COMMAND, environment
from tests.support.waiting import eventually


class Serving:
    def __init__(self, folder, variables, role="all"):
        self.variables = {"port": free_port()} | variables
        self.url = f"http://127.0.0.1:{self.variables['port']}"
        self.log = folder / f"serve-{self.variables['port']}.log"
        self.role = role
        self.process = None

    async def start(self):
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(COMMAND, "serve", "--role", self.role),
                cwd=self.log.parent,
                env=environment(self.variables),
                stdout=log,
                stderr=log,
            )
        await eventually(self._answers)

    async def stop(self, how=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(how)
        return await self.process.wait()

    async def _answers(self):
        if self.process.returncode is not None:
            raise RuntimeError(self.log.read_text())
        try:
            async with aiohttp.request("GET", f"{self.url}/healthz") as reply:
                return reply.ok
        except aiohttp.ClientError:
            return False


@asynccontextmanager
async def serving(folder, variables, role="all"):
    bot = Serving(folder, variables, role)
    try:
        await bot.start()
        yield bot
    finally:
        await bot.stop()
