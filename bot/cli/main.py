"""The list of commands."""

import atexit
import gc
import sys
from collections.abc import Callable
from io import TextIOWrapper

import typer

from bot.cli.agents_md import agents_md
from bot.cli.check import check
from bot.cli.demo import demo
from bot.cli.doctor import doctor
from bot.cli.export import export
from bot.cli.install import install
from bot.cli.log import log
from bot.cli.mine import mine
from bot.cli.propose import propose
from bot.cli.refresh import refresh
from bot.cli.rollout import rollout
from bot.cli.serve import serve
from bot.cli.uninstall import uninstall

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def rulekeeper() -> None:
    """Merges, serves, guards and proposes a team's rules for its coding agents."""
    # Collecting garbage among the imports would take a quarter of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal takes every letter.


def _list_under(heading: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=heading)(command)


_list_under("Setting up", demo, serve, install, uninstall)
_list_under("Rules", check, agents_md, rollout, propose, mine)
_list_under("Operating", doctor, refresh, log, export)
