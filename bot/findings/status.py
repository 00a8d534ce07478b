"""The status `rulekeeper/review`."""

from bot.base.wording import count
from bot.findings.model import STATUS, Record, ReviewedPull
from bot.findings.store import load_record, reviewed_pulls
from bot.forge.models import Repo
from bot.publish.statuses import post_worst
from bot.services import Services


def verdict(reviewed: ReviewedPull, record: Record | None) -> tuple[bool, str]:
    """Say whether the status fails, and why."""
    current = [f for f in record.findings if f.key and f.is_current] if record else []
    failing = sum(finding.is_open and finding.by == "check" for finding in current)
    advised = sum(finding.is_open and finding.by == "model" for finding in current)
    if reviewed.failure:
        return True, reviewed.failure
    if reviewed.has_findings and record is None:
        return True, "The bot has lost its findings. To check again, comment /rulekeeper review"
    if failing:
        said = [f"{count(failing, 'finding')} to fix or answer: see Rulekeeper's comment."]
    elif any(finding.by == "check" for finding in current):
        said = ["The checks' findings are waived or rejected."]
    else:
        said = ["The checks found nothing." if reviewed.has_checks else "No checks to run."]
    if advised:
        said.append(f"A model has {count(advised, 'suggestion')}.")
    return bool(failing), " ".join(filter(None, [*said, reviewed.note, reviewed.model_note]))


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
