"""The operations as HTTP routes, and the merged rules with their ETag."""

import re
from functools import partial
from typing import Any

from aiohttp import web

from bot.access.callers import bad_request, token_of
from bot.agentfiles.plan import RolloutInputs
from bot.features import TOOLS
from bot.operations import Call, Operation
from bot.review.api import InheritedRules
from bot.rulebook.instructions import stored_instructions
from bot.rulebook.origins import instruction_list
from bot.rulebook.reader import View, etag_of, is_withheld
from bot.rulebook.served import ServedCounter
from bot.web.bodies import json_object, read_json
from bot.web.calls import READER, REPO, SERVICES, call_of, request_of
from bot.web.replies import Handler, QuickReply

_HEADERS = {"Content-Type": "application/json", "Cache-Control": "private, no-store"}
_PLAIN_READ = re.compile(REPO.format(org=r"([\w.-]+)", repo=r"([\w.-]+)") + "/team-rules")

DIGEST_HEADER = "X-Fremforge-Rules-Digest"
LEFT_OUT_HEADER = "X-Rulekeeper-Org-Rules"


def routes() -> list[web.RouteDef]:
    # The router tries them one by one, and those open to every reader are called the most.
    others = [
        web.route(operation.method, f"{REPO}/{operation.route}", partial(_perform, operation))
        for operation in sorted(TOOLS.values(), key=lambda operation: operation.needs_push)
        if operation.route != "team-rules"
    ]
    return [web.get(f"{REPO}/team-rules", team_rules), *others, web.get(f"{REPO}/origins", origins)]


async def _perform(operation: Operation, request: web.Request) -> web.StreamResponse:
    call = await call_of(request, needs_token=operation.method == "POST")
    operation.admit(call.grant)
    if operation.method == "POST":
        given = json_object(await read_json(request, call.grant.caller))
    else:
        given = _query(request, operation.list_fields)
    for name in operation.route_fields:
        given[name] = request.match_info[name]
    reply = await operation.run(call, request_of(operation, given))
    return QuickReply(reply.model_dump_json().encode(), _HEADERS, operation.status)


def _query(request: web.Request, lists: set[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in request.query.items():
        if value and name in lists:
            given.setdefault(name, []).append(value)
        elif value:
            given[name] = value
    return given


async def team_rules(request: web.Request) -> web.StreamResponse:
    wanted = request.query.get("format", "json") if request.query_string else "json"
    if wanted not in ("json", "agents-md", "agent-files", "review"):
        raise bad_request("`format` must be `json`, `agents-md`, `agent-files` or `review`.")
    call = await call_of(request)
    view = call.view
    if wanted == "json":
        return _merged_rules(request, view, call.services.shared(ServedCounter))
    if wanted == "review":
        body = (await InheritedRules.of(call.services, view)).model_dump_json().encode()
        headers = {DIGEST_HEADER: view.digest}
    else:
        body, headers = await _to_commit(call, as_markdown=wanted == "agents-md")
    return _reply(request, body, headers | {"ETag": etag_of(body)})


def skipping_the_router(app: web.Application, routed: Handler) -> Handler:
    """Answer the most frequent request directly. Finding its route would take a seventh longer."""
    reader, counter = app[READER], app[SERVICES].shared(ServedCounter)

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "GET" or not (names := _PLAIN_READ.fullmatch(request.raw_path)):
            return await routed(request)
        token = token_of(request.headers.get("Authorization"))
        _, view = await reader.read(token, names[1], names[2])
        return _merged_rules(request, view, counter)

    return handle


def _merged_rules(
    request: web.BaseRequest, view: View, counter: ServedCounter
) -> web.StreamResponse:
    reply = _reply(request, view.body, {DIGEST_HEADER: view.digest, "ETag": view.etag})
    if reply.status == 200:
        counter.count(view)
    return reply


async def _to_commit(call: Call, as_markdown: bool) -> tuple[bytes, dict[str, str]]:
    """Give the rules for the repository's own files, and the headers that describe them."""
    view, withheld = call.view, await is_withheld(call.services, call.grant, call.view)
    rules = view.rules_to_commit(withheld)
    headers = {DIGEST_HEADER: rules.digest}
    if view.rulebook.is_hidden or withheld:
        headers[LEFT_OUT_HEADER] = "not_readable" if view.rulebook.is_hidden else "withheld"
    if as_markdown:
        headers["Content-Type"] = "text/markdown; charset=utf-8"
        return (await view.block(withheld)).encode(), headers
    inputs = RolloutInputs.of(view.rulebook, call.grant.repo, rules, call.services.settings)
    return inputs.model_dump_json().encode(), headers


def _reply(request: web.BaseRequest, body: bytes, headers: dict[str, str]) -> web.StreamResponse:
    headers["Cache-Control"] = "private, no-cache"
    known = request.headers.get("If-None-Match", "")
    if known == "*" or headers["ETag"] in known:
        return web.Response(status=304, headers=headers)
    headers.setdefault("Content-Type", "application/json")
    return QuickReply(body, headers)


async def origins(request: web.Request) -> web.Response:
    call = await call_of(request)
    headers = {"Cache-Control": "private, no-store", "X-Content-Type-Options": "nosniff"}
    stored = await stored_instructions(call.services.redis, [call.view.cached])
    text = call.view.origins + instruction_list(stored.get(call.grant.repo.id))
    return web.Response(text=text, headers=headers)
