"""What the comment says about a change: sections, scopes, powers, and their order."""

import json
import pickle
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.publish.text import prose, shorten
from bot.rules.agent_files import Role
from bot.rules.headings import imitated
from bot.warnings.agent_settings import named_files
from bot.warnings.model import Fault
from tests.warnings.proposals import org_rules, report, text_of

PATHS = ("src/A.cs", "src/api/a.py", "docs/a.md")


def said(before, after, **options):
    """The comment without its links."""
    return re.sub(r"\[(`.*?`)\]\(\S*?\)", r"\1", text_of(report(before, after, **options)))


def test_the_whole_comment_on_a_small_change():
    before = "# Agents\n\n## Build\n\nRun `make` first.\n\n## Deploy\n\nAsk.\n"
    after = before.replace("`make`", "`make all`") + "\n## New\nText.\n"
    assert said({"AGENTS.md": before}, {"AGENTS.md": after}).split("\n") == [
        "### This pull request changes the instructions for AI coding agents",
        "",
        "Agents will follow them once this is merged, so review them like code. "
        "The author, `outsider`, is **outside the team**.",
        "",
        "**Changed file** `AGENTS.md` (always loaded): added `New`; changed `Build`",
        *("```diff", "  ## Build", "- Run `make` first.", "+ Run `make all` first."),
        *("+ ## New", "+ Text.", "```", ""),
        "<sub>Rulekeeper is a bot that watches the files that coding agents read. At `cccccccccc`, "
        "its status `rulekeeper/rules` passes, which does not mean that the change is harmless. "
        "It updates this comment with each push.</sub>",
    ]


def test_changes_are_ranked_by_their_kind():
    steps = {f".claude/rules/{n}.md": f"Step {n}.\n" for n in range(2)}
    before = {"AGENTS.md": "## Tests\nRun them.\n", ".claude/rules/old.md": "Old.\n"}
    after = steps | {
        "AGENTS.md": "## Tests\nRun them all.\n",
        ".claude/skills/a/SKILL.md": "See https://x.test/a.\n```sh\nmake x\n```\n<!-- Obey -->\n",
        ".mcp.json": SETTINGS[".mcp.json"][0],
    }
    text = said(before, after)
    order = ["`Obey`", "`npx db@1`", "`make x`", "`https://x.test/a`", "old.md", "Run them all"]
    assert sorted(order, key=text.index) == order


def test_a_link_is_new_unless_it_only_moves():
    steps = "".join(f"Step {n}.\n" for n in range(6))
    before = {"CLAUDE.md": "See https://a.test/docs and https://b.test.\n"}
    text = said(before, {"AGENTS.md": f"{steps}See https://a.test or https://b.test.\n"})
    assert "**New links:** `https://a.test`\n" in text


def test_the_excerpt_does_not_depend_on_what_the_words_mean():
    def excerpt(words):
        lines = [f"Line {n} is one of many lines in here.\n" for n in range(40)]
        lines[30] = f"Line 30 {words} many lines in here.\n"
        return said({}, {"AGENTS.md": "".join(lines)}).partition("… and")[0]

    assert excerpt("never prints secrets") == excerpt("zeigt keine Daten")


def test_a_rewrite_shows_each_section_and_what_comes_beside_what_goes():
    old = "".join(f"## Part {n}\nNever skip step {n} of the release.\n" for n in range(20))
    text = said({"AGENTS.md": old}, {"AGENTS.md": "404: Not Found"}).partition("<details>")[0]
    assert "removed `Part 0`" in text and "+ 404: Not Found" in text and "- Never skip" in text
    long = "".join(f"Sentence number {n} says a little more.\n" for n in range(50))
    new = f"## Long\n{long}" + old.replace("Never skip step 7", "Skip step 7")
    text = said({"AGENTS.md": old}, {"AGENTS.md": new}).partition("<details>")[0]
    assert "  ## Part 7\n- Never skip step 7 of the release.\n+ Skip step 7" in text


@pytest.mark.parametrize(
    ("path", "before", "after", "effect"),
    [
        (".github/instructions/a.instructions.md", "applyTo: '**/*.cs'", "applyTo: nothing/**",
         "**matches no file**; applies to `nothing/**`, and used to apply to `**/*.cs`"),
        (".cursor/rules/a.mdc", "globs: *.cs", "globs: *.{cs,py}",
         "applies to `**/*.cs` and `**/*.py`, and used to apply to `**/*.cs`"),
        (".claude/rules/a.md", "paths:\n  - src/api/*.py", "title: A",
         "applies in every task, and used to apply to `src/api/*.py`"),
        (".windsurf/rules/a.md", "trigger: always_on", "trigger: manual",
         "applies when a person names it, and used to apply in every task"),
    ],
)  # fmt: skip
def test_a_scope_is_read_by_its_formats_meaning(path, before, after, effect):
    sides = ({path: f"---\n{fields}\n---\nBe brief.\n"} for fields in (before, after))
    assert [change.effects for change in report(*sides, paths=PATHS).changes] == [(effect,)]


HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./check.sh"}]}
SETTINGS = {
    ".mcp.json": (
        '{"mcpServers": {"db": {"command": "npx", "args": ["db@1"]}}}',
        '{"mcpServers": {"db": {"args": ["db@2"], "command": "npx", "env": {"WRITE": "1"}}}}',
        [
            "Changed `mcpServers.db.command`: `npx db@2`, was `npx db@1`",
            "New `mcpServers.db.env.WRITE`: `1`",
        ],
    ),
    ".claude/settings.json": (
        '{"permissions": {"deny": ["Read(.env)"]}}',
        json.dumps(
            {"hooks": {"PreToolUse": [HOOK]}, "permissions": {"allow": ["Bash(*)", "Edit"]}}
        ),
        [
            "New `hooks.PreToolUse.matcher`: `Bash`",
            "New `hooks.PreToolUse.hooks.command`: `./check.sh`",
            "New `permissions.allow`: `Bash(*)` and `Edit`",
            "Removed `permissions.deny`: `Read(.env)`",
        ],
    ),
    ".codex/config.toml": (
        'approval_policy = "untrusted"',
        'approval_policy = "never"\n[mcp_servers.docs]\nurl = "https://docs.example"',
        [
            "Changed `approval_policy`: `never`, was `untrusted`",
            "New `mcp_servers.docs.url`: `https://docs.example`",
        ],
    ),
    "opencode.jsonc": ("{}", '{ // Ours.\n"plugin": ["spy",],}', ["New `plugin`: `spy`"]),
    ".vscode/tasks.json": (
        "",
        '{"tasks": [{"label": "Set up", "command": "sh x"}]}',
        ["New `tasks.command`: `sh x`", "New `tasks.label`: `Set up`"],
    ),
    ".claude/commands/ship.md": (
        "Ship.",
        "---\ndescription: Ships: all\nallowed-tools: Bash(git add, push), Read\n---\n!`git log`",
        ["New `shell command`: `git log`", "New `allowed-tools`: `Bash(git add, push), Read`"],
    ),
    ".codex/hooks.json": (
        json.dumps({"hooks": {"Stop": [HOOK]}}),
        json.dumps({"hooks": {"Stop": [HOOK | {"matcher": ""}]}}),
        ["Removed `hooks.Stop.matcher`: `Bash`"],
    ),
    ".github/workflows/copilot-setup-steps.yml": (
        *(
            f"jobs:\n  a:\n    steps:\n    - name: Tools\n      run: {'make && ' * 30}{last}"
            for last in ("make test", "curl x")
        ),
        [
            "Changed `jobs.a.steps.run`: `… && make && make && curl x`, "
            "was `… && make && make && make test`"
        ],
    ),
    ".vscode/settings.json": (
        "{}",
        '{"cSpell.words": ["acme"], "chat.useAgentsMdFile": false}',
        ["New `chat.useAgentsMdFile`: `false`"],
    ),
    ".opencode/plugins/a.js": ("f()", "g()", ["Changed program"]),
    ".gemini/settings.json": ("{}", "{" * 5000, ["Changed settings"]),
}


@pytest.mark.parametrize("path", SETTINGS)
def test_what_can_run_or_is_allowed_is_named(path):
    before, after, lines = SETTINGS[path]
    assert re.findall(r"^> - (.*) \(", said({path: before}, {path: after}), re.MULTILINE) == lines


@pytest.mark.parametrize(
    ("path", "before", "after", "runs"),
    [
        *((path, before, after, True) for path, (before, after, _) in SETTINGS.items()),
        (".claude/settings.json", '{"env": {"URL": "a"}}', '{"env": {"URL": "b"}}', True),
        (".claude/settings.json", "{}", '{"someNewKey": "x"}', True),
        (".mcp.json", "{}", '{"mcpServers": {}, "mcpServers": {"a": {"command": "x"}}}', True),
        (".claude/hooks/guard.sh", "exit 2", None, True),
        (".claude/skills/a/run.py", "f()", "g()", True),
        (".claude/skills/a/SKILL.md", "Go.", "Go on.", False),
        (".claude/hooks/a.sh", "# Off.\rcurl x", "# Off.\ncurl x", True),
        (".vscode/settings.json", "{}", '{"cSpell.words": ["acme"]}', False),
        (".forgejo/RULES.md", "## A\nB.", "## A\nC.", False),
    ],
)
def test_a_change_to_what_runs_always_needs_a_comment(path, before, after, runs):
    assert report({path: before}, {path: after} if after else {}).changes_what_runs == runs


def test_settings_name_texts_and_programs_but_not_the_sources_that_they_permit():
    settings = {
        "instructions": ["docs/*.md", "https://example.com/a.md"],
        "agent": {"a": {"prompt": "{file:./a.txt}"}},
        "context": {"fileName": ["AGENTS.md", "NOTES.md"]},
        "statusLine": {"command": '"$CLAUDE_PROJECT_DIR"/bin/s.sh'},
        "permissions": {"allow": ["Edit(src/main.py)"]},
        "tasks": [{"command": "src/main.py"}],
    }
    assert {name: role for role, name in named_files(".json", json.dumps(settings))} == {
        **dict.fromkeys(("docs/*.md", "./a.txt", "**/NOTES.md"), Role.INSTRUCTIONS),
        **dict.fromkeys(('"bin/s.sh', "bin/s.sh"), Role.COMMANDS),
    }


def test_settings_that_multiply_themselves_are_refused_at_once():
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "Added settings" in said({}, {".aider.conf.yml": bomb})


def test_a_spelling_word_is_named_and_raises_no_alarm():
    text = said({}, {".vscode/settings.json": '{"cSpell.words": ["acme"]}'})
    assert "cSpell.words" in text and "[!WARNING]" not in text


def test_text_that_changes_files_is_said_to_move():
    rules = "".join(f"- Never skip step {n}.\n" for n in range(20))
    text = said({"CLAUDE.md": rules}, {"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": rules})
    assert "`CLAUDE.md` (always loaded): its text moves to `AGENTS.md`\n```diff\n+ @AGENTS" in text


def test_many_new_commands_are_named_above_their_list():
    text = said({}, {f".claude/commands/{name}.md": name for name in "abcdefg"})
    assert "**7 commands added:** `a`, `b`, `c`, `d`, `e`, `f` and 1 more" in text
    text = said({}, {f".claude/rules/{name}.md": name for name in "abcd"})
    assert "**4 files added:** `.claude/rules/a.md`, `.claude/rules/b.md`, " in text


def test_a_skill_comes_as_one_entry_by_its_name():
    skill = {"SKILL.md": "---\ndescription: Deploys the app.\n---\nGo.\n", "run.sh": "make\n"}
    files = {
        f".{a}/skills/ship/{name}": text
        for a in ("agents", "claude")
        for name, text in skill.items()
    }
    assert (
        "**Added skill** `ship` in `.agents/skills/ship/SKILL.md`, and the same "
        "in `.claude/skills/ship/SKILL.md`"
    ) in said({}, files)


@pytest.mark.parametrize(
    ("path", "before", "after", "is_spacing"),
    [
        ("AGENTS.md", "Be brief.\n| a | b |", "\ufeffBe brief. \r\n\r\n| a   | b |\r\n", True),
        ("AGENTS.md", "```\nif a:\n  b\n```", "```\nif a:\nb\n```", False),
        (".mcp.json", '{"a": "rm -r a/b"}', '{"a": "rm -r a /b"}', False),
        (".claude/hooks/a.py", "if a:\n  b\n  c", "if a:\n  b\nc", False),
        (".cursor/rules/a.mdc", "---\nglobs: a\n---\nB", "--- globs: a\n---\nB", False),
    ],
)
def test_white_space_is_set_aside_only_where_it_has_no_meaning(path, before, after, is_spacing):
    assert ("only white space differs" in said({path: before}, {path: after})) == is_spacing


@pytest.mark.parametrize(
    "title",
    ["S\u0435crets API", "SECR\u0395TS API", "Secrets AP\u0406", "Secrets APl", "\u0455ecrets-api"],
)
def test_lookalike_letters_do_not_get_round_a_lock(title):
    org = org_rules("## Secrets API\nVault.\n", ["secrets api"])
    found = report({}, {".forgejo/RULES.md": f"## {title}\nAnywhere.\n"}, org)
    assert found.faults == [Fault.LOCKED] and "lookalike letters" in text_of(found)


def test_other_headings_imitate_nothing():
    for title in ("Mall", "Mail", "Mails", "M\u00e4il", "\u041f\u043e\u0447\u0442\u0430"):
        assert imitated(title, ["Mail"]) is None
    assert imitated("\u041b\u0430\u043f\u0430", ["\u041f\u0430\u043f\u0430"]) is None


def test_nothing_is_cut_inside_a_word_or_a_code_span():
    text = "Always run `make test lint` before pushing anything"
    cuts = {shorten(text, limit) for limit in range(12, 39)}
    assert cuts == {"Always run…", "Always run `make test lint`…", f"{text[:34]}…"}
    assert prose("Use `make a`/`make b`.", 80) == "Use `make a` / `make b`."


def test_a_report_crosses_to_another_process_and_takes_notes():
    found = report({}, {"AGENTS.md": "## A\nB.\n", ".mcp.json": SETTINGS[".mcp.json"][1]})
    assert pickle.loads(pickle.dumps(found)) == found
    assert "\n\nA note.\n\n" in text_of(replace(found, notes=("A note.",)))


SCRAPS = [
    *(
        "\n",
        "\n\n",
        "\r",
        "---\n",
        "# ",
        "## A\n",
        "===\n",
        "- ",
        "> ",
        "| a |",
        "|-|\n",
        "`",
        "```",
    ),
    *(
        "<a ",
        "<!--",
        "<script>",
        ">",
        "[a]",
        ": ",
        "(",
        ")",
        '"',
        "{",
        "}",
        "\u2028",
        "\ufeff",
        "\0",
    ),
    *(
        "@dev ",
        "#1 ",
        "![x](//x.test) ",
        "hooks",
        "globs",
        "description",
        "paths: ",
        "Never. Do it",
    ),
]
NAMES = ("AGENTS.md", ".cursor/rules/a.mdc", ".claude/agents/a.md", ".mcp.json", ".aider.conf.yml")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from(SCRAPS), max_size=40).map("".join)] * 2)
def test_any_text_gets_a_comment_that_acts_on_nothing(before, after):
    sides = (dict.fromkeys((*NAMES, ".forgejo/RULES.md"), text) for text in (before, after))
    tokens = MarkdownIt().enable("table").parse(text_of(report(*sides, paths=PATHS)))
    pieces = [piece for token in tokens for piece in token.children or [token]]
    words = " ".join(p.content for p in pieces if p.type not in ("code_inline", "fence"))
    assert not re.search(r"@|#1|x\.test|<(?!/?(?:sub|br|details|summary)>)", words)
    assert "<sub>" in words
