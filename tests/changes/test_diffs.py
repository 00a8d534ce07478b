"""Diffs and history, from a clone of a repository on disk."""

import pytest

from bot.base.errors import WrongUse
from bot.changes.diff import diff_in_parts
from bot.changes.unified import parse_diff
from tests.changes.local import Commits, Git
from tests.support.forge import Link

TEXT = "".join(f"line {n}\n" for n in range(1, 21))
ODD_NAMES = [
    "a b.md",
    "ü/é.md",
    'say "b/x".md',
    "tab\t.md",
    "b/x b/y",
    ":(glob)*",
    "-p",
    "end ",
    "a/null",
]


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    with Git(tmp_path_factory.mktemp("git")) as git:
        yield git


def added(files):
    return {file.path: [(line.number, line.text) for line in file.added] for file in files}


async def diff_of(git, log, base, head):
    shas = git.write_all(log)
    async with git.cloned(shas[base], shas[head]) as clone:
        return [f async for part in diff_in_parts(clone, shas[base], shas[head]) for f in part]


async def test_nothing_in_a_pull_request_keeps_a_line_out_of_its_diff(git, monkeypatch):
    monkeypatch.setattr("bot.changes.diff.MAX_FILE_MEGABYTES", 1)
    log = Commits({"old.py": TEXT, "gone.py": "x\n", "turns": "x\n", "big": "x" * 2**21})
    change = dict.fromkeys(ODD_NAMES, "secret\n") | {
        ".gitattributes": "* -diff binary\n",
        "nul.py": "\0\nsecret\r\na\rb\fc",
        "header.py": "++ b/other\n",
        "old.py": None,
        "new.py": TEXT.replace("line 9\n", "line 9\nsecret\n"),
        "gone.py": None,
        "turns": Link("new.py"),
        "huge.py": "secret\n" * 200_000,
        "big": None,
        "big/inside.py": "secret\n",
    }
    files = await diff_of(git, log, log.on(0, {"base.py": "x\n"}), log.on(0, change))

    assert added(files) == {name: [(1, "secret")] for name in ODD_NAMES} | {
        ".gitattributes": [(1, "* -diff binary")],
        "nul.py": [(1, "\0"), (2, "secret"), (3, "a\rb\fc")],
        "header.py": [(1, "++ b/other")],
        "new.py": [(10, "secret")],
        "turns": [(1, "new.py")],
        **{name: [] for name in ("gone.py", "huge.py", "big/inside.py")},
    }
    by_path = {file.path: file for file in files}
    assert {f.path for f in files if f.unread} == {"huge.py", "big/inside.py"}
    assert by_path["new.py"].old_path == "old.py" and by_path["gone.py"].is_deleted
    assert [file.path for file in files if file.is_binary and not file.unread] == ["nul.py"]
    assert by_path["gone.py"].hunks == []  # So no deletion is too large to check.


async def test_binary_files_come_in_parts_and_those_past_the_limit_are_unread(git, monkeypatch):
    monkeypatch.setattr("bot.changes.git.OUTPUT_MEGABYTES", 2)
    monkeypatch.setattr("bot.changes.diff.MAX_FILE_MEGABYTES", 1)
    monkeypatch.setattr("bot.changes.diff.BINARY_PARTS", 4)
    log = Commits({"old.png": f"\0\n{TEXT}"})
    photos = {f"{n}.jpg": "\0" + f"{n}" * 600_000 for n in range(5)}
    moved = {"old.png": None, "0.png": f"\0\n{TEXT}secret\n"}
    files = await diff_of(git, log, 0, log.on(0, photos | moved))
    assert added(files) == {path: [(1, text)] for path, text in photos.items()} | {
        "4.jpg": [],
        "0.png": [(22, "secret")],
    }
    assert [file.path for file in files if file.unread] == ["4.jpg"]


async def test_with_two_merge_bases_the_diff_has_the_line_that_lands(git):
    log = Commits({"a.py": "clean\n"})
    hides = log.on(0, {"a.py": "secret\n"})
    reverts, aside = log.on(hides, {"a.py": "clean\n"}), log.on(hides, {"b": "b"})
    base = log.on(log.on(aside, {"a.py": "clean\n"}, merging=reverts), {"b": "changed"})
    files = await diff_of(git, log, base, log.on(aside, {}, merging=reverts))
    assert added(files) == {"a.py": [(1, "secret")]}


async def test_history_credits_a_change_to_the_merge_that_brought_it(git):
    log = Commits({"rules/a.md": "a", "b": "b"})
    side, main = log.on(0, {"rules/a.md": "c"}), log.on(0, {"b": "d"})
    log.on(log.on(main, {"rules/a.md": "c"}, merging=side), {"b": "e"})
    shas = git.write_all(log)
    async with git.cloned(shas[-1]) as clone:
        history = await clone.history(shas[-1], ["rules"])
    assert [(each.sha, each.parent) for each in history] == [(shas[3], shas[main]), (shas[0], "")]
    assert history[0].committed.timestamp() == 10**9 + 3


async def test_many_files_are_read_with_one_fetch(git):
    files = {f"many/{n}.py": f"number {n}" for n in range(50)}
    (sha,) = git.write_all(Commits(files | {"many/huge": "y" * 2**21, "many/link": Link("0.py")}))
    async with git.cloned(sha) as clone:
        tree, packs = clone.tree(sha), clone.git.folder / "objects/pack"
        before = len(list(packs.glob("*.pack")))
        entries = await tree.measured((await tree.files("many")).values())
        read = {e.path: (await tree.read(e)).decode() for e in entries if e.path in files}
    assert read == files
    assert len(list(packs.glob("*.pack"))) == before + 1


HUNK = "@@ -4,3 +4,3 @@ def f():\n a\n\n--- b\n+++ c\n\\ No newline at end of file\n"


@pytest.mark.parametrize(
    "text",
    [
        f"diff --git a/b/x.py b/b/x.py\nindex 1..2 100644\n--- a/b/x.py\n+++ b/b/x.py\n{HUNK}",
        f"diff --git b/x.py b/x.py\n--- b/x.py\n+++ b/x.py\n{HUNK}",
        f"diff --git i/b/x.py w/b/x.py\n--- i/b/x.py\n+++ w/b/x.py\n{HUNK}".replace("\n", "\r\n"),
        f"--- b/x.py\t2026-01-01\n+++ b/x.py\t2026-01-02\n{HUNK}",
        f"diff -ru old/b/x.py /t/new/b/x.py\n--- old/b/x.py\t1\n+++ /t/new/b/x.py\t2\n{HUNK}",
        f"diff --git a/one/b/x.py b/2/b/x.py\n--- a/one/b/x.py\n+++ b/2/b/x.py\n{HUNK}",
        f"Subject: x\n\n+1\n---\n--- a/b/x.py\n+++ b/b/x.py\n{HUNK}-- \n2.39.5\n\nFrom 1\n\n+1\n",
    ],
)
def test_a_diff_is_read_however_it_was_made(text):
    assert added(parse_diff(text)) == {"b/x.py": [(6, "++ c")]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("print(1)\n", "not a unified diff"),
        ("--- a/x\n+++ b/x\n@@ -1 +1,3 @@\n a\n+b\n", "other lines"),
        ("--- a/x\n+++ b/x\n@@ -0,0 +1 @@\n+a\n+secret\n", "more lines"),
        ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+a\n b\n+secret\n", "more lines"),
        (f"Only in new: y\n--- old/x\n+++ new/x\n{HUNK}", "leaves a file out"),
        (f"--- old/x\n+++ new/x\n{HUNK}Binary files old/y and new/y differ\n", "leaves a file out"),
        ("diff --cc x\n--- a/x\n+++ b/x\n@@@ -1 -1 +1 @@@\n++a\n", "not the start of a hunk"),
    ],
)
def test_a_broken_diff_is_refused(text, cause):
    with pytest.raises(WrongUse, match=cause):
        parse_diff(text)


def test_a_file_whose_lines_the_diff_leaves_out_says_so():
    text = "diff --git a/x b/x\nindex 1..2\nBinary files a/x and b/x differ\n"
    assert [(file.path, file.unread) for file in parse_diff(text)] == [("x", True)]
    assert parse_diff("") == []
