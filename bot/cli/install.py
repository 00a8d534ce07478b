"""`rulekeeper install`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.reporting import as_owner, report
from bot.cli.running import OrgArgument, run_with_services, served_org

if TYPE_CHECKING:
    from bot.services import Services


def install(
    org: OrgArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
) -> None:
    """Give the bot its team and webhook, and create .rules with an onboarding pull request.

    First register an ordinary account for the bot. Its token (RULEKEEPER_FORGE_TOKEN) needs
    write:repository, write:issue, read:organization and read:user. An owner's token, which is asked
    for and never stored, needs write:organization, write:repository and write:issue.

    Run it again to let new members read .rules, or to rotate the webhook's secret.
    """
    from bot.onboarding.install import Installation
    from bot.store import keys

    async def work(services: "Services") -> int:
        name = served_org(services, org)
        installation = await Installation.inspect(services, as_owner(services), name)
        if dry_run:
            return await report(installation.preview())
        failures = await report(installation.carry_out())
        # The bot has just been let in, so what it swept before was not everything.
        await services.redis.hdel(keys.org(name), "fully_swept_at")
        await services.redis.delete(keys.sweep_turn(name))
        return failures

    raise typer.Exit(1 if run_with_services(work) else 0)
