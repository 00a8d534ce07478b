import pytest

from bot.installing.service_checks import try_out
from tests.support.model import refusal


def reading(data):
    return {"birds": [bird for bird in ("heron", "magpie") if bird in data]}


@pytest.mark.parametrize(
    ("answer", "mark", "says"),
    [
        (reading, "ok", "passed the test"),
        (lambda data: reading(data[-4000:]), "FAIL", "missed the start or the end"),
        (lambda _: "Sure! Here is a summary.", "FAIL", "not the JSON object"),
        (lambda data: refusal(400, "too long") if data[99:] else "OK", "FAIL", "too long"),
        (lambda _: refusal(400, "Your credit balance is too low"), "FAIL", "credit balance"),
    ],
)
async def test_a_model_must_answer_a_prompt_of_full_size(fake, model, answer, mark, says):
    fake.answer = lambda _, data: answer(data)
    line = await try_out(model, "FAIL")
    assert line.mark == mark and says in line.text
