"""Proves that a delivery arrives. Organisation hooks have no test call, so a branch is made."""

import asyncio
import hmac
import secrets

from bot.forge.models import Repo
from bot.forge.repos import create_branch, delete_branch
from bot.services import Services
from bot.store import keys

PROBE_PREFIX = "rulekeeper/probe-"
WAIT_SECONDS = 15


def sealed(services: Services, text: str) -> str:
    """A value that only a holder of the same webhook secret would compute."""
    secret = services.settings.webhook_secret.get_secret_value()
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()[:24]


async def note_arrival(services: Services, branch: str) -> None:
    await services.redis.set(keys.probe(sealed(services, branch)), 1, ex=300)


async def delivery_arrives(services: Services, repo: Repo) -> bool:
    branch = f"{PROBE_PREFIX}{secrets.token_hex(6)}"
    await create_branch(services.forge, repo, branch)
    try:
        for _ in range(WAIT_SECONDS * 10):
            if await services.redis.exists(keys.probe(sealed(services, branch))):
                return True
            await asyncio.sleep(0.1)
        return False
    finally:
        await delete_branch(services.forge, repo, branch)
