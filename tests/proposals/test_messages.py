import re

import pytest
from markdown_it import MarkdownIt

from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.proposals.editing import Target
from bot.proposals.messages import proposal_body
from bot.proposals.model import Selection
from bot.proposals.proposer import sources_of
from bot.publish.bot_pull import TEAM_ONLY
from bot.publish.text import prose
from bot.rulebook.model import CachedRepo
from tests.learning.history import NOW, observation, remark
from tests.proposals.drafts import candidate

URL = "https://forge.example/acme/web"
WEB = Repo.model_construct(name="web", html_url=URL)
TARGET = Target(".provefab/rules.md", blob="abc", next_number=8)


def test_the_whole_body():
    evidence = (remark(2, "> Why?\nUse:\n```suggestion\nnow(UTC)\n```"), observation(1, "In UTC."))
    selection = Selection(
        rules=[candidate(paths=("src/**",), evidence=evidence)],
        waiting=2,
    )
    body = proposal_body(WEB, TARGET, selection, ["AGENTS.md"])
    assert body.split("\n\n") == [
        "**Reviewers keep asking for the same thing.** This pull request adds it to "
        "`.provefab/rules.md`. Rulekeeper gives the rules in that file to the coding agents in "
        "this repository, before they write any code.",
        "### Use UTC",
        "> Store timestamps in UTC.",
        "It applies to `src/**`, and adds about 11 tokens to what an agent reads when it works "
        "there.",
        "It came up in **1 pull request** (1 reviewer) and **1 agent session**, "
        f"most recently on {NOW.day} {NOW:%B}.",
        "| Where | What was said | File |\n|:--|:--|:--|\n"
        f"| [#2]({URL}/pulls/2#issuecomment-2) | Use: `now(UTC)` | `ledger.py` |\n"
        "| Agent | In UTC. | `db.py` |",
        "### What you can do",
        "- **Merge** to accept it. Agents get the change the next time they load the rules.\n"
        "- **Edit** the rule file on this branch to change what it does. "
        "Rulekeeper then leaves the branch alone.\n"
        "- **Close** to refuse. Rulekeeper will not propose it again.",
        "This pull request also updates Rulekeeper's copy of the rules in `AGENTS.md`, for agents "
        "that only read files. The comments named `fremforge:team-rules` mark where such a copy "
        "starts and ends. If you edit a rule, leave the copy as it is: Rulekeeper corrects it in "
        "another pull request after the merge.",
        "<sub>Rulekeeper opens at most one such pull request a week, and none while one is open. "
        "It has 2 more rules ready for a later one. To stop them, set `proposals = false` in "
        "the `.rules` repository's `rulekeeper.toml`.</sub>",
    ]


def test_a_remembered_rule_is_said_once_and_its_comma_stays_outside_the_code():
    text = "Wrap errors with %w, never with %v. Callers unwrap them."
    rule = candidate("Wrap errors with %w, never with %v", text, (), "request", [remark(1)])
    body = proposal_body(WEB, TARGET, Selection(rules=[rule]))
    assert body.count("Wrap errors") == 1
    assert "> Wrap errors with `%w`, never with `%v`. Callers unwrap them." in body


@pytest.mark.parametrize(
    "text",
    [
        "@owner closes #1, fixes acme/web#2 and !3",
        "![x](http://example.com/x.png) <img src=x> www.example.com a@example.com",
        "` @owner `` `a`@owner`b` \\`@owner` ```",
        "<!-- rulekeeper:findings --> | **bold** _x_ $x$ :smile: &#64;owner",
        "a\u202eb \u3164\n\n## Heading",
    ],
)
def test_quoted_text_is_plain_words_and_code_spans(text):
    shown = prose(text, 200)
    (line,) = MarkdownIt().parseInline(shown)
    outside = [token for token in line.children if token.type != "code_inline"]
    assert all(t.type == "text" and re.fullmatch(r"[A-Za-z ,]*", t.content) for t in outside)
    assert "|" not in shown and "<!-- rulekeeper" not in shown


@pytest.mark.parametrize(
    ("body", "sources"),
    [
        ("| [#2](u) | What an \N{BROKEN BAR} Agent \N{BROKEN BAR} said | `a.py` |", set()),
        ("Came up in **4 pull requests** and **1 agent session**, last on 2 May.", set()),
        ("| Agent | In UTC. | `db.py` |", {TEAM_ONLY}),
        ("- The pool is slow \N{EM DASH} 4 agent sessions", {TEAM_ONLY}),
        ("- Logs (the organisation's): rejected in [#3](u)", {9}),
        (
            f"<!-- rulekeeper:sources 0 12 -->\n{prose('<!-- rulekeeper:sources 5 -->', 99)}",
            {0, 12},
        ),
    ],
)
def test_whose_text_a_proposal_holds_is_known_also_for_the_first_release(body, sources):
    rules_repo = CachedRepo.model_construct(repo=Repo.model_construct(id=9))
    assert sources_of(rules_repo, Pull.model_construct(body=f"Text.\r\n{body}\r\n")) == sources
