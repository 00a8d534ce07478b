"""`rulekeeper serve` and `demo`."""

import logging
import signal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from bot import server
from bot.base.local.forge_server import ForgeServer, throwaway_forge
from bot.base.logs import log_as_json
from bot.base.settings import Settings
from bot.cli.running import explaining_failures, run, say
from bot.demo.tour import staged
from bot.server import stop_signal
from bot.store.connection import explaining_outage


async def serve(
    role: Annotated[
        Literal["all", "web", "worker"], typer.Option(help="Answer requests, run jobs, or both.")
    ] = "all",
) -> None:
    """Run the bot."""
    log_as_json()
    with explaining_outage():
        await server.serve(Settings.load(), role)


def demo(
    exit_after: Annotated[bool, typer.Option("--exit", help="Stop after the tour.")] = False,
) -> None:
    """Tour the bot on a throwaway Gitea and Redis, on this machine alone."""
    log_as_json(logging.ERROR)
    # So that the servers are stopped and the folder removed, as after Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    say("Starting a throwaway Gitea, Redis and bot on loopback.\n")
    with (
        explaining_failures(),
        TemporaryDirectory(prefix="rulekeeper-", ignore_cleanup_errors=True) as folder,
        throwaway_forge(Path(folder, "forge")) as server,
    ):
        run(_tour(server, Path(folder, "redis"), exit_after))


async def _tour(server: ForgeServer, folder: Path, exit_after: bool) -> None:
    async with staged(server, folder) as tour:
        async for line in tour.lines():
            say(line)
        if exit_after:
            return
        stop = stop_signal()
        say(f"Everything keeps running. Sign in at {server.url}/user/login")
        say(f"as owner, developer or outsider, with the password {server.password}")
        say("Change a rule there, then read the rules again:\n")
        say(f"  curl -H 'Authorization: Bearer {tour.cast.developer.token}' \\")
        say(f"    '{tour.rules_url}?format=agents-md'")
        say("\nCtrl-C stops it and deletes everything.")
        await stop.wait()
