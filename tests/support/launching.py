"""Two ways to start `rulekeeper` as a process that writes its output to files."""

import asyncio
import multiprocessing
import os
import sys
from pathlib import Path

from bot.base.settings import PREFIX
from bot.cli.main import app

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.warm_parent", __name__])


async def installed(arguments, cwd, variables, out, err):
    """The command as people run it."""
    with out.open("ab") as stdout, err.open("ab") as stderr:
        return await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("rulekeeper"), *arguments),
            cwd=cwd,
            env=_environment(variables),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )


async def forked(arguments, cwd, variables, out, err):
    """The same, from a parent that has already spent the seconds that the imports take."""
    out.touch()
    err.touch()
    process = _forks.Process(target=_run, args=(arguments, cwd, _environment(variables), out, err))
    await asyncio.to_thread(process.start)
    return _Fork(process)


class _Fork:
    """Looks like a process of asyncio's."""

    def __init__(self, process):
        self._process = process

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.02)
        return self.returncode


def _environment(variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    return inherited | {f"{PREFIX}{k.upper()}": str(v) for k, v in variables.items()}


def _run(arguments, cwd, environment, out, err):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(out, os.O_WRONLY | os.O_APPEND), sys.stdout.fileno())
    os.dup2(os.open(err, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    app(arguments, prog_name="rulekeeper")
