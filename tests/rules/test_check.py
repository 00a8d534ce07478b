import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bot.cli.check import check

TRIGGER = "---\nname: t\ntrigger: x\n---\nStop."


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def findings(*arguments):
    reports = json.loads(run("--json", *arguments).stdout)
    return {r["path"]: [r["status"], *(w["code"] for w in r["warnings"])] for r in reports}


def test_json():
    write({"a.md": "## A\npaths: b\nText."})
    rule = {"id": "a", "title": "A", "body": "Text.", "paths": ["b"], "line": 1}
    report = {"path": "a.md", "status": "found", "error": None, "warnings": [], "trigger": None}
    assert json.loads(run("a.md", "--json").stdout) == [report | {"rules": [rule]}]


def test_a_repository_from_one_of_its_folders(monkeypatch):
    names = [".forgejo/RULES.md", ".gitea/RULES.md", ".gitea/decisions.md", "src/RULES.md"]
    write(dict.fromkeys(names, "## A") | {".provefab/rules.md": "## R0: A"})
    write({".gitea/triggers/a.md": TRIGGER, ".gitea/triggers/b.md": TRIGGER})
    monkeypatch.chdir("src")
    assert run().exit_code == 1
    assert findings() == {
        "../.forgejo/RULES.md": ["found"],
        "../.gitea/RULES.md": ["found", "shadowed"],
        "../.gitea/decisions.md": ["found", "near-miss-name"],
        "../.provefab/rules.md": ["invalid"],
        "../.gitea/triggers/a.md": ["found", "repeated-name"],
        "../.gitea/triggers/b.md": ["found"],
    }


def test_the_rules_repository():
    write({"RULES.md": "## A", "rulekeeper.toml": "locked = ['a', 'B']", "triggers/t.md": TRIGGER})
    result = run()
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "RULES.md: 1 rule",
        "rulekeeper.toml: valid settings",
        '  warning: "B" is locked, but no rule has that heading',
        "triggers/t.md: the trigger t",
        "Checked 3 files: no errors.",
    ]


def test_links_are_followed_inside_the_checkout_only():
    write({"web/AGENTS.md": "## A", "outside.md": "## B"})
    Path("web/RULES.md").symlink_to("AGENTS.md")
    Path("web/DECISIONS.md").symlink_to("../outside.md")
    Path("web/rulekeeper.toml").symlink_to("rulekeeper.toml")
    assert findings("web") == {
        "web/RULES.md": ["found"],
        "web/DECISIONS.md": ["invalid"],
        "web/rulekeeper.toml": ["invalid"],
    }


@pytest.mark.parametrize(
    "folder", [".forgejo/RULES.md", ".forgejo/triggers/a.md", "rulekeeper.toml"]
)
def test_a_folder_in_place_of_a_rule_file_is_invalid_as_it_is_for_the_bot(folder):
    write({f"{folder}/inside.md": "## A"})
    assert (run().exit_code, findings()) == (1, {folder: ["invalid"]})
    assert "this is a folder or a submodule, not a file" in run().stdout


def test_only_trigger_files_past_the_limit_are_invalid():
    write({f".forgejo/triggers/{n:03}.md": TRIGGER.replace(": t", f": t{n}") for n in range(201)})
    assert list(findings().values()) == [["found"]] * 200 + [["invalid"]]


def test_the_path_gives_the_format_unless_told():
    write({"a.md": "## R0: A", "rulekeeper.toml": "lock = []"})
    assert run("a.md").exit_code == 0
    assert run("a.md", "--format", "numbered").exit_code == 1
    assert 'unknown key "lock"' in run("rulekeeper.toml").stdout


def test_critical_hidden_text_fails_and_is_decoded():
    write({"a.md": "## A\n\U000e0068\U000e0069", "b.md": "## A\nb\u200bc"})
    result = run("a.md")
    assert (result.exit_code, run("b.md").exit_code) == (1, 0)
    assert 'decoded: "hi"' in result.stdout
    assert findings("a.md") == {"a.md": ["found", "hidden-tags"]}


def test_file_text_is_printed_as_text():
    write({"a\x1b[2J.md": "##[red]\x1b[2J"})
    output = run("a\x1b[2J.md").stdout
    assert "a<U+001B>[2J.md" in output
    assert "##[red]<U+001B>[2J" in output


def test_no_rule_files_is_not_an_error():
    assert (run().exit_code, findings()) == (0, {})
    assert "No rule files" in run().stdout


@pytest.mark.parametrize(
    "arguments", [["missing.md"], ["--format", "team"], ["--format", "x", "."]]
)
def test_wrong_use(arguments):
    assert run(*arguments).exit_code == 2


def test_rule_sets_with_the_ids_and_paths_that_agents_get():
    python = "---\ntopics: python\npaths: '**/*.py'\n---\n## Use uv\nNot pip."
    write({"rules/lang/py.md": python, "rules/README.md": "## No", "rules/old.mdc": "## No"})
    assert findings() == {
        "rules/lang/py.md": ["found"],
        "rules/old.mdc": ["found", "near-miss-name"],
    }
    assert "1 rule, for topics: python" in run().stdout
    for arguments in ((), ("rules/lang/py.md",)):
        (rule,) = json.loads(run("--json", *arguments).stdout)[0]["rules"]
        assert (rule["id"], rule["paths"]) == ("lang/py/use-uv", ["**/*.py"])

    write({"rulekeeper.toml": 'locked = ["Use uv"]\ndisabled_rules = ["Gone"]'})
    assert findings()["rules/lang/py.md"] == ["found", "locked-by-topic"]
    assert findings()["rulekeeper.toml"] == ["found", "idle-disable"]


def test_only_our_own_rules_folders_hold_sets():
    text = "---\nglobs: a\n---\n## A"
    write(dict.fromkeys(["rules/lint.md", ".claude/rules/a.md", ".forgejo/rules/a.md"], text))
    assert findings() == {".forgejo/rules/a.md": ["invalid"]}
    assert findings(".claude/rules/a.md") == {".claude/rules/a.md": ["found"]}
    assert run(".claude/rules/a.md", "--format", "set").exit_code == 1


def test_a_rule_file_in_a_package_is_named_as_not_read():
    path = "packages/api/.forgejo/RULES.md"
    write({path: "## A", "node_modules/x/.forgejo/RULES.md": "## B"})
    assert findings() == {path: ["found", "misplaced-file"]}
    assert "put its rules in .forgejo/RULES.md or .forgejo/rules/" in run().stdout


@pytest.mark.parametrize("name", [".mcp.json", "agent.md"])
def test_hidden_text_that_is_written_as_escapes_fails(name):
    form = "---\nname: {}\n---\nText." if name.endswith(".md") else '{{"name": {}}}'
    for text, exit_code in (("a\U000e0068\U000e0069", 1), ("caf\u00e9", 0)):
        write({name: form.format(json.dumps(text))})
        assert run(name).exit_code == exit_code
