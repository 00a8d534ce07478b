"""`/openapi.json`, generated from the models that the routes and tools use."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from aiohttp import web
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from bot.agents.clients import HookEvent, HookReply
from bot.features import TOOLS
from bot.web import hook
from bot.web.calls import REPO, SERVICES

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_TEXT = {"type": "string"}

routes = web.RouteTableDef()


class Error(BaseModel):
    error: str
    message: str


@dataclass(frozen=True)
class _Route:
    method: str
    path: str
    name: str
    description: str
    request: type[BaseModel] | None = None
    reply: type[BaseModel] | None = None
    status: int = 200
    needs_token: bool = False
    headers: tuple[str, ...] = ()


def _routes() -> Iterator[_Route]:
    for op in TOOLS.values():
        path, models = f"{REPO}/{op.route}", (op.request, op.reply)
        yield _Route(op.method, path, op.tool, op.description, *models, op.status, op.needs_token)
    for client, path in hook.PATHS.items():
        name, about = f"{client.replace('-', '_')}_hook", "Answers one of the client's hooks."
        yield _Route("POST", path, name, about, HookEvent, HookReply, 200, True, hook.HEADERS)
    yield _Route("GET", f"{REPO}/origins", "origins", "Each rule and its origin, as text.")
    yield _Route("POST", f"{REPO}/mcp", "bound_mcp", "The MCP server for this repository.")
    yield _Route("POST", "/mcp", "mcp", "The MCP server for any repository.")
    yield _Route("POST", "/webhook", "webhook", "Queues a signed delivery's work.", status=202)
    yield _Route("GET", "/healthz", "healthz", "Whether the process is alive.")
    yield _Route("GET", "/readyz", "readyz", "Whether Redis can be used.")
    yield _Route("GET", "/metrics", "metrics", "Prometheus metrics.")
    yield _Route("GET", "/openapi.json", "openapi", "This document.")


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return web.json_response(text=_document(request.app[SERVICES].settings.public_url or "/"))


@cache
def _document(url: str) -> str:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Error, "serialization")]
    models += [(route.request, "validation") for route in _routes() if route.request]
    models += [(route.reply, "serialization") for route in _routes() if route.reply]
    references, definitions = models_json_schema(models, ref_template=_REFERENCE)
    schemas = {model: reference for (model, _), reference in references.items()}
    paths = {r.path: {r.method.lower(): _described(r, schemas)} for r in _routes()}
    team_rules = paths[f"{REPO}/team-rules"]["get"]
    team_rules["parameters"].append(_parameter("If-None-Match", "header"))
    team_rules["responses"]["200"]["content"]["text/markdown"] = {"schema": _TEXT}
    team_rules["responses"]["304"] = {"description": "The ETag has not changed."}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Rulekeeper", "version": version("rulekeeper")},
        "servers": [{"url": url}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"forgeToken": {"type": "http", "scheme": "bearer"}},
        },
    }
    return json.dumps(document)


def _described(route: _Route, schemas: dict[Any, Json]) -> Json:
    request = route.request.model_json_schema(ref_template=_REFERENCE) if route.request else {}
    fields = request.get("properties", {})
    in_path = re.findall(r"{(\w+)}", route.path)
    required = [name for name in request.get("required", []) if name not in in_path]
    parameters = [_parameter(name, "path", fields.pop(name, _TEXT), True) for name in in_path]
    parameters += [_parameter(name, "header") for name in route.headers]
    reply = _content(schemas[route.reply]) if route.reply else {}
    described = {
        "operationId": route.name,
        "description": route.description,
        "security": [{"forgeToken": []}] if route.needs_token else [{"forgeToken": []}, {}],
        "parameters": parameters,
        "responses": {
            str(route.status): {"description": "Done.", **reply},
            "default": {"description": "An error.", **_content(schemas[Error])},
        },
    }
    if route.method == "GET":
        parameters += [_parameter(n, "query", field, n in required) for n, field in fields.items()]
    elif fields:
        body = {"type": "object", "properties": fields, "required": required}
        described["requestBody"] = {"required": True, **_content(body)}
    return described


def _parameter(name: str, place: str, schema: Json = _TEXT, required: bool = False) -> Json:
    return {"name": name, "in": place, "required": required, "schema": schema}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
