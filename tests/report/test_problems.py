"""Which rules have the same text, and which files a rule refers to."""

import pytest

from bot.report.references import Reference, missing_from, names_in, references_of
from tests.report.organisations import duplicates_in, organisation

PIN = "Pin each image by its digest."


def between(shared, own):
    """Compare the organisation's rule A with a repository's rule B."""
    return duplicates_in(organisation(f"## A\n{shared}", web=f"## B\n{own}"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Store times in UTC.", "Store times\r\nin UTC"),
        ("- Pin versions.\n- Sign commits.", "* Pin versions.\n* Sign commits."),
        ("提交之前运行测试。", "提交之前运行测试。"),
        (f"paths: src/**\n\n{PIN}", f"paths: **/*.py\n\n{PIN}"),
    ],
)
def test_equal_rules_repeat_each_other(one, other):
    assert between(one, other) == {("A", "B"), ("B", "A")}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Yes.", "Yes."),
        ("Delete branches with `git branch -d`.", "Delete branches with `git branch -D`."),
        ("Write `SELECT` in queries.", "Write `select` in queries."),
        ("Compare with `==`.", "Compare with `===`."),
        ("You must squash commits.", "You should squash commits."),
        ("Never:\n- Commit all generated client files", "Commit all generated client files."),
        (f"paths: **/*.go\n\n{PIN}", f"paths: **/*.py\n\n{PIN}"),
    ],
)
def test_what_only_looks_alike_is_left_alone(one, other):
    assert between(one, other) == set()


def test_rules_that_no_repository_gets_together_are_not_compared():
    sets = {f"rules/{n}.md": f"---\nrepos: {n}\n---\n## {n}\nSign each commit." for n in "ab"}
    assert duplicates_in(organisation(sets, a=f"## C\n{PIN}", b=f"## D\n{PIN}")) == set()
    assert duplicates_in(organisation(f"## A\n{PIN}", web=f"## A\n{PIN}")) == set()


def test_an_instruction_is_named_if_it_repeats_a_rule_and_not_the_other_way_round():
    text = f"## Whole\n{PIN}\n\n## Item\n- Be kind.\n- {PIN}\n\n## Part\n{PIN[:-1]} or tag.\n"
    found = organisation(f"## A\n{PIN}", web="", agents_md=text)
    assert duplicates_in(found) == {("Whole", "A"), ("Item", "A")}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Run `./scripts/gen.sh --all` or bin/check.py.", ["scripts/gen.sh", "bin/check.py"]),
        ("Read [this](docs/style.md) and/or `notes/` on Node.js.", ["docs/style.md", "notes"]),
        ("Never use `deploy.sh`, it was removed.", ["deploy.sh"]),
        ("Verwende niemals `deploy.sh`, es wurde entfernt.", ["deploy.sh"]),
        ("Run `bun test`, `npm run lint` and `make check`.", []),
        ("```\nimport x from 'made/up.js'\n```", []),
        ("See https://example.com/a/b.md, `../x.md`, `/etc/y.conf` and `src/*.py`.", []),
    ],
)
def test_what_a_rule_names(text, names):
    assert list(names_in(text)) == names


def test_a_heading_and_a_decision_refer_to_no_file():
    files = {
        ".forgejo/RULES.md": "## `docs/CLAUDE.md`\nBe brief.",
        ".forgejo/DECISIONS.md": "## Build\nWe dropped `tools/gen.sh`.",
    }
    assert [references_of(each) for each in organisation(web=files).rules.values()] == [[], []]


def test_what_is_missing_comes_with_a_hint():
    moved, here, behind, gone = (
        Reference(name=n) for n in ("a/gen.sh", "gen.sh", "lib/x.c", "y.c")
    )
    typo = Reference(paths=("*.sh",))
    missing = missing_from([moved, here, behind, gone, typo], ["b/gen.sh", "lib"], opaque=["lib"])
    assert missing.keys() == {moved, gone, typo}
    assert "b/gen.sh" in missing[moved] and "**/*.sh" in missing[typo]
