"""The weekly run of each repository and of the organisation, and when it starts."""

from collections.abc import Iterable, Sequence

from bot.base.errors import Failure
from bot.base.logs import log
from bot.evidence.store import with_progress
from bot.learning.jobs import CONSULT, read_new_remarks, waiting_for_model
from bot.learning.llm.model_learner import model_stamp
from bot.model.batches import Report
from bot.model.errors import ModelFailure
from bot.proposals.editing import Unwritable
from bot.proposals.proposer import PROPOSE, Outcome, Proposals, why_not_here
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import sync_repo
from bot.services import Services
from bot.store.events import record_event
from bot.weekly.drafts import Drafter
from bot.weekly.organisation import OrganisationDrafter, is_pooled, learn_together
from bot.weekly.pruning import prunings, with_something_to_prune

CONSULT_AND_PROPOSE = "consult-and-propose"  # The weekly run, where a model has a part in it.


async def propose(
    services: Services,
    cached: CachedRepo,
    force: bool = False,
    dry_run: bool = False,
    report: Report | None = None,
) -> Outcome:
    """Do the weekly run for a repository or for `.rules`. Call it with the `propose` lock."""
    kind = OrganisationDrafter if cached.layer.scope == "org" else Drafter
    drafter = await kind.of(services, cached, report)
    proposals = await Proposals.of(services, drafter.cached)
    if held_back := await proposals.hold_back(force, dry_run):
        return held_back
    selection = await drafter.selection(proposals)
    selection.prunings = await prunings(services, drafter.cached)
    outcome = await proposals.submit(selection, dry_run)
    if drafter.model and drafter.model.session.shortfall:
        outcome.notes.insert(0, drafter.model.session.shortfall)
    return outcome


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


@wiring.job(CONSULT_AND_PROPOSE, lane="model")
async def propose_with_model(services: Services, job: Job, follow_up: FollowUp) -> None:
    async with waiting_for_model(services, job):
        await read_new_remarks(services, job.repo_id)
        await propose_rules(services, job, follow_up)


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
    repos = await load_repos(services.redis, rules.repo.org)
    pooled = [cached for cached in repos if is_pooled(services, rules, cached)]
    await follow_up(await _weekly_jobs(services, rules, pooled))
