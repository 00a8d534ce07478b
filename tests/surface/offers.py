"""Lists all that the bot offers to people and programs, one line for each thing."""

from pathlib import Path

import typer
from pydantic import TypeAdapter

from bot.base.settings import PREFIX, SECRETS, Settings
from bot.cli.main import app
from bot.rules.config import OrgConfig, RepoConfig
from tests.agents.test_mcp import connected

FOLDER = Path(__file__).parent
REQUIRED = " (required)"

ORG_FILES = {
    "RULES.md": (
        "Read these first.\n\n## Security\nNo secrets in logs.\n\n## Review\nTwo approvals.\n\n"
        "## Größe\npaths: src/**, *.py\nKeep “files” small.\n\n```sh\n## Not a heading\n```\n"
    ),
    "DECISIONS.md": "## Storage\nWe chose PostgreSQL.\n",
    "rulekeeper.toml": 'locked = ["Security"]\n',
}
REPO_FILES = {
    ".forgejo/RULES.md": (
        "\ufeff# Ours\r\n\r\n## review\r\nOne approval.\r\n\r\n## Security\r\nNo.\r\n"
    ),
    ".provefab/rules.md": "## R1: Use ApiError\npaths: src/**\nAlways.\n\n## R3: Test\nFirst.\n",
}


async def offers(bot):
    document = (await bot.http("GET", "/openapi.json")).json
    async with connected(bot, bot.forge.people.dev) as client:
        tools = (await client.list_tools()).tools
    metrics = (await bot.http("GET", "/metrics")).text.splitlines()
    return {
        *_commands(),
        *_settings(),
        *_routes(document),
        *_tools(tools),
        *(f"metric {line[7:]}" for line in metrics if _is_own_metric(line)),
        *await _digests(bot),
    }


def _marked(line, is_required):
    return [line, line + REQUIRED] if is_required else [line]


def _commands():
    group = typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield f"command {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            spellings = [*each.opts, *each.secondary_opts]
            for spelling in [f"#{arguments.index(each) + 1}"] if each in arguments else spellings:
                line = f"command {name}: {spelling}"
                yield from _marked(line, each.required)
                yield from (f"{line} = {choice}" for choice in _choices(each))


def _choices(parameter):
    if "FileBinaryRead" in str(annotation := parameter.type_descriptor.annotation):
        return ()
    return TypeAdapter(annotation).json_schema().get("enum", ())


def _settings():
    yield "environment"
    for name, field in Settings.model_fields.items():
        yield from _marked(f"environment: {PREFIX}{name.upper()}", field.is_required())
    yield from (f"environment: {PREFIX}{name.upper()}_FILE" for name in SECRETS)
    yield from (f"rulekeeper.toml: {name}" for name in OrgConfig.model_fields)
    yield from (f"rulekeeper.toml: repos.*.{name}" for name in RepoConfig.model_fields)


def _routes(document):
    models = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, described in methods.items():
            route = f"route {method.upper()} {path.replace('/api/v1/orgs/{org}/repos/{repo}', 'R')}"
            yield route
            for each in described.get("parameters", ()):
                yield from _marked(f"{route}: {each['in']} {each['name']}", each["required"])
            for body in described.get("requestBody", {}).get("content", {}).values():
                yield from _fields(f"{route}: body", body["schema"], models, is_input=True)
            for status, reply in described["responses"].items():
                for media, body in reply.get("content", {}).items() if status < "300" else ():
                    yield f"{route}: {status} {media}"
                    yield from _fields(f"{route}: reply", body["schema"], models, is_input=False)


def _tools(tools):
    for tool in tools:
        schema = tool.input_schema
        yield f"tool {tool.name}"
        yield from _fields(f"tool {tool.name}: input", schema, schema.get("$defs"), is_input=True)


def _fields(place, schema, models, is_input):
    """Walk a JSON schema for its fields and their fixed values."""
    if "$ref" in schema:
        schema = models[schema["$ref"].rpartition("/")[2]]
    yield from (f"{place} = {value}" for value in schema.get("enum", ()))
    for inner in [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]:
        yield from _fields(place, inner, models, is_input)
    for name, inner in schema.get("properties", {}).items():
        yield from _marked(f"{place}.{name}", is_input and name in schema.get("required", ()))
        yield from _fields(f"{place}.{name}", inner, models, is_input)


def _is_own_metric(line):
    # A `_created` series appears only once its metric has counted something.
    return line.startswith("# TYPE rulekeeper_") and "_created " not in line


async def _digests(bot):
    people = bot.forge.people
    rules, web = await bot.org.repo(".rules"), await bot.org.repo("web", private=False)
    empty = await bot.org.repo("empty")
    found = {"of no rules": await bot.rules(empty)}
    await bot.pushed(await rules.commit(ORG_FILES))
    await bot.pushed(await web.commit(REPO_FILES))
    found |= {
        "of the organisation's rules": await bot.rules(empty),
        "of merged rules": await bot.rules(web),
        "with the organisation's rules withheld": await bot.rules(web, people.outsider),
    }
    return [f"digest {case}: {reply['digest']}" for case, reply in found.items()]
