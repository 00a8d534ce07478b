"""One request to an OpenAI-compatible endpoint, and what its many dialects answer.

This is plain aiohttp. Client libraries read an error's body without a limit, retry out of the
budget's sight and take headers from the environment, and this is one POST.
"""

import json
import re
from contextlib import suppress
from typing import Any

import aiohttp
from pydantic import AliasPath, BaseModel, Field, ValidationError
from yarl import URL

from bot.base.errors import WrongUse
from bot.base.settings import PREFIX, ModelSettings
from bot.forge.client import open_session
from bot.model.errors import ModelUnavailable

MAX_BODY_BYTES = 2**20
MAX_QUOTED = 200  # Characters of an endpoint's own words in a message.
TIMED_OUT = 408
# Ollama sets both to 1 unless they are sent, while reasoning models elsewhere refuse them.
OLLAMA_SAMPLING = {"temperature": 0.6, "top_p": 0.9}


class CallFailed(ModelUnavailable):
    """One request failed. Whether the prompt or the endpoint is at fault is not known yet."""

    def __init__(self, message: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after  # The status is 0 if none came.


class NotSent(CallFailed):
    """No connection was made."""


class OptionRefused(CallFailed):
    """The endpoint does not know a field that later requests will leave out."""


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


def _at(first: str, *path: str | int) -> Any:
    return Field(None, validation_alias=AliasPath(first, *path))


class Completion(BaseModel):
    choices: list[Any] = Field(min_length=1)
    content: str | list[_Part] | None = _at("choices", 0, "message", "content")
    ended: str | None = _at("choices", 0, "finish_reason")
    read: int | None = _at("usage", "prompt_tokens")
    wrote: int | None = _at("usage", "completion_tokens")
    total: int | None = _at("usage", "total_tokens")  # Gemini counts its thinking only here.
    system_fingerprint: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or ""


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._key = settings.model_key.get_secret_value() if settings.model_key else ""
        self._session: aiohttp.ClientSession | None = None
        # Sent until the endpoint refuses one. Without `store`, OpenAI may log private text.
        # No limit is set on the reply: endpoints disagree on its name, and on how large it may be.
        self._options: dict[str, object] = {"store": False}
        self._refused_options: set[str] = set()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def complete(self, instructions: str, data: str) -> Completion:
        """Send exactly one request. Raises `CallFailed`."""
        settings = self._settings
        options = {k: v for k, v in self._options.items() if k not in self._refused_options}
        chosen = {"model": settings.model_name, "reasoning_effort": settings.model_reasoning_effort}
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
        request = {k: v for k, v in chosen.items() if v} | options | {"messages": messages}
        response, body = await self._post(request)
        status, error = _error_in(response.status, body)
        if status == 200:
            return self._completion(body)
        said = error if isinstance(error, str) else json.dumps(error)
        named = {name for name in options if re.search(rf"\b{name}\b", said)}
        if named and status in (400, 422):
            self._refused_options |= named
            raise OptionRefused(self._explain(status, error), status)
        raise CallFailed(self._explain(status, error), status, _retry_after(response))

    async def _post(self, request: object) -> tuple[aiohttp.ClientResponse, bytes]:
        base = URL(str(self._settings.model_url))
        path = base.path.rstrip("/").removesuffix("/chat/completions")
        url = base.with_path(f"{path}/chat/completions", keep_query=True)
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        body = bytearray()
        try:
            timeout = self._settings.model_timeout_seconds
            self._session = self._session or open_session(str(url), timeout)
            call = self._session.post(url, json=request, headers=headers, allow_redirects=False)
            async with call as response:
                while len(body) <= MAX_BODY_BYTES and (chunk := await response.content.readany()):
                    body += chunk
        except WrongUse as error:
            raise NotSent(str(error)) from None
        except aiohttp.ClientConnectorCertificateError:
            raise NotSent(
                f"The certificate at {PREFIX}MODEL_URL is not trusted. If your own authority "
                "signed it, set SSL_CERT_FILE to that authority's PEM file."
            ) from None
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError):
            raise NotSent(f"The model did not answer at {PREFIX}MODEL_URL.") from None
        except TimeoutError:
            message = f"The model did not answer within {PREFIX}MODEL_TIMEOUT_SECONDS."
            raise CallFailed(message, TIMED_OUT) from None
        except aiohttp.ClientError:
            raise CallFailed(f"The connection to {PREFIX}MODEL_URL broke off.") from None
        if response.status == 200 and len(body) > MAX_BODY_BYTES:
            raise CallFailed("The model's reply is too long.", 413)
        return response, bytes(body)

    def _completion(self, body: bytes) -> Completion:
        try:
            completion = Completion.model_validate_json(body)
        except ValidationError:
            message = f"What {PREFIX}MODEL_URL answered is not a chat completion."
            raise CallFailed(message, 200) from None
        if completion.ended == "error":
            raise CallFailed("The model's provider failed in the middle of its reply.", 502)
        if completion.system_fingerprint == "fp_ollama":
            self._options |= OLLAMA_SAMPLING
        return completion

    def _explain(self, status: int, error: object) -> str:
        """Say what the endpoint refused, and which setting to check."""
        if status == 401:  # Its own words may repeat a part of the key.
            return f"The model's endpoint answered 401. Check {PREFIX}MODEL_KEY."
        if isinstance(error, dict):
            error = error.get("message") or error.get("detail") or ""
        said = str(error).replace(self._key, "[key]") if self._key else str(error)
        words = "".join(filter(str.isprintable, " ".join(said.split())[:MAX_QUOTED]))
        quoted = f" ({words})" if words else ""
        lacks_name = status in (400, 404, 422) and not self._settings.model_name
        hint = f" It may need {PREFIX}MODEL_NAME." if lacks_name else ""
        return f"The model's endpoint answered {status}{quoted}.{hint}"


def _error_in(status: int, body: bytes) -> tuple[int, object]:
    """Return the status that the endpoint means, and its account of what went wrong."""
    try:
        said = json.loads(body)
    except (ValueError, RecursionError):
        return status, body[: 10 * MAX_QUOTED].decode(errors="replace")
    if isinstance(said, list) and said:  # Gemini puts its error in a list.
        said = said[0]
    if not isinstance(said, dict) or not (error := said.get("error")):
        return status, said
    if status == 200:  # OpenRouter has sent its status by the time that a provider fails.
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) and code >= 400 else 502
    return status, error


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    for header, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            return max(0, float(response.headers[header]) * unit)
    return None
