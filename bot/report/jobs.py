"""When the report's findings are brought up to date: at a sweep, and only where inputs changed."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import structlog

from bot.base.bounded import TooCostly
from bot.base.fingerprints import stamp
from bot.evidence.store import Progress, load_progress, with_progress
from bot.forge.tree import TreeTooLarge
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
from bot.report.counting import count_repo
from bot.report.effect import Counts, load_counts, save_counts
from bot.report.history import files_stamp
from bot.report.obsolete import judge_missing
from bot.report.scans import Scans, scan_records
from bot.rulebook.consent import has_budget, may_read, model_for
from bot.rulebook.in_force import in_force, in_force_around
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repo, load_repos
from bot.rulebook.sync import org_rules, rulebook_of
from bot.services import Services

SCAN = "find-dead-rules"
COMPARE = "compare-rules"
EFFECT = "effect"

_scanned, _compared, _counted = Stamps(SCAN), Stamps(COMPARE), Stamps(EFFECT)

log = structlog.get_logger()


def inputs_of(home: CachedRepo, rules_repo: CachedRepo | None, repos: Iterable[CachedRepo]) -> str:
    """Hash what a repository's rules and files are. For `.rules`, all of `repos` count."""
    bearing = repos if home.layer.scope == "org" else [home]
    return stamp(_all_inputs(bearing), rules_repo and rules_repo.layer.commit)


def _with_model(services: Services, synced: Synced) -> list[CachedRepo]:
    repos = synced.repos if services.settings.model_url else ()
    return [cached for cached in repos if may_read(synced.org_rules, cached.repo)]


@wiring.on_synced
async def what_is_due(services: Services, synced: Synced) -> Iterable[Job]:
    """A push has few calls to spend, so all of this waits for a sweep."""
    redis, org, rules_repo = services.redis, synced.org, synced.org_rules
    if not (synced.sweep or synced.full):
        return []
    if synced.sweep:
        ids = [cached.repo.id for cached in synced.repos]
        await scan_records(redis, org).keep_only(ids)
        await comparisons(redis, org).keep_only(ids)
    jobs = []
    if synced.full or await _scanned.due(redis, org, {0: _all_inputs(synced.repos)}):
        jobs.append(Job(SCAN, org))
    if (homes := _with_model(services, synced)) and await has_budget(services, "report"):
        due = [home.repo.id for home in homes] if synced.full else None
        due = due or await yet_to_compare(services, synced)
        jobs += [Job(COMPARE, org, repo_id) for repo_id in due]
        reviewed = {
            cached.repo.id: _count_inputs(cached, rules_repo, progress)
            for cached, progress in await with_progress(redis, homes)
            if _has_reviews(cached, progress)
        }
        due = list(reviewed) if synced.full else await _counted.due(redis, org, reviewed, True)
        jobs += [Job(EFFECT, org, repo_id) for repo_id in due]
    return jobs


def _all_inputs(repos: Iterable[CachedRepo]) -> str:
    return stamp(sorted((c.repo.id, c.layer.commit, c.repo.name, c.repo.topics) for c in repos))


@wiring.job(SCAN, lane="slow")
async def scan(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, rulebook = services.redis, await rulebook_of(services, job.org)
    repos = await load_repos(redis, job.org)
    scans = await Scans.load(redis, await asyncio.to_thread(in_force, rulebook, repos))
    before = dict(scans.known)
    await scans.catch_up(services)
    if scans.known != before:
        await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))
    await _scanned.done(redis, job.org, 0, _all_inputs(repos))


async def yet_to_compare(services: Services, synced: Synced) -> list[int]:
    """List the repositories that have changed since the model looked at their rules."""
    now = {
        home.repo.id: _compare_inputs(services, home, synced.org_rules, synced.repos)
        for home in _with_model(services, synced)
    }
    return await _compared.due(services.redis, synced.org, now, is_all=synced.sweep)


def _compare_inputs(
    services: Services, home: CachedRepo, rules_repo: CachedRepo | None, repos: Sequence[CachedRepo]
) -> str:
    return stamp(inputs_of(home, rules_repo, repos), services.settings.model_name)


@wiring.job(COMPARE, lane="model")
async def compare_rules(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, rules_repo = services.redis, await org_rules(services, job.org)
    home = await load_repo(redis, job.repo_id)
    if not (home and home.repo.org == job.org):
        return
    if (model := model_for(services, "report", rules_repo, home.repo)) is None:
        return
    found, records = await in_force_around(services, home), comparisons(redis, job.org)
    scans, last = await Scans.load(redis, found), await records.get(job.repo_id) or RuleComparison()
    await scans.catch_up(services)
    session, answers, now = Session(model), report_answers(redis), last
    try:
        verdicts = await judge_missing(
            session, answers, found, home, scans.missing(), last.verdicts
        )
        now = last.model_copy(update={"verdicts": verdicts})
        now = await compare(Session(model), answers, home, rules_to_compare(found, home), last)
        now = now.model_copy(update={"verdicts": verdicts})
        is_settled = True
    except ModelFailure as failure:
        is_settled = _waits_for_a_day(failure)
    if now != last:
        await records.save(job.repo_id, now)
        await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))
    if is_settled:
        inputs = _compare_inputs(services, home, rules_repo, found.homes)
        await _compared.done(redis, job.org, job.repo_id, inputs)


def _waits_for_a_day(failure: Exception) -> bool:
    """After an outage the next sweep asks again. After bad replies that would waste the budget."""
    log.warning("the report lacks an answer", reason=str(failure))
    return isinstance(failure, BadReply) or not isinstance(failure, ModelFailure)


def _has_reviews(cached: CachedRepo, progress: Progress) -> bool:
    """Until all past reviews are read, the counts would mislead."""
    is_read = progress.has_review_times or not cached.repo.takes_pull_requests
    return cached.layer.scope == "repo" and is_read and bool(progress.reviewed or progress.changed)


def _count_inputs(cached: CachedRepo, rules_repo: CachedRepo | None, progress: Progress) -> str:
    today = datetime.now(UTC).date()  # Each day, the oldest reviews drop out.
    rules = files_stamp(cached.layer), rules_repo and rules_repo.layer.commit
    return stamp(today, rules, cached.repo.name, cached.repo.topics, progress.model_dump_json())


@wiring.job(EFFECT, lane="model")
async def count_effect(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, rulebook = services.redis, await rulebook_of(services, job.org)
    cached, progress = await load_repo(redis, job.repo_id), await load_progress(redis, job.repo_id)
    if not (cached and _has_reviews(cached, progress)):
        return
    if (model := model_for(services, "report", rulebook.source, cached.repo)) is None:
        return
    try:
        counts = await count_repo(services, model, rulebook, cached)
    except (ModelFailure, TooCostly, TreeTooLarge) as failure:
        if not _waits_for_a_day(failure):
            return
    else:
        before = (await load_counts(redis, [job.repo_id])).get(job.repo_id, Counts())
        await save_counts(redis, job.repo_id, counts)
        if _corrected(counts) != _corrected(before):
            await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))
    await _counted.done(
        redis, job.org, job.repo_id, _count_inputs(cached, rulebook.source, progress)
    )


def _corrected(counts: Counts) -> dict[str, tuple[int, ...]]:
    return {rule_id: row[::2] for rule_id, row in counts.periods.items() if any(row[::2])}
