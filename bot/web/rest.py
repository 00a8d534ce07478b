"""The operations as HTTP routes."""

from typing import Any, get_origin

from aiohttp import web
from pydantic import BaseModel, ValidationError

from bot.access.callers import Refusal, unauthorized
from bot.web.context import QUEUE, REPO, SERVICES, read_as_caller
from bot.web.operations.catalogue import OPERATIONS
from bot.web.operations.registry import Call, Operation


def routes() -> list[web.RouteDef]:
    return [_route(operation) for operation in OPERATIONS]


def _route(operation: Operation) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        if operation.method == "POST" and "Authorization" not in request.headers:
            raise unauthorized("Send your forge token as `Authorization: Bearer TOKEN`.")
        grant, view = await read_as_caller(request)
        operation.admit(grant)
        call = Call(request.app[SERVICES], request.app[QUEUE], grant, view)
        reply = await operation.run(call, await _parse(request, operation.request))
        return web.json_response(text=reply.model_dump_json(), status=operation.status)

    return web.route(operation.method, f"{REPO}/{operation.route}", handle)


async def _parse(request: web.Request, model: type[BaseModel]) -> BaseModel:
    fields: Any
    if request.method == "GET":
        lists = {n for n, f in model.model_fields.items() if get_origin(f.annotation) is list}
        fields = {n: request.query.getall(n) if n in lists else v for n, v in request.query.items()}
    else:
        try:
            fields = await request.json()
        except (ValueError, LookupError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise Refusal(400, "bad_request", "The body must be a JSON object.")
    in_route = {n: v for n, v in request.match_info.items() if n in model.model_fields}
    try:
        return model.model_validate(fields | in_route)
    except ValidationError as error:
        problems = [f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}." for e in error.errors()[:5]]
        raise Refusal(400, "bad_request", " ".join(problems)) from None
