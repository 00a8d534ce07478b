"""Each agent's own files."""

import pytest

from bot.rollout.messages import file_lines
from bot.rules.agent_scopes import read_scope
from bot.rules.config import TARGETS
from bot.rules.formatting import says_the_same
from bot.rules.native import CLAUDE, CLAUDE_LOADER, COPILOT, CURSOR, POINTED_TO
from tests.support.agent_files import rolled_out, wanted_for

OWN = ".forgejo/RULES.md"
RULES = {OWN: "## Review\nEVERYWHERE\n\n## Tables\npaths: db/**\n\nSCOPED\n", "db/1.sql": ""}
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
        ("gemini", POINTED_TO, []),
    ],
)
async def test_a_scoped_rule_leaves_the_block(target, form, loader):
    files = await rolled_out(RULES, target)
    assert holding(files, "EVERYWHERE") == ["AGENTS.md", "GEMINI.md"][: 1 + (target == "gemini")]
    assert holding(files, "SCOPED") == [form.path(DB)]
    assert holding(files, "AGENTS.md") == loader
    assert (f"`db/**`, read `{form.path(DB)}`" in files["AGENTS.md"]) == (form is POINTED_TO)
    assert "edit `.forgejo/RULES.md` in this repository" in files[form.path(DB)]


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
    rules |= dict.fromkeys(["a.py", "lib/a.css", "app/[id]/a.ts"], "")
    files = await rolled_out(rules, "claude", "cursor")
    assert files[CLAUDE.path([pattern])].startswith(f"---\npaths:\n  - {for_claude}\n---\n")
    path = CURSOR.path([pattern])
    # Cursor has no way to name only the root, so there the rule's own line says it.
    assert read_scope(path, files[path]).paths == ("**/*.py" if pattern == "*.py" else pattern,)
    assert f"Applies to: `{pattern}`" in files[path]


async def test_copilot_gets_each_rule_once_although_it_reads_claudes_files():
    rules = {
        OWN: f"{RULES[OWN]}\n## Top\npaths: *.toml, a/**\n\nROOTED\n",
        "db/1.sql": "",
        "a/b": "",
    }
    files, top = await rolled_out(rules, "claude", "copilot"), ["*.toml", "a/**"]
    assert '- "/db/**"\n' in files[CLAUDE.path(DB)]
    assert holding(files, "ROOTED") == [CLAUDE.path(top), COPILOT.path(top)]
    assert '- "/*.toml"\n  - "/a/**"\n' in files[CLAUDE.path(top)]


async def test_a_rule_for_files_that_the_repository_lacks_gets_one_line():
    for targets in ((), TARGETS):
        files = await rolled_out({OWN: RULES[OWN]}, *targets)
        assert holding(files, "SCOPED") == []
        assert [line for line in files["AGENTS.md"].split("\n") if "db/**" in line] == [
            "- Before you add a file that matches `db/**`, read `Tables` in `.forgejo/RULES.md` "
            "in this repository."
        ]


@pytest.mark.parametrize(
    ("theirs", "written"),
    [
        ({}, []),
        ({".vscode/settings.json": "{}", ".mcp.json": "{}", "x/.cursorrules": "Ours"}, []),
        ({".github/copilot-instructions.md": "Ours"}, [COPILOT.path(DB)]),
        ({".cursor/rules/a.mdc": "Ours"}, [CURSOR.path(DB)]),
        ({"AGENTS.md": "Ours", "api/AGENTS.md": "Ours"}, [POINTED_TO.path(DB)]),
        ({"AGENTS.md": "Ours", "CLAUDE.md": "Ours"}, [CLAUDE.path(DB), "CLAUDE.md"]),
        ({"api/CLAUDE.md": "Ours"}, [CLAUDE.path(DB), CLAUDE_LOADER]),
    ],
)
async def test_only_the_agents_in_use_get_files(theirs, written):
    before = RULES | theirs
    after = await rolled_out(before)
    assert {path for path in after if after[path] != before.get(path)} == {"AGENTS.md", *written}


async def test_many_generated_files_make_one_line_of_the_pull_request():
    rules = "".join(f"## {name}\npaths: {name}/**\nMind it.\n" for name in "abc")
    plan = await wanted_for({OWN: rules, "a/x": "", "b/x": "", "c/x": ""}, "cursor")
    assert file_lines(plan.changes) == [
        "- `AGENTS.md` is new, and holds the rules. Agents read it beside your other files.",
        "- Each of 3 files in `.cursor/rules/` holds rules that agents load only when they work "
        "on matching files.",
    ]


async def test_only_the_bots_files_go_with_their_rules_or_their_target():
    theirs = {".claude/rules/rulekeeper-notes.md": "Ours.", ".cursor/rules/a.mdc": "Ours."}
    files = await rolled_out(RULES | theirs, *TARGETS)
    assert holding(await rolled_out(files, "cursor"), "SCOPED") == [CURSOR.path(DB)]
    unused = {path: text for path, text in files.items() if path not in theirs}
    assert holding(await rolled_out(unused), "SCOPED") == ["AGENTS.md", "GEMINI.md"]
    assert files.keys() - (await rolled_out(files, "cursor")).keys() > {CLAUDE_LOADER}
    without = await rolled_out(files | {OWN: "## Review\nEVERYWHERE\n"}, *TARGETS)
    assert holding(without, "db/**") == []
    assert holding(without, "Ours.") == sorted(theirs)


async def test_where_git_ignores_an_agents_folder_the_rule_still_arrives():
    files = RULES | {".gitignore": ".claude/\n"}
    assert holding(await rolled_out(files, "claude"), "SCOPED") == [POINTED_TO.path(DB)]
    allowed = RULES | {".gitignore": ".claude/*\n!.claude/rules/\n"}
    assert holding(await rolled_out(allowed, "claude"), "SCOPED") == [CLAUDE.path(DB)]
    nowhere = RULES | {".gitignore": ".*/\n"}
    assert holding(await rolled_out(nowhere, "claude"), "SCOPED") == ["AGENTS.md"]


async def test_a_formatter_starts_no_quarrel():
    typed = "* a *b*\n\n1) c\n1) d\n\n|x|y|\n|-|-|\n|1|2|\n\n```js\nf('a')\n```"
    table = "| x   | y   |\n| --- | --- |\n| 1   | 2   |"
    pretty = f'- a _b_\n\n1. c\n2. d\n\n{table}\n\n```js\nf("a");\n```'
    files = await rolled_out(
        {OWN: f"## A\n{typed}\n## B\npaths: a/*\n\n{typed}", "a/b": ""}, *TARGETS
    )
    formatted = {
        path: text if path == OWN else text.replace(typed, pretty).replace('"a/*"', "'a/*'")
        for path, text in files.items()
    }
    assert len(holding(formatted, pretty)) == 6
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
