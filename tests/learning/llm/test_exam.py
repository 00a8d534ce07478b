import pytest

from bot.learning.llm.exam import context_fault, weakness
from bot.model.errors import ModelUnavailable
from tests.learning.llm.recording import replaying
from tests.support.model import refusal


async def test_a_large_model_passes(fake, model):
    fake.answer = replaying(fake)
    assert await weakness(model) is None


async def test_a_model_that_finds_nothing_or_takes_everything_is_too_weak(fake, model):
    everything = list(range(1, 11))
    rule = {"title": "Use cents", "text": "Keep all amounts of money in cents."}
    credulous = {
        "lessons": dict.fromkeys(everything, "Keep money in cents"),
        "groups": {},
        "rules": [{"group": 1, "kind": "practice", "asking": everything, **rule}],
    }
    for answer, says in (
        ("Sure! Here is a summary.", "not the JSON object"),
        ({"lessons": {}}, "found no rule"),
        (credulous, "ask for something else"),
    ):
        fake.answer = lambda *_, answer=answer: answer
        assert says in await weakness(model)


async def test_a_context_is_too_small_if_a_prompt_is_refused_or_cut(fake, model):
    def reading(data):
        return {"birds": [bird for bird in ("heron", "magpie") if bird in data]}

    fake.answer = lambda _, data: reading(data)
    assert await context_fault(model, passed=True) is None
    fake.answer = lambda _, data: reading(data[-4000:])
    assert "only a part" in await context_fault(model, passed=True)
    assert await context_fault(model, passed=False) is None
    fake.answer = lambda _, data: refusal(400, "exceeds the context size") if data[99:] else "OK"
    assert "exceeds the context size" in await context_fault(model, passed=False)


async def test_an_empty_account_is_not_taken_for_a_weak_model(fake, model):
    fake.answer = lambda *_: refusal(400, "Your credit balance is too low")
    with pytest.raises(ModelUnavailable, match="credit balance"):
        await weakness(model)
    assert fake.steps == ["distil", "probe"]
