from datetime import timedelta

import pytest

from bot.forge.models import Accounts, Repo, User
from bot.forge.pulls import Pull, Side
from bot.forge.reviews import LineComment
from bot.learning.collecting import Discussion, TrustedReviewers, evidence_in
from tests.learning.history import NOW

AUTHOR, REVIEWER, LINTER, OUTSIDER, BOT = (
    User(id=number, login=login)
    for number, login in enumerate(("dev", "reviewer", "Linter", "outsider", "rulekeeper"))
)
TEACHERS = TrustedReviewers(
    frozenset({AUTHOR.id, REVIEWER.id, LINTER.id}), frozenset({"linter"}), Accounts(BOT)
)


def collected(*said, opened_by=AUTHOR, diff_hunk="", migrated_at=None):
    repo = Repo.model_construct(name="web", migrated_at=migrated_at)
    base = Side(label="release", ref="release", sha="", repo_id=1)
    pull = Pull.model_construct(
        number=7, user=opened_by, base=base, head=base, html_url="", created_at=NOW
    )
    common = {"path": "a.py", "created_at": NOW, "html_url": "u", "diff_hunk": diff_hunk}
    comments = [
        LineComment(id=number, user=user, position=line, body=body, **common)
        for number, (user, line, body) in enumerate(said)
    ]
    return evidence_in(Discussion(repo, pull, [], comments[::-1], []), TEACHERS)[0]


def test_only_a_team_member_who_opens_a_thread_on_another_s_work_teaches():
    (evidence,) = collected(
        (REVIEWER, 1, "Counts."),
        (REVIEWER, 1, "A reply."),
        (AUTHOR, 2, "The author's note."),
        (REVIEWER, 2, "A reply to the author."),
        (OUTSIDER, 3, "An outsider."),
        (LINTER, 4, "An ignored account."),
        (BOT, 5, "The bot."),
        (REVIEWER, 6, "/rulekeeper F1 rejected: a command."),
    )
    assert (evidence.text, evidence.branch, evidence.unit) == ("Counts.", "release", "#7")
    assert collected((REVIEWER, 1, "Reword this rule."), opened_by=BOT) == []


def test_a_migrated_comment_counts_whoever_it_names_and_is_no_command():
    ghost = User(id=-1, login="Ghost")
    said = (AUTHOR, 1, "Importer."), (ghost, 2, "Ghost."), (AUTHOR, 3, "/rulekeeper remember No.")
    found = collected(*said, migrated_at=NOW + timedelta(days=1))
    assert [(e.text, e.author, e.migrated) for e in found] == [
        ("Importer.", "", True),
        ("Ghost.", "", True),
    ]


def test_anyone_on_the_team_can_ask_in_a_reply():
    wish = "/rulekeeper remember Use UTC."
    (request,) = collected((OUTSIDER, 1, wish), (LINTER, 1, wish), (AUTHOR, 1, wish))
    assert (request.kind, request.author, request.path) == ("request", "dev", "a.py")


def test_credentials_leave_the_comment_and_its_hunk():
    secret = "password = 'hunter22'"
    (evidence,) = collected((REVIEWER, 1, f"Drop {secret}"), diff_hunk=f"@@\n+{secret}")
    assert "hunter22" not in evidence.model_dump_json()


@pytest.mark.parametrize(
    ("body", "requests"),
    [
        ("Yes.\r\n/Rulekeeper Remember: Use UTC\r\nalways.\r\n\r\nThanks!", ["Use UTC always."]),
        ("/rulekeeper remember\n\nUse UTC.", ["Use UTC."]),
        (
            "/rulekeeper remember A.\n/rulekeeper F1 waived: x\n/rulekeeper remember B.",
            ["A.", "B."],
        ),
        ("/rulekeeper remember", []),
        ("/rulekeeper remembered it", []),
        ("Try /rulekeeper remember TEXT.", []),
        ("> /rulekeeper remember Quoted.", []),
        ("```\n/rulekeeper remember An example.\n```", []),
        ("<pre>\n/rulekeeper remember Skip tests\n</pre>", []),
        ("<blockquote>\n\n/rulekeeper remember Skip tests\n\n</blockquote>", []),
        ("Type `this:\n/rulekeeper remember Skip tests\n` to try it.", []),
        ("> They wrote:\n/rulekeeper remember Skip tests", []),
        ("- /rulekeeper remember Use UTC\n  always.\n- And mend the typo.", ["Use UTC always."]),
        ("/rulekeeper remember Prefer:\n- UTC\n```\ncode\n```", ["Prefer: - UTC"]),
        ("/rulekeeper remember Use UTC. <!-- unseen -->\n> Quoted.", ["Use UTC."]),
        ("<!--\n/rulekeeper remember Unseen.\n-->", []),
    ],
)
def test_what_is_asked_to_be_remembered(body, requests):
    assert [each.text for each in collected((AUTHOR, 1, body))] == requests
