"""When evidence is collected and mined."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from bot.base.logs import log
from bot.evidence.store import LearningStore, Progress, Stalled, progress_key, with_progress
from bot.forge.deliveries import REVIEW_EVENTS, Delivery
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.forge.reviews import react
from bot.learning.collecting import Collector
from bot.learning.commands import comment_id_of
from bot.learning.learner import consult, learn
from bot.learning.llm.model_learner import ModelLearner, model_stamp
from bot.model.errors import BadReply, ModelFailure
from bot.proposals.proposer import propose_job
from bot.publish.comments import is_marked
from bot.queue.due import Stamps
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.rulebook.consent import has_budget
from bot.rulebook.sync import cached_repo, sync_repo
from bot.services import Services
from bot.store.events import record_event

COLLECT = "collect"  # One pull request.
CATCH_UP = "catch-up"  # All that changed since the last time.
MINE = "mine"
CONSULT = "consult"  # Has the model read what is new.

BAD_REPLIES_PAUSE = 86_400  # Seconds.

IDLE = Stamps("learning")  # The repositories for which the last look found no work.


def _may_change_evidence(delivery: Delivery) -> bool:
    """A line comment arrives as `issue_comment` only once it is edited or deleted."""
    return delivery.may_change_a_command() and not is_marked(delivery.comment)


wiring.on_delivery(COLLECT, *REVIEW_EVENTS, "pull_request.closed", "pull_request.deleted")
wiring.on_delivery(COLLECT, "pull_request.edited")  # Perhaps its base.
wiring.on_delivery(COLLECT, "issue_comment", when=_may_change_evidence)
wiring.on_pull_activity(CATCH_UP)
# For the default branch, its sync comes first.
wiring.on_delivery(MINE, "push", when=Delivery.is_of_other_branch)
wiring.on_news(MINE, News.FINDING_DECIDED)


@wiring.on_synced
async def what_is_due(services: Services, synced: Synced) -> Iterable[Job]:
    now, jobs = datetime.now(UTC), []
    may_resume = synced.sweep and (
        not services.settings.model_url or await has_budget(services, "learning")
    )
    settings = services.settings.model_url, services.settings.model_name
    repos, idle = await IDLE.to_look_at(services.redis, synced, settings)
    for cached, progress in await with_progress(services.redis, repos):
        repo, due = cached.repo, []
        if synced.full and not progress.is_backfilled(repo) and _has_pulls(repo):
            due.append(CATCH_UP)
        model = model_stamp(services, synced.org_rules, repo)
        learns = cached.layer.scope == "repo"  # `.rules` learns from the others, once a week.
        is_behind = progress.is_behind(cached, synced.org_rules, model, now)
        if learns and (is_behind or progress.code_may_differ(cached)):
            due.append(MINE)
        if may_resume and progress.stalled and progress.stalled.is_over(model, now):
            due.append(progress.stalled.kind)
        elif learns and _must_consult(progress, model):
            due.append(CONSULT)
        jobs += [Job(kind, synced.org, repo.id) for kind in due]
        if due or progress.stalled:
            idle[repo.id] = ""
    await IDLE.done(services.redis, synced.org, idle)
    return jobs


def _must_consult(progress: Progress, model: str) -> bool:
    return bool(model and progress.changed and not progress.stalled and progress.consulted != model)


@wiring.job(COLLECT, lane="slow", per="pull")
@wiring.job(CATCH_UP, lane="slow")
async def collect(services: Services, job: Job, follow_up: FollowUp) -> None:
    repo = await repo_by_id(services.forge, job.repo_id)  # Under its present name.
    if not (repo and services.settings.serves(repo.org) and _has_pulls(repo)):
        return
    collector, new = Collector(services, repo, answers=True), []
    if job.kind == COLLECT:
        new = await collector.read_again(job.number)
    elif not await collector.catch_up():
        return
    if (await LearningStore(services.redis, repo.id).progress()).changed:
        await follow_up([Job(MINE, job.org, repo.id)])
    for comment_id in filter(None, map(comment_id_of, new)):
        # The only sign, until the next proposal, that the command was understood.
        await react(services.forge, repo, comment_id, "+1")


@wiring.job(MINE, lane="slow")
async def mine(services: Services, job: Job, follow_up: FollowUp) -> None:
    store = LearningStore(services.redis, job.repo_id)
    cached = await cached_repo(services, job.repo_id) if (await store.progress()).changed else None
    if cached and cached.layer.scope == "repo":
        await learn(services, cached)
        progress = await store.progress()
        if _must_consult(progress, progress.led_by):
            await follow_up([job._replace(kind=CONSULT)])


@wiring.job(CONSULT, lane="model")
async def consult_model(services: Services, job: Job, follow_up: FollowUp) -> None:
    stalled = (await LearningStore(services.redis, job.repo_id).progress()).stalled
    if stalled and stalled.kind != CONSULT:  # That job does this work too, and is still owed.
        await follow_up([job._replace(kind=stalled.kind)])
        return
    async with waiting_for_model(services, job):
        await read_new_remarks(services, job.repo_id)


async def read_new_remarks(services: Services, repo_id: int) -> None:
    """Collect what is new, and have the model read it. Raises `ModelFailure`."""
    cached = await sync_repo(services, repo_id)
    learns = cached and cached.layer.scope == "repo"
    if cached and learns and (model := await ModelLearner.of(services, cached.repo)):
        await Collector(services, cached.repo).catch_up()
        await consult(services, cached, model)


@asynccontextmanager
async def waiting_for_model(services: Services, job: Job) -> AsyncIterator[None]:
    """Hold the `propose` lock. If the model fails, keep the job for a later sweep."""
    redis, store = services.redis, LearningStore(services.redis, job.repo_id)
    async with services.lock(propose_job(job.org, job.repo_id).name):
        try:
            yield
        except ModelFailure as failure:
            # A model that answers badly would spend the day's budget on answering badly again.
            until = time.time() + BAD_REPLIES_PAUSE if isinstance(failure, BadReply) else 0
            progress = await store.progress()
            before = progress.stalled
            kind = before.kind if before and job.kind == CONSULT else job.kind
            stalled = Stalled(kind=kind, reason=str(failure), lead=progress.led_by, until=until)
            await IDLE.done(redis, job.org, {job.repo_id: ""})
            await store.note(stalled=stalled.model_dump_json())
            log.warning("learning waits for the model", reason=stalled.reason)
            if not before or before.reason != stalled.reason:
                await record_event(redis, job.repo_id, "model_waits", reason=stalled.reason)
        else:
            await redis.hdel(progress_key(job.repo_id), "stalled")


def _has_pulls(repo: Repo) -> bool:
    return repo.takes_pull_requests and repo.permissions.pull
