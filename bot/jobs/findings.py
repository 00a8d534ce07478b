"""When the answers to findings are read and their comment is written."""

from collections.abc import Iterable

from bot.findings.commands import mentions_finding
from bot.findings.due import overexposed, recently_changed
from bot.findings.reconcile import reconcile
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.jobs.learning import mine_job
from bot.jobs.wiring import FollowUp, Job, Synced, wiring
from bot.services import Services

FINDINGS = "findings"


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
        await follow_up([mine_job(job.org, job.repo_id)])

    await reconcile(services, job.repo_id, job.number, mine)
