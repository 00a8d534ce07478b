"""The bot's MCP and hook settings, among people's own."""

import json
import tomllib

import pytest

from bot.agentfiles.connecting import NO_ADDRESS, merged
from bot.agentfiles.connections import HOOK_FILES, Connection, Setting, effects
from bot.agentfiles.plan import connects, plan_files
from bot.agentfiles.workspace import OpenedFile
from bot.base.settings import Settings
from bot.rulebook.rulebook import Rulebook
from bot.rules.agent_files import HOOK_SCRIPT
from bot.rules.commented_json import load
from bot.rules.config import TARGETS, parse_config
from bot.rules.native import CLAUDE
from bot.warnings.generated import hashes_of
from tests.rollout.samples import cached_of, repo_of
from tests.support.agent_files import BOT, order_for, rolled_out, tree_of, wanted_for
from tests.support.forge import Link
from tests.warnings.proposals import changes_of, report

RULES = {".forgejo/RULES.md": "## Review\nTwo approvals.\n"}
HOOK = {"hooks": [{"command": f"curl {BOT}/hooks/a"}]}
SETTINGS = [
    Setting("", ("mcpServers", "rulekeeper"), {"url": f"{BOT}/mcp"}),
    Setting("", ("hooks", "Stop"), HOOK, is_item=True),
]


def merge(text, settings=SETTINGS):
    content, remarks = merged(OpenedFile("a.json", "a.json", text.encode()), settings)
    return content and content.decode(), remarks


@pytest.mark.parametrize(
    "theirs",
    [
        '{\n  "z": 1,\n  "a": [1, 2]\n}\n',
        '\ufeff{\r\n\t// Ours\r\n\t"hooks": {\r\n\t\t"Stop": [\r\n\t\t\t1 // One\r\n'
        "\t\t]\r\n\t}\r\n}",
        '{\n  "mcpServers": {\n    "db": {"url": "http://a//b"}, /* } */\n  },\n}\n',
        '{"hooks": {"Stop": [{"hooks": []}]}}',
    ],
)
def test_peoples_entries_order_and_comments_survive_connecting_and_its_end(theirs):
    connected, remarks = merge(theirs)
    assert remarks == []
    assert load(connected)["mcpServers"]["rulekeeper"] == {"url": f"{BOT}/mcp"}
    assert load(connected)["hooks"]["Stop"][-1] == HOOK
    assert merge(connected)[0] == connected
    assert merge(connected, [])[0] == theirs


def test_outdated_entries_are_replaced_and_a_persons_hook_among_them_stays():
    old = {"hooks": [{"command": f"wget {BOT}/hooks/a"}, {"command": "make lint"}]}
    moved = {"rulekeeper": {"url": "https://old/api/v1/orgs/a/repos/b/mcp"}}
    after = load(merge(json.dumps({"hooks": {"Stop": [old]}, "mcpServers": moved}))[0])
    assert after["hooks"]["Stop"] == [{"hooks": [{"command": "make lint"}]}, HOOK]
    assert after["mcpServers"]["rulekeeper"] == {"url": f"{BOT}/mcp"}


def test_what_was_set_up_by_hand_is_kept():
    by_hand = {
        "mcpServers": {"rulekeeper": {"url": "https://rules.example/mcp"}},
        "hooks": {"Stop": [{"hooks": [{"command": "curl $RULEKEEPER_HOOK"}]}]},
        "env": {"RULEKEEPER_HOOK": f"{BOT}/hooks/claude-code"},
    }
    after, remarks = merge(json.dumps(by_hand))
    assert (after, len(remarks)) == (json.dumps(by_hand), 2)


async def test_connecting_every_target_and_turning_it_off():
    theirs = {
        ".codex/config.toml": '# Ours\nmodel = "a"\n\n[mcp_servers.db]\nurl = "b"  # Kept\n',
        "opencode.jsonc": '{\n  // Ours\n  "theme": "dark"\n}\n',
    }
    plain = await rolled_out(RULES | theirs, *TARGETS)
    connected = await rolled_out(plain, *TARGETS, connect=True)
    assert load(connected[".mcp.json"])["mcpServers"]["rulekeeper"]["url"] == f"{BOT}/mcp"
    assert load(connected["opencode.jsonc"])["mcp"]["rulekeeper"]["url"] == f"{BOT}/mcp"
    assert list(tomllib.loads(connected[".codex/config.toml"])["mcp_servers"]) == [
        "db",
        "rulekeeper",
    ]
    assert "opencode.json" not in connected
    assert await rolled_out(connected, *TARGETS) == plain

    copied = plain | {".mcp.json": connected[".mcp.json"]}
    assert await rolled_out(copied, *TARGETS) == copied


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        (".mcp.json", '{\n"a": }', "line 2: this is not valid JSON"),
        (".mcp.json", '{"a": 1, "a": 2}', "stands twice"),
        (".mcp.json", '{"mcpServers": []}', "mcpServers is not an object"),
        (".mcp.json", '{"db": {"command": "db-mcp"}}', "without `mcpServers`"),
        (".mcp.json", "[" * 5000, "not valid JSON"),
        (".codex/config.toml", "model = ", "line 1"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_file_that_cannot_take_the_settings_is_left_and_named(path, text, cause):
    wanted = await wanted_for(RULES | {path: text}, "claude", "codex", connect=True)
    (fault,) = wanted.faults
    assert (fault.path, path in wanted.files) == (path, False)
    assert cause in fault.message


@pytest.mark.parametrize(
    ("settings", "private", "expected"),
    [
        ("connect = true", True, True),
        ("connect = true", False, False),
        ('[repos."*"]\nconnect = true', False, False),
        ("[repos.Web]\nconnect = true", False, True),
        ("connect = true\n[repos.web]\nconnect = false", True, False),
    ],
)
def test_a_public_repository_connects_only_by_its_own_table(settings, private, expected):
    book = Rulebook(cached_of(".rules", 1, {}, settings))
    assert connects(book, repo_of("web", 2, private=private)) == expected


async def test_the_agents_in_use_are_connected():
    files = await rolled_out(RULES | {".cursorrules": "Ours"}, connect=True)
    assert (".cursor/mcp.json" in files, ".mcp.json" in files) == (True, False)


async def test_the_warning_passes_only_the_bytes_that_the_bot_would_write():
    before = {
        ".forgejo/RULES.md": "## A\n* a *b*\n\n## B\npaths: db/**\nNever drop.\n",
        "CLAUDE.md": "Ours\n",
        "db/1.sql": "",
    }
    order = await order_for(before, *TARGETS, connect=True)
    wanted = await plan_files(tree_of(before), order)
    ours = await rolled_out(before, *TARGETS, connect=True)

    def warning(after):
        hashes = hashes_of(order, wanted.block, wanted.files, changes_of(before, after))
        return report(before, after, wanted=hashes)

    def edited(path, old, new):
        assert old in ours[path]
        return ours | {path: ours[path].replace(old, new)}

    assert warning(ours).is_empty
    for path, old in (
        (".claude/settings.json", "rules.example"),
        (".mcp.json", "rules.example"),
        (CLAUDE.path(["db/**"]), "Never"),
    ):
        changes = warning(edited(path, old, "other.example")).changes
        assert path in [change.path for change in changes]
    assert not warning({p: text for p, text in before.items() if p != "CLAUDE.md"}).is_empty
    assert warning(edited("AGENTS.md", "* a *b*", "- a _b_")).concerns == ()
    assert warning(edited("AGENTS.md", "* a *b*", "* a *c*")).concerns != ()


def test_a_misspelt_target_is_named():
    assert parse_config(b'targets = ["Claude"]').targets == ("claude",)
    assert "copilot, cursor" in str(parse_config(b'targets = ["curser"]'))


@pytest.mark.parametrize(
    ("host", "is_named"),
    [("127.0.0.1:8080", True), ("[::]:80", True), ("localhost", True), ("localhost.dev", False)],
)
def test_an_address_that_no_developer_can_reach_is_named(host, is_named):
    said = effects(["claude"], Connection(url=f"http://{host}/api/v1"), has_hooks=False)
    assert ("RULEKEEPER_PUBLIC_URL" in next(said)) == is_named


async def test_without_a_public_address_no_settings_are_written():
    connected = await rolled_out(RULES, *TARGETS, connect=True)
    inputs = await order_for(RULES, *TARGETS, connect=True)
    inputs = inputs.model_copy(update={"connection": Connection(url="")})

    plan = await plan_files(tree_of(RULES), inputs)
    assert [fault.message for fault in plan.faults] == [NO_ADDRESS]
    assert not {".mcp.json", HOOK_SCRIPT, *HOOK_FILES.values()} & {c.path for c in plan.changes}

    plan = await plan_files(tree_of(connected), inputs)
    deleted = {change.path for change in plan.changes if change.after is None}
    assert {".mcp.json", HOOK_SCRIPT, *HOOK_FILES.values()} <= deleted
    settings = Settings.model_construct(public_url=None, oauth_client_id=None)
    assert Connection.of(repo_of("web", 2), settings).url == ""


async def test_two_names_for_one_file_get_one_entry():
    files = RULES | {".mcp.json": "{}", ".cursor/mcp.json": Link("../.mcp.json")}
    plan = await wanted_for(files, "claude", "cursor", connect=True)
    assert load(plan.files[".mcp.json"])["mcpServers"]["rulekeeper"]["type"] == "http"
    assert [fault.path for fault in plan.faults] == [".cursor/mcp.json"]


async def test_connecting_keeps_peoples_own_uses_of_the_bot():
    bridge = {"command": "npx", "args": ["mcp-remote", f"{BOT}/mcp"]}
    theirs = {
        ".mcp.json": json.dumps({"mcpServers": {"bridge": bridge}}),
        ".claude/settings.json": json.dumps({"permissions": {"allow": [f"Bash(curl {BOT}/mcp)"]}}),
        ".cursor/mcp.json": json.dumps({"mcpServers": {"rulekeeper": {"url": f"{BOT}/mcp"}}}),
    }
    after = await rolled_out(await rolled_out(RULES | theirs, "claude", connect=True), "claude")
    assert {path: after.get(path) for path in theirs} == theirs


@pytest.mark.parametrize(
    "theirs",
    [
        'mcp_servers.db.url = "a"\nmodel = "b"\n',
        'mcp_servers = {db = {url = "a"}}\n',
        '[mcp_servers.db]\nurl = "a"\n\n# On trial\n[features]\nweb = true\n',
    ],
)
async def test_codex_settings_keep_their_meaning(theirs):
    connected = await rolled_out(RULES | {".codex/config.toml": theirs}, "codex", connect=True)
    settings = tomllib.loads(connected[".codex/config.toml"])
    assert settings["mcp_servers"].pop("rulekeeper")["url"] == f"{BOT}/mcp"
    assert settings == tomllib.loads(theirs)

    later = "\n# For the night\n[profiles.night]\nfast = true\n"
    after = (
        await rolled_out(
            connected | {".codex/config.toml": connected[".codex/config.toml"] + later}, "codex"
        )
    )[".codex/config.toml"]
    assert after.split() == (theirs + later).split()
