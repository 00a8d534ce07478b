"""What `install`, `uninstall` and `doctor` share."""

import signal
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


async def report(lines: AsyncIterable["Line"]) -> int:
    """Print the lines as they come. Returns how many are failures."""
    failures = 0
    async for line in lines:
        say(str(line))
        failures += line.mark == "FAIL"
    return failures


def as_owner(services: "Services") -> "Forge":
    from bot.settings import missing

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
    from bot.settings import HOW_TO_OBTAIN

    say(HOW_TO_OBTAIN["owner_token"], error=True)
    return str(typer.prompt("Owner's token", hide_input=True, err=True))
