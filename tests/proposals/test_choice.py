"""What gets into a proposal."""

import pytest

from bot.cli.propose import report
from bot.proposals.chooser import STATED, UNWRITABLE, Chooser
from bot.proposals.proposer import Outcome
from bot.proposals.store import Proposed
from bot.proposals.verdicts import Verdicts
from bot.rules.merge import merge
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from bot.weekly.drafts import same_words
from tests.learning.history import remark
from tests.proposals.drafts import candidate


async def chosen(*rules, in_file="", refused="", room=5):
    file = RuleFile(path="R.md", format="team", blob="b", document=parse(in_file.encode(), "team"))
    layer = Layer(scope="repo", repository="a/b", url="", branch="main", commit="c", files=(file,))
    versions = parse(refused.encode(), "team").sections
    verdicts = Verdicts(
        {1: [Proposed(id="L", evidence=(), versions=versions, merged=False)]}, layer
    )
    chooser = Chooser(merge(layer, "not_readable"), verdicts, same_words)
    return await chooser.choose(rules, room)


@pytest.mark.parametrize(
    "in_file",
    [
        "## Data\nName tables in the plural. Always store timestamps in UTC.",
        "Timestamps are stored in UTC.",
        "## use utc!\nThe same heading would override an organisation's rule.",
    ],
)
async def test_what_a_rule_already_states_is_left_out(in_file):
    selection = await chosen(candidate(), in_file=in_file)
    assert (selection.rules, selection.left_out) == ([], [(candidate(), STATED)])


async def test_twins_go_in_once_and_the_rest_waits_for_room():
    twin = candidate("UTC", "Always store a timestamp in UTC.")
    selection = await chosen(candidate(), twin, candidate("Cents", "Keep money in cents."), room=1)
    assert (selection.rules, selection.waiting) == ([candidate()], 1)
    assert selection.left_out == [(twin, STATED)]


async def test_a_rule_that_a_file_cannot_hold_gets_its_reason_and_takes_no_room():
    split = candidate("Cents", "Keep money in cents.\n## Another rule")
    selection = await chosen(split, candidate(), room=1)
    assert (selection.rules, selection.waiting) == ([candidate()], 0)
    assert selection.left_out == [(split, UNWRITABLE)]
    said = "Left out: Cents. A rule file would not read it back as one rule."
    assert said in report(Outcome(selection=selection))


async def test_rules_are_ordered_by_their_evidence_after_the_requests():
    many = [remark(number) for number in range(11, 17)]
    cents = candidate("Cents", "Keep money in cents.", evidence=many)
    request = candidate("Tabs", "Indent with tabs.", origin="request", evidence=[remark(9)])
    assert (await chosen(candidate(), cents, request)).rules == [request, cents, candidate()]
