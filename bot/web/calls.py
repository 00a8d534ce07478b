"""What HTTP, MCP and the hook share: one permission check, one validation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from bot.access.callers import Grant, Refusal, token_of, unauthorized
from bot.operations import Call, Operation
from bot.queue.queue import Queue
from bot.rulebook.reader import Reader, View
from bot.services import Services

SERVICES = web.AppKey("services", Services)
QUEUE = web.AppKey("queue", Queue)
READER = web.AppKey("reader", Reader)

REPO = "/api/v1/orgs/{org}/repos/{repo}"

MAX_LIST_TEXT = 30_000  # So that it holds no more values than a body may.
_LIST_START = re.compile(r"""\s*\[\s*["'{\]]""")  # Not the start of a path such as `[id].tsx`.

Model = TypeVar("Model", bound=BaseModel)


async def read_as_caller(request: web.Request) -> tuple[Grant, View]:
    token = token_of(request.headers.get("Authorization"))
    names = request.match_info
    return await request.app[READER].read(token, names["org"], names["repo"])


async def call_of(request: web.Request, needs_token: bool) -> Call:
    names, authorization = request.match_info, request.headers.get("Authorization")
    return await open_call(request.app, authorization, names["org"], names["repo"], needs_token)


async def open_call(
    app: web.Application, authorization: str | None, org: str, repo: str, needs_token: bool
) -> Call:
    if needs_token and authorization is None:
        raise unauthorized("Send your forge token as `Authorization: Bearer TOKEN`.")
    grant, view = await app[READER].read(token_of(authorization), org, repo)
    return Call(app[SERVICES], app[QUEUE], grant, view)


def request_of(operation: Operation, fields: dict[str, Any]) -> BaseModel:
    """Null or an empty text counts as left out: clients and scripts' unset variables send them."""
    for name in operation.optional_fields:
        if fields.get(name) in (None, ""):
            fields.pop(name, None)
    for name in operation.list_fields & fields.keys():
        fields[name] = _as_list(fields[name])
    return validated(operation.request, fields)


def _as_list(value: Any) -> Any:
    """Read a list that a model wrote as text, in JSON or with Python's quotes."""
    text = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(text, str) and len(text) <= MAX_LIST_TEXT and _LIST_START.match(text):
        for spelling in (text, text.replace("'", '"')):
            with suppress(ValueError):
                return from_json(spelling)
        raise Refusal(400, "bad_request", "A list that was sent as text must be valid JSON.")
    return value


def validated(model: type[Model], fields: object) -> Model:
    with refusing_invalid(model):
        return model.model_validate(fields)


@contextmanager
def refusing_invalid(model: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems = [
            f"`{'.'.join(map(str, e['loc']))[:100]}`: {_reason(model, e)}."
            for e in error.errors(include_url=False, include_input=False)[:5]
        ]
        raise Refusal(400, "bad_request", " ".join(problems)) from None


def _reason(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
        return f"Unknown field; the fields are {', '.join(model.model_fields)}"
    return error["msg"].removeprefix("Value error, ").removesuffix(".")
