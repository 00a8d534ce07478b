import asyncio
import ssl
import subprocess
import time

import pytest

from bot.base.metrics import MODEL_TOKENS
from bot.model.batches import Session
from bot.model.client import SMALLEST_PROMPT, tokens_in
from bot.model.endpoint import TIMED_OUT
from bot.model.errors import ModelUnavailable
from tests.support.model import ADD, THREE, FakeModel, Sum, refusal


async def test_a_retry_waits_as_long_as_it_is_told(fake, model):
    times = []

    def busy_once(*_):
        times.append(time.monotonic())
        return THREE if times[1:] else refusal(429, headers={"Retry-After": "0.2"})

    fake.answer = busy_once
    assert (await model.ask(ADD, "1 2", Sum)).sum == 3
    assert times[1] - times[0] >= 0.19


async def test_an_answer_that_equals_the_example_is_asked_for_again_without_it(fake, model):
    def parrot(*_):
        return fake.requests[-1][1]["messages"][0]["content"]

    fake.answer = lambda *_: {"sum": 7}
    assert (await model.ask(ADD, "3 4", Sum)).sum == 7
    assert len(fake.asked) == 2 and "7" not in parrot()
    fake.answer = lambda *_: parrot() if "7" in parrot() else THREE
    assert (await model.ask(ADD, "1 2", Sum)).sum == 3


async def test_a_silent_model_is_given_up_on(fake):
    fake.answer = lambda *_: asyncio.Event().wait()
    async with fake.client(model_timeout_seconds=0.05) as model:
        with pytest.raises(ModelUnavailable, match="MODEL_TIMEOUT_SECONDS"):
            await model.ask(ADD, "1 2", Sum)
    assert model.calls == 2


async def test_a_model_too_slow_for_a_full_batch_gets_smaller_ones_and_every_call_counts(fake):
    async def ask(batch):
        await model.ask(ADD, "".join(batch), Sum)

    item = "x" * 2000
    fake.answer = lambda _, data: refusal(TIMED_OUT) if len(data) > 4 * len(item) else THREE
    async with fake.client() as model:
        await Session(model).work_through("Adding", 24, [[item] * 8] * 3, ask, in_turn=True)
    assert [len(data) // len(item) for _, data in fake.asked] == [8, 0, *[4] * 6]
    full = tokens_in(ADD + item * 8)
    assert model.tokens == full + sum(fake.tokens)
    assert model.prompt_limit() == full // 2 > SMALLEST_PROMPT


async def test_the_caller_chooses_the_size_of_prompts_within_the_context(fake):
    async with fake.client(model_context_tokens=40_000) as model:
        assert Session(model).room("") == 6000 - 1
        assert Session(model, prompt_tokens=20_000).room("") == 20_000 - 1
        assert Session(model, prompt_tokens=90_000).room("") == 30_000 - 1


async def test_a_private_certificate_is_named_and_can_be_trusted(
    aiohttp_server, tmp_path, monkeypatch
):
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out model.pem -subj /CN=a"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "model.pem", tmp_path / "key.pem")
    fake = FakeModel(lambda *_: THREE)
    fake.url = str((await aiohttp_server(fake.app, ssl=context)).make_url("/v1"))
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    async with fake.client() as model:
        with pytest.raises(ModelUnavailable, match="SSL_CERT_FILE"):
            await model.ask(ADD, "1 2", Sum)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "model.pem"))
    async with fake.client() as model:
        assert (await model.ask(ADD, "1 2", Sum)).sum == 3


async def test_a_request_carries_the_settings_and_nothing_of_the_environment(fake, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        monkeypatch.setenv(f"OPENAI_{name}", "X-For: another-program")
    fake.answer, counted = lambda *_: THREE, MODEL_TOKENS.labels("reply")._value.get()
    url = f"{fake.url}/chat/completions?api-version=7"
    everything = {"model_key": "ours", "model_url": url, "model_reasoning_effort": "low"}
    for changes in ({"model_name": None}, everything):
        async with fake.client(**changes) as model:
            await model.ask(ADD, "1 2", Sum)
    (bare, bare_body), (full, full_body) = fake.requests
    assert "Authorization" not in bare.headers and "another" not in str(bare.headers)
    assert bare_body.keys() == {"messages", "store"}
    assert (full.headers["Authorization"], full.query_string) == ("Bearer ours", "api-version=7")
    assert (full_body["model"], full_body["reasoning_effort"]) == ("fake", "low")
    assert MODEL_TOKENS.labels("reply")._value.get() == counted + 2 * (len(THREE) // 4)
