"""The client for a language model behind an OpenAI-compatible endpoint.

A reply is a stranger's text: it is capped here, and handed on only as a validated object.
"""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import AliasPath, BaseModel, Field, ValidationError
from redis.asyncio import Redis
from yarl import URL

from bot.base.errors import Failure
from bot.base.metrics import MODEL_CALLS, MODEL_TOKENS
from bot.base.settings import PREFIX, ModelSettings

if TYPE_CHECKING:
    from openai import AsyncOpenAI

RETRIES = 2
LONGEST_RETRY_WAIT = 120  # Seconds. The library honours a `Retry-After` up to this.
BATCH_CONTEXT = 8000  # A larger context leaves more room to reason, but batches stay this size.
PROMPT_SHARE = 0.75
MAX_REPLY_TOKENS = 16_000
MAX_REPLY_BYTES = 2**20
MAX_OBJECTS_TRIED = 20
REFUSED_PROMPT = (400, 413, 422)  # Too long, or filtered: another prompt may still pass.

Reply = TypeVar("Reply", bound=BaseModel)


class ModelFailure(Failure):
    """The model gave no usable answer."""


class ModelUnavailable(ModelFailure):
    """No prompt would get an answer now."""


class BudgetSpent(ModelUnavailable):
    """Today's tokens are used up."""


class BadReply(ModelFailure):
    """This prompt got no usable answer. The message never repeats the reply."""


class RefusedPrompt(BadReply):
    """The endpoint would not take this prompt."""


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Completion(BaseModel):
    choices: list[Any] = Field(min_length=1)
    content: str | list[_Part] | None = Field(
        None, validation_alias=AliasPath("choices", 0, "message", "content")
    )
    ended: str | None = Field(None, validation_alias=AliasPath("choices", 0, "finish_reason"))
    read: int | None = Field(None, ge=0, validation_alias=AliasPath("usage", "prompt_tokens"))
    wrote: int | None = Field(None, ge=0, validation_alias=AliasPath("usage", "completion_tokens"))

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or ""


def tokens_in(text: str) -> int:
    """Estimate on the high side, without a tokenizer: code and Chinese take three bytes a token."""
    return len(text.encode(errors="replace")) // 3 + 1


class DailyBudget:
    """Counts the tokens of one UTC day, for all replicas together."""

    def __init__(self, redis: Redis, prefix: str, limit: int) -> None:
        self._redis, self._prefix, self._limit = redis, prefix, limit

    @property
    def _key(self) -> str:
        return f"{self._prefix}:{datetime.now(UTC).date()}"

    async def is_spent(self) -> bool:
        return int(await self._redis.get(self._key) or 0) >= self._limit

    async def spend(self, tokens: int) -> None:
        async with self._redis.pipeline() as pipeline:
            pipeline.incrby(self._key, tokens)
            pipeline.expire(self._key, timedelta(days=2))
            await pipeline.execute()


class ModelClient:
    def __init__(self, settings: ModelSettings, budget: DailyBudget | None = None) -> None:
        self.name = settings.model_name or ""
        self.at_once = settings.model_concurrency
        self.prompt_tokens = int(PROMPT_SHARE * min(settings.model_context_tokens, BATCH_CONTEXT))
        self.budget = budget
        self.calls = self.tokens = 0
        self._settings = settings
        self._slots = asyncio.Semaphore(self.at_once)
        self._openai: AsyncOpenAI | None = None

    async def ask(self, instructions: str, data: str, shape: type[Reply]) -> Reply:
        """Return the JSON object in the model's answer, or raise a `ModelFailure`."""
        estimate = tokens_in(instructions + data)
        async with self._slots:
            if self.budget and await self.budget.is_spent():
                raise BudgetSpent(
                    f"Today's {PREFIX}MODEL_TOKENS_PER_DAY are spent. Work goes on at 00:00 UTC."
                )
            try:
                completion = await self._complete(instructions, data, estimate)
                await self._count(completion, estimate)
                reply = read_object(completion, shape)
            except ModelFailure as failure:
                MODEL_CALLS.labels("bad" if isinstance(failure, BadReply) else "failed").inc()
                raise
        MODEL_CALLS.labels("answered").inc()
        return reply

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._openai:
            await self._openai.close()

    async def _count(self, completion: _Completion, estimate: int) -> None:
        read, wrote = completion.read or estimate, completion.wrote or tokens_in(completion.text)
        MODEL_TOKENS.labels("prompt").inc(read)
        MODEL_TOKENS.labels("reply").inc(wrote)
        self.calls, self.tokens = self.calls + 1, self.tokens + read + wrote
        if self.budget:
            await self.budget.spend(read + wrote)

    async def _complete(self, instructions: str, data: str, estimate: int) -> _Completion:
        if self._openai is None:
            # The import takes a second, which neither a start nor a request should wait for.
            await asyncio.to_thread(import_module, "openai.resources.chat")
            self._openai = self._openai or _connect(self._settings)
        import httpx2
        import openai

        settings, body = self._settings, bytearray()
        longest = (RETRIES + 1) * settings.model_timeout_seconds + RETRIES * LONGEST_RETRY_WAIT
        call = self._openai.chat.completions.with_streaming_response.create(
            model=self.name or openai.omit,  # type: ignore[arg-type]
            messages=[
                {"role": "system", "content": instructions},
                {"role": "user", "content": data},
            ],
            max_completion_tokens=min(settings.model_context_tokens - estimate, MAX_REPLY_TOKENS),
            extra_headers={} if settings.model_key else {"Authorization": openai.omit},
        )
        try:
            async with asyncio.timeout(longest), call as response:
                async for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise BadReply("The model's reply is too long.")
            return _Completion.model_validate_json(body)
        except openai.APIStatusError as error:
            kind = RefusedPrompt if error.status_code in REFUSED_PROMPT else ModelUnavailable
            raise kind(_refusal(error.status_code, error.body, settings)) from None
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            raise ModelUnavailable(
                f"The model did not answer within {PREFIX}MODEL_TIMEOUT_SECONDS."
            ) from None
        except (openai.APIConnectionError, httpx2.HTTPError):
            raise ModelUnavailable(f"The model did not answer at {PREFIX}MODEL_URL.") from None
        except ValidationError:
            raise ModelUnavailable(
                f"What {PREFIX}MODEL_URL answered is not a chat completion."
            ) from None


def _connect(settings: ModelSettings) -> "AsyncOpenAI":
    import httpx2
    import openai

    url = URL(str(settings.model_url))
    try:
        http_client = openai.DefaultAsyncHttpxClient(follow_redirects=False)
    except (OSError, ValueError, ImportError, httpx2.InvalidURL):  # They can repeat a password.
        raise ModelUnavailable(
            "The model cannot be called with this environment. SSL_CERT_FILE must name a PEM "
            "file, and HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be http://HOST:PORT."
        ) from None
    return openai.AsyncOpenAI(
        base_url=str(url.with_query(None)).rstrip("/").removesuffix("/chat/completions"),
        default_query=dict(url.query),
        # Never empty, or the library would send the environment's OPENAI_API_KEY.
        api_key=settings.model_key.get_secret_value() if settings.model_key else "none",
        timeout=settings.model_timeout_seconds,
        max_retries=RETRIES,
        http_client=http_client,
    )


def _refusal(status: int, error: object, settings: ModelSettings) -> str:
    """Say what the endpoint refused, and which setting to check."""
    if status in (401, 403):  # Its own words may repeat the key.
        return f"The model's endpoint answered {status}. Check {PREFIX}MODEL_KEY."
    said = error.get("message") if isinstance(error, dict) else error
    words = "".join(filter(str.isprintable, " ".join(str(said or "").split())[:200]))
    hint = ""
    if status in (400, 404, 422) and not settings.model_name:
        hint = f" It may need {PREFIX}MODEL_NAME."
    return f"The model's endpoint answered {status}{f' ({words})' if words else ''}.{hint}"


def read_object(completion: _Completion, shape: type[Reply]) -> Reply:
    """Find the answer among the reasoning, code fences and remarks that models put around it."""
    if completion.ended == "length":
        raise BadReply(f"The model's reply was cut off. Check {PREFIX}MODEL_CONTEXT_TOKENS.")
    text, end = completion.text.rpartition("</think>")[2], 0
    for _ in range(MAX_OBJECTS_TRIED):
        if (start := text.find("{", end)) < 0:
            break
        end = start + 1
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(text, start)
            return shape.model_validate_json(text[start:end])
    raise BadReply("The model's reply is not the JSON object that was asked for.")
