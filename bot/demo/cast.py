"""The sample accounts, and what they do on the forge. The bot itself does none of this."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self, TypeVar

from bot.base.errors import Failure
from bot.base.local.forge_server import ForgeServer
from bot.base.settings import BOT_SCOPES
from bot.forge.client import Forge, ignoring, repo_route
from bot.forge.models import Repo
from bot.forge.pulls import Pull

T = TypeVar("T")
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Cast:
    owner: Forge
    developer: Forge
    outsider: Forge
    bot: Forge

    @classmethod
    async def register(cls, server: ForgeServer, admin: Forge) -> Self:
        async def account(login: str, scopes: tuple[str, ...] = ("all",)) -> Forge:
            details = {"username": login, "email": f"{login}@example.com"}
            first_login = {"password": server.password, "must_change_password": False}
            await admin.call("POST", "/admin/users", details | first_login)
            # Only a password can make a token.
            basic = base64.b64encode(f"{login}:{server.password}".encode()).decode()
            async with admin.session.post(
                f"{server.url}/api/v1/users/{login}/tokens",
                json={"name": "demo", "scopes": scopes},
                headers={"Authorization": f"Basic {basic}"},
            ) as reply:
                return admin.acting_as((await reply.json())["sha1"])

        people = [await account(login) for login in ("owner", "developer", "outsider")]
        return cls(people[0], people[1], people[2], await account("rulekeeper", BOT_SCOPES))


async def merge(who: Forge, repo: Repo, pull: Pull) -> None:
    async def attempt() -> object:
        with ignoring(405):  # It is still checking for conflicts.
            path = repo_route(repo, "pulls", pull.number, "merge")
            return await who.call("POST", path, {"Do": "merge"})
        return None

    await until(attempt, "the merge")


async def until(look: Callable[[], Awaitable[T | None]], what: str) -> T:
    for _ in range(PATIENCE_SECONDS * 5):
        if found := await look():
            return found
        await asyncio.sleep(0.2)
    raise Failure(f"The demo gave up waiting for {what}.")
