"""Which files the guard protects, and which it takes for tests."""

import pytest

from bot.agents import guard
from bot.agents.checkout import SessionCheckout


def protection(path, scope="repo", cwd="/home/dev/web"):
    return guard.protection(SessionCheckout("/home/dev/web").locate(path, cwd), scope)


@pytest.mark.parametrize(
    "path",
    [
        "/home/dev/web/.forgejo/RULES.md",
        ".gitea/DECISIONS.md",
        ".forgejo/triggers/new.md",
        ".provefab/anything/at/all.txt",
        "src/../.provefab//rules.md",
        ".Forgejo/rules.MD",
        r"C:\work\web\.forgejo\RULES.md. ",
        r"C:\work\web\.forgejo\RULES.md::$DATA",
        "/home/dev/api/.forgejo/RULES.md",
        "../.rules/rulekeeper.toml",
        "../.rules/rules/lang/python.md",
        ".forgejo/rules/db/migrations.md",
        ".gitea/Rules/a.md",
        ".claude/rules/rulekeeper-db-0a1b2c.md",
    ],
)
def test_rule_files_are_protected_however_they_are_spelt(path):
    assert protection(path) == guard.RULE_FILE


@pytest.mark.parametrize(
    "path",
    [
        ".claude/settings.local.json",
        "/home/dev/.claude/settings.json",
        ".codex/hooks.json",
        ".gemini/settings.json",
        ".github/hooks/rulekeeper.json",
    ],
)
def test_the_hooks_settings_are_protected(path):
    assert protection(path) == guard.HOOK_SETTINGS


@pytest.mark.parametrize(
    "path", ["RULES.md", "triggers/a.md", ".forgejo/workflows/ci.yml", "a.provefab/b", "AGENTS.md"]
)
def test_other_files_are_free(path):
    assert protection(path) is None


def test_the_organisations_files_are_protected_in_a_checkout_of_any_name():
    assert protection("RULES.md", "org") == guard.RULE_FILE
    assert protection("a.md", "org", cwd="/home/dev/web/triggers") == guard.RULE_FILE
    assert protection("docs/RULES.md", "org") is None


@pytest.mark.parametrize(
    ("path", "cwd", "root", "expected"),
    [
        ("/web/src/a.py", "/web/src", "/web/", "src/a.py"),
        ("/web/src/a.py", "/web", None, "src/a.py"),
        ("a.py", "/web/src", "/web", "src/a.py"),
        ("/web/.claude/worktrees/fix/src/a.py", "/web", "/web", "src/a.py"),
        (r"c:\web\src\a.py", r"C:\web", None, "src/a.py"),
        ("/website/a.py", "/web", "/web", None),
        (".worktrees/topic/db/1.sql", "/web", "/web", "db/1.sql"),
        (r"D:\code\shop\db\1.sql", "", "/d/code/shop", "db/1.sql"),
        (r"\\?\D:\code\shop\db\1.sql", "", "/cygdrive/d/code/shop", "db/1.sql"),
        ("/mnt/d/code/shop/db/1.sql", "", "D:/code/shop", "db/1.sql"),
        (r"E:\code\shop\db\1.sql", "", "/d/code/shop", None),
    ],
)
def test_a_file_is_placed_in_the_repository(path, cwd, root, expected):
    assert SessionCheckout(root).locate(path, cwd).in_repo == expected


def test_the_root_is_the_one_that_git_names():
    told = SessionCheckout("/code/shop/api", ["/code/shop", "/code/shop/trees/a", "/code/hotfix"])
    for path in ("../db/1.sql", "../trees/a/db/1.sql", "/code/hotfix/db/1.sql"):
        assert told.locate(path, "").in_repo == "db/1.sql"


def test_tests_are_known_by_folder_or_name():
    tests = ["tests/a.py", "test_a.py", "a_test.go", "a.spec.ts", "ATest.java", "Web.Tests/A.cs"]
    others = ["src/latest.py", "contest/a.py", "Testing.java", "inspect.js", "tests/notes.md"]

    assert [path for path in tests + others if guard.is_test(path)] == tests
    assert not guard.is_code("README.md")
