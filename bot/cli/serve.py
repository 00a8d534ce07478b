"""`rulekeeper serve`."""

from typing import Annotated, Literal

import typer

from bot.cli.running import run


def serve(
    role: Annotated[
        Literal["all", "web", "worker"], typer.Option(help="Answer requests, run jobs, or both.")
    ] = "all",
) -> None:
    """Run the bot."""
    from bot import server
    from bot.logs import log_as_json
    from bot.settings import Settings
    from bot.store.connection import explaining_outage

    async def main() -> None:
        with explaining_outage():
            await server.serve(Settings.load(), role)

    log_as_json()
    run(main())
