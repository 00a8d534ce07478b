"""What `doctor` says about the language model."""

from collections.abc import AsyncIterator, Sequence
from math import ceil

from bot.base.settings import PREFIX
from bot.base.wording import count
from bot.evidence.store import count_unread, with_progress
from bot.installing.checks import Line, Mark
from bot.learning.llm.exam import context_fault, weakness
from bot.model.budget import daily_share
from bot.model.client import ModelClient
from bot.model.errors import ModelUnavailable
from bot.rulebook.consent import may_read
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services

TOKENS_A_REMARK = 150  # A little above what real histories take; see docs/figures.md.
WITHOUT_A_MODEL = (
    "Without a model, Rulekeeper finds only advice that reviewers repeat in nearly the same words."
)


async def check_model(services: Services, orgs: Sequence[str], only: str) -> AsyncIterator[Line]:
    """Try the model out, and say for each organisation what it has yet to read."""
    choices = {org: await _choices(services, org, only) for org in orgs}
    is_wanted = any(allowed for allowed, _ in choices.values())
    if not services.settings.model_url:
        if not is_wanted:
            yield Line("note", WITHOUT_A_MODEL, f"To set one up, start with {PREFIX}MODEL_URL.")
        else:
            text = f"rulekeeper.toml has `model = true`, but {PREFIX}MODEL_URL is not set."
            yield Line("note", text, WITHOUT_A_MODEL)
        return
    async for line in _try_out(services, "FAIL" if is_wanted else "note"):
        yield line
    for org, (allowed, others) in choices.items():
        for cached, progress in await with_progress(services.redis, allowed):
            if progress.stalled:
                text = f"Learning in {cached.repo.full_name} waits. {progress.stalled.reason}"
                yield Line("note", text, "Nothing is lost, and it goes on by itself.")
        if allowed:
            text = f"The model learns rules in {_some_of(allowed, org)}"
            yield Line("ok", f"{text}, and has yet to read {await _cost(services, allowed)}.")
        if others:
            cost = await _cost(services, others)
            advice = f"With `model = true` in rulekeeper.toml, it would be sent {cost}."
            yield Line("note", f"The model reads no reviews of {_some_of(others, org)}.", advice)


async def _try_out(services: Services, fault: Mark) -> AsyncIterator[Line]:
    """Report a weakness as `fault`. The test holds no user's text, and is outside the budget."""
    async with ModelClient(services.settings) as model:
        name = f"The model {model.name}".strip()
        yield Line("note", f"{name} gets a short test, which can take a slow one some minutes.")
        try:
            weak = await weakness(model)
            cut = await context_fault(model, passed=weak is None)
        except ModelUnavailable as failure:
            yield Line(fault, str(failure))
            return
    if weak:
        advice = "Choose another model. Until then, do not set `model = true`."
        yield Line(fault, f"{name} failed the test. {weak}", advice)
    if cut:
        wanted = f"{services.settings.model_context_tokens:,} tokens"
        advice = f"Give the server a context of {wanted}, or lower {PREFIX}MODEL_CONTEXT_TOKENS."
        yield Line(fault, f"{name} cannot take a prompt of full size. {cut}", advice)
    if not weak and not cut:
        yield Line("ok", f"{name} passed the test, and its context is large enough.")


async def _choices(
    services: Services, org: str, only: str
) -> tuple[list[CachedRepo], list[CachedRepo]]:
    """List the repositories that a model may read, and the others."""
    rules_repo = await org_rules(services, org)
    allowed: list[CachedRepo] = []
    others: list[CachedRepo] = []
    for cached in await load_repos(services.redis, org):
        if cached.layer.scope == "repo" and only.lower() in ("", cached.repo.name.lower()):
            (allowed if may_read(rules_repo, cached.repo) else others).append(cached)
    return allowed, others


def _some_of(repos: Sequence[CachedRepo], org: str) -> str:
    return f"{count(len(repos), 'repository', 'repositories')} of {org}"


async def _cost(services: Services, repos: Sequence[CachedRepo]) -> str:
    remarks = await count_unread(services.redis, [cached.repo.id for cached in repos])
    tokens = remarks * TOKENS_A_REMARK
    a_day = daily_share("learning", services.settings.model_tokens_per_day)
    cost = f"{count(remarks, 'remark')}: about {tokens:,} tokens"
    return f"{cost}, or {ceil(tokens / a_day)} days' budget" if tokens > a_day > 0 else cost
