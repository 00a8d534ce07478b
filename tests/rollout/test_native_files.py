"""Each agent's own files."""

import pytest

from bot.rules.agent_scopes import read_scope
from bot.rules.block import START
from bot.rules.formatting import says_the_same
from bot.rules.native import CLAUDE, CLAUDE_LOADER, COPILOT, CURSOR, POINTED_TO, TARGETS
from tests.support.agent_files import rolled_out, wanted_for
from tests.support.forge import Link

OWN = ".forgejo/RULES.md"
RULES = {OWN: "## Review\nEVERYWHERE\n\n## Tables\npaths: db/**\n\nSCOPED\n"}
DB = ["db/**"]


def holding(files, word):
    return sorted(
        path
        for path, text in files.items()
        if isinstance(text, str) and word in text and not path.startswith(".forgejo/")
    )


@pytest.mark.parametrize(
    ("target", "form", "loader"),
    [
        ("claude", CLAUDE, [CLAUDE_LOADER]),
        ("cursor", CURSOR, []),
        ("copilot", COPILOT, []),
        ("codex", POINTED_TO, []),
        ("opencode", POINTED_TO, []),
        ("gemini", POINTED_TO, ["GEMINI.md"]),
    ],
)
async def test_a_scoped_rule_leaves_the_block(target, form, loader):
    files = await rolled_out(RULES, target)
    assert holding(files, "EVERYWHERE") == ["AGENTS.md"]
    assert holding(files, "SCOPED") == [form.path(DB)]
    assert holding(files, "AGENTS.md") == loader
    assert (f"`db/**`, read `{form.path(DB)}`" in files["AGENTS.md"]) == (form is POINTED_TO)
    assert "`acme/web`" in files["AGENTS.md"]


@pytest.mark.parametrize(
    ("pattern", "for_claude"),
    [
        ("*.py", '"/*.py"'),
        ("lib/**", '"lib/**/*"'),
        ("**/*.css", '"**/*.css"'),
        ("app/[id]/*.ts", r'"app/\\[id\\]/*.ts"'),
    ],
)
async def test_patterns_mean_the_same_there(pattern, for_claude):
    rules = {OWN: f"## A\npaths: {pattern}\n\nSCOPED\n"}
    files = await rolled_out(rules, "claude", "cursor")
    assert files[CLAUDE.path([pattern])].startswith(f"---\npaths:\n  - {for_claude}\n---\n")
    path = CURSOR.path([pattern])
    # Cursor has no way to name only the root, so there the rule's own line says it.
    assert read_scope(path, files[path]).paths == ("**/*.py" if pattern == "*.py" else pattern,)
    assert f"Applies to: `{pattern}`" in files[path]


async def test_copilot_gets_each_rule_once_although_it_reads_claudes_files():
    rules = {OWN: f"{RULES[OWN]}\n## Top\npaths: *.toml, a/**\n\nROOTED\n"}
    files, top = await rolled_out(rules, "claude", "copilot"), ["*.toml", "a/**"]
    assert holding(files, "SCOPED") == [CLAUDE.path(DB)]
    assert CLAUDE.path(DB) in files[COPILOT.path(DB)]
    assert holding(files, "ROOTED") == [CLAUDE.path(top), COPILOT.path(top)]
    assert '- "/*.toml"\n  - "/a/**"\n' in files[CLAUDE.path(top)]


async def test_an_import_that_gives_copilot_the_block_twice_is_named():
    wanted = await wanted_for(RULES | {"CLAUDE.md": "@AGENTS.md\n"}, "claude", "copilot")
    assert [note.path for note in wanted.warnings] == ["CLAUDE.md"]
    assert "CLAUDE.md" not in wanted.files


async def test_only_the_bots_files_go_with_their_rules_or_their_target():
    theirs = {".claude/rules/rulekeeper-notes.md": "Ours.", ".cursor/rules/a.mdc": "Ours."}
    files = await rolled_out(RULES | theirs, *TARGETS)
    assert holding(await rolled_out(files, "cursor"), "SCOPED") == [CURSOR.path(DB)]
    assert holding(await rolled_out(files), "SCOPED") == ["AGENTS.md"]
    assert files.keys() - (await rolled_out(files, "cursor")).keys() > {CLAUDE_LOADER}
    without = await rolled_out(files | {OWN: "## Review\nEVERYWHERE\n"}, *TARGETS)
    assert holding(without, "db/**") == []
    assert holding(without, "Ours.") == sorted(theirs)


@pytest.mark.parametrize(
    ("files", "target", "changed"),
    [
        (
            {"CLAUDE.md": "\ufeffOurs\r\n"},
            "claude",
            {"CLAUDE.md": "\ufeff@AGENTS.md\r\n\r\nOurs\r\n"},
        ),
        ({".claude/CLAUDE.md": "Ours"}, "claude", {".claude/CLAUDE.md": "@../AGENTS.md\n\nOurs"}),
        ({".gitignore": ".claude/"}, "claude", {"CLAUDE.md": "@AGENTS.md\n"}),
        ({CLAUDE_LOADER: "Ours"}, "claude", {"CLAUDE.md": "@AGENTS.md\n"}),
        ({CLAUDE_LOADER: "@../../AGENTS.md", "CLAUDE.md": "Ours"}, "claude", {}),
        ({"CLAUDE.md": "Ours"}, "claude copilot", {".claude/CLAUDE.md": "@../AGENTS.md\n"}),
        ({"AGENTS.md": "", "CLAUDE.md": Link("AGENTS.md")}, "claude", {}),
        ({".gemini/settings.json": '{"context": {"fileName": ["AGENTS.md"]}}'}, "gemini", {}),
        (
            {".gemini/settings.json": '{"context": {"fileName": "AI.md"}} // Ours'},
            "gemini",
            {"AI.md": "@AGENTS.md\n"},
        ),
    ],
)
async def test_each_target_loads_the_block(files, target, changed):
    before = files | {OWN: "## Review\nEVERYWHERE\n"}
    after = await rolled_out(before, *target.split())
    assert {p: t for p, t in after.items() if before.get(p) != t and p != "AGENTS.md"} == changed


async def test_an_earlier_copy_of_the_block_gives_way_to_an_import():
    files = await rolled_out(await rolled_out(RULES | {"CLAUDE.md": "Ours\n"}), "claude")
    assert files["CLAUDE.md"] == "@AGENTS.md\n\nOurs\n"


async def test_codex_gets_the_block_past_an_override_and_a_long_file():
    files = await rolled_out(
        RULES | {"AGENTS.md": "x" * 40_000, "AGENTS.override.md": "y"}, "codex"
    )
    assert holding(files, "EVERYWHERE") == ["AGENTS.md", "AGENTS.override.md"]
    assert files["AGENTS.md"].startswith(START)


async def test_where_git_ignores_an_agents_folder_the_rule_still_arrives():
    files = RULES | {".gitignore": ".claude/\n"}
    assert holding(await rolled_out(files, "claude"), "SCOPED") == [POINTED_TO.path(DB)]
    assert ".gitignore lists it" in (await wanted_for(files, "claude")).faults[0].message
    allowed = RULES | {".gitignore": ".claude/*\n!.claude/rules/\n"}
    assert holding(await rolled_out(allowed, "claude"), "SCOPED") == [CLAUDE.path(DB)]
    nowhere = RULES | {".gitignore": ".*/\n"}
    assert holding(await rolled_out(nowhere, "claude"), "SCOPED") == ["AGENTS.md"]


async def test_a_formatter_starts_no_quarrel():
    typed = "* a *b*\n\n1) c\n1) d\n\n|x|y|\n|-|-|\n|1|2|\n\n```js\nf('a')\n```"
    table = "| x   | y   |\n| --- | --- |\n| 1   | 2   |"
    pretty = f'- a _b_\n\n1. c\n2. d\n\n{table}\n\n```js\nf("a");\n```'
    files = await rolled_out({OWN: f"## A\n{typed}\n## B\npaths: a/*\n\n{typed}"}, *TARGETS)
    formatted = {
        path: text if path == OWN else text.replace(typed, pretty).replace('"a/*"', "'a/*'")
        for path, text in files.items()
    }
    assert len(holding(formatted, pretty)) == 4
    assert (await wanted_for(formatted, *TARGETS)).files == {}


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("Do push.", "Do not push."),
        ("Do push.", "Do ~~push~~."),
        ("Do push.", "Do push.\n\n[note]: # (leak)"),
        ("Do push.", "Do push.\U000e0041"),
        ("`src/*`", "`src/**`"),
        ("```sh\nrm -r /tmp/a\n```", "```sh\nrm -r / tmp/a\n```"),
        ("Use `a`, not b.", "Use , not `a` b."),
        ("Keep it at >= 5.", "Keep it at 5."),
        ("Offset by -1.", "Offset by 1."),
        ("|a|\n|-|\n|b|", "|a|\n|-|\n|b|leak|"),
        ("---\npaths: a/*\n---\nb", "---\npaths: a/**\n---\nb"),
    ],
)
def test_an_edit_does_not_pass_for_formatting(text, edited):
    assert not says_the_same(text, edited)
