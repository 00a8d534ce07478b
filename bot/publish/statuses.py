"""A pull request's commit status. It is the commit's, and other pull requests may have that too."""

from collections.abc import Mapping

from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.pulls import Pull, list_pulls, newest_status, post_status, pull_details
from bot.services import Services


async def pull_to_check(services: Services, repo: Repo, number: int) -> Pull | None:
    pull = await pull_details(services.forge, repo, number)
    if not (pull and pull.is_open and pull.base.sha and pull.head.sha):
        return None
    return pull if services.settings.serves(pull.repo.org) and not pull.repo.archived else None


async def post_worst(
    forge: Forge,
    repo: Repo,
    head: str,
    context: str,
    number: int,
    results: Mapping[int, tuple[bool, str]],
) -> set[int]:
    """Post the first result that fails, or else the first. Call it under a lock for the head.

    `results` say for each known pull request with this head whether it fails, and why. Returns
    those that must be checked before `number` may turn the status green.
    """
    posted = await newest_status(forge, repo, head, context)
    is_failing = any(fails for fails, _ in results.values()) or (
        posted and posted.status == "failure"
    )
    if is_failing and not results[number][0]:
        # The records may be wiped or out of date, so the forge says who else has this head.
        pulls = list_pulls(forge, repo, state="open")
        sharing = {pull.number async for pull in pulls if pull.head.sha == head} | {number}
        if unchecked := sharing - results.keys():
            return unchecked
        results = {n: result for n, result in results.items() if n in sharing}
    worst = max(results, key=lambda n: results[n][0])
    fails, text = results[worst]
    if fails and len(results) > 1:
        text += f" (in pull request {worst}, which has this commit)"
    state = "failure" if fails else "success"
    if posted is None or (posted.status, posted.description) != (state, text):
        await post_status(forge, repo, head, context, fails, text, f"{repo.html_url}/pulls/{worst}")
    return set()
