"""What `doctor` says about the language model."""

from collections.abc import Sequence

from pydantic import BaseModel

from bot.base.settings import PREFIX
from bot.evidence.store import with_progress
from bot.installing.report import Line, Mark, Report
from bot.model.batches import line
from bot.model.client import ModelClient, tokens_in
from bot.model.errors import BadReply, ModelUnavailable
from bot.publish.text import listed
from bot.rulebook.consent import may_read
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services

PROBE = """\
The user's message is a long list. Two of its lines name a bird: the first and the last. Answer \
with one JSON object and nothing else: {"birds":["...","..."]}"""


class Birds(BaseModel):
    birds: list[str]


async def check_model(services: Services, orgs: Sequence[str], only: str, report: Report) -> None:
    """Try the model out, and say where it may read."""
    allowed: list[CachedRepo] = []
    for org in orgs:
        rules_repo = await org_rules(services, org)
        repos = await load_repos(services.redis, org)
        named = (cached for cached in repos if only.lower() in ("", cached.repo.name.lower()))
        allowed += [cached for cached in named if may_read(rules_repo, cached.repo)]
    where = listed([cached.repo.full_name for cached in allowed], 20) or "no repository"
    report.ok(f"`model = true` lets a model read {where}.")
    if not services.settings.model_url:
        report.note(
            f"{PREFIX}MODEL_URL is not set, so the bot itself uses no model.",
            "Rulekeeper finds only advice that reviewers repeat in nearly the same words.",
        )
        return
    report.note("The model gets one long prompt, which can take a slow one some minutes.")
    async with ModelClient(services.settings) as model:
        report.add(await try_out(model, "FAIL" if allowed else "note"))
    for cached, progress in await with_progress(services.redis, allowed):
        if progress.stalled:
            text = f"Learning in {cached.repo.full_name} waits. {progress.stalled.reason}"
            report.note(text, "Nothing is lost, and it goes on by itself.")


async def try_out(model: ModelClient, fault: Mark) -> Line:
    """Send a prompt of full size, which some servers cut without a word.

    It holds no user's text, and is outside the budget.
    """
    name, filler = f"The model {model.name}".strip(), "Nothing to report on this line."
    lines = (model.prompt_limit() - 2 * tokens_in(PROBE)) // tokens_in(line(1000, filler))
    texts = ["The heron is here.", *[filler] * lines, "The magpie is here."]
    try:
        reply = await model.ask(PROBE, "\n".join(line(*item) for item in enumerate(texts)), Birds)
        if not all(bird in str(reply.birds).lower() for bird in ("heron", "magpie")):
            raise BadReply("It missed the start or the end of a long prompt.")
    except ModelUnavailable as failure:
        return Line(fault, str(failure))
    except BadReply as bad:
        advice = (
            f"Give the server a larger context, lower {PREFIX}MODEL_CONTEXT_TOKENS, or choose "
            "another model."
        )
        return Line(fault, f"{name} failed the test. {bad}", advice)
    return Line("ok", f"{name} passed the test, and its context is large enough.")
