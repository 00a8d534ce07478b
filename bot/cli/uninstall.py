"""`rulekeeper uninstall`."""

from typing import TYPE_CHECKING

from bot.cli.reporting import as_owner, report
from bot.cli.running import OrgArgument, run_with_services

if TYPE_CHECKING:
    from bot.services import Services


def uninstall(org: OrgArgument) -> None:
    """Remove the webhook and the bot's team. The rules stay."""
    from bot.onboarding.uninstall import uninstall_from

    async def work(services: "Services") -> None:
        await report(uninstall_from(services, as_owner(services), org.lower()))

    run_with_services(work)
