"""What a caller's own forge token may do, asked of the forge and remembered briefly."""

import asyncio
import hashlib
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cachetools import LRUCache

from bot.forge.client import Forge, ForgeError, ForgeUnavailable, Moved, route
from bot.forge.models import Repo, is_name
from bot.rules.layout import RULES_REPO

REMEMBERED_GRANTS = 20_000
ASK_SECONDS = 10


class Refusal(Exception):
    """A request that we turn down, with its HTTP status and error code."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


def not_found() -> Refusal:
    """One answer for unknown, unreadable and unserved, so that it tells nothing."""
    return Refusal(
        404,
        "not_found",
        "No such repository is served here for you. Check the name, and that your token has "
        "the scope read:repository.",
    )


def unauthorized(message: str) -> Refusal:
    return Refusal(401, "unauthorized", message)


@dataclass(frozen=True)
class Grant:
    """Proof that a caller may read a repository's code."""

    repo: Repo  # As the caller saw it, with the caller's permissions.
    rules_repo: Repo | None  # None when `.rules` is missing or the caller cannot read it.
    caller: str  # A hash of the token, safe to store; empty for an anonymous caller.
    token: str | None = field(repr=False)
    expires: float

    def require_token(self) -> None:
        if self.token is None:
            raise unauthorized("Send your forge token as `Authorization: Bearer TOKEN`.")

    def require_push(self) -> None:
        self.require_token()
        if not self.repo.permissions.push:
            raise Refusal(403, "forbidden", "This needs push access to the repository.")


def token_of(authorization: str | None) -> str | None:
    """The token in an `Authorization` header. The forge would take a malformed one as anonymous."""
    if authorization is None:
        return None
    scheme, _, token = authorization.partition(" ")
    token = token.strip()
    if scheme.lower() in ("bearer", "token") and token and token.isascii() and token.isprintable():
        return token
    raise unauthorized("The Authorization header must be `Bearer TOKEN`, with your forge token.")


_Question = tuple[str | None, str, str]


class Callers:
    def __init__(self, forge: Forge, orgs: tuple[str, ...], ttl_seconds: float) -> None:
        self._forge = forge.acting_as(None)
        self._orgs = orgs
        self._ttl = ttl_seconds
        self._grants: LRUCache[_Question, Grant] = LRUCache(REMEMBERED_GRANTS)
        self._asking: dict[_Question, asyncio.Task[Grant]] = {}
        self._people: LRUCache[str, str] = LRUCache(REMEMBERED_GRANTS)

    async def grant(self, token: str | None, org: str, repo: str) -> Grant:
        """Raises `Refusal`, or `ForgeUnavailable` when the forge cannot be asked."""
        question = (token, org, repo)
        known = self._grants.get(question)
        if known and known.expires > time.monotonic():
            return known
        if question not in self._asking:
            task = self._asking[question] = asyncio.create_task(self._ask(question))
            task.add_done_callback(lambda _: self._asking.pop(question))
        return await asyncio.shield(self._asking[question])

    def forget(self, token: str | None, org: str, repo: str) -> None:
        self._grants.pop((token, org, repo), None)

    def forge_for(self, grant: Grant) -> Forge:
        """The forge as the caller sees it."""
        return self._forge.acting_as(grant.token)

    async def person(self, grant: Grant) -> str:
        """Who holds the token: their account if the token may tell, else the token itself."""
        if grant.caller not in self._people:
            try:
                person = f"user:{(await self.forge_for(grant).me()).id}"
            except ForgeUnavailable:
                raise
            except ForgeError:
                person = f"token:{grant.caller}"
            self._people[grant.caller] = person
        return self._people[grant.caller]

    async def _ask(self, question: _Question) -> Grant:
        token, org, name = question
        if not (is_name(org) and is_name(name) and org.lower() in self._orgs):
            raise not_found()
        expires = time.monotonic() + self._ttl
        forge = self._forge.acting_as(token)
        try:
            async with asyncio.timeout(ASK_SECONDS):
                repo = await _readable(forge, org, name, follow_rename=True)
                if repo is None or repo.org not in self._orgs:
                    raise not_found()
                rules_repo = await _readable(forge, repo.org, RULES_REPO)
        except TimeoutError:
            raise ForgeUnavailable("The forge is too slow to check a token.") from None
        caller = hashlib.sha256(token.encode()).hexdigest()[:32] if token else ""
        grant = self._grants[question] = Grant(repo, rules_repo, caller, token, expires)
        return grant


async def _readable(forge: Forge, org: str, name: str, follow_rename: bool = False) -> Repo | None:
    # By name: `/repositories/ID` lets a public-only token see private repositories.
    try:
        repo = await forge.get(Repo, route("repos", org, name))
    except Moved as moved:
        # Only the new name is taken from the redirect: the token goes to no other address.
        new_name = urlsplit(moved.location).path.split("/")[-2:]
        if follow_rename and len(new_name) == 2:
            return await _readable(forge, new_name[0], new_name[1])
        return None
    except ForgeError as error:
        if error.status == 401:
            raise unauthorized("The forge does not know this token.") from None
        if error.status in (403, 404):
            return None
        raise
    return repo if repo.permissions.pull else None
