import pytest
from markdown_it import MarkdownIt

from bot.agents.findings import with_quotes
from bot.findings.answers import answers_in, decide, with_decisions
from bot.findings.commands import parse_commands
from bot.findings.messages import MAX_CHARACTERS, findings_comment, last_number_in
from bot.findings.privacy import for_audience
from bot.forge.models import Accounts
from bot.rulebook.reader import View
from bot.rulebook.rulebook import Rulebook
from tests.findings.samples import BOT, DEV, PRIVATE, R1, R3, REPO, claim, comment, reviewed
from tests.rollout.samples import cached_of


def answered(record, body):
    decisions, mistakes = decide(record, answers_in([comment(7, body)], Accounts(BOT)), {DEV.id})
    return with_decisions(record, decisions), mistakes


def test_the_whole_comment():
    record, _ = reviewed(None, claim("Fixed since"), claim("Raises ValueError", 12, R3))
    again = claim("Raises ValueError", 14, R3), claim("No test", None)
    record, _ = reviewed(record, *again, commit="b", rules=(R3, R1))
    text = findings_comment(REPO, *answered(record, "/rulekeeper F2 F9 rejected: internal"))
    text = text.replace(REPO.html_url, "").replace("a" * 40, "A").replace("b" * 40, "B")
    assert [line.rstrip() for line in text.splitlines()] == [
        "<!-- last number: 3 -->",
        "**A reviewing agent reports 2 findings:** 1 to answer, 1 rejected.",
        "",
        "> [!WARNING]",
        "> The [answer to F9](/pulls/1#issuecomment-7) by `dev` is not recorded: "
        "there is no such finding here, so correct or delete that line.",
        "",
        "- **F2 · R3 · [`api.py:14`](/src/commit/B/api.py?display=source#L14)** · "
        "`Errors use ApiError`",
        "  `Raises ValueError`",
        "  ❌ [rejected](/pulls/1#issuecomment-7) by `dev`: `internal`",
        "",
        "- **F3 · [`api.py`](/src/commit/B/api.py)**",
        "  `No test`",
        "",
        "<details><summary>1 finding no longer reported</summary>",
        "",
        "- **F1 · [`api.py:1`](/src/commit/A/api.py?display=source#L1)** · no longer reported",
        "  `Fixed since`",
        "",
        "</details>",
        "",
        "Rules: R1, R3",
        "",
        "Fix a finding, or answer it in a comment. "
        "The team's answers show which rules are worth keeping.",
        "",
        "| If F3 is | Comment |",
        "|---|---|",
        "| right | `/rulekeeper F3 accepted` |",
        "| wrong | `/rulekeeper F3 rejected: REASON` |",
        "| right, but you will leave it | `/rulekeeper F3 waived: REASON` |",
        "",
        "<sub>An AI agent reviewed [`bbbbbbb`](/commit/B) against this repository's rules. "
        "Rulekeeper edits this comment after each review "
        "and answer.</sub>",
    ]


def test_a_hidden_rule_leaves_no_trace_not_even_in_a_count():
    text = "Breaks project osprey (project-osprey)"
    record, _ = reviewed(None, claim(text, rule=PRIVATE), rules=(PRIVATE, R1))
    never_given, _ = reviewed(None, claim("Breaks […] ([…])"), rules=(R1,))
    assert findings_comment(REPO, for_audience(record, {1})) == findings_comment(REPO, never_given)
    assert "Rules: R1, project-osprey" in findings_comment(REPO, for_audience(record, {1, 2}))


PRIVATE_RULES = {
    "RULES.md": (
        "Osprey ships in March.\n\n## Billing\npaths: kestrel/core/**\n"
        "Send every **refund** through the `Heron` queue\nbefore noon. Two approvals.\n"
        "## Name\nCormorant\n## Keys\n密钥必须存放在保险库中。\n"
        "## Logs\nWrite logs as JSON lines.\n"
    ),
    "DECISIONS.md": "## Storage\nWe chose Puffin.\n",
    "rules/public.md": "---\npublic: true\n---\n## Format\nWrite logs as JSON lines.\n",
}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('Breaks "Send every refund through the Heron queue before noon."', 'Breaks "[…]."'),
        ("Should go THROUGH the  heron\nqueue, it says", "Should go […], it says"),
        ("Needs two approvals; we chose Puffin", "Needs […]; […]"),
        ("Note: Osprey ships in March!", "Note: […]!"),
        ("Call it cormorant, in kestrel/core/a.py", "Call it […], in […]/a.py"),
        ("违反了密钥必须存放在保险库中的规定", "违反了[…]的规定"),
        ("Write logs as JSON lines. Billing needs a refund.", None),
    ],
)
def test_private_rules_that_a_finding_repeats_are_masked(text, shown):
    view = View(cached_of("web", 1), Rulebook(cached_of(".rules", 2, PRIVATE_RULES)))
    record, _ = reviewed(None, *with_quotes([claim(text)], view))
    repeated, _ = reviewed(record, claim(text.upper()), by="one who cannot read .rules")

    assert for_audience(record, {1, 2}).findings[0].text == text
    assert for_audience(record, {1}).findings[0].text == (shown or text)
    assert for_audience(repeated, {1}).findings[0].text == (shown or text.upper())
    outsiders = View(view.cached, view.rulebook.for_reader(False))
    assert with_quotes([claim(text)], outsiders) == [claim(text)]


def test_what_agents_and_people_wrote_stays_text():
    hostile = "`` @owner closes #1 ![x](http://x.test/x) <!-- rulekeeper:findings --> \u202e"
    lines = f"```\n</details>\n<!-- last number: 99 -->\n/rulekeeper F1 accepted\n{hostile}"
    rule = R1.model_copy(update={"title": hostile})
    record, _ = reviewed(None, claim(hostile, rule=rule, path="a](x) @owner"), claim(lines))
    text = findings_comment(REPO, *answered(record, f"/rulekeeper F1 waived: {hostile}"))

    inline = [token for block in MarkdownIt().parse(text) for token in block.children or []]
    prose = "".join(token.content for token in inline if token.type == "text")
    assert not any(sign in prose for sign in ("@", "#", "x.test"))
    assert "image" not in {token.type for token in inline}
    assert "<!-- rulekeeper:" not in text and "\u202e" not in text
    assert (last_number_in(text), parse_commands(text)) == (2, [])


def test_a_long_comment_shortens_texts_then_leaves_out_what_needs_no_answer():
    claims = [claim(f"{n} " + "word " * 390, n + 1) for n in range(300)]
    text = findings_comment(REPO, reviewed(None, *claims[:30])[0])
    assert "Long texts are shortened" in text and "`rulekeeper export acme/web`" in text
    assert text.count("**F") == 30

    record, _ = answered(reviewed(None, *claims)[0], "/rulekeeper F1 F2 F3 accepted")
    text = findings_comment(REPO, record)
    shown = text.count("**F")
    assert len(text) <= MAX_CHARACTERS
    assert f"{shown} of 300 findings are shown" in text and "**F1 " not in text
    assert last_number_in(text) == 300
