"""Starts the demo's bot and Redis, with settings that no environment can change."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import SecretStr

from bot.demo import cast, sample
from bot.demo.cast import Cast
from bot.demo.tour import Tour
from bot.forge.client import Forge, open_session
from bot.local.forge_server import ForgeServer
from bot.local.programs import free_port
from bot.server import running
from bot.settings import Settings


@asynccontextmanager
async def staged(server: ForgeServer, folder: Path) -> AsyncIterator[Tour]:
    async with open_session(timeout_seconds=60) as session:
        admin = Forge(server.url, session, asyncio.Semaphore(4), server.admin_token)
        people = await Cast.register(server, admin)
        await cast.create_org(people.owner, sample.ORG)
        settings = Settings.model_construct(
            forge_url=server.url,
            forge_token=SecretStr(people.bot.token or ""),
            webhook_secret=SecretStr(secrets.token_hex(32)),
            orgs=(sample.ORG,),
            port=free_port(),
            data_dir=folder,
            sweep_seconds=30,
            access_ttl_seconds=1,
        )
        async with running(settings) as bot:
            yield Tour(bot.services, people)
