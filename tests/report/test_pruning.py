"""Which rules may be removed, and what that does to their files."""

import pytest

from bot.proposals.editing import edit
from bot.proposals.files import prunings_in
from bot.proposals.model import Pruning
from bot.report.problems import Diagnosis
from bot.report.pruning import removals, touchable
from bot.report.references import references_of
from bot.report.scans import ReferenceScan, missing_in
from bot.rulebook.duplicates import exact_duplicates
from bot.rulebook.model import ConfigFile
from bot.rules.config import parse_config
from bot.rules.parse import parse
from tests.report.organisations import OWN, organisation

PIN = "Pin each image by its digest."
FORMAT = "Run the formatter before you commit."
SCRIPT = "Run `tools/gen.sh` before a commit."


def going(found, home, lacking=(), hint="", verdict="obsolete"):
    """`lacking` repositories have nothing that their rules refer to. A model gives the verdict."""
    known = {}
    for repo_id, repo in found.repos.items():
        keys = [reference.key for each in repo.rules for reference in references_of(each)]
        if repo.cached.repo.name in lacking:
            known[repo_id] = ReferenceScan(lacking=dict.fromkeys(keys, hint))
    missing = missing_in(found, known)
    verdicts = dict.fromkeys(missing if verdict else (), verdict)
    cached = next(each for each in found.homes if each.repo.name == home)
    diagnosis = Diagnosis(exact_duplicates(found), missing, verdicts)
    return [each.rule.title for each in removals(found, diagnosis, cached)]


@pytest.mark.parametrize("verdict", [None, "fine", "outdated"])
def test_a_missing_file_is_no_reason_unless_a_model_finds_the_rule_obsolete(verdict):
    found = organisation(web=f"## A\n{SCRIPT}\n## B\npaths: src/**/*.js\nNever add any here.")
    assert going(found, "web", lacking=["web"], verdict=verdict) == []
    assert going(found, "web", lacking=["web"]) == ["A", "B"]


def test_an_organisations_rule_is_dead_only_where_all_agree():
    found = organisation(f"## A\n{SCRIPT}\n## B\npaths: x/**\nYes.", web="", api="")
    assert going(found, ".rules", lacking=["web"]) == []
    assert going(found, ".rules", lacking=["web", "api"]) == ["A", "B"]

    for_web = organisation({"rules/a.md": f"---\nrepos: web\n---\n## A\n{SCRIPT}"}, web="", api="")
    assert going(for_web, ".rules", lacking=["web"]) == ["A"]


@pytest.mark.parametrize(
    ("found", "home"),
    [
        (organisation(f"## A\n{SCRIPT}", 'locked = ["A"]', web=""), ".rules"),
        (organisation(f"## A\n{SCRIPT}", web="", api="## A\n"), ".rules"),
        (organisation("## A\nAny.", web=f"## A\n{SCRIPT}"), "web"),
        (organisation(web=f"## A\nforbid: x\n{SCRIPT}"), "web"),
        (organisation(web=f"## A\n{SCRIPT}\n\n# Frontend\n## B\nYes."), "web"),
        (organisation(web={".forgejo/DECISIONS.md": "## A\npaths: x/**\nYes."}), "web"),
    ],
    ids=["locked", "switched off", "override", "has a check", "title below", "decision"],
)
def test_dead_rules_that_stay(found, home):
    assert going(found, home, lacking=["web", "api"]) == []


def test_nothing_is_touched_while_the_locks_cannot_be_read():
    found = organisation(f"## A\n{SCRIPT}", web="")
    invalid = ConfigFile(error=parse_config(b'locked = ["A"'))
    home = found.rulebook.source
    assert len(list(touchable(found, home))) == 1
    assert list(touchable(found, home.model_copy(update={"config_file": invalid}))) == []


def test_a_rule_that_only_needs_mending_stays():
    found = organisation(web=f"## A\n{SCRIPT}")
    assert going(found, "web", lacking=["web"]) == ["A"]
    assert going(found, "web", lacking=["web"], hint="it may have moved") == []


def for_repos(names, title):
    return f"---\nrepos: {names}\n---\n## {title}\n{PIN}"


@pytest.mark.parametrize(
    ("found", "from_rules", "from_web"),
    [
        (organisation(f"## A\n{PIN}", web=f"## B\n{PIN}"), [], ["B"]),
        (organisation(f"## A\n{PIN}", private=[".rules"], web=f"## B\n{PIN}"), [], []),
        (organisation(f"## A\n{PIN}\n## B\nAny.", web=f"## B\n{PIN}"), [], []),
        (organisation(f"## A\npaths: a/**\n{PIN}", web=f"## B\n{PIN}"), [], []),
        (organisation(web=f"## A\npaths: a/**\n{PIN}\n## B\n{PIN}"), [], ["A"]),
        (organisation(web=f"## A\n{PIN}\n## B\n{PIN}\n## C\n{PIN}"), [], ["C", "B"]),
        (organisation(web=f"## A\n{PIN}\n## B\nforbid: latest\n{PIN}"), [], ["A"]),
        (organisation(web=f"## A\n{PIN}", agents_md=f"## B\n{PIN}\n## C\n{PIN}"), [], []),
        (
            organisation(
                {"RULES.md": f"## A\n{PIN}", "rules/b.md": f"---\npublic: true\n---\n## B\n{PIN}"},
                web="",
            ),
            ["A"],
            [],
        ),
        (organisation(f"## A\n{PIN}\n## B\n{PIN}", 'locked = ["B"]', web=""), ["A"], []),
        (organisation(f"## A\n{PIN}\n## B\n{PIN}", web="## A\nAny.", api=""), ["A"], []),
        (
            organisation(
                {"rules/a.md": for_repos("web", "A"), "rules/b.md": f"## B\n{PIN}"}, web=""
            ),
            ["A"],
            [],
        ),
        (
            organisation(
                {"rules/a.md": for_repos("web", "A"), "rules/b.md": for_repos("w*", "B")}, web=""
            ),
            [],
            [],
        ),
    ],
)
def test_a_duplicate_goes_only_if_all_its_readers_get_the_other(found, from_rules, from_web):
    assert going(found, ".rules") == from_rules
    assert going(found, "web") == from_web


@pytest.mark.parametrize(
    ("own", "removed"),
    [
        ("## Go\nIndent with 4 spaces.\n## C\nIndent with 4 spaces.", []),
        (f"# Python\n## Style\n{FORMAT}\n## Types\nAll.\n# Go\n## Style\n{FORMAT}", []),
        (f"# Rules\n## Style\n{FORMAT}\n## style:\n{FORMAT}", ["style:"]),
        ({OWN: f"## Style\n{FORMAT}", ".forgejo/rules/a.md": f"## Style\n{FORMAT}"}, ["Style"]),
        (f"## Style\n{FORMAT}\n" * 3, ["Style"]),
        (f"## Style\n{FORMAT}\n## Committing\n{FORMAT}", ["Committing"]),
    ],
)
def test_a_copy_stays_if_it_is_very_short_or_under_another_title(own, removed):
    assert going(organisation(web=own), "web") == removed


def test_of_two_copies_the_one_with_a_check_stays():
    checked = f"## A\nforbid: latest\n{PIN}\n"
    content = f"## A\n{PIN}\n{checked}"
    found = organisation(web=content)
    (pruning,) = removals(found, Diagnosis(exact_duplicates(found), {}, {}), found.homes[1])
    assert edit(content.encode(), "team", "repo", pruning.rule, None)[0] == checked.encode()

    # The same copy is found again when another change of its proposal is dropped.
    left, in_force = parse(checked.encode(), "team"), found.rulebook.rules_for(found.homes[1])
    assert [each.rule for each in prunings_in(left.sections, in_force, {pruning.id})] == [
        pruning.rule
    ]


@pytest.mark.parametrize(
    ("title", "text", "result"),
    [
        ("A", None, b"\xef\xbb\xbfB\r\n---\r\npaths: x/**\r\n\r\nTwo\r\nlines.\r\n\r\n## C"),
        (
            "C",
            None,
            b"\xef\xbb\xbf## A\r\nOne.\r\n\r\nB\r\n---\r\npaths: x/**\r\n\r\nTwo\r\nlines.\r\n",
        ),
        (
            "B",
            "New.",
            b"\xef\xbb\xbf## A\r\nOne.\r\n\r\nB\r\n---\r\npaths: x/**\r\n\r\nNew.\r\n\r\n## C",
        ),
        ("B", "## Another rule", None),
    ],
)
def test_every_other_byte_stays(title, text, result):
    content = (
        b"\xef\xbb\xbf## A\r\nOne.\r\n\r\nB\r\n---\r\npaths: x/**\r\n\r\nTwo\r\nlines.\r\n\r\n## C"
    )
    rules = organisation(web={OWN: content}).rules.values()
    pruning = Pruning(next(e.rule for e in rules if e.rule.title == title), (), text=text)
    assert edit(content, "team", "repo", pruning.rule, text) == (result and (result, True))
    assert edit(b"## A\nEdited since.\n", "team", "repo", pruning.rule, text) is None
