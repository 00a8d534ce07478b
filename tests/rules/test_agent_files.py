"""The table of agents' files, and the one import pattern that every feature shares."""

import pytest

from bot.rules.agent_files import GUARDED, AgentFiles, Loaded, Role, find_imports, folded, kind_of
from bot.rules.relocate import Origin, relocate

ROLES = {
    Role.COMMANDS: """
        app/.claude/settings.json .opencode/opencode.jsonc .opencode/plugins/a.js .amp/plugins/a.ts
        .agents/mcp_config.json .devin/hooks.v1.json .github/mcp.json .vscode/tasks.json
        .zed/settings.json .kiro/agents/a.json .continue/mcpServers/a.yaml .clinerules/hooks/a
        kilo.jsonc crush.json .codex/rules/a.rules
    """,
    Role.INSTRUCTIONS: r"""
        a/b/AGENTS.md claude.md .rules AGENT.md QWEN.md .roo/rules-code/a.md .junie/playbook.md
        .claude/output-styles/a.md .clinerules CLAUDE.md. .Cursor./Rules/a.mdc docs\AGENTS.md
    """,
    Role.SKILL: ".claude/skills/x/run.sh .gemini/commands/a.toml .goose/recipes/a.yaml .roomodes",
    Role.OURS: ".gitea/triggers/a.md .forgejo/rules/a/b.md",
    Role.WATCHED: "prompts/a.txt Prompts/a.txt .claude/invented/next/year.md",
    None: "MY_AGENTS.md .github/workflows/ci.yml .vscode/launch.json RULES.md .claude src/a.py",
}


@pytest.mark.parametrize("role", ROLES)
def test_roles(role):
    names = AgentFiles(scope="repo", watch=("prompts/**",))
    paths = ROLES[role].split()
    assert {path: names.role(path) for path in paths} == dict.fromkeys(paths, role)


def test_a_link_can_stand_in_for_a_folder():
    names = AgentFiles(scope="repo", watch=("ai/prompts/*.txt",))
    folders = (".claude", ".github", ".cursor/rules", ".forgejo", "ai", ".github/workflows/x")
    assert [names.role(path, is_file=False) for path in folders] == [
        *(Role.COMMANDS, Role.COMMANDS, Role.INSTRUCTIONS, Role.OURS, Role.WATCHED, None)
    ]


def test_a_row_says_when_the_file_is_loaded():
    assert kind_of("web/.windsurf/rules/a.md").loaded is Loaded.BY_FRONTMATTER
    assert kind_of(".claude/CLAUDE.md").loaded is Loaded.ALWAYS
    assert kind_of(".omp/RULES.md").loaded is Loaded.ALWAYS


def test_every_guarded_file_is_one_that_runs_commands():
    assert ".claude/settings.local.json" in GUARDED
    assert {kind_of(path).role for path in GUARDED} == {Role.COMMANDS}


def test_names_fold_as_on_macos_and_windows():
    assert folded("Docs. /Caf\u00e9.MD::$DATA") == folded("docs/cafe\u0301\u200c.md")
    assert folded("../a/./B") == "../a/./b"


def test_imports_are_found_outside_code_only():
    assert find_imports(b"@a.md and me@b.md, `@c.md`, @~/d.md\n```\n@e.md\n```\n") == ("a.md",)


@pytest.mark.parametrize("form", ["{}", '"{}"', "'{}'", ">{}", "({})", "**{}**,", "~~{}~~", "[{}]"])
@pytest.mark.parametrize("path", ["AGENTS.md", "./app/(auth)/[id].md", "a_@b.md"])
def test_whatever_counts_as_an_import_is_defused_in_the_block(form, path):
    text = form.format(f"@{path}")
    assert path in find_imports(text.encode())
    assert not find_imports(relocate(text, Origin()).encode(), only_certain=True)
