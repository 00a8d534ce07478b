"""When the answers to findings are read and their comment is written."""

import time
from collections.abc import Iterable, Sequence

from redis.asyncio import Redis

from bot.findings.commands import mentions_finding
from bot.findings.reconcile import reconcile
from bot.findings.store import pulls_changed_since, quoting
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.services import Services

FINDINGS = "findings"

RECHECKED_SECONDS = 7 * 86_400


def findings_job(org: str, repo_id: int, pull: int) -> Job:
    return Job(FINDINGS, org, repo_id, pull)


@wiring.on_delivery("issue_comment")
def on_comment(delivery: Delivery) -> Iterable[Job]:
    if not (delivery.is_pull and delivery.comment):
        return
    # An edit may have taken an answer out, so only a new comment can be judged by its text.
    if delivery.action != "created" or mentions_finding(delivery.comment.body):
        yield findings_job(delivery.org, delivery.repository.id, delivery.number)


@wiring.on_pull_activity
def on_pull_activity(org: str, pull: Issue) -> Iterable[Job]:
    yield findings_job(org, pull.repository.id, pull.number)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    due = await overexposed(services.redis, synced.org_rules, synced.repos)
    if synced.full:
        due |= await recently_changed(services.redis, synced.repos)
    return [findings_job(synced.org, repo_id, pull) for repo_id, pull in sorted(due)]


@wiring.job(FINDINGS)
async def findings(services: Services, job: Job, follow_up: FollowUp) -> None:
    async def mine() -> None:
        await follow_up(wiring.jobs_after(News.FINDING_DECIDED, job))

    await reconcile(services, job.repo_id, job.number, mine)


async def overexposed(
    redis: Redis, org_rules: CachedRepo | None, repos: Sequence[CachedRepo]
) -> set[tuple[int, int]]:
    """The repository and number of each comment that names rules which it no longer may."""
    writable = {c.repo.id: c.repo for c in repos if c.repo.takes_pull_requests}
    rulebook = Rulebook(org_rules)
    return {
        (repo_id, pull)
        for repo_id, pulls in (await quoting.of_each(redis, list(writable))).items()
        for pull, source_id in pulls.items()
        if org_rules is None
        or source_id != org_rules.repo.id
        or not rulebook.may_quote(writable[repo_id])
    }


async def recently_changed(redis: Redis, repos: Sequence[CachedRepo]) -> set[tuple[int, int]]:
    """For the full sweep, which by itself finds only open pull requests."""
    ids = [cached.repo.id for cached in repos]
    pulls = await pulls_changed_since(redis, ids, time.time() - RECHECKED_SECONDS)
    return {(repo_id, pull) for repo_id, numbers in pulls.items() for pull in numbers}
