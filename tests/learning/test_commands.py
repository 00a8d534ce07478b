"""What a team member hears back from a `/rulekeeper` command."""

import pytest
from markdown_it import MarkdownIt

from bot.learning.commands import answer_comment, read_commands
from tests.learning.history import closed_pulls, remark, say


def outcomes(body, place="review"):
    return read_commands(remark(7, body, id="m1", kind="request"), place)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("/rulekeeper remeber Use UTC.", "Did you mean `remember`?"),
        ("/Rulekeeper remember_org: Use UTC.", "Did you mean `remember-org`?"),
        ("/rulekeeper dance", "`/rulekeeper help` lists them."),
        ("/rulekeeper remember", "The rule is missing"),
        ("/rulekeeper remember-org \u200b", "The rule is missing"),
        ("> They wrote:\n/rulekeeper remember Use UTC.", "Put an empty line between them."),
        ("/rulekeeper F2 accepted", "answered in the conversation"),
        ("/rulekeeper review", "only in the conversation"),
        ("/rulekeeper remember Use UTC.\n" * 6, "One comment can ask for 5 rules."),
    ],
)
def test_a_mistake_gets_its_cause(body, reason):
    _, (answer,) = outcomes(body)
    assert reason in answer.reason


def test_each_verb_numbers_its_own_requests_and_findings_are_left_to_their_comment():
    body = "/rulekeeper remember-org A.\n/rulekeeper F1 accepted\n/rulekeeper remember B."
    found, answers = outcomes(body, "conversation")
    assert answers == []
    assert [(e.id, e.kind) for e in found] == [("m1-org1", "org-request"), ("m1-1", "request")]


@pytest.mark.parametrize(
    ("words", "places"),
    [
        ("review", {"conversation", "proposal"}),
        ("drop 2", {"proposal"}),
        ("F1 waived: a script", {"conversation", "proposal", "thread"}),
        ("Waived: a script", {"thread"}),
    ],
)
def test_a_command_is_no_mistake_where_it_works(words, places):
    everywhere = ("conversation", "proposal", "review", "thread")
    assert {p for p in everywhere if not outcomes(f"/rulekeeper {words}", p)[1]} == places


def test_an_answer_repeats_the_command_as_code_and_without_credentials():
    comment = answer_comment(outcomes("/rulekeeper `x` @owner closes #1 password='hunter22'")[1])
    tokens = [child for block in MarkdownIt().parse(comment) for child in block.children or ()]
    assert "@owner" in comment and "hunter22" not in comment
    assert not [t for t in tokens if t.type == "text" and {"@", "#"} & set(t.content)]


async def test_commands_are_answered_in_one_comment_but_never_by_a_backfill(
    start_bot, org, people, subtests
):
    web = await org.repo("web", {"README.md": "Web"}, private=False)
    (number,) = await closed_pulls(web, 1, people.dev)
    await say(web, number, people.dev, "/rulekeeper forget everything")
    bot = await start_bot()

    async def answers(after, by=people.dev):
        said = await say(web, number, by, after)
        await bot.delivered("issue_comment", after)
        ours = [c for c in await web.comments(number) if c["user"]["login"] == "rulekeeper"]
        return said, [comment["body"] for comment in ours]

    with subtests.test("neither what the backfill found nor an outsider is answered"):
        assert (await answers("/rulekeeper help", people.outsider))[1] == []

    with subtests.test("a typo is answered until it is mended"):
        typo, (body,) = await answers("/rulekeeper remeber Keep money in cents.")
        assert "Did you mean `remember`?" in body and "forget" not in body
        mended = {"body": "/rulekeeper remember Keep money in cents."}
        await web.api("PATCH", f"/issues/comments/{typo['id']}", mended, by=people.dev)
        await bot.delivered("issue_comment", mended["body"])
        assert "rulekeeper" not in [c["user"]["login"] for c in await web.comments(number)]

    with subtests.test("a refusal and the help share one comment, and earn no thumb"):
        refused, _ = await answers("/rulekeeper remember-org Never log request bodies.")
        _, (body,) = await answers("/rulekeeper HELP")
        assert "is no `.rules` repository" in body and "`/rulekeeper remember-org TEXT`" in body
        assert not await web.api("GET", f"/issues/comments/{refused['id']}/reactions")

    with subtests.test("reading it all again writes nothing"):
        bot.proxy.calls.clear()
        await bot.sweep(full=True)
        assert [call for call in bot.proxy.writes if "comments" in call] == []
