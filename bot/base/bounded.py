"""Runs work on other people's text in another process, under a cap on time and memory.

A thread cannot be stopped, and one that holds the interpreter's lock stalls every request. So a
launcher process keeps our modules loaded and forks workers, and the kernel enforces the caps.
"""

import asyncio
import io
import os
import pickle
import resource
import signal
import socket
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar, TypeVarTuple

from bot.base.errors import Failure
from bot.base.sharing import Turns

SECONDS = 5.0  # Of processor time, so that a busy machine refuses no more than an idle one.
MEGABYTES = 256
WORKERS = 6
SLOW_SECONDS = 0.1  # After this much, a worker yields to everything else, and is not used again.
SLOW_NICENESS = 10
KEPT_MEGABYTES = 128  # Nor is one that has grown past this.

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_NAME_BYTES = 200
# How a worker ends that finds no memory: in Python, or in native code.
_OUT_OF_MEMORY = (1, -signal.SIGABRT, -signal.SIGSEGV)
_NUMBER = struct.Struct("!Q")


class TooCostly(Failure):
    """The work went past a cap. `limit` names it, as in "more than 2 seconds of processor time"."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"Reading it takes {limit}, which is the limit.")
        self.limit = limit


class WorkerLost(Failure):
    """Something ended the worker from outside, which says nothing about the work."""

    def __init__(self) -> None:
        super().__init__("A worker process of the bot was killed, or could not start.")


@dataclass
class _Allowance:
    owner: Hashable
    seconds: float
    megabytes: int
    is_shared: bool
    used: float = 0


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def allowance(
    owner: Hashable, seconds: float | None = None, megabytes: int = MEGABYTES
) -> Iterator[None]:
    """Charge the block's bounded calls to an owner, who gets one worker at a time.

    With `seconds`, they share that much time, in place of `SECONDS` each.
    """
    token = _allowance.set(_Allowance(owner, seconds or SECONDS, megabytes, seconds is not None))
    try:
        yield
    finally:
        _allowance.reset(token)


async def bounded(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Call a module's function on values that pickle.

    Raises its errors, `TooCostly` and `WorkerLost`.
    """
    allowed = _allowance.get() or _Allowance(object(), SECONDS, MEGABYTES, is_shared=False)
    out_of_time = TooCostly(f"more than {allowed.seconds:g} seconds of processor time")
    async with _pool.turns.take(allowed.owner):
        if (left := allowed.seconds - allowed.used) <= 0:
            raise out_of_time
        worker = await _pool.take(function.__module__)
        outcome = _Outcome(is_worn=True)  # Unless it answers.
        try:
            outcome = await worker.call((function, arguments, left, allowed.megabytes))
        finally:
            _pool.give_back(worker, outcome.is_worn)
        if allowed.is_shared:
            allowed.used += left if outcome.is_out_of_time else outcome.spent
    if outcome.is_out_of_time:
        raise out_of_time
    if isinstance(outcome.error, MemoryError):
        raise TooCostly(f"more than {allowed.megabytes} MB of memory")
    if outcome.error:
        raise outcome.error
    result: Result = outcome.result
    return result


@dataclass
class _Outcome:
    result: Any = None
    error: BaseException | None = None
    spent: float = 0
    is_worn: bool = False
    is_out_of_time: bool = False


@dataclass
class _Worker:
    line: socket.socket
    pid: int = 0

    async def call(self, request: object) -> _Outcome:
        with suppress(ConnectionError):  # The launcher may have said why it died.
            await asyncio.get_running_loop().sock_sendall(self.line, _framed(request))
        outcome: _Outcome = pickle.loads(await self._read(await self.read_number()))
        return outcome

    async def read_number(self) -> int:
        return int(*_NUMBER.unpack(await self._read(_NUMBER.size)))

    async def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            part = b""
            with suppress(ConnectionError):
                part = await asyncio.get_running_loop().sock_recv(self.line, size - len(data))
            if not part:
                self.pid = 0
                raise WorkerLost
            data += part
        return data

    def is_alive(self) -> bool:
        """Say whether a worker that owes no answer has a line that is open and silent."""
        try:
            self.line.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def end(self) -> None:
        if self.pid and self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.line.close()


class _Pool:
    """The launcher and the idle workers end by themselves when this process closes their lines."""

    def __init__(self) -> None:
        self.turns = Turns(WORKERS, each=1)
        self._idle: list[_Worker] = []
        self._loaded: set[str] = set()
        self._launcher: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def take(self, module: str) -> _Worker:
        while self._idle:
            # A new module is loaded by the launcher, so that every later worker has it.
            if (worker := self._idle.pop()).is_alive() and module in self._loaded:
                return worker
            worker.end()
        self._loaded.add(module)
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            name = module.encode().ljust(_NAME_BYTES)
            socket.send_fds(self._line_to_launcher(), [name], [theirs.fileno()])
        worker = _Worker(ours)
        try:
            worker.pid = await worker.read_number()
        except BaseException:
            ours.close()
            raise
        return worker

    def give_back(self, worker: _Worker, is_worn: bool) -> None:
        if is_worn:
            worker.end()
        else:
            self._idle.append(worker)

    def _line_to_launcher(self) -> socket.socket:
        if self._launcher is None or self._launcher[0].poll() is not None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    # With -P, nothing in the working directory can stand in for a module.
                    [sys.executable, "-P", "-c", f"import {__name__} as it; it.launch()"],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the bot, which lets its jobs finish.
                )
            self._launcher = process, ours
        return self._launcher[1]


_pool = _Pool()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # Without `__init__`: ours take other arguments than they pass on to `Exception`.
        if isinstance(value, Exception) and type(value).__module__.startswith("bot."):
            return type(value).__new__, (type(value), *value.args), vars(value)
        return NotImplemented


def _framed(value: object) -> bytes:
    data = io.BytesIO()
    _Pickler(data, pickle.HIGHEST_PROTOCOL).dump(value)
    return _NUMBER.pack(data.tell()) + data.getvalue()


def launch() -> None:
    """Fork a worker for each line that arrives, with the module that it needs already loaded."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    lines: dict[int, socket.socket] = {}
    signal.signal(signal.SIGCHLD, lambda *_: _report_deaths(lines))
    with socket.socket(fileno=0) as requests:
        while (request := socket.recv_fds(requests, _NAME_BYTES, 1))[1]:
            import_module(request[0].decode().strip())
            line = socket.socket(fileno=request[1][0])
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            if (pid := os.fork()) == 0:
                try:
                    for other in (requests, *lines.values()):
                        other.close()
                    _work(line)
                finally:
                    os._exit(isinstance(sys.exception(), MemoryError))
            lines[pid] = line
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _report_deaths(lines: dict[int, socket.socket]) -> None:
    """Answer for each worker that one of our caps has ended. Any other line is just closed."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            with lines.pop(ended[0]) as line, suppress(OSError):
                if code == -signal.SIGPROF:
                    line.send(_framed(_Outcome(is_worn=True, is_out_of_time=True)))
                elif code in _OUT_OF_MEMORY:
                    line.send(_framed(_Outcome(is_worn=True, error=MemoryError())))


def _work(line: socket.socket) -> None:
    signal.signal(signal.SIGVTALRM, lambda *_: os.nice(SLOW_NICENESS))
    line.sendall(_NUMBER.pack(os.getpid()))
    stream = line.makefile("rb")
    while size := stream.read(_NUMBER.size):
        line.sendall(_answer(*pickle.loads(stream.read(*_NUMBER.unpack(size)))))


def _answer(
    function: Callable[..., object], arguments: tuple[object, ...], seconds: float, megabytes: int
) -> bytes:
    outcome, started = _Outcome(), time.process_time()
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # The operator's own limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, hard))
    signal.setitimer(signal.ITIMER_VIRTUAL, SLOW_SECONDS)
    signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends the process.
    try:
        outcome.result = function(*arguments)
    except MemoryError:
        outcome.error = MemoryError()
    except Exception as error:
        error.add_note(traceback.format_exc())
        outcome.error = error
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    outcome.spent = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    has_grown = peak > KEPT_MEGABYTES << (20 if sys.platform == "darwin" else 10)
    outcome.is_worn = outcome.spent >= SLOW_SECONDS or has_grown
    return _framed(outcome)
