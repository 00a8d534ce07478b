"""What the commands share: arguments, output, errors without a traceback, and connections."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, TypeVar

import aiohttp
import typer
import uvloop

from bot.base.errors import Failure, WrongUse
from bot.base.logs import log_as_json
from bot.base.settings import ClientSettings, Settings, missing
from bot.forge.client import open_session
from bot.forge.models import Repo, is_name
from bot.forge.repos import repo_by_name
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of, sweep_repos, sync_repo
from bot.rules.hidden import make_visible
from bot.services import Services, open_services
from bot.store.connection import explaining_outage

T = TypeVar("T")

UNSEEN = "The bot cannot see {}. Check the name, or run `rulekeeper doctor`."

OrgArgument = Annotated[str, typer.Argument(metavar="ORG", help="The organisation or user.")]
RepoArgument = Annotated[str, typer.Argument(metavar="ORG/REPO", help="The repository.")]

Headers = Mapping[str, str]
TIMEOUT_SECONDS = 60


def say(text: str = "", error: bool = False) -> None:
    """Print text that may hold other people's words, with no control character left active."""
    print(make_visible(text), file=sys.stderr if error else sys.stdout, flush=True)


def progress_of(subject: str) -> Callable[[str, int, int], None]:
    """Return a function that shows how far each step of long work has come."""
    return lambda step, done, total: say(f"{subject}: {step}, {done:,} of {total:,}", error=True)


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        say(str(failure), error=True)
        raise typer.Exit(2 if isinstance(failure, WrongUse) else 1) from None


def run(work: Coroutine[Any, Any, T]) -> T:
    # The result travels beside the task: some Pythons take the task's `repr`, result and all.
    results: list[T] = []

    async def main() -> None:
        results.append(await work)

    with explaining_failures(), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(main())
    return results[0]


@asynccontextmanager
async def bot_services(in_checkout: bool = False) -> AsyncIterator[Services]:
    """Open the connections for a command that works with the bot's settings, token and Redis."""
    import bot.features  # noqa: F401  # Registers the jobs; the offline commands start without.

    log_as_json(logging.ERROR)
    with explaining_outage():
        async with open_services(Settings.load(in_checkout)) as services:
            yield services


def split_name(target: str, needs_repo: bool = False) -> tuple[str, str]:
    """`ORG/REPO` as its two names; the second is empty for a plain `ORG`."""
    org, _, repo = target.strip().strip("/").partition("/")
    if not is_name(org) or ((repo or needs_repo) and not is_name(repo)):
        raise WrongUse(
            f"Expected {'ORG/REPO' if needs_repo else 'ORG or ORG/REPO'}, not {target!r}."
        )
    return org, repo


def served_org(services: Services, name: str) -> str:
    if not services.settings.serves(name):
        served = ", ".join(services.settings.orgs)
        raise WrongUse(f"{name} is not served. Add it to RULEKEEPER_ORGS, which lists: {served}.")
    return name.lower()


async def named_repo(services: Services, target: str) -> Repo:
    org, name = split_name(target, needs_repo=True)
    if repo := await repo_by_name(services.forge, served_org(services, org), name):
        return repo
    raise Failure(UNSEEN.format(target))


async def served_repo(services: Services, target: str) -> CachedRepo:
    """The repository `ORG/REPO`, just synced."""
    if cached := await sync_repo(services, (await named_repo(services, target)).id):
        return cached
    raise Failure(UNSEEN.format(target))


async def read_org(services: Services, org: str) -> tuple[Rulebook, list[CachedRepo], set[int]]:
    """Read the rulebook and the repositories as they are now, and give the ids of those unread."""
    failures = await sweep_repos(services, org, full=False)
    book = await rulebook_of(services, org)
    if book.source and book.source.repo.id in failures:
        raise failures[book.source.repo.id]
    for error in failures.values():
        say(str(error), error=True)
    repos = [c for c in await load_repos(services.redis, org) if c.repo.id not in failures]
    return book, sorted(repos, key=lambda c: c.repo.name.lower()), set(failures)


async def ask_bot(target: str, route: str, read: Callable[[bytes], T]) -> tuple[T, Headers]:
    """GET a route of `ORG/REPO` from the running bot, with the developer's own token.

    Returns what `read` makes of the answer, and its headers.
    """
    (org, repo), settings = split_name(target, needs_repo=True), ClientSettings.load()
    url = f"{settings.bot_url}/api/v1/orgs/{org}/repos/{repo}/{route}"
    token = settings.token and settings.token.get_secret_value()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    advice = "Is RULEKEEPER_PUBLIC_URL the bot's address?"
    try:
        async with (
            open_session(url, TIMEOUT_SECONDS) as session,
            session.get(url, headers=headers) as reply,
        ):
            if reply.status == 404 and not token:
                raise WrongUse(f"{org}/{repo} is not open to anonymous callers. {missing('token')}")
            if not reply.ok:
                raise Failure((await reply.json())["message"])
            return read(await reply.read()), reply.headers
    except aiohttp.ClientConnectorCertificateError:
        advice = "Its certificate is not trusted. For a private one, set SSL_CERT_FILE."
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        pass
    raise Failure(f"No usable answer from {settings.bot_url}. {advice}")
