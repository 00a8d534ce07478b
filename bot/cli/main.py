"""The list of commands."""

from importlib import import_module
from importlib.util import find_spec

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def rulekeeper() -> None:
    """Merges, serves, guards and proposes a team's rules for its coding agents."""


for name in (
    *("demo", "serve", "install", "uninstall", "doctor", "refresh", "log", "export"),
    *("check", "agents_md", "rollout", "propose", "mine"),
):
    if find_spec(f"bot.cli.{name}"):
        app.command()(getattr(import_module(f"bot.cli.{name}"), name))
