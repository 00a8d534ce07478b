"""`rulekeeper rollout --merge`: a person merges the pull requests that are as the bot made them."""

import asyncio
from typing import NamedTuple

from bot.agentfiles.policy import Policy
from bot.forge.client import Forge, ForgeError, ForgeUnavailable
from bot.forge.models import Repo
from bot.forge.pulls import Pull, find_pull, merge_pull
from bot.publish.pull_branch import SETTLING_PAUSES, PullBranch
from bot.rollout.blocks import repo_lock
from bot.rollout.messages import forge_refused
from bot.rollout.situation import read_situation
from bot.rulebook.sync import sync_repo
from bot.services import Services


class Attempt(NamedTuple):
    pull: Pull
    why_not: str = ""  # Empty once it is merged.
    is_failure: bool = False


async def merge_if_untouched(
    services: Services, person: Forge, policy: Policy, repo_id: int
) -> Attempt | None:
    """None when the bot has no open pull request there. The bot reads; only the person writes."""
    async with repo_lock(services, repo_id):
        cached = await sync_repo(services, repo_id)
        found = await read_situation(services, cached, policy) if cached else None
        if found is None or not found.open_pulls:
            return None
        pull = found.open_pulls[0]
        branch = await PullBranch.read(found.base, pull)
        if not branch.is_ours or pull.base.ref != found.repo.default_branch:
            return Attempt(pull, "a person has changed it, so it needs a review")
        if found.is_held:
            return Attempt(pull, "a rule file is invalid; see `rulekeeper doctor`", is_failure=True)
        if not found.files or not await branch.holds(found.files):
            return Attempt(pull, "it is out of date; is the bot running?", is_failure=True)
        try:
            await _merge(person, found.repo, pull, branch.head.sha)
        except ForgeError as error:
            now = await find_pull(services.forge, found.repo, pull.number)
            if now and now.merged:  # The answer was lost, or only deleting the branch failed.
                return Attempt(pull)
            if error.status == 401 or (isinstance(error, ForgeUnavailable) and not error.status):
                raise
            return Attempt(pull, _explain(error), is_failure=True)
        return Attempt(pull)


async def _merge(person: Forge, repo: Repo, pull: Pull, head: str) -> None:
    for pause in SETTLING_PAUSES:
        try:
            return await merge_pull(person, repo, pull.number, head)
        except ForgeError as error:
            if "try again later" not in str(error):
                raise
        await asyncio.sleep(pause)
    return await merge_pull(person, repo, pull.number, head)


def _explain(error: ForgeError) -> str:
    if error.status == 404:
        return "your token cannot see this repository"
    return forge_refused(error)
