"""The commit status. It belongs to the commit, so pull requests that share one get the worst."""

from typing import Literal

from bot.forge.models import Repo
from bot.forge.pulls import STATUS_CONTEXT, list_pulls, newest_status, post_status
from bot.review.records import Checked, checked_pulls, remember
from bot.services import Services


async def settle_status(services: Services, repo: Repo, number: int, checked: Checked) -> set[int]:
    """Record the result and post what follows. Returns other pull requests that need a check."""
    forge, head = services.forge, checked.head
    async with services.lock(f"review-status:{repo.id}:{head}"):
        await remember(services.redis, repo.id, number, checked)
        known = await checked_pulls(services.redis, repo.id)
        sharing = {n: each for n, each in known.items() if each.head == head} | {number: checked}
        posted = await newest_status(forge, repo, head, STATUS_CONTEXT)
        failing = any(each.fails for each in sharing.values())
        if not checked.fails and (failing or (posted and posted.status == "failure")):
            # The records may be wiped or out of date, so the forge says who else has this head.
            pulls = list_pulls(forge, repo, state="open")
            others = {pull.number async for pull in pulls if pull.head.sha == head}
            for gone in sharing.keys() - others - {number}:
                del sharing[gone]
            if unchecked := others - sharing.keys():
                return unchecked
        culprit, worst = min(
            sharing.items(),
            key=lambda each: (not each[1].fails, not each[1].has_rule_files, each[0]),
        )
        text = worst.description
        if worst.fails and len(sharing) > 1:
            text += f" in pull request {culprit}, which has this commit"
        state: Literal["success", "failure"] = "failure" if worst.fails else "success"
        if posted is None or (posted.status, posted.description) != (state, text):
            await post_status(forge, repo, head, STATUS_CONTEXT, state, text, worst.url)
    return set()
