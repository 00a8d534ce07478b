"""A model that follows a script, in the four streaming dialects that the clients speak."""

import asyncio
import json
import uuid
from dataclasses import dataclass, field

from aiohttp import web

TASK = "Carry out the main task."
SUBTASK = "Carry out the delegated task."


@dataclass
class Use:
    """A call of a tool. A text for arguments goes to a free-form tool."""

    tool: str
    arguments: dict | str
    saying: str = ""
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:20]}")


class Script:
    """Each step is a final text, a `Use`, or a function from the request's text to either."""

    def __init__(self, steps=()):
        self.steps, self.requests = list(steps), []

    def next(self, request):
        self.requests.append(request)
        step = self.steps.pop(0) if self.steps else "Done."
        return step(request) if callable(step) else step


class Model:
    def __init__(self):
        self.main, self.subagent = Script(), Script()
        self.app = web.Application(client_max_size=50_000_000)
        self.app.router.add_post("/{path:.*}", self._answer)

    async def _answer(self, request):
        text = json.dumps(await request.json(), ensure_ascii=False)
        if request.path.endswith(("count_tokens", "countTokens")):
            return web.json_response({"input_tokens": 1000, "totalTokens": 1000})
        # Requests for a title or a summary offer no tools, or ask for an answer in JSON.
        step = "Untitled"
        if '"tools": [{' in text and '"type": "json_schema"' not in text:
            is_delegated = SUBTASK in text and TASK not in text
            step = (self.subagent if is_delegated else self.main).next(text)
        words, use = (step, None) if isinstance(step, str) else (step.saying, step)
        if request.path.endswith(":generateContent"):
            return web.json_response(next(_gemini(words, use)))
        dialect = _DIALECTS.get(request.path.replace(":", "/").rpartition("/")[2])
        if dialect is None:
            raise web.HTTPNotFound
        if dialect is _chat:  # No real model answers at once, and Copilot's transcript lags.
            await asyncio.sleep(0.2)
        events = "".join(map(_as_event, dialect(words, use)))
        end = "data: [DONE]\n\n" if dialect is _chat else ""
        return web.Response(text=events + end, content_type="text/event-stream")


def _as_event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def _anthropic(words, use):
    usage = {"input_tokens": 1000, "output_tokens": 10}
    message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message | {"type": "message", "model": "scripted"}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": words})] * bool(words)
    if use:
        call = {"type": "tool_use", "id": use.id, "name": use.tool, "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
        blocks.append((call, arguments))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if use else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _responses(words, use):
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    content = [{"type": "output_text", "text": words}]
    said = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant"}
    items = [said | {"content": content}] * bool(words)
    if use:
        call = {"call_id": use.id, "name": use.tool, "namespace": use.namespace}
        if isinstance(use.arguments, str):
            items.append(call | {"type": "custom_tool_call", "input": use.arguments})
        else:
            items.append(call | {"type": "function_call", "arguments": json.dumps(use.arguments)})
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _chat(words, use):
    delta = {"role": "assistant", "content": words}
    if use:
        function = {"name": use.tool, "arguments": json.dumps(use.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": use.id, "type": "function", "function": function}]
    chunk = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "model": "scripted"}
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if use else "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    yield chunk | {"choices": [ending], "usage": usage}


def _gemini(words, use):
    parts = [{"text": words}] * bool(words)
    if use:
        parts.append({"functionCall": {"name": use.tool, "args": use.arguments}})
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "totalTokenCount": 1010},
    }


_DIALECTS = {
    "messages": _anthropic,
    "responses": _responses,
    "completions": _chat,
    "streamGenerateContent": _gemini,
}
