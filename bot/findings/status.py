"""The status `rulekeeper/review`."""

from typing import Literal

from bot.base.wording import count
from bot.findings.model import STATUS, Record, ReviewedPull
from bot.findings.store import load_record, reviewed_pulls
from bot.forge.models import Repo
from bot.forge.pulls import list_pulls, newest_status, post_status
from bot.services import Services


def verdict(reviewed: ReviewedPull, record: Record | None) -> tuple[bool, str]:
    """Say whether the status fails, and why."""
    current = [f for f in record.findings if f.key and f.is_current] if record else []
    failing = sum(finding.is_open and finding.by == "check" for finding in current)
    advised = sum(finding.is_open and finding.by == "model" for finding in current)
    if reviewed.failure:
        return True, reviewed.failure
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
    redis, forge = services.redis, services.forge
    if (own := await reviewed_pulls(redis, repo.id).get(number)) is None:
        return
    async with services.lock(f"findings-status:{repo.id}:{own.head}"):
        known = await reviewed_pulls(redis, repo.id).all()
        results = {
            n: verdict(each, await load_record(redis, repo.id, n))
            for n, each in known.items()
            if each.head == own.head
        }
        if not results:
            return
        worst = min(results, key=lambda n: (not results[n][0], n))
        fails, text = results[worst]
        posted = await newest_status(forge, repo, own.head, STATUS)
        if posted and posted.status == "failure" and not fails:
            # After a wipe, the failure may be that of a pull request that is yet to be read again.
            async for pull in list_pulls(forge, repo, state="open"):
                if pull.head.sha == own.head and pull.number not in results:
                    return
        if fails and len(results) > 1:
            text += f" (in pull request {worst}, which has this commit)"
        state: Literal["success", "failure"] = "failure" if fails else "success"
        if posted is None or (posted.status, posted.description) != (state, text):
            url = f"{repo.html_url}/pulls/{worst}"
            await post_status(forge, repo, own.head, STATUS, state, text, url)
