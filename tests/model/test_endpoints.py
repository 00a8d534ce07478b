"""Each endpoint's ways, as its documentation and its users' reports describe them."""

import pytest
from aiohttp import web

from bot.model.client import tokens_in
from bot.model.errors import BadReply, ModelUnavailable, TooLarge
from tests.support.model import ADD, THREE, Sum, completion, refusal

REQUIRED = {"model", "messages"}
LONG = "One more line of review comments.\n" * 500


def answer(content=THREE, **more):
    return web.json_response({"choices": [{"message": {"content": content}}], **more})


def gemini_error(message):
    return web.json_response([{"error": {"code": 400, "message": message}}], status=400)


def openai(body):
    if unknown := body.keys() & {"max_tokens", "temperature", "top_p"}:
        return refusal(400, f"Unsupported parameter: '{unknown.pop()}'.")
    return answer() if body.get("store") is False else refusal(404, "This would be logged.")


def anthropic(body):
    if body.get("max_tokens", body.get("max_completion_tokens", 0)) > 4096:
        return refusal(400, "max_tokens: more than 4096, the most for this model")
    return answer(f"Here is the sum:\n```json\n{THREE}\n```")


def gemini(body):
    if "store" in body:
        return gemini_error('Invalid JSON payload received. Unknown name "store".')
    return answer(f'<thought>Is it {{"sum": 4}}?</thought>{THREE}')


def mistral(body):
    if unknown := body.keys() - REQUIRED - {"max_tokens"}:
        detail = [{"type": "extra_forbidden", "loc": ["body", name]} for name in unknown]
        return web.json_response({"object": "error", "message": {"detail": detail}}, status=422)
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": '{"sum": 4}'}]}
    return answer([thinking, {"type": "text", "text": THREE}])


def openrouter(body):
    return web.Response(body=b"\n \n" * 50 + completion(THREE, reasoning="Hmm. " * 20_000).body)


def litellm(body):
    if "store" in body:
        return refusal(400, "UnsupportedParamsError: does not support parameters: ['store']")
    return answer()


def ollama(body):
    return answer(f'<think>{{"sum": 4}}</think>{THREE}', system_fingerprint="fp_ollama")


def vllm(body):
    if body.get("max_completion_tokens", 0) + len(str(body["messages"])) // 2 > 8000:
        return refusal(400, "This model's maximum context length is 8000 tokens.")
    return completion(THREE, reasoning_content='{"sum": 4}')


def llama_cpp(body):
    is_cut = body.get("max_tokens", body.get("max_completion_tokens", 10**6)) < 25_000
    return completion("", "length") if is_cut else answer(f'{{"sum": 4}}?</think>{THREE}')


@pytest.mark.parametrize(
    "endpoint", [openai, anthropic, gemini, mistral, openrouter, litellm, ollama, vllm, llama_cpp]
)
async def test_each_endpoint_answers_with_no_setting_of_its_own(fake, model, endpoint):
    fake.answer = lambda *_: endpoint(fake.requests[-1][1])
    assert await model.ask(ADD, "1 2", Sum) == Sum(sum=3)
    fake.asked.clear()
    assert await model.ask(ADD, "1 2", Sum) == Sum(sum=3)
    assert len(fake.asked) == 1  # A refused option is not tried again.
    assert ("temperature" in fake.requests[-1][1]) == (endpoint is ollama)


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (lambda: refusal(400, "Your credit balance is too low"), "credit balance"),
        (lambda: gemini_error("API key not valid."), r"400 \(API key not valid"),
        (lambda: refusal(422, "Budget has been exceeded!"), "Budget has been"),
        (lambda: refusal(402, "Insufficient credits"), "Insufficient credits"),
        (lambda: refusal(429, "You exceeded your current quota"), "current quota"),
        (lambda: refusal(403, "sk-ours is blocked"), r"\(\[key\] is blocked\)\. Check \w+_KEY"),
        (lambda: refusal(401, "sk-o***s is wrong"), r"401\. Check \w+MODEL_KEY\.$"),
        (lambda: refusal(400, "model is required"), "model is required.*MODEL_NAME"),
        (lambda: web.json_response({"error": "model not found"}, status=404), "model not found"),
        (lambda: web.json_response({"error": {"code": 402, "message": "Top up"}}), "402 .Top up"),
        (lambda: refusal(503), "503"),
        (lambda: refusal(307, headers={"Location": "/v2"}), "307"),
        (lambda: web.Response(text="<html>"), "not a chat completion"),
    ],
)
async def test_what_fails_every_prompt_is_not_blamed_on_one(fake, reply, says):
    fake.answer = lambda *_: reply()
    async with fake.client(model_name=None, model_key="sk-ours") as model:
        with pytest.raises(ModelUnavailable, match=says):
            await model.ask(ADD, LONG, Sum)
        spent = model.tokens
        with pytest.raises(ModelUnavailable, match=says):
            await model.ask(ADD, LONG, Sum)
    assert model.tokens - spent < 50  # Finding that it still fails costs next to nothing.


@pytest.mark.parametrize(
    ("reply", "failure", "says"),
    [
        (lambda: refusal(403, "Your input was flagged"), BadReply, r"flagged\)\.$"),
        (lambda: refusal(400, "exceeds the available context size"), BadReply, "context"),
        (lambda: refusal(500, "Context size has been exceeded"), BadReply, "Context"),
        (lambda: web.Response(status=413, text="Too large"), BadReply, "413"),
        (lambda: completion(None, "content_filter"), BadReply, "content filter"),
        (lambda: completion("x" * 2**21), BadReply, "too long"),
        (lambda: completion(None), BadReply, "not the JSON object"),
        (lambda: completion(THREE, "length"), TooLarge, "cut off.*MODEL_CONTEXT_TOKENS"),
        (lambda: answer(usage={"prompt_tokens": 2050}), TooLarge, "only a part of the prompt"),
        (lambda: web.Response(status=504), TooLarge, "504"),
    ],
)
async def test_what_fails_one_prompt_is_not_blamed_on_the_account(
    fake, model, reply, failure, says
):
    fake.answer = lambda _, data: reply() if data == LONG else THREE
    with pytest.raises(failure, match=says) as raised:
        await model.ask(ADD, LONG, Sum)
    assert raised.type is failure
    assert await model.ask(ADD, "1 2", Sum) == Sum(sum=3)


@pytest.mark.parametrize(
    "passing",
    [
        lambda: web.json_response({"error": {"code": 502, "message": "Provider is down"}}),
        lambda: completion('{"sum": 4}', "error"),
        lambda: refusal(529, "Overloaded"),
    ],
)
async def test_a_passing_fault_is_tried_again_and_both_calls_count(fake, model, passing):
    fake.answer = lambda *_: THREE if fake.asked[1:] else passing()
    assert await model.ask(ADD, "1 2", Sum) == Sum(sum=3)
    assert (model.calls, model.tokens) == (2, tokens_in(f"{ADD}1 2") + fake.tokens[0])


async def test_thinking_counts_where_only_the_total_shows_it(fake, model):
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 3025}
    fake.answer = lambda *_: answer(usage=usage)
    await model.ask(ADD, "1 2", Sum)
    assert model.tokens == 3025
