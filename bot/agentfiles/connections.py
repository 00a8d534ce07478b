"""What each agent needs in its settings to reach the bot: the MCP server, and its hooks."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.resources import files
from shlex import quote
from typing import Any, Self

from bot.access.login import CLAUDE_CALLBACK_PORT, TOKEN_HEADER, repo_address
from bot.base.settings import Settings
from bot.forge.models import Repo
from bot.rules.agent_files import HOOK_SCRIPT
from bot.rules.config import Target
from bot.rules.model import Value

SERVER = "rulekeeper"
NOTHING = "exit 0"
HOOK_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot": ".github/hooks/rulekeeper.json",
    "gemini": ".gemini/settings.json",
}
# Each hooked event, with the tools that it is limited to.
_COMMON = dict.fromkeys(("SessionStart", "SubagentStart", "UserPromptSubmit", "Stop"), "")
_EVENTS = {
    "claude-code": _COMMON | {"PreToolUse": "Read|Write|Edit|MultiEdit|NotebookEdit"},
    "codex": _COMMON | {"PreToolUse": "^(Bash|apply_patch)$"},
    "copilot": _COMMON | {"PreToolUse": "Read|Write|Edit", "PreCompact": ""},
    "gemini": {
        **dict.fromkeys(("SessionStart", "BeforeAgent", "AfterAgent"), ""),
        "BeforeTool": "^(write_file|replace|invoke_agent)$",
        "AfterTool": "^(read_file|write_file|replace|invoke_agent)$",
    },
}
_OWN_COMPUTER = re.compile(r"https?://(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])[:/]")
_OUR_ROUTE = re.compile(r"/api/v1/orgs/[\w.-]+/repos/[\w.-]+/(?:mcp|hooks/)")

SCRIPT = files(__package__).joinpath("hook.sh").read_text("utf-8")
WAIT_SECONDS = 4


class Connection(Value):
    """Where a repository's agents find the bot. It holds no secret."""

    url: str  # Ends in /api/v1/orgs/ORG/repos/REPO. Empty if the bot has no public address.
    client_id: str | None = None  # Of the forge's public OAuth application, where there is one.

    @classmethod
    def of(cls, repo: Repo, settings: Settings) -> Self:
        # Where the bot listens is, to a developer, a port of their own computer.
        url = repo_address(settings, repo) if settings.public_url else ""
        return cls(url=url, client_id=settings.oauth_client_id)


@dataclass(frozen=True)
class Setting:
    file: str
    keys: tuple[str, ...]
    value: Any
    is_item: bool = False  # It is one item of the list at `keys`, beside people's own.


_HOOK_EFFECTS = (
    f"The hooks run `{HOOK_SCRIPT}` when a session starts, at each prompt, when the agent reads or "
    "changes a file, and when it stops. They check its hash first, and send nothing without a "
    "token.",
    "The script sends the bot the prompt, the agent's latest messages, the names of those files, "
    "the text of each change, where the checkout and its worktrees are, and which generated rule "
    "files it has. The bot stores and logs none of that.",
    "The reply adds rules and guidance to the agent's context. It can hold a change once, until "
    "the agent has seen that file's rules, and can ask for one more turn when a team's trigger "
    "fires. It denies changes to rule files and to these settings. It never approves or runs "
    "anything.",
    f"When the bot does not answer in {WAIT_SECONDS} seconds, the agent goes on, and the hooks "
    "pause for 5 minutes. They write only in the temporary folder.",
)


def effects(targets: Collection[Target], connection: Connection, has_hooks: bool) -> Iterator[str]:
    """What the pull request tells its reviewers that these settings do."""
    if _OWN_COMPUTER.match(connection.url):
        yield (
            "**That address leads to each developer's own computer.** Unless the bot runs there, "
            "set `RULEKEEPER_PUBLIC_URL` and run `rulekeeper refresh` before you merge."
        )
    yield "Each agent gets the MCP server `rulekeeper`, which serves this repository's rules."
    yield "The token comes from each developer's `RULEKEEPER_TOKEN`. No file holds a secret."
    if has_hooks:
        yield from _HOOK_EFFECTS
    if has_hooks and "codex" in targets:
        yield (
            "Codex reads files through the shell, so its hook sends each shell command too. "
            "It skips the hooks until a developer trusts them with `/hooks`."
        )


def is_ours(entry: str) -> bool:
    """Whether a server or a hook, as text, leads to the routes that `connect` writes."""
    return bool(_OUR_ROUTE.search(entry))


def is_by_hand(entry: str) -> bool:
    """Whether it holds a hook to the bot that a person set up."""
    return "RULEKEEPER_HOOK" in entry


def settings_for(target: Target, connection: Connection) -> list[Setting]:
    return [_server(target, connection), *_hooks(target, connection)]


def _server(target: Target, connection: Connection) -> Setting:
    url, client_id = f"{connection.url}/mcp", connection.client_id

    def sending(token: str) -> dict[str, Any]:
        return {"url": url, "headers": {"Authorization": f"Bearer {token}"}}

    entry: dict[str, Any]
    match target:
        case "claude" | "copilot":
            entry = {"type": "http"} | sending("${RULEKEEPER_TOKEN:-}")
            if client_id:  # With an Authorization header, even an empty one, it never logs in.
                entry["headers"] = {TOKEN_HEADER: "${RULEKEEPER_TOKEN:-}"}
                entry["oauth"] = {"clientId": client_id, "callbackPort": CLAUDE_CALLBACK_PORT}
            return Setting(".mcp.json", ("mcpServers", SERVER), entry)
        case "codex":
            # `bearer_token_env_var` would keep the server from starting without the variable.
            entry = {"url": url, "env_http_headers": {"Authorization": "RULEKEEPER_TOKEN"}}
            entry |= {"oauth": {"client_id": client_id}} if client_id else {}
            return Setting(".codex/config.toml", ("mcp_servers", SERVER), entry)
        case "cursor":
            entry = sending("${env:RULEKEEPER_TOKEN}")
            return Setting(".cursor/mcp.json", ("mcpServers", SERVER), entry)
        case "gemini":
            entry = {"type": "http"} | sending("${RULEKEEPER_TOKEN}")
            return Setting(".gemini/settings.json", ("mcpServers", SERVER), entry)
        case "opencode":
            entry = {"type": "remote"} | sending("{env:RULEKEEPER_TOKEN}")
            return Setting("opencode.json", ("mcp", SERVER), entry)


def _hooks(target: Target, connection: Connection) -> list[Setting]:
    client = "claude-code" if target == "claude" else target
    if client not in HOOK_FILES:
        return []
    file, entry = HOOK_FILES[client], _entry(target, f"{connection.url}/hooks/{client}")
    items = [
        Setting(file, ("hooks", event), ({"matcher": tools} if tools else {}) | entry, is_item=True)
        for event, tools in _EVENTS[client].items()
    ]
    return [Setting(file, ("version",), 1), *items] if target == "copilot" else items


def _entry(target: Target, address: str) -> dict[str, Any]:
    """Give what stands in the client's settings for each event."""
    command, seconds = hook_command(address), WAIT_SECONDS + 4
    if target == "copilot":
        return {"type": "command", "timeoutSec": seconds, "bash": command}
    hook = {"type": "command", "timeout": seconds, "command": command}
    if target == "claude":  # Copilot CLI runs these hooks too, and prefers these keys.
        hook |= {"bash": NOTHING, "powershell": NOTHING}
    if target == "gemini":
        hook |= {"timeout": seconds * 1000, "name": SERVER}
    return {"hooks": [hook]}


def hook_command(address: str) -> str:
    """Give a hook's command, which runs the script only if it has this release's hash.

    A client asks its user to trust a hook's command, and would not notice a changed script.
    """
    digest = hashlib.sha256(SCRIPT.encode()).hexdigest()
    git = 'git -C "$CLAUDE_PROJECT_DIR"' if address.endswith("/claude-code") else "git"
    steps = (
        # It is read once, so that what runs is what was checked. A checkout may have added CRs.
        f"""hook_script=$(tr -d '\\r' <"$({git} rev-parse --show-toplevel)/{HOOK_SCRIPT}")""",
        f"printf '%s\\n' \"$hook_script\" | (sha256sum || shasum -a 256) | grep -q {digest}",
        f'sh -c "$hook_script" rulekeeper {quote(address)} {WAIT_SECONDS}',
    )
    return (
        f"{' && '.join(steps)} || echo 'Rulekeeper did not run {HOOK_SCRIPT}: it has changed.' >&2"
    )
