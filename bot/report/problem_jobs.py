"""When problems are looked for. A push has few calls to spend, so this waits for a sweep."""

import asyncio
from collections.abc import Iterable

import structlog

from bot.model.errors import BadReply, ModelFailure
from bot.proposals.proposer import Proposals, why_not_here
from bot.proposals.store import load_state, load_states, open_proposals
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.report.dead import looks
from bot.report.pairs import wording_of
from bot.report.paraphrases import Comparer, comparisons, is_due, rules_to_compare, yet_to_compare
from bot.report.problems import look_for_problems, survey_of
from bot.report.statements import read_all
from bot.rulebook.consent import has_budget, model_for
from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repo
from bot.rulebook.sync import org_rules
from bot.services import Services
from bot.store.records import ask_each, repo_key
from bot.weekly.pruning import removable

FIND_DEAD = "find-dead-rules"
COMPARE = "compare-rules"
RECHECK = "recheck-removals"

BAD_REPLIES_PAUSE = 86_400  # Seconds. Asking again at once would only spend the budget.
paused_key = repo_key("report:paused:{}")

log = structlog.get_logger()


@wiring.on_synced
async def what_is_due(services: Services, synced: Synced) -> Iterable[Job]:
    redis, org = services.redis, synced.org
    ids = [cached.repo.id for cached in synced.repos]
    if synced.sweep:
        await looks(redis, org).keep_only(ids)
        await comparisons(redis, org).keep_only(ids)
    elif not synced.full:
        return []
    rules = await asyncio.to_thread(in_force, Rulebook(synced.org_rules), synced.repos)
    survey = await survey_of(redis, rules)
    jobs = [Job(FIND_DEAD, org)] if await asyncio.to_thread(next, survey.due(), None) else []
    if await has_budget(services, "report"):
        due = await yet_to_compare(redis, services.settings.model_name or "", org, rules)
        paused = await ask_each(redis, due, lambda ask, repo_id: ask.exists(paused_key(repo_id)))
        jobs += [Job(COMPARE, org, repo_id) for repo_id in due if not paused[repo_id]]
    return jobs


@wiring.job(FIND_DEAD, lane="slow")
async def find_dead(services: Services, job: Job, follow_up: FollowUp) -> None:
    await look_for_problems(services, job.org)
    await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))


@wiring.job(COMPARE, lane="model")
async def compare(services: Services, job: Job, follow_up: FollowUp) -> None:
    """If the model fails, a later sweep finds the work still due."""
    redis = services.redis
    home, rulebook = await load_repo(redis, job.repo_id), (await load_org(redis, job.org)).rulebook
    if not (home and rulebook and home.repo.org == job.org):
        return
    rules = rules_to_compare(await asyncio.to_thread(in_force, rulebook, [home]), home)
    model = model_for(services, "report", rulebook.source, home.repo)
    if not model or not is_due(
        model.name, rules, await comparisons(redis, job.org).get(job.repo_id)
    ):
        return
    try:
        await Comparer(redis, model, await read_all(map(wording_of, rules))).compare(home, rules)
    except ModelFailure as failure:
        log.warning("comparing rules waits for the model", reason=str(failure))
        if isinstance(failure, BadReply):
            await redis.set(paused_key(job.repo_id), 1, ex=BAD_REPLIES_PAUSE)
    else:
        await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))


@wiring.on_synced
async def removals_to_recheck(services: Services, synced: Synced) -> Iterable[Job]:
    """A script can come back, or the other copy go, while a proposal waits."""
    waiting = await open_proposals(services.redis, [cached.repo.id for cached in synced.repos])
    states = await load_states(services.redis, list(waiting))
    return [Job(RECHECK, synced.org, repo_id) for repo_id, s in states.items() if s.removing]


@wiring.job(RECHECK, lane="slow")
async def recheck(services: Services, job: Job, follow_up: FollowUp) -> None:
    home = await load_repo(services.redis, job.repo_id)
    if home is None or why_not_here(home, await org_rules(services, home.repo.org)):
        return
    ids = [each.id for each in await removable(services, home)]
    if not set((await load_state(services.redis, job.repo_id)).removing.split()) <= set(ids):
        await (await Proposals.of(services, home)).tend(ids)
