"""The merged rules, as JSON or as a block for AGENTS.md."""

import asyncio

from aiohttp import web

from bot.access.callers import Refusal
from bot.cache.reader import etag_of
from bot.rules.block import render_block
from bot.web.context import REPO, read_as_caller

DIGEST_HEADER = "X-Fremforge-Rules-Digest"

routes = web.RouteTableDef()


@routes.get(f"{REPO}/team-rules")
async def team_rules(request: web.Request) -> web.Response:
    wanted = request.query.get("format", "json") if request.query_string else "json"
    if wanted not in ("json", "agents-md"):
        raise Refusal(400, "bad_request", "`format` must be `json` or `agents-md`.")
    grant, view = await read_as_caller(request)
    if wanted == "json":
        return _reply(request, view.body, "application/json", view.digest, view.etag)
    rules = view.rules_to_commit(grant)
    block = (await asyncio.to_thread(render_block, rules, grant.repo.forge_url)).encode()
    reply = _reply(request, block, "text/markdown; charset=utf-8", rules.digest, etag_of(block))
    if view.org_is_hidden:
        reply.headers["X-Rulekeeper-Org-Rules"] = "not_readable"
    return reply


def _reply(request: web.Request, body: bytes, media: str, digest: str, etag: str) -> web.Response:
    headers = {DIGEST_HEADER: digest, "ETag": etag, "Cache-Control": "private, no-cache"}
    known = request.headers.get("If-None-Match", "")
    if known == "*" or etag in known:
        return web.Response(status=304, headers=headers)
    headers["Content-Type"] = media
    return web.Response(body=body, headers=headers)
