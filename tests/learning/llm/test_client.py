import asyncio
import time

import pytest
from aiohttp import web
from pydantic import BaseModel

from bot.base.metrics import MODEL_TOKENS
from bot.model.errors import BadReply, ModelUnavailable
from tests.support.model import completion

GOOD = '{"sum": 3}'
AT_ONCE = {"Retry-After-Ms": "1"}


class Sum(BaseModel):
    sum: int


def refusal(status, message="no", headers=AT_ONCE):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


async def test_the_answer_is_found_in_what_servers_put_around_it(fake, model):
    for reply in (
        completion(f"```json\n{GOOD}\n```"),
        completion(f'<think>Perhaps {{"sum": 4}}?</think>{GOOD}'),
        completion(f"With {{a, b}}: {GOOD} I hope {{this}} helps."),
        completion(GOOD, reasoning="Hmm. " * 20_000),
        completion([{"type": "thinking", "text": '{"sum": 4}'}, {"type": "text", "text": GOOD}]),
    ):
        fake.answer = lambda *_, reply=reply: reply
        assert await model.ask("Add.", "1 2", Sum) == Sum(sum=3)


@pytest.mark.parametrize(
    ("reply", "failure", "says"),
    [
        (lambda: completion(None), BadReply, "not the JSON object"),
        (lambda: completion('{"sum": "@everyone"}'), BadReply, "not the JSON object"),
        (lambda: completion('{"sum":' * 50_000), BadReply, "not the JSON object"),
        (lambda: completion("", "length"), BadReply, "cut off.*MODEL_CONTEXT_TOKENS"),
        (lambda: completion("x" * 2**21), BadReply, "too long"),
        (lambda: refusal(400, "model is required"), BadReply, "model is required.*MODEL_NAME"),
        (lambda: refusal(401, "sk-1 is wrong"), ModelUnavailable, r"401\. Check \w+MODEL_KEY\.$"),
        (lambda: refusal(503), ModelUnavailable, "503"),
        (lambda: refusal(307, headers={"Location": "/v2"}), ModelUnavailable, "307"),
        (lambda: web.Response(text="<html>"), ModelUnavailable, "not a chat completion"),
    ],
)
async def test_a_failure_names_its_cause(fake, reply, failure, says):
    fake.answer = lambda *_: reply()
    async with fake.client(model_name=None) as model:
        with pytest.raises(failure, match=says):
            await model.ask("Add.", "1 2", Sum)


async def test_a_retry_waits_as_long_as_it_is_told(fake, model):
    times = []

    def busy_once(*_):
        times.append(time.monotonic())
        return GOOD if times[1:] else refusal(429, headers={"Retry-After": "1"})

    fake.answer = busy_once
    assert (await model.ask("Add.", "1 2", Sum)).sum == 3
    assert times[1] - times[0] >= 0.9


async def test_a_silent_model_is_given_up_on(fake, monkeypatch):
    monkeypatch.setattr("bot.model.client.RETRIES", 0)
    fake.answer = lambda *_: asyncio.sleep(5)
    async with fake.client(model_timeout_seconds=0.05) as model:
        with pytest.raises(ModelUnavailable, match="MODEL_TIMEOUT_SECONDS"):
            await model.ask("Add.", "1 2", Sum)


async def test_a_request_carries_the_settings_and_no_key_of_the_environment(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-program")
    fake.answer, counted = lambda *_: GOOD, MODEL_TOKENS.labels("reply")._value.get()
    url = f"{fake.url}/chat/completions?api-version=7"
    for changes in ({"model_name": None}, {"model_key": "ours", "model_url": url}):
        async with fake.client(**changes) as model:
            await model.ask("Add.", "1 2", Sum)
    (bare, bare_body), (full, full_body) = fake.requests
    assert "Authorization" not in bare.headers
    assert bare_body.keys() == {"messages", "max_completion_tokens"}
    assert (full.headers["Authorization"], full.query_string) == ("Bearer ours", "api-version=7")
    assert full_body["model"] == "fake"
    assert MODEL_TOKENS.labels("reply")._value.get() == counted + 2 * (len(GOOD) // 4)
