"""`rulekeeper import`."""

from typing import Annotated

import typer

from bot.cli.running import bot_services, read_org, say, served_org, served_repo, split_name
from bot.importing.proposing import Import


async def import_(
    target: Annotated[
        str, typer.Argument(metavar="ORG[/REPO]", help="With a repository, only what it shares.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
) -> None:
    """Propose, in .rules, the instructions that several repositories have word for word.

    This is optional: the bot reads AGENTS.md and other agent files where they are.
    """
    async with bot_services() as services:
        org, name = split_name(target)
        only = (await served_repo(services, f"{org}/{name}")).repo.name if name else ""
        book, repos, unread = await read_org(services, served_org(services, org))
        work = Import(services, book, say, dry_run, only, has_failed=bool(unread))
        await work.run(repos)
    if dry_run:
        say("This was a dry run; nothing was changed.")
    if work.has_failed:
        raise typer.Exit(1)
