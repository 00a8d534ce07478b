"""Looks after imports' pull requests: it deletes spent branches, and keeps private text private."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from bot.access.audience import audience_of
from bot.base.fingerprints import fingerprint
from bot.forge.tree import ForgeTree
from bot.importing.messages import OUTDATED, TITLE
from bot.publish.bot_pull import BotPull
from bot.publish.pull_branch import our_pulls
from bot.queue.due import Stamps
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.rulebook.model import CachedRepo, org_config
from bot.rulebook.store import reached_by
from bot.rulebook.sync import sync_repo
from bot.services import Services

BRANCH_PREFIX = "rulekeeper/import"
VARIANT = "-shared"  # The branches of releases up to 0.2 lack it.
UPKEEP = "import-upkeep"

_checked = Stamps("import")  # Of the audiences with which `.rules` was last checked.
_EARLIER_TITLES = (
    "Import the instructions for coding agents",
    "Import shared instructions and settings for coding agents",
)

wiring.on_own_pull(UPKEEP, BRANCH_PREFIX, TITLE, *_EARLIER_TITLES)


def repo_lock(services: Services, repo_id: int) -> AbstractAsyncContextManager[None]:
    return services.lock(f"importing:{repo_id}")


def _audiences(org_rules: CachedRepo, repos: Iterable[CachedRepo]) -> str:
    audiences = sorted((cached.repo.id, int(audience_of(cached.repo))) for cached in repos)
    return fingerprint(audiences, org_rules.access, org_config(org_rules).share_private)


@wiring.on_synced
async def on_audiences_changed(services: Services, synced: Synced) -> Iterable[Job]:
    rules = synced.org_rules
    if rules is None or not (synced.sweep or synced.full or len(synced.repos) > 1):
        return []
    now = {rules.repo.id: _audiences(rules, synced.repos)}
    due = await _checked.due(services.redis, synced.org, now)
    return [Job(UPKEEP, synced.org, repo_id) for repo_id in due]


@wiring.job(UPKEEP, lane="slow")
async def upkeep(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    if not (cached and cached.layer.commit and cached.repo.takes_pull_requests):
        return
    repos = await reached_by(services.redis, cached)
    tree = ForgeTree(services.forge, cached.repo, cached.layer.commit)
    kept = BotPull(tree, BRANCH_PREFIX, shares=lambda _: org_config(cached).share_private)
    async with repo_lock(services, job.repo_id):
        known = await our_pulls(services.forge, cached.repo, BRANCH_PREFIX)
        current = [pull for pull in known if pull.head.label.startswith(BRANCH_PREFIX + VARIANT)]
        if any(pull.is_open for pull in known) and not any(pull.is_open for pull in current):
            kept = replace(kept, files={}, why_closed=OUTDATED)
        await kept.reconcile(known)
    if cached.layer.scope == "org":
        await _checked.done(services.redis, job.org, {job.repo_id: _audiences(cached, repos)})
