"""Merges pull requests that are as the bot made them: by `rollout --merge`, or by `automerge`."""

import asyncio
from typing import NamedTuple

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import block_states
from bot.base.logs import log
from bot.forge.client import Forge, ForgeError, ForgeUnavailable
from bot.forge.models import Repo
from bot.forge.pulls import (
    STATUS_CONTEXT,
    Pull,
    find_pull,
    merge_pull,
    newest_status,
    newest_statuses,
)
from bot.forge.repos import find_branch
from bot.forge.reviews import submitted_reviews
from bot.publish.pull_branch import SETTLING_PAUSES, PullBranch
from bot.rollout.blocks import repo_lock
from bot.rollout.messages import forge_refused
from bot.rollout.situation import read_situation
from bot.rulebook.store import load_repo
from bot.rulebook.sync import org_rules, sync_repo
from bot.services import Services
from bot.store.events import record_event


class Attempt(NamedTuple):
    pull: Pull
    why_not: str = ""  # Empty once it is merged.
    is_failure: bool = False


async def merge_if_untouched(
    services: Services,
    policy: Policy,
    repo_id: int,
    person: Forge | None = None,
    green_head: str = "",
) -> Attempt | None:
    """Merge as the person, or else as the bot. None when it has no open pull request there."""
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
        if not found.plan.files or not await branch.holds(found.plan.files):
            return Attempt(pull, "it is out of date; is the bot running?", is_failure=True)
        if found.needs_review:
            return Attempt(pull, "it may undo somebody's edit, so it needs a review")
        reviews = await submitted_reviews(services.forge, found.repo, pull.number)
        if any(each.state == "REQUEST_CHANGES" and not each.dismissed for each in reviews):
            return Attempt(pull, "a reviewer has asked for changes")
        if person is None and not (found.may_automerge and branch.head.sha == green_head):
            return Attempt(pull, "it waits for a person or for its statuses")
        try:
            await _merge(person or services.forge, found.repo, pull, branch.head.sha)
        except ForgeError as error:
            now = await find_pull(services.forge, found.repo, pull.number)
            if now and now.merged:  # The answer was lost, or only deleting the branch failed.
                return Attempt(pull)
            if error.status == 401 or (isinstance(error, ForgeUnavailable) and not error.status):
                raise
            return Attempt(pull, _explain(error), is_failure=True)
        return Attempt(pull)


async def automerge(services: Services, org: str, repo_id: int) -> bool:
    """Merge the rollout's pull request if the settings and its statuses allow it."""
    forge = services.forge
    state = await block_states(services.redis, org).get(repo_id)
    cached = await load_repo(services.redis, repo_id)
    if not (cached and state and state.pull and state.awaits_automerge):
        return False
    pull = await find_pull(forge, cached.repo, state.pull)
    head = await find_branch(forge, cached.repo, pull.head.label) if pull and pull.is_open else None
    if head is None:
        return False
    # The bot's own status follows a push within moments. Slower ones are left to the next sweep.
    for pause in SETTLING_PAUSES:
        if await newest_status(forge, cached.repo, head.sha, STATUS_CONTEXT):
            break
        await asyncio.sleep(pause)
    found = {s.context: s.status async for s in newest_statuses(forge, cached.repo, head.sha)}
    if STATUS_CONTEXT not in found or not set(found.values()) <= {"success", "skipped"}:
        return False
    if source := await org_rules(services, org):  # `automerge` may just have been turned off.
        source = await sync_repo(services, source.repo.id)
    attempt = await merge_if_untouched(services, Policy(source), repo_id, green_head=head.sha)
    if attempt and attempt.why_not:
        log.info("pull request not merged", pull=attempt.pull.number, reason=attempt.why_not)
    elif attempt:
        await record_event(services.redis, repo_id, "agents-md merged", pull=attempt.pull.number)
    return attempt is not None and not attempt.why_not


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
