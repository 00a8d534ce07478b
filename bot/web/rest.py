"""The operations as HTTP routes, and the merged rules with their ETag."""

from typing import Any

from aiohttp import web

from bot.access.callers import Refusal
from bot.agentfiles.plan import RolloutInputs
from bot.features import TOOLS
from bot.operations import Operation
from bot.review.api import InheritedRules
from bot.rulebook.instructions import stored_instructions
from bot.rulebook.origins import instruction_list
from bot.rulebook.reader import etag_of, is_withheld
from bot.rulebook.served import ServedCounter
from bot.web.bodies import json_object, read_json
from bot.web.calls import REPO, SERVICES, call_of, read_as_caller, request_of

_HEADERS = {"Content-Type": "application/json", "Cache-Control": "private, no-store"}

DIGEST_HEADER = "X-Fremforge-Rules-Digest"
LEFT_OUT_HEADER = "X-Rulekeeper-Org-Rules"


def routes() -> list[web.RouteDef]:
    # The router tries them one by one, and those open to every reader are called the most.
    operations = sorted(TOOLS.values(), key=lambda operation: operation.needs_push)
    others = [_route(operation) for operation in operations if operation.route != "team-rules"]
    return [web.get(f"{REPO}/team-rules", team_rules), *others, web.get(f"{REPO}/origins", origins)]


def _route(operation: Operation) -> web.RouteDef:
    is_post = operation.method == "POST"

    async def handle(request: web.Request) -> web.Response:
        call = await call_of(request, needs_token=is_post)
        operation.admit(call.grant)
        body = await read_json(request, call.grant.caller) if is_post else None
        given = _query(request, operation.list_fields) if body is None else json_object(body)
        for name in operation.route_fields:
            given[name] = request.match_info[name]
        reply = await operation.run(call, request_of(operation, given))
        return web.Response(
            body=reply.model_dump_json().encode(), status=operation.status, headers=_HEADERS
        )

    return web.route(operation.method, f"{REPO}/{operation.route}", handle)


def _query(request: web.Request, lists: frozenset[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in request.query.items():
        if value and name in lists:
            given.setdefault(name, []).append(value)
        elif value:
            given[name] = value
    return given


async def team_rules(request: web.Request) -> web.Response:
    wanted = request.query.get("format", "json") if request.query_string else "json"
    if wanted not in ("json", "agents-md", "agent-files", "review"):
        message = "`format` must be `json`, `agents-md`, `agent-files` or `review`."
        raise Refusal(400, "bad_request", message)
    grant, view = await read_as_caller(request)
    if wanted == "json":
        reply = _reply(request, view.body, "application/json", view.digest, view.etag)
        if reply.status == 200:
            request.app[SERVICES].shared(ServedCounter).count(view)
        return reply
    if wanted == "review":
        body = (await InheritedRules.of(request.app[SERVICES], view)).model_dump_json().encode()
        return _reply(request, body, "application/json", view.digest, etag_of(body))
    withheld = await is_withheld(request.app[SERVICES], grant, view)
    if wanted == "agent-files":
        rules, settings = view.rules_to_commit(withheld), request.app[SERVICES].settings
        body = (
            RolloutInputs.of(view.rulebook, grant.repo, rules, settings).model_dump_json().encode()
        )
        reply = _reply(request, body, "application/json", rules.digest, etag_of(body))
    else:
        block, media = await view.block(withheld), "text/markdown; charset=utf-8"
        reply = _reply(request, block.body, media, block.digest, block.etag)
    if view.rulebook.is_hidden or withheld:
        reply.headers[LEFT_OUT_HEADER] = "not_readable" if view.rulebook.is_hidden else "withheld"
    return reply


async def origins(request: web.Request) -> web.Response:
    _, view = await read_as_caller(request)
    headers = {"Cache-Control": "private, no-store", "X-Content-Type-Options": "nosniff"}
    stored = await stored_instructions(request.app[SERVICES].redis, [view.cached])
    text = view.origins + instruction_list(stored.get(view.cached.repo.id))
    return web.Response(text=text, headers=headers)


def _reply(request: web.Request, body: bytes, media: str, digest: str, etag: str) -> web.Response:
    headers = {DIGEST_HEADER: digest, "ETag": etag, "Cache-Control": "private, no-cache"}
    known = request.headers.get("If-None-Match", "")
    if known == "*" or etag in known:
        return web.Response(status=304, headers=headers)
    headers["Content-Type"] = media
    return web.Response(body=body, headers=headers)
