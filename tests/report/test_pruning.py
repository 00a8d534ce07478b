"""Which rules may be removed, and what that does to their files."""

import pytest

from bot.base.fingerprints import stamp
from bot.proposals.editing import edit
from bot.proposals.model import Pruning
from bot.report.dead import FileKnowledge, Lack, Look, needs_of
from bot.report.pairs import plain_pairs
from bot.report.problems import Diagnosis
from bot.report.pruning import removals, touchable
from bot.rulebook.model import ConfigFile
from bot.rules.config import parse_config
from tests.report.organisations import OWN, organisation, readings_of

PIN = "Pin each image by its digest."
SCRIPT = "Run `tools/gen.sh` before a commit."


def going(found, home, lacking=(), moved=(), instead="", kept=""):
    """`lacking` repositories have nothing that their rules count on but `kept`."""
    readings, known, stamps = readings_of(found), {}, {}
    for repo_id, repo in found.repos.items():
        needs = [need for each in repo.rules for need in needs_of(each, readings)]
        keys = {need.key for need in needs}
        gone = [need.key for need in needs if not (need.mention and need.mention.name == kept)]
        name, stamps[repo_id] = repo.cached.repo.name, stamp(repo.cached.layer.commit)
        lacks = dict.fromkeys(gone if name in lacking else (), Lack(commit="c", instead=instead))
        seen = "earlier" if name in moved else stamps[repo_id]
        known[repo_id] = Look(stamp=seen, met=keys - lacks.keys(), lacks=lacks)
    dead = FileKnowledge(found, readings, known, stamps).dead_rules()
    homes = [found.rulebook.source, *(repo.cached for repo in found.repos.values())]
    cached = next(each for each in homes if each.repo.name == home)
    diagnosis = Diagnosis(readings, plain_pairs(found, readings), dead)
    return [each.rule.title for each in removals(found, diagnosis, cached)]


def test_an_organisations_rule_is_dead_only_where_all_agree():
    found = organisation(f"## A\n{SCRIPT}\n## B\npaths: x/**\nYes.", web="", api="")
    assert going(found, ".rules", lacking=["web"]) == []
    assert going(found, ".rules", lacking=["web", "api"], moved=["api"]) == []
    assert going(found, ".rules", lacking=["web", "api"]) == ["A", "B"]

    for_web = organisation({"rules/a.md": f"---\nrepos: web\n---\n## A\n{SCRIPT}"}, web="", api="")
    assert going(for_web, ".rules", lacking=["web"]) == ["A"]


@pytest.mark.parametrize(
    ("found", "home"),
    [
        (organisation(f"## A\n{SCRIPT}", 'locked = ["A"]', web=""), ".rules"),
        (organisation(f"## A\n{SCRIPT}", web="", api="## A\n"), ".rules"),
        (organisation("## A\nAny.", web=f"## A\n{SCRIPT}"), "web"),
        (organisation(web=f"## A\n- {SCRIPT}\n- {PIN}"), "web"),
        (organisation(web=f"## A\n{f'{PIN} ' * 5}\n- {SCRIPT}"), "web"),
        (organisation(web=f"## A\n{PIN} See `docs/images.md`."), "web"),
        (organisation(web="## A\nPin each image (see docs/images.md)."), "web"),
        (organisation(web=f"## A\n{SCRIPT}\n\n# Frontend\n## B\nYes."), "web"),
        (organisation(web={".forgejo/DECISIONS.md": "## A\npaths: x/**\nYes."}), "web"),
    ],
    ids=[
        *("locked", "switched off", "override", "list says more"),
        *("prose says more", "further reading", "aside", "title below", "decision"),
    ],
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
    assert going(found, "web", lacking=["web"], instead="it may have moved") == []


@pytest.mark.parametrize(
    ("text", "kept", "goes"),
    [
        ("Run `tools/gen.sh` and `tools/lint.sh`.", "tools/lint.sh", False),
        ("Run `tools/gen.sh`, then `make test`.", "test", False),
        ("Run `tools/gen.sh` after changing `schema.sql`.", "schema.sql", True),
        ("See `docs/images.md`.", "", True),
    ],
)
def test_a_rule_stays_while_another_of_its_steps_works(text, kept, goes):
    assert going(organisation(web=f"## A\n{text}"), "web", ["web"], kept=kept) == ["A"] * goes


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
        (organisation(web=f"## Before a release\n{PIN}\n## B\n{PIN}"), [], ["Before a release"]),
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
    assert (going(found, ".rules"), going(found, "web")) == (from_rules, from_web)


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
