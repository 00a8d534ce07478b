"""When the answers to findings are read and their comment is written."""

import time
from collections.abc import Iterable
from functools import partial

from bot.base.fingerprints import fingerprint
from bot.findings.reconcile import PullFindings
from bot.findings.status import settle_status
from bot.findings.store import changed_since, load_record, quoting, reviewed_pulls
from bot.forge.deliveries import REVIEW_EVENTS, Delivery
from bot.forge.repos import repo_by_id
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import confirmed
from bot.rulebook.withheld import known_obstacles
from bot.services import Services
from bot.store import keys

FINDINGS = "findings"

RECHECKED_SECONDS = 7 * 86_400
_SETTLED = "findings_audiences"  # In the organisation's hash.


def findings_job(org: str, repo_id: int, pull: int) -> Job:
    return Job(FINDINGS, org, repo_id, pull)


wiring.on_delivery(FINDINGS, "issue_comment", when=Delivery.may_change_a_command)
wiring.on_delivery(FINDINGS, *REVIEW_EVENTS)
wiring.on_pull_activity(FINDINGS)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    due = await overexposed(services, synced)
    if synced.full:  # By itself, that sweep finds only open pull requests.
        ids = [cached.repo.id for cached in synced.repos]
        due |= await changed_since(services.redis, ids, time.time() - RECHECKED_SECONDS)
    return [findings_job(synced.org, repo_id, pull) for repo_id, pull in sorted(due)]


@wiring.job(FINDINGS, per="pull")
async def findings(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, repo_id, pull = services.redis, job.repo_id, job.number
    record = await load_record(redis, repo_id, pull)
    reviewed = await reviewed_pulls(redis, repo_id).get(pull)
    if record is None:
        # Also after a wipe, when the old comment is all that is left and so stays as it is.
        await quoting(redis, repo_id).forget(pull)
    repo = await repo_by_id(services.forge, repo_id) if record or reviewed else None
    if not (repo and services.settings.serves(repo.org) and repo.takes_pull_requests):
        return
    # New line comments wait for the model's, so that all come in one review.
    head = reviewed.head if reviewed and reviewed.model.state != "due" else ""
    try:
        if record:
            learn = partial(follow_up, wiring.jobs_after(News.FINDING_DECIDED, job))
            await PullFindings(services, repo, pull).reconcile(record, head, learn)
    finally:  # A comment that cannot be written must not keep the status from failing.
        await settle_status(services, repo, pull)


async def overexposed(services: Services, synced: Synced) -> set[tuple[int, int]]:
    """The repository and number of each comment that names rules which it no longer may."""
    redis, rulebook = services.redis, Rulebook(synced.org_rules)
    writable = {c.repo.id: c.repo for c in synced.repos if c.repo.takes_pull_requests}
    rules_id = synced.org_rules.repo.id if synced.org_rules else 0
    barred = {each.repo.id for each in await known_obstacles(redis, rulebook, [*writable.values()])}
    # A sweep that finds the same audiences as the last one need not look at any repository.
    audiences = fingerprint(rules_id, rulebook.access_stamp, sorted(barred), sorted(writable))
    is_idle = synced.sweep and not synced.full
    if is_idle and await redis.hget(keys.org(synced.org), _SETTLED) == audiences:
        return set()
    quoted = await quoting.of_each(redis, [*writable])
    if quoted and (synced.full or synced.sweep):
        rulebook = await confirmed(services, rulebook, *(writable[id_] for id_ in quoted))
        barred = {id_ for id_ in quoted if not rulebook.may_quote(writable[id_])}
    due = {
        (repo_id, pull)
        for repo_id, pulls in quoted.items()
        for pull, source_id in pulls.items()
        if source_id != rules_id or repo_id in barred
    }
    if synced.sweep and not due:
        await redis.hset(keys.org(synced.org), _SETTLED, audiences)
    return due
