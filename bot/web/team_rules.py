"""The merged rules, as JSON or as a block for AGENTS.md."""

from aiohttp import web

from bot.access.callers import Refusal
from bot.cache.reader import is_withheld
from bot.web.context import REPO, read_as_caller

DIGEST_HEADER = "X-Fremforge-Rules-Digest"
LEFT_OUT_HEADER = "X-Rulekeeper-Org-Rules"

routes = web.RouteTableDef()


@routes.get(f"{REPO}/team-rules")
async def team_rules(request: web.Request) -> web.Response:
    wanted = request.query.get("format", "json") if request.query_string else "json"
    if wanted not in ("json", "agents-md"):
        raise Refusal(400, "bad_request", "`format` must be `json` or `agents-md`.")
    grant, view = await read_as_caller(request)
    if wanted == "json":
        return _reply(request, view.body, "application/json", view.digest, view.etag)
    block = await view.block(grant)
    reply = _reply(request, block.body, "text/markdown; charset=utf-8", block.digest, block.etag)
    if view.org_is_hidden or is_withheld(grant):
        reply.headers[LEFT_OUT_HEADER] = "not_readable" if view.org_is_hidden else "withheld"
    return reply


def _reply(request: web.Request, body: bytes, media: str, digest: str, etag: str) -> web.Response:
    headers = {DIGEST_HEADER: digest, "ETag": etag, "Cache-Control": "private, no-cache"}
    known = request.headers.get("If-None-Match", "")
    if known == "*" or etag in known:
        return web.Response(status=304, headers=headers)
    headers["Content-Type"] = media
    return web.Response(body=body, headers=headers)
