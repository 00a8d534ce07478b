"""What a caller's own forge token may do, asked of the forge and remembered briefly."""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

from cachetools import LRUCache, TTLCache

from bot.base.sharing import SharedWork, Turns
from bot.forge.client import Forge, ForgeError, ForgeUnavailable, Moved, ignoring, route
from bot.forge.models import Repo, is_name
from bot.rules.layout import RULES_REPO

REMEMBERED_GRANTS = 20_000
ASK_SECONDS = 10
# A question that is refused this often gets the same answer for a moment, without the forge.
REFUSALS_TO_REMEMBER = 3
REFUSAL_SECONDS = 5

_TOKEN = re.compile(r"[!-~]{1,8192}")


class Refusal(Exception):
    """A request that we turn down, with its HTTP status and error code."""

    def __init__(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.headers = status, code, message, headers

    def as_json(self) -> str:
        return json.dumps({"error": self.code, "message": self.message})


def bad_request(message: str) -> Refusal:
    return Refusal(400, "bad_request", message)


def not_found() -> Refusal:
    """One answer for unknown, unreadable and unserved, so that it tells nothing."""
    return Refusal(
        404,
        "not_found",
        "No such repository is served here for you. Check the name, and that your token has "
        "the scope read:repository.",
    )


def token_needed() -> Refusal:
    return Refusal(401, "unauthorized", "Send your forge token as `Authorization: Bearer TOKEN`.")


@dataclass(frozen=True)
class Grant:
    """Proof that a caller may read a repository's code."""

    repo: Repo  # As the caller saw it, with the caller's permissions.
    rules_repo: Repo | None  # None when `.rules` is missing or the caller cannot read it.
    caller: str  # A hash of the token, safe to store; empty for an anonymous caller.
    token: str | None = field(repr=False)

    @cached_property
    def places(self) -> tuple[object, object]:
        return self.repo.place, self.rules_repo and self.rules_repo.place


def token_of(authorization: str | None) -> str | None:
    """The token in an `Authorization` header. The forge would take a malformed one as anonymous."""
    if authorization is None:
        return None
    scheme, _, token = authorization.partition(" ")
    token = token.strip()
    if scheme.lower() in ("bearer", "token") and _TOKEN.fullmatch(token):
        return token
    raise token_needed()


_Question = tuple[str | None, str, str]


class Callers:
    """Strangers share one set of turns at the forge, and callers who were let in before another."""

    def __init__(self, forge: Forge, orgs: tuple[str, ...], ttl_seconds: float, slots: int) -> None:
        self._forge = replace(forge.acting_as(None), slots=asyncio.Semaphore(slots))
        self._for_turns = replace(self._forge, slots=asyncio.Semaphore(2 * slots))
        self._orgs = orgs
        self._ttl = ttl_seconds
        self._grants: LRUCache[_Question, Grant] = LRUCache(REMEMBERED_GRANTS)
        self._asking = SharedWork(self._ask_in_turn)
        self._strangers, self._regulars = (Turns(slots, max(1, slots // 2)) for _ in range(2))
        # These three hold hashes, and no token.
        self._let_in: LRUCache[str, bool] = LRUCache(REMEMBERED_GRANTS)
        self._refused: TTLCache[tuple[str, str, str], tuple[int, int, str, str]] = TTLCache(
            REMEMBERED_GRANTS, min(ttl_seconds, REFUSAL_SECONDS)
        )
        self._people: LRUCache[str, str] = LRUCache(REMEMBERED_GRANTS)

    async def grant(self, token: str | None, org: str, repo: str) -> Grant:
        """Raises `Refusal`, or `ForgeUnavailable` when the forge cannot be asked."""
        question = (token, org, repo)
        return self._grants.get(question) or await self._asking.result(question)

    def forget(self, token: str | None, org: str, repo: str) -> None:
        self._grants.pop((token, org, repo), None)

    def forge_for(self, grant: Grant) -> Forge:
        """The forge as the caller sees it."""
        return self._forge.acting_as(grant.token)

    async def person(self, grant: Grant) -> str:
        """Who holds the token: their account if the token may tell, else the token itself."""
        if grant.caller not in self._people:
            person = f"token:{grant.caller}"
            with ignoring():
                person = f"user:{(await self.forge_for(grant).me()).id}"
            self._people[grant.caller] = person
        return self._people[grant.caller]

    async def _ask_in_turn(self, question: _Question) -> Grant:
        token, org, name = question
        if not (is_name(org) and is_name(name) and org.lower() in self._orgs):
            raise not_found()
        caller = hashlib.sha256(token.encode()).hexdigest()[:32] if token else ""
        times, status, code, message = self._refused.get((caller, org, name), (0, 0, "", ""))
        if times >= REFUSALS_TO_REMEMBER:
            raise Refusal(status, code, message)
        # All anonymous callers look alike, so among them it is the repository that becomes known.
        who = caller or f"{org}/{name}".lower()
        turn = self._regulars.take(who) if who in self._let_in else self._strangers.take(caller)
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(ASK_SECONDS), turn:
                expires = loop.time() + self._ttl
                grant = await self._ask(token, caller, org, name)
        except TimeoutError:
            raise ForgeUnavailable("The forge is too slow to check a token.") from None
        except Refusal as no:
            self._refused[caller, org, name] = (times + 1, no.status, no.code, no.message)
            raise
        self._let_in[who] = True
        if expires > loop.time():
            self._grants[question] = grant
            # By a timer, so that the token leaves memory even if nobody calls again.
            loop.call_at(expires, self.forget, *question)
        return grant

    async def _ask(self, token: str | None, caller: str, org: str, name: str) -> Grant:
        forge = self._for_turns.acting_as(token)
        repo = await _readable(forge, org, name, follow_rename=True)
        if repo is None or repo.org not in self._orgs:
            raise not_found()
        return Grant(repo, await _readable(forge, repo.org, RULES_REPO), caller, token)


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
            raise Refusal(401, "unauthorized", "The forge does not know this token.") from None
        if error.status in (403, 404):
            return None
        raise
    return repo if repo.permissions.pull else None
