"""Rules that are about to be proposed, and a model to word them."""

import json

from aiohttp import web

from bot.proposals.model import Draft
from bot.weekly.drafts import cite
from tests.learning.history import UTC_REMARKS, remark

EVIDENCE = tuple(remark(number, text) for number, text in enumerate(UTC_REMARKS, 1))


def candidate(
    title="Use UTC", text="Store timestamps in UTC.", paths=(), origin="mined", evidence=EVIDENCE
):
    return Draft("L0123abcd", title, text, paths, origin, tuple(map(cite, evidence)))


def completion(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return web.json_response({"choices": [{"message": {"content": text}}]})


async def fake_model(aiohttp_server, reply):
    """Its address and what it is asked. It gives the reply once; without one, it hangs up."""
    asked = []

    async def answer(request):
        asked.append((request.headers.get("Authorization"), await request.json()))
        if reply is None:
            request.transport.abort()
        return web.Response() if reply is None else reply

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    return str((await aiohttp_server(app)).make_url("/v1/")), asked
