"""When a model looks at the rules: at a sweep, and only where something has changed."""

from collections.abc import Iterable

from bot.base.bounded import TooCostly
from bot.base.fingerprints import stamp
from bot.base.logs import log
from bot.evidence.store import LearningStore, Progress, with_progress
from bot.model.batches import Session
from bot.model.errors import BadReply, ModelFailure
from bot.queue.due import Stamps
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.report.comparing import (
    RuleComparison,
    compare,
    comparisons,
    report_answers,
    rules_to_compare,
)
from bot.report.effect import count_records, count_repo
from bot.report.obsolete import judge_missing
from bot.report.scans import load_missing, scan
from bot.rulebook.consent import has_budget, may_read, model_for
from bot.rulebook.in_force import in_force_around
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repo
from bot.rulebook.sync import org_rules
from bot.services import Services

COMPARE = "compare-rules"

_compared = Stamps(COMPARE)


def inputs_of(home: CachedRepo, rules_repo: CachedRepo | None, repos: Iterable[CachedRepo]) -> str:
    """Hash what a repository's rules and files are. For `.rules`, all of `repos` count."""
    bearing = repos if home.layer.scope == "org" else [home]
    states = sorted((c.repo.id, c.layer.commit, c.repo.name, c.repo.topics) for c in bearing)
    return stamp(states, rules_repo and rules_repo.layer.commit)


@wiring.on_synced
async def what_is_due(services: Services, synced: Synced) -> Iterable[Job]:
    """A push has few calls to spend, so all of this waits for a sweep."""
    if not (synced.sweep or synced.full) or not await has_budget(services, "report"):
        return []
    return [Job(COMPARE, synced.org, repo_id) for repo_id in await yet_to_compare(services, synced)]


async def yet_to_compare(services: Services, synced: Synced) -> list[int]:
    """List the repositories whose rules, files or reviews have changed since the model looked."""
    repos = synced.repos if services.settings.model_url else ()
    homes = [cached for cached in repos if may_read(synced.org_rules, cached.repo)]
    now = {
        home.repo.id: _model_inputs(services, inputs_of(home, synced.org_rules, repos), progress)
        for home, progress in await with_progress(services.redis, homes)
    }
    due = await _compared.due(services.redis, synced.org, now, is_all=synced.sweep)
    return list(now) if synced.full else due


def _model_inputs(services: Services, rules_and_files: str, progress: Progress) -> str:
    return stamp(rules_and_files, progress.model_dump_json(), services.settings.model_name)


@wiring.job(COMPARE, lane="model")
@wiring.job("effect", lane="model")  # Earlier releases queued this.
async def ask_the_model(services: Services, job: Job, follow_up: FollowUp) -> None:
    """Judge one repository's rules, and count their effect. What was asked before is not paid."""
    redis, rules_repo = services.redis, await org_rules(services, job.org)
    home = await load_repo(redis, job.repo_id)
    progress = await LearningStore(redis, job.repo_id).progress()
    if not (home and home.repo.org == job.org):
        return
    if (model := model_for(services, "report", rules_repo, home.repo)) is None:
        return
    found, records = await in_force_around(services, home), comparisons(redis, job.org)
    await scan(services, found)
    missing = await load_missing(redis, found)
    last = await records.get(job.repo_id) or RuleComparison()
    session, answers, now = Session(model), report_answers(redis), last
    try:
        judged = await judge_missing(session, answers, found, home, missing, last.verdicts)
        now = last.model_copy(update={"verdicts": judged})
        now = await compare(Session(model), answers, home, rules_to_compare(found, home), now)
        if _has_reviews(home, progress):
            counts = await count_repo(services, Session(model), found, home)
            await count_records(redis, job.org).save(job.repo_id, counts)
    except (ModelFailure, TooCostly) as failure:
        log.warning("the report lacks an answer", reason=str(failure))
        # After an outage the next sweep asks again. After bad replies that would waste the budget.
        if isinstance(failure, ModelFailure) and not isinstance(failure, BadReply):
            return
    finally:
        if now != last:
            await records.save(job.repo_id, now)
            await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))
    inputs = _model_inputs(services, inputs_of(home, rules_repo, found.homes), progress)
    await _compared.done(redis, job.org, {job.repo_id: inputs})


def _has_reviews(cached: CachedRepo, progress: Progress) -> bool:
    """Until all past reviews are read, the counts would mislead."""
    is_read = progress.has_review_times or not cached.repo.takes_pull_requests
    return cached.layer.scope == "repo" and is_read and bool(progress.reviewed or progress.changed)
