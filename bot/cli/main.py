"""The list of commands. A command's module is imported only when it is asked for."""

import atexit
import gc
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import iscoroutinefunction
from io import TextIOWrapper
from keyword import iskeyword
from typing import Any

import typer
from typer.core import TyperGroup

# Each heading of the help, with its commands and the modules in `bot.cli` that hold them.
COMMANDS = {
    "Setting up": {
        "demo": "serving",
        "serve": "serving",
        "install": "installing",
        "import": "importing",
        "uninstall": "installing",
    },
    "Rules": {
        "check": "check",
        "review": "review",
        "rules": "rules",
        "agents-md": "agents_md",
        "rollout": "rollout",
        "propose": "propose",
        "mine": "mine",
    },
    "Operating": {
        "doctor": "installing",
        "claim": "installing",
        "report": "report",
        "refresh": "operating",
        "log": "operating",
        "export": "operating",
    },
}


class LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for commands in COMMANDS.values() for name in commands]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        gc.set_threshold(50_000)  # Or collecting among the imports takes a quarter of the time.
        for heading, commands in COMMANDS.items():
            if cmd_name in commands:
                module = import_module(f"bot.cli.{commands[cmd_name]}")
                single = typer.Typer(add_completion=False)
                name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name.replace("-", "_")
                single.command(cmd_name, rich_help_panel=heading)(_blocking(getattr(module, name)))
                return typer.main.get_command(single)
        # So that "Did you mean" knows the names.
        self.commands = dict.fromkeys(self.list_commands(ctx), self)
        return None


def _blocking(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give an `async` command an event loop, and show its failures without a traceback."""
    if not iscoroutinefunction(command):
        return command
    from bot.cli.running import run

    return wraps(command)(lambda **arguments: run(command(**arguments)))


app = typer.Typer(
    cls=LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.callback()
def rulekeeper() -> None:
    """Keep a team's rules for coding agents in git, and check pull requests against them."""
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal takes every letter.
