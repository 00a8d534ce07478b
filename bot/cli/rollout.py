"""`rulekeeper rollout`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from bot.agentfiles.policy import Policy
from bot.base.errors import Failure, WrongUse
from bot.base.settings import missing
from bot.base.wording import count
from bot.cli.running import OrgArgument, read_org, run_with_services, say, served_org, split_name
from bot.forge.client import Forge, ForgeError, is_outage
from bot.forge.issues import active_pulls
from bot.forge.models import Repo
from bot.forge.orgs import missing_scopes
from bot.rollout.merging import merge_if_untouched
from bot.rollout.preview import Preview
from bot.rollout.situation import read_situation
from bot.services import Services


def rollout(
    org: OrgArgument,
    merge: Annotated[
        bool, typer.Option("--merge", help="Merge the bot's untouched pull requests, as you.")
    ] = False,
) -> None:
    """Preview the rules that each repository's agent files would get, or merge them.

    --merge needs your own forge token in RULEKEEPER_TOKEN.
    """

    async def work(services: Services) -> bool:
        name, repo = split_name(org)
        if repo:
            raise WrongUse(f"A rollout covers a whole organisation: `rulekeeper rollout {name}`.")
        name = served_org(services, name)
        if merge:
            return await _merge(services, await _person(services, name), name)
        return await _preview(services, name)

    if not run_with_services(work):
        raise typer.Exit(1)


@contextmanager
def _going_on_after_errors(repo: Repo, failed: set[int]) -> Iterator[None]:
    """One damaged repository must not keep the others from their turn."""

    try:
        yield
    except ForgeError as error:
        if is_outage(error):
            raise
        say(f"{repo.full_name}: {error}", error=True)
        failed.add(repo.id)


async def _preview(services: Services, org: str) -> bool:

    book, repos, unread = await read_org(services, org)
    policy = Policy(book.source)
    preview = Preview()
    for cached in repos:
        with _going_on_after_errors(cached.repo, unread):
            found = await read_situation(services, cached, policy, as_if_on=True)
            if cached.layer.scope == "repo" or found.plan.changes:
                say("\n".join(await preview.lines(found)))
    say(f"\n{preview.summary()} This was a preview; nothing was changed.")
    return not unread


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


async def _merge(services: Services, person: Forge, org: str) -> bool:

    book, repos, failed = await read_org(services, org)
    policy = Policy(book.source)
    ours = await services.forge.accounts()
    open_pulls = active_pulls(services.forge, org, None)
    with_pulls = {pull.repository.id async for pull in open_pulls if pull.user in ours}
    merged = left = 0
    for repo in (cached.repo for cached in repos if cached.repo.id in with_pulls):
        attempt = None
        with _going_on_after_errors(repo, failed):
            attempt = await merge_if_untouched(services, policy, repo.id, person)
        if attempt is None:
            continue
        if attempt.why_not:
            say(f"{repo.full_name}: left {attempt.pull.html_url} open: {attempt.why_not}")
            left += 1
            if attempt.is_failure:
                failed.add(repo.id)
        else:
            say(f"{repo.full_name}: merged {attempt.pull.html_url}")
            merged += 1
    say(f"Merged {count(merged, 'pull request')}" + (f"; {left:,} left open." if left else "."))
    return not failed
