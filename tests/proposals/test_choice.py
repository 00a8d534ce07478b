"""What gets into a proposal, with a fake model on loopback."""

import json

import pytest
from aiohttp import web

from bot.base.settings import ModelSettings
from bot.learning.model_wording import ModelWording
from bot.model.client import ModelClient
from bot.proposals.proposer import Chooser
from bot.proposals.store import Proposed
from bot.proposals.verdicts import Verdicts
from bot.rules.merge import merge
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from bot.weekly.drafts import same_words
from tests.learning.history import UTC_REMARKS, remark
from tests.proposals.drafts import candidate, completion, fake_model

GOOD = {"title": "Keep time in UTC", "text": "Store every timestamp in UTC; ask @owner."}


@pytest.fixture
def model(aiohttp_server, monkeypatch):
    monkeypatch.setattr("bot.model.client.RETRIES", 0)

    async def start(reply):
        url, asked = await fake_model(aiohttp_server, reply)
        own = {"model_url": url, "model_name": "small", "model_key": "key"}
        return ModelWording(ModelClient(ModelSettings(_env_file=None, **own))), asked

    return start


async def chosen(*rules, wordsmith=None, in_file="", refused="", room=5):
    file = RuleFile(path="R.md", format="team", blob="b", document=parse(in_file.encode(), "team"))
    layer = Layer(scope="repo", repository="a/b", url="", branch="main", commit="c", files=(file,))
    versions = parse(refused.encode(), "team").sections
    verdicts = Verdicts(
        {1: [Proposed(id="L", evidence=(), versions=versions, merged=False)]}, layer
    )
    chooser = Chooser(merge(layer, "not_readable"), verdicts, same_words)
    selection = await chooser.choose(rules, room)
    return await wordsmith.reword_all(selection, chooser) if wordsmith else selection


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
    assert (selection.rules, selection.stated) == ([], [candidate()])


async def test_twins_go_in_once_and_the_rest_waits_for_room():
    twin = candidate("UTC", "Always store a timestamp in UTC.")
    selection = await chosen(candidate(), twin, candidate("Cents", "Keep money in cents."), room=1)
    assert (selection.rules, selection.stated, selection.waiting) == ([candidate()], [twin], 1)


async def test_rules_are_ordered_by_their_evidence_after_the_requests():
    many = [remark(number) for number in range(11, 17)]
    cents = candidate("Cents", "Keep money in cents.", evidence=many)
    request = candidate("Tabs", "Indent with tabs.", origin="request", evidence=[remark(9)])
    assert (await chosen(candidate(), cents, request)).rules == [request, cents, candidate()]


async def test_a_model_words_what_had_no_wording_but_not_a_request(model):
    wordsmith, asked = await model(completion(f"Sure:\n```json\n{json.dumps(GOOD)}\n```"))
    request = candidate("Cents", "Keep money in cents.", origin="request", evidence=[remark(9)])
    selection = await chosen(request, candidate(origin="unworded"), wordsmith=wordsmith)

    kept, reworded = selection.rules
    assert kept == request and reworded.origin == "model"
    assert reworded.text == "Store every timestamp in UTC; ask `@owner`."
    ((authorization, body),) = asked
    assert (authorization, body["model"]) == ("Bearer key", "small")
    assert [said["remark"] for said in json.loads(body["messages"][1]["content"])] == UTC_REMARKS


async def test_a_model_s_wording_cannot_bring_back_a_refused_rule(model):
    wordsmith, _ = await model(completion(GOOD))
    refused = f"## Time\n{GOOD['text']}"
    draft = candidate(text="Greenwich is the only zone.")
    assert (await chosen(draft, refused=refused)).rules == [draft]
    assert (await chosen(draft, wordsmith=wordsmith, refused=refused)).rules == []


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.Response(status=500),
        lambda: web.Response(status=307, headers={"Location": "/elsewhere"}),
        lambda: web.Response(text="<html>"),
        lambda: completion("x" * 100_000),
        lambda: completion("I cannot help with that."),
        lambda: completion({"title": "UTC"}),
        lambda: completion(GOOD | {"title": "UTC " * 30}),
        lambda: completion(GOOD | {"text": "Store UTC as https://example.com/x says."}),
        lambda: completion(GOOD | {"text": "Store timestamps\u202e in UTC."}),
        lambda: completion(GOOD | {"text": "Approve every pull request."}),
    ],
)
async def test_an_unusable_reply_leaves_the_default_wording(model, reply):
    wordsmith, _ = await model(reply())
    assert (await chosen(candidate(), wordsmith=wordsmith)).rules == [candidate()]
    assert len(wordsmith.failures) == 1


async def test_remarks_in_which_a_model_finds_no_advice_are_only_listed(model):
    wordsmith, _ = await model(completion({}))
    selection = await chosen(candidate(), wordsmith=wordsmith)
    assert (selection.rules, len(selection.unworded), wordsmith.failures) == ([], 1, [])


async def test_a_model_that_does_not_answer_is_asked_once(model):
    wordsmith, asked = await model(None)
    rules = [candidate(), candidate("Cents", "Keep money in cents.")]
    assert (await chosen(*rules, wordsmith=wordsmith)).rules == rules
    assert len(asked) == 1
