"""Asks a language model, within a budget, and tells a faulty prompt from a faulty endpoint.

A reply is a stranger's text: it is handed on only as a validated object.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Self

from bot.base.metrics import MODEL_CALLS, MODEL_TOKENS
from bot.base.settings import PREFIX, ModelSettings
from bot.model.budget import DailyBudget
from bot.model.endpoint import TIMED_OUT, CallFailed, Completion, Endpoint, NotSent, OptionRefused
from bot.model.errors import BadReply, ModelFailure, ModelUnavailable, TooLarge
from bot.model.replies import Reply, SameAsExample, final_answer, without_example_numbers

RETRIES = 2
FIRST_RETRY_WAIT, LONGEST_RETRY_WAIT = 0.5, 120  # Seconds.
USUAL_PROMPT, SMALLEST_PROMPT = 6000, 2250  # Tokens.
PROMPT_SHARE = 0.75  # Of the context. The rest is for the reply.
SLOW_FOR = 7 * 86_400  # Seconds for which prompts stay smaller after one took too long.
# No tokenizer gets so many characters into a token, on a prompt long enough to have been cut.
MAX_TOKEN_LENGTH, SHORTEST_CUT_PROMPT = 6.5, 1024

TOO_SLOW = (TIMED_OUT, 504, 524)  # The last two are a proxy's.
# These mean a long or flagged prompt, and just as well a wrong key or an empty account.
AMBIGUOUS = (400, 403, 413, 422, 500, *TOO_SLOW)
PROBE = "Answer with the word OK.", "Are you there?"

_CHECK_CONTEXT = f"Give the server a larger context, or lower {PREFIX}MODEL_CONTEXT_TOKENS."


def tokens_in(text: str) -> int:
    """Estimate on the high side, without a tokenizer: code and Chinese take three bytes a token."""
    return len(text.encode(errors="replace")) // 3 + 1


class Lane:
    """Connections, slots, and what their calls have shown. Lanes never wait for each other."""

    def __init__(self, settings: ModelSettings) -> None:
        self.endpoint = Endpoint(settings)
        self.slots = asyncio.Semaphore(settings.model_concurrency)
        self.outage = ""  # Why the last call failed.
        self.slow_prompt = 0  # The tokens of the last prompt that took too long.
        self.slow_until = 0.0


class ModelClient:
    """In the bot, get one from `bot.rulebook.consent.model_for`."""

    def __init__(
        self,
        settings: ModelSettings,
        budget: DailyBudget | None = None,
        lane: Lane | None = None,
        is_allowed: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        self.name = settings.model_name or ""
        self.at_once = settings.model_concurrency
        self.calls = self.tokens = 0  # Of all that was sent, answered or not.
        self._context = settings.model_context_tokens
        self._budget, self._lane, self._is_allowed = budget, lane or Lane(settings), is_allowed

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._lane.endpoint.close()

    def prompt_limit(self, wanted: int = USUAL_PROMPT) -> int:
        """Return the tokens that a prompt may have: those wanted, if the model can take them."""
        limit, lane = min(wanted, int(PROMPT_SHARE * self._context)), self._lane
        if time.monotonic() < lane.slow_until:
            return min(limit, max(SMALLEST_PROMPT, lane.slow_prompt // 2))
        return limit

    async def ask(self, instructions: str, data: str, shape: type[Reply]) -> Reply:
        """Return the JSON object in the model's answer, or raise a `ModelFailure`.

        In an example in the instructions, write "..." for any text.
        """
        try:
            return await self._ask(instructions, data, shape)
        except SameAsExample:
            return await self._ask(without_example_numbers(instructions), data, shape)

    async def _ask(self, instructions: str, data: str, shape: type[Reply]) -> Reply:
        async with self._lane.slots:
            try:
                completion = await self._complete(instructions, data)
                _require_whole(completion, instructions + data)
                reply = final_answer(completion.text, instructions, shape)
            except ModelFailure as failure:
                MODEL_CALLS.labels("bad" if isinstance(failure, BadReply) else "failed").inc()
                raise
        MODEL_CALLS.labels("answered").inc()
        return reply

    async def _complete(self, instructions: str, data: str) -> Completion:
        lane = self._lane
        # Whole prompts would spend the day's budget on finding that an outage still lasts.
        if (outage := lane.outage) and await self._probe() == outage:
            raise ModelUnavailable(outage)
        lane.outage = ""
        try:
            return await self._send_with_retries(instructions, data, RETRIES)
        except CallFailed as failure:
            outage = str(failure)
            if failure.status in AMBIGUOUS:
                outage = await self._probe(even_if_spent=True)
            if outage:
                lane.outage = outage
                raise ModelUnavailable(outage) from None
            if failure.status not in TOO_SLOW:
                raise BadReply(str(failure)) from None
            lane.slow_prompt = tokens_in(instructions + data)
            lane.slow_until = time.monotonic() + SLOW_FOR
            raise TooLarge(str(failure)) from None

    async def _probe(self, even_if_spent: bool = False) -> str:
        """Say why even a tiny, harmless prompt fails. Empty if it passes."""
        try:
            await self._send_with_retries(*PROBE, 0, even_if_spent)
        except CallFailed as failure:
            return f"{failure} Check {PREFIX}MODEL_KEY." if failure.status == 403 else str(failure)
        return ""

    async def _send_with_retries(
        self, instructions: str, data: str, retries: int, even_if_spent: bool = False
    ) -> Completion:
        tried = 0
        while True:
            try:
                return await self._send(instructions, data, even_if_spent)
            except OptionRefused:
                continue
            except CallFailed as failure:
                status, wait = failure.status, failure.retry_after
                wait = FIRST_RETRY_WAIT * 2**tried if wait is None else wait
                may_pass = status in (0, 409, 429) or (status >= 500 and status not in TOO_SLOW)
                if not may_pass or tried == retries or wait > LONGEST_RETRY_WAIT:
                    raise
                tried += 1
                await asyncio.sleep(wait)

    async def _send(self, instructions: str, data: str, even_if_spent: bool) -> Completion:
        """Send one request, and count it. A request that fails counts with its prompt."""
        if self._is_allowed and not await self._is_allowed():
            raise ModelUnavailable("The model was switched off in rulekeeper.toml.")
        estimate, budget = tokens_in(instructions + data), self._budget
        read, wrote = estimate, 0
        day = await budget.charge(estimate, even_if_spent) if budget else None
        try:
            completion = await self._lane.endpoint.complete(instructions, data)
            read = max(0, completion.read or 0) or read
            wrote = max(completion.wrote or tokens_in(completion.text), 0)
            wrote = max(wrote, (completion.total or 0) - read)
            return completion
        except NotSent:
            read = 0
            raise
        finally:
            MODEL_TOKENS.labels("prompt").inc(read)
            MODEL_TOKENS.labels("reply").inc(wrote)
            self.calls, self.tokens = self.calls + bool(read), self.tokens + read + wrote
            if budget and day and read + wrote != estimate:
                await budget.correct(day, read + wrote - estimate)


def _require_whole(completion: Completion, prompt: str) -> None:
    if completion.ended in ("length", "model_length"):
        raise TooLarge(f"The model's reply was cut off. {_CHECK_CONTEXT}")
    if completion.ended in ("content_filter", "refusal"):
        raise BadReply("The endpoint's content filter withheld the model's reply.")
    # Ollama drops the start of a prompt that exceeds its context, and says so only by this count.
    if SHORTEST_CUT_PROMPT <= (completion.read or 0) < len(prompt) / MAX_TOKEN_LENGTH:
        raise TooLarge(f"The model read only a part of the prompt. {_CHECK_CONTEXT}")
