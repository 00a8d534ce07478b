"""`rulekeeper rollout`."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import typer

from bot.agentfiles.policy import Policy
from bot.base.errors import Failure, WrongUse
from bot.base.settings import missing
from bot.base.wording import count
from bot.cli.running import OrgArgument, bot_services, read_org, say, served_org, split_name
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import active_pulls
from bot.forge.orgs import missing_scopes
from bot.queue.due import for_each
from bot.rollout.merging import merge_if_untouched
from bot.rollout.preview import details, standing
from bot.rollout.situation import read_situation
from bot.rulebook.model import CachedRepo
from bot.services import Services


async def rollout(
    org: OrgArgument,
    merge: Annotated[
        bool, typer.Option("--merge", help="Merge the bot's untouched pull requests, as you.")
    ] = False,
) -> None:
    """Preview the rules that each repository's agent files would get, or merge them.

    --merge needs your own forge token in RULEKEEPER_TOKEN.
    """
    async with bot_services() as services:
        name, repo = split_name(org)
        if repo:
            raise WrongUse(f"A rollout covers all repositories: `rulekeeper rollout {name}`.")
        name = served_org(services, name)
        if not await (_merge if merge else _preview)(services, name):
            raise typer.Exit(1)


async def _for_each(
    repos: Sequence[CachedRepo], work: Callable[[CachedRepo], Awaitable[None]]
) -> bool:
    failures = await for_each(repos, work)
    for cached in repos:
        if failure := failures.get(cached.repo.id):
            say(f"{cached.repo.full_name}: {failure}", error=True)
    return not failures


async def _preview(services: Services, org: str) -> bool:
    book, repos, unread = await read_org(services, org)
    policy, counts = Policy(book.source), Counter[str]()

    async def show(cached: CachedRepo) -> None:
        found = await read_situation(services, cached, policy, as_if_on=True)
        if cached.layer.scope == "repo" or found.plan.changes:
            group, words = await standing(found)
            counts[group] += 1
            lines = (f"  {line}".rstrip() for line in details(found.plan))
            say("\n".join([f"{cached.repo.full_name}: {words}", *lines]))

    is_whole = await _for_each(repos, show)
    say(
        f"\n{count(counts['outdated'], 'repository')} to update, "
        f"{counts['current']:,} current, {counts['left out']:,} left out. "
        "This was a preview; nothing was changed."
    )
    return is_whole and not unread


async def _person(services: Services, org: str) -> Forge:
    token = services.settings.token
    if token is None:
        raise WrongUse(missing("token"))
    if token == services.settings.forge_token:
        raise WrongUse("RULEKEEPER_TOKEN is the bot's token. These merges are yours: use your own.")
    person = services.forge.acting_as(token.get_secret_value())
    try:
        lacking = await missing_scopes(person, org, ("write:repository",))
    except ForgeError as error:
        if error.status == 401:
            raise Failure("The forge does not know RULEKEEPER_TOKEN. Was it revoked?") from None
        raise
    if lacking:
        raise WrongUse("To merge, RULEKEEPER_TOKEN needs the scope write:repository.")
    return person


async def _merge(services: Services, org: str) -> bool:
    person = await _person(services, org)
    book, repos, unread = await read_org(services, org)
    policy, attempts = Policy(book.source), []
    ours = await services.forge.accounts()
    open_pulls = active_pulls(services.forge, org, None)
    with_pulls = {pull.repo_id async for pull in open_pulls if pull.user in ours}

    async def merge(cached: CachedRepo) -> None:
        if attempt := await merge_if_untouched(services, policy, cached.repo.id, person):
            attempts.append(attempt)
            url = attempt.pull.html_url
            done = f"left {url} open: {attempt.why_not}" if attempt.why_not else f"merged {url}"
            say(f"{cached.repo.full_name}: {done}")

    is_whole = await _for_each([cached for cached in repos if cached.repo.id in with_pulls], merge)
    left = sum(bool(attempt.why_not) for attempt in attempts)
    merged = count(len(attempts) - left, "pull request")
    say(f"Merged {merged}; {left:,} left open." if left else f"Merged {merged}.")
    return is_whole and not unread and not any(attempt.is_failure for attempt in attempts)
