"""How a feature declares an operation, which is served by HTTP and as an MCP tool."""

import posixpath
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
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
    # For the MCP server that is bound to a repository: values for required fields.
    defaults: Mapping[str, object]

    def as_text(self, reply: BaseModel) -> str:
        """Return what that server answers: the reply's own `as_text`, or else its JSON."""
        own = getattr(reply, "as_text", None)
        return str(own() if own else reply.model_dump_json(exclude_none=True))

    @cached_property
    def route_fields(self) -> list[str]:
        return [name for name in self.request.model_fields if f"{{{name}}}" in self.route]

    @cached_property
    def optional_fields(self) -> list[str]:
        return [name for name, f in self.request.model_fields.items() if not f.is_required()]

    @cached_property
    def list_fields(self) -> frozenset[str]:
        fields = self.request.model_fields.items()
        return frozenset(name for name, f in fields if get_origin(f.annotation) is list)

    @property
    def needs_token(self) -> bool:
        return self.method == "POST" or self.needs_push

    def admit(self, grant: Grant) -> None:
        if grant.token is None and self.needs_token:
            raise token_needed()
        if self.needs_push and not grant.repo.permissions.push:
            raise Refusal(403, "forbidden", "This needs push access to the repository.")


Prompt = Callable[[str, str], str]

TOOLS: dict[str, Operation] = {}
PROMPTS: dict[str, Prompt] = {}


def prompt(words: Prompt) -> Prompt:
    """Declare `def NAME(org: str, repo: str) -> str` as an MCP prompt, for a person to pick."""
    PROMPTS[words.__name__] = words
    return words


def operation(
    method: Literal["GET", "POST"],
    route: str,
    status: int = 200,
    needs_push: bool = False,
    **defaults: object,
) -> Callable[[Run], Run]:
    """Declare `async def TOOL(call: Call, request: Model) -> Model`.

    Its docstring is what agents read to decide when to call it.
    """

    def register(run: Run) -> Run:
        hints, description = get_type_hints(run), " ".join((run.__doc__ or "").split())
        models = hints["request"], hints["return"]
        TOOLS[run.__name__] = Operation(
            run.__name__, description, method, route, status, needs_push, *models, run, defaults
        )
        return run

    return register
