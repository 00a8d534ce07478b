"""The status `rulekeeper/review`."""

from bot.base.wording import count
from bot.findings.model import STATUS, Record, ReviewedPull
from bot.findings.store import load_record, reviewed_pulls
from bot.forge.models import Repo
from bot.publish.statuses import post_worst
from bot.services import Services


def verdict(reviewed: ReviewedPull, record: Record | None) -> tuple[bool, str]:
    """Say whether the status fails, and why."""
    checks = reviewed.checks
    if checks.failure:
        return True, checks.failure
    if checks.has_findings and record is None:
        return True, "The bot has lost its findings. To check again, comment /rulekeeper review"
    record = record or Record()
    if failing := record.open_by("check"):
        said = [f"{count(len(failing), 'finding')} to fix or answer: see Rulekeeper's comment."]
    elif checks.has_findings:
        said = ["The checks' findings are waived or rejected."]
    else:
        said = ["The checks found nothing." if checks.has_checks else "No checks to run."]
    if advised := record.open_by("model"):
        said.append(f"A model has {count(len(advised), 'suggestion')}.")
    return bool(failing), " ".join(filter(None, [*said, checks.note, reviewed.model.note]))


async def settle_status(services: Services, repo: Repo, number: int) -> None:
    """Post the worst result of the pull requests that share this one's head."""
    redis = services.redis
    if (own := await reviewed_pulls(redis, repo.id).get(number)) is None:
        return
    async with services.lock(f"findings-status:{repo.id}:{own.head}"):
        known = await reviewed_pulls(redis, repo.id).all()
        results = {
            n: verdict(each, await load_record(redis, repo.id, n))
            for n, each in sorted(known.items())
            if each.head == own.head
        }
        if number in results:  # The sweep checks any others that have this head.
            await post_worst(services.forge, repo, own.head, STATUS, number, results)
