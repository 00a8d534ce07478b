"""HTTP to the forge: addresses, errors, paging and a bound on simultaneous calls."""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from itertools import count
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic import TypeAdapter, ValidationError
from yarl import URL

from bot.base.errors import Failure, WrongUse
from bot.base.metrics import FORGE_CALLS
from bot.forge.models import Accounts, Model, Opened, Repo, User

T = TypeVar("T")
Authored = TypeVar("Authored", bound=Opened)
Query = str | int
PAGE_SIZE = 50


class ForgeError(Failure):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class ForgeUnavailable(ForgeError):
    """No usable answer. A write may have been carried out all the same."""


class NotFound(ForgeError):
    """Missing, or hidden from this token: the forge does not say which."""


class Moved(ForgeError):
    def __init__(self, message: str, status: int, location: str) -> None:
        super().__init__(message, status)
        self.location = location


class ignoring:
    """Leave the block if the forge refuses a call: with one of these statuses, if any are given.

    An outage is never ignored, so that it cannot pass for "no".
    """

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, ForgeError) or isinstance(error, ForgeUnavailable):
            return False
        return not self._statuses or error.status in self._statuses


def route(*segments: str | int) -> str:
    """An API path. Each segment stays one segment, whatever it holds."""
    if any(segment in ("", ".", "..") for segment in segments):
        raise NotFound("That is not a valid name.", 404)
    return "".join(f"/{quote(str(segment), safe='')}" for segment in segments)


def repo_route(repo: Repo, *segments: str | int) -> str:
    return route("repos", repo.owner.login, repo.name, *segments)


@dataclass(frozen=True)
class Reply:
    path: str
    body: bytes
    total: int | None
    public_url: str | None = None

    def read(self, shape: type[T]) -> T:
        body = _with_links_to(self.public_url, self.body) if self.public_url else self.body
        try:
            parsed: T = _adapter(shape).validate_json(body)  # type: ignore[arg-type]
        except ValidationError:
            if body.strip() == b"null":
                raise ForgeError(f"The forge cannot load {self.path}; see its log.") from None
            raise ForgeUnavailable(
                f"The answer to {self.path} is not a forge's. Check RULEKEEPER_FORGE_URL."
            ) from None
        return parsed


def _with_links_to(public_url: str, body: bytes) -> bytes:
    """Point each `html_url` at the public address. Gitea 1.26 builds them from the one we call."""
    folder = re.escape(urlsplit(public_url).path.encode())
    # People's text cannot match: inside a JSON string, these quotes would be escaped.
    start = rb'"html_url":\s*"https?://[^/"]*(?:%b(?=/))?' % folder
    public = b'"html_url":' + json.dumps(public_url).encode()[:-1]
    return re.sub(start, lambda _: public, body)


class _ApiSettings(Model):
    max_response_items: int


@cache
def _adapter(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


@dataclass
class Forge:
    """The forge's API as one account, or as nobody."""

    url: str
    session: aiohttp.ClientSession
    slots: asyncio.Semaphore
    token: str | None = None
    public_url: str | None = None
    recall: Callable[[User], Awaitable[Accounts]] | None = None  # Adds the former accounts.
    _me: User | None = None
    _page_size: int | None = None
    _date: str | None = None

    def __repr__(self) -> str:
        return f"Forge({self.url})"

    def acting_as(self, token: str | None) -> Self:
        return replace(self, token=token, recall=None, _me=None)

    def clock(self) -> datetime:
        """The forge's own time at its last answer, to compare with the times that it reports."""
        return parsedate_to_datetime(self._date) if self._date else datetime.now(UTC)

    async def me(self) -> User:
        self._me = self._me or await self.get(User, "/user")
        return self._me

    async def accounts(self) -> Accounts:
        """Return the accounts whose pull requests, commits, comments and issues are our own."""
        me = await self.me()
        return await self.recall(me) if self.recall else Accounts(me)

    async def get(self, shape: type[T], path: str, /, **query: Query) -> T:
        return (await self.call("GET", path, query=query)).read(shape)

    async def find(self, shape: type[T], path: str, /, **query: Query) -> T | None:
        with suppress(NotFound):
            return await self.get(shape, path, **query)
        return None

    async def pages(
        self, shape: type[T], path: str, unlisted: int | None = None, /, **query: Query
    ) -> AsyncIterator[T]:
        """Yield a whole list, by page number: `Link` leads to the forge's ROOT_URL, if anywhere.

        Many routes filter a page after they cut it, so a short or empty page is not the end.
        For a route that gives no true total, `unlisted` says how many rows it may filter out.
        """
        seen = 0
        for page in count(1):
            reply = await self.call("GET", path, query={**query, "page": page, "limit": PAGE_SIZE})
            row: Any = shape | None
            items: list[T | None] = reply.read(list[row] | None) or []  # type: ignore[arg-type]
            # Forgejo lists a pull request that it cannot load as null, which still fills a row.
            for item in items:
                if item is not None:
                    yield item
            seen += len(items)
            if unlisted is None and reply.total is not None:
                rows = reply.total
                if seen >= rows:
                    return
            else:
                rows = seen + unlisted + 1 if unlisted else 0
            if not items and (not rows or page * await self._rows_a_page() >= rows):
                return

    async def _rows_a_page(self) -> int:
        if self._page_size is None:
            settings = await self.get(_ApiSettings, "/settings/api")
            self._page_size = max(1, min(PAGE_SIZE, settings.max_response_items))
        return self._page_size

    async def all(self, shape: type[T], path: str, /, **query: Query) -> list[T]:
        return [item async for item in self.pages(shape, path, **query)]

    async def all_ours(
        self, shape: type[Authored], path: str, by_author: str, /, **query: Query
    ) -> list[Authored]:
        """List what our accounts opened. `by_author` is the route's parameter for a login."""
        ours = await self.accounts()
        found = await self.all(shape, path, **query, **{by_author: ours.current.login})
        with ignoring(400, 404):
            for login in ours.former:
                found += await self.all(shape, path, **query, **{by_author: login})
            return [item for item in found if item.user in ours]
        # The account was renamed, or deleted; then the forge credits its work to a ghost.
        everything = await self.all(shape, path, **query)
        return [item for item in everything if item.user in ours or item.user.is_ghost]

    async def call(
        self, method: str, path: str, body: Any = None, query: Mapping[str, Query] | None = None
    ) -> Reply:
        address = f"{URL(self.url)}/api/v1{path}" + (f"?{urlencode(query)}" if query else "")
        headers = {"Authorization": f"token {self.token}"} if self.token else {}
        # A redirected POST would turn into a GET and seem to succeed.
        send = partial(self.session.request, json=body, headers=headers, allow_redirects=False)
        try:
            async with self.slots, send(method, URL(address, encoded=True)) as response:
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            FORGE_CALLS.labels(method, "none").inc()
            cause = _why_no_answer(error)
            raise ForgeUnavailable(f"The forge at {self.url} did not answer: {cause}") from None
        FORGE_CALLS.labels(method, response.status).inc()
        self._date = response.headers.get("Date")
        if response.status >= 300:
            raise _error(f"{method} {path}", response, content)
        total = response.headers.get("X-Total-Count", "")
        return Reply(path, content, int(total) if total.isdecimal() else None, self.public_url)


def _why_no_answer(error: Exception) -> str:
    """Name the cause and the cure. The error's own text can hold a proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return (
            "its certificate is not trusted. For a private certificate, set SSL_CERT_FILE to a "
            "readable PEM file that holds it or its authority."
        )
    if isinstance(error, TimeoutError):
        return "it timed out. If it is only slow, raise RULEKEEPER_FORGE_TIMEOUT_SECONDS."
    return (
        f"the connection failed ({type(error).__name__}). Check that the forge runs, the scheme, "
        "host and port in RULEKEEPER_FORGE_URL, and any HTTPS_PROXY or HTTP_PROXY."
    )


def _why_moved(asked: URL, status: int, location: str) -> str:
    here, there = (re.search(r"/api/v1/(orgs|repos)/([^/?]+)", u) for u in (asked.path, location))
    # The forge answers 307 for an owner's former name, and 301 for a repository's.
    if here and there and status == 307 and here[2].lower() != there[2].lower():
        return (
            f"The organisation {here[2]} has been renamed to {there[2]}. Change the name in "
            "RULEKEEPER_ORGS, run `rulekeeper claim`, and restart the bot."
        )
    target = location.partition("?")[0][:200]
    if here and there and here[1] == "repos" and not target.endswith(asked.path):
        return f"A repository has been renamed or transferred: {asked.path} leads to {target}."
    return (
        f"The forge's address redirects to {target}. Set RULEKEEPER_FORGE_URL to one at which "
        "the API answers directly, with no sign-in page in front."
    )


def _error(call: str, response: aiohttp.ClientResponse, content: bytes) -> ForgeError:
    status = response.status
    if status < 400:
        location = response.headers.get("Location", "")
        return Moved(_why_moved(response.url, status, location), status, location)
    reason = response.reason
    with suppress(ValueError, KeyError, TypeError):
        reason = json.loads(content)["message"]
    if status == 401:  # The forge repeats a token that it does not know, so its words are dropped.
        reason = "the token is unknown or revoked"
    message = f"The forge answered {status} to {call}: {str(reason)[:300]}"
    if status == 404:
        return NotFound(message, status)
    if status == 429 or status >= 500:
        return ForgeUnavailable(message, status)
    return ForgeError(message, status)


def open_session(url: str, timeout_seconds: float) -> aiohttp.ClientSession:
    """Open a session to one address, by way of the environment's proxy and certificates."""
    # Not `trust_env`, which would also sign anonymous callers in with ~/.netrc.
    proxy, secure = proxy_for(URL(url)), URL(url).scheme == "https"
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context() if secure else True),
        # One session carries many people's tokens, so it must keep nobody's cookies.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=timeout_seconds),
        headers={"User-Agent": "Rulekeeper"},
        proxy=proxy,
    )


def proxy_for(url: URL) -> URL | None:
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with suppress(ValueError):
        address = URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.host and address.scheme in ("http", "https"):
            return address
    raise WrongUse(f"{url.scheme.upper()}_PROXY is not valid: write it as http://HOST:PORT.")


def is_outage(error: ForgeError) -> bool:
    """Would the next repository fail too?"""
    return error.status == 401 or (isinstance(error, ForgeUnavailable) and error.status != 500)
