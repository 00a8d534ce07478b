"""`rulekeeper install`, `uninstall` and `doctor`."""

import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import typer

from bot.base.errors import WrongUse
from bot.base.settings import HOW_TO_OBTAIN, Settings, missing
from bot.base.wording import count
from bot.cli.running import OrgArgument, bot_services, say, served_org, split_name
from bot.forge.client import Forge
from bot.installing.doctor import check_bot, check_org
from bot.installing.install import Installation
from bot.installing.login import offer_login
from bot.installing.moving import claim_redis
from bot.installing.report import Report
from bot.installing.service_checks import check_model
from bot.installing.uninstall import Uninstallation
from bot.overview.issue import overview_lines
from bot.services import Services, open_forge, open_redis
from bot.store import keys
from bot.store.connection import explaining_outage


async def install(
    org: OrgArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    oauth: Annotated[
        bool, typer.Option("--oauth", help="Let developers log in instead of pasting a token.")
    ] = False,
) -> None:
    """Set an organisation up: the bot's access, a webhook and starter rules.

    First register an ordinary account for the bot. Its token (RULEKEEPER_FORGE_TOKEN) needs
    write:repository, write:issue, read:organization and read:user. An owner's token, which is asked
    for and never stored, needs write:organization, write:repository and write:issue. For a personal
    account it is that user's own, with write:user in place of write:organization.

    With --oauth it also creates the forge's OAuth application if that token has write:user, and
    otherwise prints the steps.

    Run it again to let new teams read .rules, or to rotate the webhook's secret.
    """
    async with _reporting() as (services, report):
        name, owner = served_org(services, org), as_owner(services)
        await Installation(services, owner, name, report, dry_run).run()
        if oauth:
            await offer_login(services, owner, name, report, dry_run)
        if not dry_run:  # The bot has just been let in, so what it swept before was not everything.
            await services.redis.hdel(keys.org(name), "fully_swept_at")
            await services.redis.delete(keys.sweep_turn(name))


async def uninstall(
    org: OrgArgument,
    remove_files: Annotated[
        bool, typer.Option("--remove-files", help="Open pull requests that remove what it wrote.")
    ] = False,
) -> None:
    """Remove the webhook and the bot's access, and close its pull requests. The rules stay."""
    async with _reporting() as (services, report):
        await Uninstallation(services, as_owner(services), org.lower(), report, remove_files).run()


async def doctor(
    target: Annotated[
        str | None, typer.Argument(metavar="[ORG[/REPO]]", help="By default, all that it serves.")
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Write nothing, and leave the webhook untested.")
    ] = False,
) -> None:
    """Check the installation, and list each repository's rules.

    To prove that webhooks arrive, it makes a branch in .rules and deletes it again.
    """
    async with _reporting() as (services, report):
        named, repo = split_name(target) if target else ("", "")
        orgs = [served_org(services, named)] if named else services.settings.orgs
        await check_bot(services, report)
        for org in orgs:
            say(f"\n{org}")
            await check_org(services, org, report, repo, read_only)
            if not repo:
                say(f"\nOverview of the rules in {org}")
                say("\n".join(await overview_lines(services, org)))
        say("\nThe language model")
        await check_model(services, orgs, repo, report)
        if report.failures:
            say(f"\n{count(len(report.failures), 'problem')} to fix, marked FAIL above.")


async def claim() -> None:
    """Tell Redis that the forge has a new address, or that an organisation was renamed or removed.

    Stop the bot first. Another forge needs another Redis: its repositories would be taken for
    the ones that Redis knows.
    """
    settings = Settings.load()
    with explaining_outage():
        async with open_redis(settings) as (redis, _), open_forge(settings) as forge:
            await claim_redis(redis, forge, settings)
    say(f"This Redis now belongs to {', '.join(settings.orgs)} at {settings.forge_url}.")


@asynccontextmanager
async def _reporting() -> AsyncIterator[tuple[Services, Report]]:
    report = Report(say)
    async with bot_services() as services:
        yield services, report
    raise typer.Exit(1 if report.failures else 0)


def as_owner(services: Services) -> Forge:
    if token := services.settings.owner_token:
        return services.forge.acting_as(token.get_secret_value())
    # The event loop's own handler would leave Ctrl-C waiting until the prompt is answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        typed = (_prompt() if sys.stdin.isatty() else sys.stdin.readline()).strip()
    finally:
        signal.signal(signal.SIGINT, handler)
    if not (typed and typed.isascii() and typed.isprintable()):
        raise WrongUse(missing("owner_token"))
    return services.forge.acting_as(typed)


def _prompt() -> str:
    say(HOW_TO_OBTAIN["owner_token"], error=True)
    return str(typer.prompt("Owner's token", hide_input=True, err=True))
