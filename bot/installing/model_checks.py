"""What `doctor` says about the language model."""

from collections.abc import AsyncIterator, Sequence
from math import ceil

from bot.base.settings import PREFIX
from bot.base.wording import count
from bot.evidence.store import count_unread, with_progress
from bot.installing.checks import Line, Mark
from bot.learning.llm.exam import context_fault, weakness
from bot.model.client import ModelClient, ModelUnavailable
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services

TOKENS_A_REMARK = 150  # A little above what real histories take; see docs/figures.md.


async def check_model(services: Services, orgs: Sequence[str], only: str) -> AsyncIterator[Line]:
    """Examine the model, and say for each organisation what it has yet to read."""
    switches = {org: await _switches(services, org, only) for org in orgs}
    leads = any(switch for repos in switches.values() for _, switch in repos)
    if services.model is None:
        if leads:
            text = f"rulekeeper.toml has `model = true`, but {PREFIX}MODEL_URL is not set."
            yield Line("note", text, "Until it is, rules are learned by comparing words.")
        return
    async for line in _examine(services, "FAIL" if leads else "note"):
        yield line
    for org, repos in switches.items():
        led = [cached for cached, switch in repos if switch]
        for cached, progress in await with_progress(services.redis, led):
            if progress.stalled:
                text = f"Learning in {cached.repo.full_name} waits. {progress.stalled.reason}"
                yield Line("note", text, "Nothing is lost, and it goes on by itself.")
        if led:
            cost = await _cost(services, led)
            text = f"The model leads in {count(len(led), 'repository', 'repositories')} of {org}"
            yield Line("ok", f"{text}, and has yet to read {cost}.")
        if undecided := [cached for cached, switch in repos if switch is None]:
            where = f"{count(len(undecided), 'repository', 'repositories')} of {org}"
            cost = await _cost(services, undecided)
            advice = f"With `model = true` in rulekeeper.toml it would lead, and be sent {cost}."
            yield Line("note", f"The model only words proposals in {where}.", advice)


async def _examine(services: Services, fault: Mark) -> AsyncIterator[Line]:
    """Report a weakness as `fault`. The exam is paid for outside the daily budget."""
    async with ModelClient(services.settings) as model:
        name = f"The model {model.name}".strip()
        yield Line("note", f"{name} sits a short exam, which a slow one takes minutes for.")
        try:
            weak = await weakness(model)
            cut = await context_fault(model, passed=weak is None)
        except ModelUnavailable as failure:
            yield Line(fault, str(failure))
            return
    if weak:
        advice = "Choose a larger model. Until then, do not set `model = true`."
        yield Line(fault, f"{name} is too weak to lead the learning. {weak}", advice)
    if cut:
        wanted = f"{services.settings.model_context_tokens:,} tokens"
        advice = f"Give the server a context of {wanted}, or lower {PREFIX}MODEL_CONTEXT_TOKENS."
        yield Line(fault, f"The model's context is too small. {cut}", advice)
    if not weak and not cut:
        yield Line("ok", f"{name} passed the exam, and its context is large enough.")


async def _switches(
    services: Services, org: str, only: str
) -> list[tuple[CachedRepo, bool | None]]:
    rules_repo = await org_rules(services, org)
    return [
        (cached, repo_config(rules_repo, cached.repo).model)
        for cached in await load_repos(services.redis, org)
        if cached.layer.scope == "repo" and only.lower() in ("", cached.repo.name.lower())
    ]


async def _cost(services: Services, repos: Sequence[CachedRepo]) -> str:
    remarks = await count_unread(services.redis, [cached.repo.id for cached in repos])
    tokens, a_day = remarks * TOKENS_A_REMARK, services.settings.model_tokens_per_day
    cost = f"{count(remarks, 'remark')}: about {tokens:,} tokens"
    return f"{cost}, or {ceil(tokens / a_day)} days' budget" if tokens > a_day > 0 else cost
