"""How an operation is declared."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel

from bot.access.callers import Grant
from bot.briefs.briefer import Briefer
from bot.cache.reader import View
from bot.jobs.queue import Queue
from bot.services import Services
from bot.triggers.checker import Checker

Run = TypeVar("Run", bound=Callable[..., Awaitable[BaseModel]])


@dataclass(frozen=True)
class Call:
    """A caller who may read the repository, and the rules that they may see."""

    services: Services
    queue: Queue
    grant: Grant
    view: View
    briefer: Briefer
    checker: Checker


@dataclass(frozen=True)
class Operation:
    tool: str
    description: str
    method: Literal["GET", "POST"]
    route: str  # Below the repository; a `{name}` in it is a field of the request.
    status: int
    needs_push: bool
    request: type[BaseModel]
    reply: type[BaseModel]
    run: Callable[[Call, Any], Awaitable[BaseModel]]

    @property
    def route_fields(self) -> list[str]:
        return [name for name in self.request.model_fields if f"{{{name}}}" in self.route]

    @cached_property
    def optional_fields(self) -> list[str]:
        return [name for name, f in self.request.model_fields.items() if not f.is_required()]

    def admit(self, grant: Grant) -> None:
        if self.needs_push:
            grant.require_push()


OPERATIONS: list[Operation] = []


def describe(
    run: Callable[..., Awaitable[BaseModel]],
    method: Literal["GET", "POST"],
    route: str,
    status: int = 200,
    needs_push: bool = False,
) -> Operation:
    hints, description = get_type_hints(run), " ".join((run.__doc__ or "").split())
    models = hints["request"], hints["return"]
    return Operation(run.__name__, description, method, route, status, needs_push, *models, run)


def operation(
    method: Literal["GET", "POST"], route: str, status: int = 200, needs_push: bool = False
) -> Callable[[Run], Run]:
    """Declare `async def TOOL(call: Call, request: Model) -> Model`.

    Its docstring is what agents read to decide when to call it.
    """

    def register(run: Run) -> Run:
        OPERATIONS.append(describe(run, method, route, status, needs_push))
        return run

    return register
