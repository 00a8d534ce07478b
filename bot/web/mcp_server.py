"""The operations as MCP tools: at `/mcp` for any repository, and at `R/mcp` bound to one.

At the bound address it answers in compact text, in pages, and offers login through the forge.
"""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

from aiohttp import web
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import BaseModel, Field
from yarl import URL

from bot.access.callers import Refusal, bad_request
from bot.agents.pages import PageArgument, page_of
from bot.features import TOOLS
from bot.forge.models import is_name
from bot.learning.suggestions import learn_rules
from bot.operations import Call, Operation
from bot.web.calls import REPO, SERVICES, open_call, request_of, validated
from bot.web.mcp_transport import authorization_of, exchange
from bot.web.replies import refusal_for

LOGIN_METADATA = "/.well-known/oauth-protected-resource"
PROMPT = "learn_rules"
INSTRUCTIONS = (
    "Rulekeeper holds the rules that a repository's maintainers approved for coding agents. "
    "Unless you have the team's rules already, call get_team_rules at the start of a task and "
    "follow what it returns."
)
# Without it, Claude Code passes on only a preview of a long reply.
_WHOLE_REPLIES = {"anthropic/maxResultSizeChars": 200_000}

Arguments = dict[str, Any]
Context = ServerRequestContext[Any]


class RepoArguments(BaseModel):
    org: str = Field(description="The owner, which is the last but one part of the git remote.")
    repo: str = Field(description="The repository's name, which is the last part of the remote.")


def mount(app: web.Application) -> None:
    server: Server[Any] = Server(
        "rulekeeper",
        version=version("rulekeeper"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
        on_list_prompts=_list_prompts,
        on_get_prompt=_get_prompt,
    )

    async def unbound(request: web.Request) -> web.StreamResponse:
        return await exchange(server, request, request)

    async def bound(request: web.Request) -> web.StreamResponse:
        authorization, names = authorization_of(request), request.match_info
        org, repo = names["org"], names["repo"].removesuffix(".git")
        try:
            call = await open_call(app, authorization, org, repo)
        except Refusal as refusal:
            if refusal.status == 401 or (refusal.status == 404 and authorization is None):
                raise _log_in_first(request, sent_a_token=authorization is not None) from None
            raise
        return await exchange(server, request, call, call.grant.caller)

    # Gateways add a slash at the end, and double one where they join two addresses.
    for path, handler in (("/mcp", unbound), (f"{REPO}/mcp", bound)):
        for spelling in (path, f"{path}/", f"/{{before:/*}}{path[1:]}{{after:/*}}"):
            app.router.add_post(spelling, handler)
    app.router.add_get(f"{LOGIN_METADATA}{REPO}/mcp", _login_metadata)


def _asker(context: Context) -> Call | web.Request:
    """Return the checked call at a repository's address, and the bare request at `/mcp`."""
    assert context.request
    asker: Call | web.Request = context.request.scope["asker"]
    return asker


async def _list_tools(context: Context, params: object) -> types.ListToolsResult:
    is_bound = isinstance(_asker(context), Call)
    return types.ListToolsResult(tools=[_tool(name, is_bound) for name in TOOLS])


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    asker, arguments = _asker(context), dict(params.arguments or {})
    try:
        if params.name not in TOOLS:
            raise Refusal(404, "not_found", f"No such tool. The tools are: {', '.join(TOOLS)}.")
        if isinstance(asker, Call):
            return await _perform_bound(asker, TOOLS[params.name], arguments)
        return await _perform_anywhere(asker, TOOLS[params.name], arguments)
    except Exception as error:
        return _result(refusal_for(error).as_json(), is_error=True)


def _result(text: str, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], **more)


async def _list_prompts(context: Context, params: object) -> types.ListPromptsResult:
    fields = {} if isinstance(_asker(context), Call) else RepoArguments.model_fields
    arguments = [types.PromptArgument(name=n, description=f.description) for n, f in fields.items()]
    prompt = types.Prompt(name=PROMPT, description=learn_rules.__doc__, arguments=arguments)
    return types.ListPromptsResult(prompts=[prompt])


async def _get_prompt(
    context: Context, params: types.GetPromptRequestParams
) -> types.GetPromptResult:
    """Fill a prompt in. It holds only our own words, so it needs no token."""
    org, repo = ((params.arguments or {}).get(name, "").strip() for name in ("org", "repo"))
    if isinstance(call := _asker(context), Call):
        org, repo = call.grant.repo.org, call.grant.repo.name
    if params.name != PROMPT:
        raise MCPError(types.INVALID_PARAMS, f"The only prompt is {PROMPT}.")
    if not all(is_name(name) for name in (org, repo) if name):
        raise MCPError(types.INVALID_PARAMS, "`org` and `repo` are names, as in acme and web.")
    text = learn_rules(org or "ORG", repo or "REPO")
    if not (org and repo):
        text += " ORG and REPO are the last two parts of the repository's git remote."
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(messages=[message])


async def _perform_anywhere(
    request: web.Request, operation: Operation, arguments: Arguments
) -> types.CallToolResult:
    target, needs_token = _take_target(arguments), operation.method == "POST"
    authorization = authorization_of(request)
    call = await open_call(request.app, authorization, target.org, target.repo, needs_token)
    operation.admit(call.grant)
    reply = await operation.run(call, request_of(operation, arguments))
    return _result(reply.model_dump_json(), structured_content=reply.model_dump(mode="json"))


async def _perform_bound(
    call: Call, operation: Operation, arguments: Arguments
) -> types.CallToolResult:
    operation.admit(call.grant)
    repo = call.grant.repo
    target = _take_target(arguments, org=repo.org, repo=repo.name)
    if f"{target.org}/{target.repo}".lower() != repo.full_name.lower():
        raise bad_request(f"This server answers for {repo.full_name} alone.")
    page = validated(PageArgument, {"page": arguments.pop("page", None) or 1}).page
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    call = call._replace(continues=page > 1)
    reply = await operation.run(call, request_of(operation, {**operation.defaults, **given}))
    as_text = getattr(reply, "as_text", None)
    text = as_text() if as_text else reply.model_dump_json(exclude_none=True)
    # Only what reads comes in pages: asking again for the next one must change nothing.
    return _result(page_of(text, page, operation.tool) if operation.method == "GET" else text)


def _take_target(arguments: Arguments, **implied: str) -> RepoArguments:
    """Take `org` and `repo` out, also where `repo` holds `acme/web` or a whole git remote."""
    given = {n: value for n in RepoArguments.model_fields if (value := arguments.pop(n, None))}
    if isinstance(repo := given.get("repo"), str):
        names = re.split("[/:]", repo.strip(" /").removesuffix(".git"))
        given |= zip(("repo", "org"), reversed(names), strict=False)
    return validated(RepoArguments, implied | given)


@cache
def _tool(tool: str, is_bound: bool) -> types.Tool:
    operation = TOOLS[tool]
    schema, reads = operation.request.model_json_schema(), operation.method == "GET"
    fields, required = schema.get("properties", {}), schema.get("required", [])
    if is_bound:
        fields |= PageArgument.model_json_schema()["properties"] if reads else {}
        for name, default in operation.defaults.items():
            fields[name]["default"] = default
        required = [name for name in required if name not in operation.defaults]
    else:
        target = RepoArguments.model_json_schema()
        fields, required = target["properties"] | fields, target["required"] + required
    return types.Tool(
        name=operation.tool,
        description=operation.description,
        input_schema=schema | {"properties": fields, "required": required},
        output_schema=None if is_bound else operation.reply.model_json_schema(mode="serialization"),
        annotations=types.ToolAnnotations(
            read_only_hint=reads, destructive_hint=False, open_world_hint=False
        ),
        _meta=None if is_bound else _WHOLE_REPLIES,
    )


def _address(request: web.Request, prefix: str = "") -> str:
    """Return the bound server's address as the caller knows it, or that of its metadata."""
    names = request.match_info
    bot = URL(request.app[SERVICES].settings.public_url or request.url.origin())
    return str(bot / f"{prefix}{REPO.format_map(names)}/mcp".lstrip("/"))


def _log_in_first(request: web.Request, sent_a_token: bool) -> Refusal:
    """Answer alike for a private repository and for one that does not exist."""
    challenge = f'Bearer resource_metadata="{_address(request, LOGIN_METADATA)}"'
    message = "Log in, or send your forge token as `Authorization: Bearer TOKEN`."
    if sent_a_token:
        challenge += ', error="invalid_token"'
        message = f"The forge does not know this token. {message}"
    return Refusal(401, "unauthorized", message, {"WWW-Authenticate": challenge})


async def _login_metadata(request: web.Request) -> web.Response:
    settings = request.app[SERVICES].settings
    return web.json_response(
        {
            "resource": _address(request),
            "authorization_servers": [settings.forge_public_url or settings.forge_url],
            "scopes_supported": ["read:repository"],
            "bearer_methods_supported": ["header"],
        }
    )
