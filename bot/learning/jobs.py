"""When evidence is collected and mined, and when rules are proposed."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import structlog

from bot.base.errors import Failure
from bot.evidence.store import (
    Progress,
    Stalled,
    load_progress,
    note_progress,
    progress_key,
    with_progress,
)
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.forge.reviews import react
from bot.learning.collecting import Collector
from bot.learning.commands import comment_id_of
from bot.learning.learner import consult, learn
from bot.learning.llm.model_learner import ModelLearner, model_stamp
from bot.learning.organisation import is_pooled, learn_together, propose
from bot.model.errors import BadReply, ModelFailure
from bot.proposals.proposer import why_not_here
from bot.proposals.rule_file import Unwritable
from bot.proposals.store import note_open_proposal
from bot.queue.wiring import FollowUp, Job, News, Synced, job_for, wiring
from bot.rulebook.consent import has_budget
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import cached_repo, sync_repo
from bot.services import Services
from bot.store.events import record_event
from bot.store.records import delete_repo_keys
from bot.weekly.drafts import PROPOSE, propose_job
from bot.weekly.pruning import with_something_to_prune

COLLECT = "collect"  # One pull request.
CATCH_UP = "catch-up"  # All that changed since the last time.
MINE = "mine"
CONSULT = "consult"  # Has the leading model read what is new.
CONSULT_AND_PROPOSE = "consult-and-propose"  # The weekly run, where a model has a part in it.
FORGET = "forget-learned"

BAD_REPLIES_PAUSE = 86_400  # Seconds.

log = structlog.get_logger()


def mine_job(org: str, repo_id: int) -> Job:
    return Job(MINE, org, repo_id)


@wiring.on_delivery("pull_request_comment")
@wiring.on_delivery("pull_request_approved")
@wiring.on_delivery("pull_request_rejected")
@wiring.on_delivery("pull_request", action="closed")
@wiring.on_delivery("pull_request", action="edited")  # Perhaps its base.
@wiring.on_delivery("pull_request", action="deleted")
def on_reviewed_or_changed(delivery: Delivery) -> Iterable[Job]:
    yield job_for(COLLECT, delivery, delivery.number)


@wiring.on_delivery("issue_comment")
def on_comment(delivery: Delivery) -> Iterable[Job]:
    body = delivery.comment.body.lower() if delivery.comment else ""
    if not delivery.is_pull or body.startswith("<!-- rulekeeper:"):
        return
    # A line comment comes this way only once it is edited or deleted.
    if delivery.action != "created" or "/rulekeeper" in body:
        yield job_for(COLLECT, delivery, delivery.number)


@wiring.on_delivery("push")
def on_push_to_another_branch(delivery: Delivery) -> Iterable[Job]:
    # For the default branch, its sync comes first.
    default = f"refs/heads/{delivery.repository.default_branch}"
    if delivery.ref.startswith("refs/heads/") and delivery.ref != default:
        yield job_for(MINE, delivery)


@wiring.on_delivery("repository", action="deleted")
def on_deleted(delivery: Delivery) -> Iterable[Job]:
    yield job_for(FORGET, delivery)


@wiring.on_pull_activity
def on_pull_activity(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(CATCH_UP, org, pull.repository.id)


@wiring.on_news(News.FINDING_DECIDED)
def on_finding_decided(org: str, repo_id: int) -> Iterable[Job]:
    yield mine_job(org, repo_id)


@wiring.on_synced
async def what_is_due(services: Services, synced: Synced) -> Iterable[Job]:
    now, jobs = datetime.now(UTC), []
    may_resume = synced.sweep and (
        not services.settings.model_url or await has_budget(services, "learning")
    )
    for cached, progress in await with_progress(services.redis, synced.repos):
        repo = cached.repo
        if synced.full and not progress.has_review_times and _has_pulls(repo):
            jobs.append(Job(CATCH_UP, synced.org, repo.id))
        lead = model_stamp(services, synced.org_rules, repo)
        learns = cached.layer.scope == "repo"  # `.rules` learns from the others, once a week.
        is_behind = progress.is_behind(cached, synced.org_rules, lead, now)
        if learns and (is_behind or progress.code_may_differ(cached)):
            jobs.append(mine_job(synced.org, repo.id))
        if may_resume and progress.stalled and progress.stalled.is_over(lead, now):
            jobs.append(Job(progress.stalled.kind, synced.org, repo.id))
        elif learns and _must_consult(progress, lead):
            jobs.append(Job(CONSULT, synced.org, repo.id))
    return jobs


def _must_consult(progress: Progress, lead: str) -> bool:
    is_ready = progress.changed and progress.collected_until and not progress.stalled
    return bool(is_ready and lead and progress.consulted != lead)


@wiring.job(COLLECT, lane="slow")
async def collect(services: Services, job: Job, follow_up: FollowUp) -> None:
    if repo := await served(services, job):
        new = await Collector(services, repo, answers=True).read_again(job.number)
        await _mine_if_changed(services, job, follow_up)
        for request in new:
            # The only sign, until the next proposal, that the command was understood.
            if comment_id := comment_id_of(request):
                await react(services.forge, repo, comment_id, "+1")


@wiring.job(CATCH_UP, lane="slow")
async def catch_up(services: Services, job: Job, follow_up: FollowUp) -> None:
    if repo := await served(services, job):
        await Collector(services, repo, answers=True).catch_up()
        await _mine_if_changed(services, job, follow_up)
        if (await load_progress(services.redis, job.repo_id)).reviewed:
            await follow_up(wiring.jobs_after(News.REVIEWS_READ, job))


@wiring.job(MINE, lane="slow")
async def mine(services: Services, job: Job, follow_up: FollowUp) -> None:
    progress = await load_progress(services.redis, job.repo_id)
    cached = await cached_repo(services, job.repo_id) if progress.changed else None
    if cached and cached.layer.scope == "repo":
        await learn(services, cached)
        progress = await load_progress(services.redis, job.repo_id)
        if _must_consult(progress, progress.led_by):
            await follow_up([job._replace(kind=CONSULT)])


@wiring.on_weekly
async def repos_with_something_to_say(services: Services, everything: Synced) -> Iterable[Job]:
    """Start the week. Repositories that learn together wait for the organisation's run."""
    rules_repo = everything.org_rules
    alone = [cached for cached in everything.repos if not is_pooled(services, rules_repo, cached)]
    return await _weekly_jobs(services, rules_repo, alone)


async def _weekly_jobs(
    services: Services, rules_repo: CachedRepo | None, repos: Sequence[CachedRepo]
) -> list[Job]:
    jobs, to_prune = [], await with_something_to_prune(services, rules_repo, repos)
    for cached, progress in await with_progress(services.redis, repos):
        repo, is_quiet = cached.repo, progress.collected_until and not progress.changed
        if is_quiet and cached.layer.scope == "repo" and repo.id not in to_prune:
            continue
        if why_not_here(cached, rules_repo) is None:
            has_model = model_stamp(services, rules_repo, repo)
            jobs.append(Job(CONSULT_AND_PROPOSE if has_model else PROPOSE, repo.org, repo.id))
        elif progress.changed and model_stamp(services, rules_repo, repo):
            jobs.append(Job(CONSULT, repo.org, repo.id))
    return jobs


@wiring.job(CONSULT, lane="model")
@wiring.job(CONSULT_AND_PROPOSE, lane="model")
async def work_with_model(services: Services, job: Job, follow_up: FollowUp) -> None:
    """Keep the job for a later sweep if the model fails, however long that lasts."""
    redis = services.redis
    async with services.lock(propose_job(job.org, job.repo_id).name):
        before = (await load_progress(redis, job.repo_id)).stalled
        # A week's proposal that is still owed is made now.
        kind = CONSULT_AND_PROPOSE if before and before.kind != CONSULT else job.kind
        try:
            cached = await sync_repo(services, job.repo_id)
            if (
                cached
                and cached.layer.scope == "repo"
                and (lead := await ModelLearner.of(services, cached.repo))
            ):
                await Collector(services, cached.repo).catch_up()
                await consult(services, cached, lead)
            if kind == CONSULT_AND_PROPOSE:
                await propose_rules(services, job, follow_up)
        except ModelFailure as failure:
            # A model that answers badly would spend the day's budget on answering badly again.
            until = time.time() + BAD_REPLIES_PAUSE if isinstance(failure, BadReply) else 0
            led_by = (await load_progress(redis, job.repo_id)).led_by
            stalled = Stalled(kind=kind, reason=str(failure), lead=led_by, until=until)
            await note_progress(redis, job.repo_id, "stalled", stalled.model_dump_json())
            log.warning("learning waits for the model", reason=stalled.reason)
            if not before or before.reason != stalled.reason:
                await record_event(redis, job.repo_id, "model_waits", reason=stalled.reason)
        else:
            await redis.hdel(progress_key(job.repo_id), "stalled")


@wiring.job(PROPOSE, lane="slow")
async def propose_rules(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    if cached is None:
        return
    if cached.layer.scope == "org":
        await _start_the_others(services, cached, follow_up)
    try:
        outcome = await propose(services, cached)
    except Unwritable as error:
        await record_event(services.redis, job.repo_id, "proposal_blocked", reason=str(error))
        return
    for note in outcome.notes:
        log.warning("proposal has a problem", reason=note)


async def _start_the_others(services: Services, rules: CachedRepo, follow_up: FollowUp) -> None:
    """Learn for the organisation, and then queue the runs that waited for that."""
    try:
        await learn_together(services, rules, None)
    except ModelFailure:
        raise  # They need the model too, and this job comes back.
    except Failure as failure:
        log.warning("learning for the organisation failed", reason=str(failure))
    repos = [c for c in await load_repos(services.redis, rules.repo.org) if c.layer.scope == "repo"]
    pooled = [cached for cached in repos if is_pooled(services, rules, cached)]
    await follow_up(await _weekly_jobs(services, rules, pooled))


@wiring.job(FORGET)
async def forget(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await repo_by_id(services.forge, job.repo_id) is None:
        await delete_repo_keys(services.redis, job.repo_id)
        await note_open_proposal(services.redis, job.repo_id, None)


async def served(services: Services, job: Job) -> Repo | None:
    """The job's repository under its present name, if it is served and has pull requests."""
    repo = await repo_by_id(services.forge, job.repo_id)
    return repo if repo and services.settings.serves(repo.org) and _has_pulls(repo) else None


def _has_pulls(repo: Repo) -> bool:
    return repo.takes_pull_requests and repo.permissions.pull


async def _mine_if_changed(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (await load_progress(services.redis, job.repo_id)).changed:
        await follow_up([mine_job(job.org, job.repo_id)])
