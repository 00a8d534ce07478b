"""The endpoints that the clients' hooks call."""

import re
from functools import partial

from aiohttp import web
from pydantic import ValidationError
from pydantic_core import from_json

from bot.access.callers import bad_request
from bot.agents.checkout import SessionCheckout
from bot.agents.clients import CLIENTS, Client, HookEvent, mend_characters
from bot.agents.hooks import HookSession
from bot.web.bodies import json_object, read_json
from bot.web.calls import REPO, call_of, problems_in

PATHS = {name: f"{REPO}/hooks/{name}" for name in CLIENTS}
HEADERS = ("X-Project-Dir", "X-Checkout", "X-Instructions", "X-Rule-Files", "X-Said")
MAX_SAID = 3

# The start of a JSON string, up to its last whole character.
_SAID = re.compile(r'"(?:text|content)":("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*)')


async def _answer(client: Client, request: web.Request) -> web.Response:
    call = await call_of(request, needs_token=True)
    # A refused event is an unguarded one, so whatever can be read is.
    fields = json_object(mend_characters(await read_json(request, call.grant.caller)))
    try:
        event = HookEvent.model_validate({name: v for name, v in fields.items() if v is not None})
        step = client.step(event)
    except ValidationError as error:
        raise bad_request(problems_in(error, HookEvent)) from None
    project, roots, instructions, rule_files, said = (_values(request, name) for name in HEADERS)
    checkout = SessionCheckout(next(iter(project), None), roots, instructions, " ".join(rule_files))
    found = filter(None, map(_SAID.search, said[-MAX_SAID:]))
    messages = [from_json(mend_characters(f'{start[1]}"'.encode())) for start in found]
    answer = await HookSession(call, client.target, checkout, step, messages).answer()
    reply = client.reply(event, step, answer)
    return web.json_response(text=reply.model_dump_json(exclude_none=True))


def _values(request: web.Request, header: str) -> list[str]:
    return [value.encode(errors="replace").decode() for value in request.headers.getall(header, ())]


routes = [web.post(PATHS[name], partial(_answer, client)) for name, client in CLIENTS.items()]
