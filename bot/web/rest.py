"""The operations as HTTP routes."""

from typing import Any, get_origin

from aiohttp import web

from bot.web.calls import body_of, json_object, open_call, request_of
from bot.web.context import REPO
from bot.web.operations.catalogue import OPERATIONS
from bot.web.operations.registry import Operation

_HEADERS = {"Content-Type": "application/json", "Cache-Control": "private, no-store"}


def routes() -> list[web.RouteDef]:
    # The router tries them one by one, and those open to every reader are called the most.
    return [_route(operation) for operation in sorted(OPERATIONS, key=lambda op: op.needs_push)]


def _route(operation: Operation) -> web.RouteDef:
    fields = operation.request.model_fields
    lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}
    in_route, is_post = operation.route_fields, operation.method == "POST"

    async def handle(request: web.Request) -> web.Response:
        names, authorization = request.match_info, request.headers.get("Authorization")
        call = await open_call(request.app, authorization, names["org"], names["repo"], is_post)
        operation.admit(call.grant)
        given = json_object(await body_of(request)) if is_post else _query(request, lists)
        for name in in_route:
            given[name] = names[name]
        reply = await operation.run(call, request_of(operation, given))
        return web.Response(
            body=reply.model_dump_json().encode(), status=operation.status, headers=_HEADERS
        )

    return web.route(operation.method, f"{REPO}/{operation.route}", handle)


def _query(request: web.Request, lists: set[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in request.query.items():
        if value and name in lists:
            given.setdefault(name, []).append(value)
        elif value:
            given[name] = value
    return given
