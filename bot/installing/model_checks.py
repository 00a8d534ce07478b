"""What `doctor` says about the language model."""

from collections.abc import AsyncIterator, Sequence

from bot.base.settings import PREFIX
from bot.base.wording import count
from bot.evidence.store import with_progress
from bot.installing.checks import Line, Mark
from bot.learning.llm.exam import context_fault, weakness
from bot.model.client import ModelClient
from bot.model.errors import ModelUnavailable
from bot.rulebook.consent import may_read
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services


async def check_model(services: Services, orgs: Sequence[str], only: str) -> AsyncIterator[Line]:
    """Try the model out, and say where it may read."""
    allowed: list[CachedRepo] = []
    for org in orgs:
        rules_repo = await org_rules(services, org)
        repos = await load_repos(services.redis, org)
        named = (cached for cached in repos if only.lower() in ("", cached.repo.name.lower()))
        allowed += [cached for cached in named if may_read(rules_repo, cached.repo)]
    if not services.settings.model_url:
        yield Line(
            "note",
            f"{PREFIX}MODEL_URL is not set, so `model = true` has no effect.",
            "Rulekeeper finds only advice that reviewers repeat in nearly the same words.",
        )
        return
    async for line in _try_out(services, "FAIL" if allowed else "note"):
        yield line
    for cached, progress in await with_progress(services.redis, allowed):
        if progress.stalled:
            text = f"Learning in {cached.repo.full_name} waits. {progress.stalled.reason}"
            yield Line("note", text, "Nothing is lost, and it goes on by itself.")
    where = count(len(allowed), "repository", "repositories")
    yield Line("ok" if allowed else "note", f"`model = true` lets it read {where}.")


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
