"""What HTTP, MCP and the hook share: one permission check, one validation."""

import re
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from bot.access.callers import bad_request, token_needed, token_of
from bot.operations import Call, Operation
from bot.queue.queue import Queue
from bot.rulebook.reader import Reader
from bot.services import Services

SERVICES = web.AppKey("services", Services)
QUEUE = web.AppKey("queue", Queue)
READER = web.AppKey("reader", Reader)

REPO = "/api/v1/orgs/{org}/repos/{repo}"

MAX_LIST_TEXT = 30_000  # So that it holds no more values than a body may.
_LIST_START = re.compile(r"""\s*\[\s*["'{\]]""")  # Not the start of a path such as `[id].tsx`.

Model = TypeVar("Model", bound=BaseModel)


def call_of(request: web.Request, needs_token: bool = False) -> Awaitable[Call]:
    names, authorization = request.match_info, request.headers.get("Authorization")
    return open_call(request.app, authorization, names["org"], names["repo"], needs_token)


async def open_call(
    app: web.Application, authorization: str | None, org: str, repo: str, needs_token: bool = False
) -> Call:
    if needs_token and authorization is None:
        raise token_needed()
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
        raise bad_request("A list that was sent as text must be valid JSON.")
    return value


def validated(model: type[Model], fields: object) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise bad_request(problems_in(error, model)) from None


def problems_in(error: ValidationError, model: type[BaseModel]) -> str:
    problems = []
    for each in error.errors(include_url=False, include_input=False)[:5]:
        reason = each["msg"].removeprefix("Value error, ").removesuffix(".")
        if each["type"] == "extra_forbidden" and len(each["loc"]) == 1:
            reason = f"Unknown field; the fields are {', '.join(model.model_fields)}"
        problems.append(f"`{'.'.join(map(str, each['loc']))[:100]}`: {reason}.")
    return " ".join(problems)
