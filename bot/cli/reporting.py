"""What `install`, `uninstall` and `doctor` share."""

import sys
from collections.abc import AsyncIterable
from typing import TYPE_CHECKING

import typer

from bot.cli.running import say
from bot.errors import WrongUse

if TYPE_CHECKING:
    from bot.forge.client import Forge
    from bot.onboarding.report import Line
    from bot.services import Services


async def report(lines: AsyncIterable["Line"]) -> bool:
    """Print the lines as they come. Returns whether all is well."""
    well = True
    async for line in lines:
        say(str(line))
        well &= line.mark != "FAIL"
    return well


def as_owner(services: "Services") -> "Forge":
    from bot.settings import HOW_TO_OBTAIN, missing

    if token := services.settings.owner_token:
        return services.forge.acting_as(token.get_secret_value())
    if not sys.stdin.isatty():
        raise WrongUse(missing("owner_token"))
    say(HOW_TO_OBTAIN["owner_token"], error=True)
    return services.forge.acting_as(
        typer.prompt("Owner's token", hide_input=True, err=True).strip()
    )
