"""How a feature declares an operation, which is served by HTTP and as an MCP tool."""

import posixpath
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_origin, get_type_hints

from pydantic import AfterValidator, BaseModel, StringConstraints

from bot.access.callers import Grant, Refusal, token_needed
from bot.queue.queue import Queue
from bot.rulebook.reader import View
from bot.services import Services

MAX_NAME_LENGTH = 1000

Run = TypeVar("Run", bound=Callable[..., Awaitable[BaseModel]])


def _from_the_root(path: str) -> str:
    path = posixpath.normpath(path.replace("\\", "/"))
    if f"{path}/".startswith(("/", "../")) or path[1:3] == ":/":
        raise ValueError("a path starts at the repository's root, as in src/app.py")
    return path


Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_LENGTH)]
Path = Annotated[Name, AfterValidator(_from_the_root)]


class Call(NamedTuple):
    """A caller who may read the repository, and the rules that they may see."""

    services: Services
    queue: Queue
    grant: Grant
    view: View
    continues: bool = False  # It asks for a later page of an answer.


class Operation:
    def __init__(
        self,
        run: Callable[[Call, Any], Awaitable[BaseModel]],
        method: Literal["GET", "POST"],
        route: str,
        status: int,
        needs_push: bool,
        defaults: Mapping[str, object],
    ) -> None:
        self.run, self.tool = run, run.__name__
        self.description = " ".join((run.__doc__ or "").split())
        self.method, self.route, self.status, self.defaults = method, route, status, defaults
        self.needs_push, self.needs_token = needs_push, needs_push or method == "POST"
        self.request: type[BaseModel] = get_type_hints(run)["request"]
        self.reply: type[BaseModel] = get_type_hints(run)["return"]
        fields = self.request.model_fields
        self.route_fields = [name for name in fields if f"{{{name}}}" in route]
        self.optional_fields = [name for name in fields if not fields[name].is_required()]
        self.list_fields = {name for name in fields if get_origin(fields[name].annotation) is list}

    def admit(self, grant: Grant) -> None:
        if grant.token is None and self.needs_token:
            raise token_needed()
        if self.needs_push and not grant.repo.permissions.push:
            raise Refusal(403, "forbidden", "This needs push access to the repository.")


TOOLS: dict[str, Operation] = {}


def operation(
    method: Literal["GET", "POST"],
    route: str,
    status: int = 200,
    needs_push: bool = False,
    **defaults: object,
) -> Callable[[Run], Run]:
    """Declare `async def TOOL(call: Call, request: Model) -> Model`.

    Its docstring is what agents read to decide when to call it. `route` is below the repository,
    and a `{name}` in it is a field of the request. The MCP server that is bound to a repository
    fills in the `defaults`, and answers with the reply's `as_text()` if it has one.
    """

    def register(run: Run) -> Run:
        TOOLS[run.__name__] = Operation(run, method, route, status, needs_push, defaults)
        return run

    return register
