import pytest

from bot.findings.answers import answers_in, decide, with_decisions
from bot.findings.commands import Command, parse_commands
from bot.forge.issues import TimelineEntry
from bot.forge.models import Accounts
from tests.findings.samples import BOT, DEV, NOW, OUTSIDER, claim, comment, reviewed

RECORD, _ = reviewed(None, claim("One"), claim("Two"))


@pytest.mark.parametrize(
    ("body", "commands"),
    [
        ("/rulekeeper F2 rejected: it is a test", [((2,), "rejected", "it is a test")]),
        ("Thanks!\r\n  /RuleKeeper  f2\xa0ACCEPTED\r\n", [((2,), "accepted", "")]),
        ("/rulekeeper F2: waive - see `__init__`", [((2,), "waived", "see `__init__`")]),
        ("/rulekeeper F2 rejected because of X", [((2,), "rejected", "because of X")]),
        ("/rulekeeper F2 rejected:\r\nnext line", [((2,), "rejected", "next line")]),
        ("/rulekeeper F1, F2 and F4 accepted.", [((1, 2, 4), "accepted", "")]),
        (
            "- /rulekeeper F1 accepted:\n- /rulekeeper F2 waived: later",
            [((1,), "accepted", ""), ((2,), "waived", "later")],
        ),
        ("> /rulekeeper F1 accepted\n\n/rulekeeper F1 rejected: no", [((1,), "rejected", "no")]),
        ("/rulekeeper F2 rejcted: typo", [((2,), None, "")]),
        ("/rulekeeper F2 accepted?", [((2,), None, "")]),
        ("/rulekeeper F2 accepted|rejected|waived: REASON", [((2,), None, "")]),
    ],
)
def test_answers_are_read_as_people_type_them(body, commands):
    assert parse_commands(body) == [Command(*command) for command in commands]


@pytest.mark.parametrize(
    "shape",
    [
        *("> {}", "`{}`", "`a\n{}\nb`", "```\n{}\n```", "~~~\n{}", "    {}", "<!--\n{}\n-->"),
        *("<pre>\n{}\n</pre>", "<blockquote>\n\n{}\n\n</blockquote>", "a <code>\n{}</code>"),
        *("You could say {}", "- a\n  ```\n  {}\n  ```"),
    ],
)
def test_quotes_code_and_talk_about_a_command_decide_nothing(shape):
    assert parse_commands(shape.format("/rulekeeper F1 accepted")) == []


def decided(*comments, record=RECORD, team=(DEV.id,)):
    return decide(record, answers_in(comments, Accounts(BOT)), team)


def test_the_newest_answer_of_the_team_wins_though_an_older_one_was_edited_since():
    decisions, mistakes = decided(
        comment(1, "/rulekeeper F1 accepted", minutes=60),
        comment(2, "/rulekeeper F1 waived\n/rulekeeper F1 rejected: password=hunter2x9"),
        comment(3, "/rulekeeper F1 accepted\n/rulekeeper F9 what", by=OUTSIDER),
        comment(4, "/rulekeeper F2 accepted", by=BOT),
    )
    assert [(n, d.verdict, d.reason) for n, d in decisions.items()] == [
        (1, "rejected", "password=[redacted]")
    ]
    assert mistakes == []


def test_an_answer_from_before_the_finding_does_not_attach_to_it():
    assert decided(comment(1, "/rulekeeper F1 rejected: old", minutes=-1)) == ({}, [])


def test_a_decision_outlasts_its_author_leaving_the_team_but_they_make_no_new_one():
    first = comment(1, "/rulekeeper F1 accepted")
    decisions, _ = decided(first)
    later = comment(2, "/rulekeeper F1 rejected\n/rulekeeper F2 rejected")
    record = with_decisions(RECORD, decisions)
    assert decided(first, later, record=record, team=()) == (decisions, [])


def test_a_mistake_is_named_until_a_later_answer_mends_it():
    slips = comment(1, "/rulekeeper F1 ok\n/rulekeeper F7 waived\n> Two\n/rulekeeper F2 waived")
    decisions, mistakes = decided(slips)
    assert decisions == {}
    assert [(m.number, m.cause) for m in mistakes] == [
        *((1, "no_verdict"), (7, "unknown_number"), (2, "under_quote"))
    ]
    _, mistakes = decided(slips, comment(2, "/rulekeeper F1 F2 accepted"))
    assert [mistake.number for mistake in mistakes] == [7]


def locked(commit):
    """A record whose one finding first came with this commit, in a pull request of `OUTSIDER`."""
    found = claim("Locked").model_copy(update={"by": "check", "key": "k", "locked_to": OUTSIDER.id})
    record, _ = reviewed(None, found, by="check", commit=commit)
    return reviewed(record, found, by="check", commit="f")[0]


@pytest.mark.parametrize(
    ("pushes", "causes"),
    [
        ([(1, OUTSIDER, "a"), (2, DEV, "b")], ["own_push"]),
        ([(1, DEV, "a"), (2, OUTSIDER, "b")], ["own_push"]),  # The bot saw only the second.
        ([(1, OUTSIDER, "a"), (2, DEV, "c")], ["own_push"]),  # A force push took the entry away.
        ([(1, OUTSIDER, "b"), (2, DEV, "c")], []),  # As by "Update branch".
        ([(1, OUTSIDER, "a"), (9, DEV, "b")], []),  # The answer came first.
    ],
)
def test_who_may_have_pushed_a_line_cannot_clear_its_locked_finding(pushes, causes):
    entries = [
        TimelineEntry(id=n, type="pull_push", user=by, body=commit * 40, created_at=NOW)
        for n, by, commit in pushes
    ]
    answers = answers_in([comment(5, "/rulekeeper F1 waived")], Accounts(BOT))
    decisions, mistakes = decide(locked("b"), answers, [DEV.id], entries)
    assert ([mistake.cause for mistake in mistakes], bool(decisions)) == (causes, not causes)


def test_in_its_thread_only_a_locked_finding_needs_its_number():
    said = [comment(5, "/rulekeeper waived: fine\n/rulekeeper review")]
    assert answers_in(said, Accounts(BOT)) == []
    answers = answers_in(said, Accounts(BOT), {5: [1]})
    assert decide(RECORD, answers, [DEV.id])[0][1].reason == "fine"
    decisions, (mistake,) = decide(locked("a"), answers, [DEV.id])
    assert (decisions, mistake.cause) == ({}, "no_number")
