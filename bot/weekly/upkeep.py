"""Looks after proposals between the weekly runs, and reads what the team has decided."""

from collections.abc import Iterable, Sequence
from functools import partial

from bot.access.audience import audience_of
from bot.base.fingerprints import stamp
from bot.evidence.store import LearningStore
from bot.forge.deliveries import Delivery
from bot.forge.repos import repo_by_id
from bot.proposals.dropping import has_drop
from bot.proposals.model import BRANCH_PREFIX
from bot.proposals.proposer import Proposals
from bot.proposals.store import (
    ProposalState,
    load_state,
    load_states,
    note_open_proposal,
    note_state,
    open_proposals,
)
from bot.proposals.verdicts import read_proposals
from bot.publish.comments import is_marked
from bot.queue.due import Stamps
from bot.queue.syncing import announce
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.report.jobs import inputs_of
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repo, reached_by
from bot.rulebook.sync import cached_repo, sync_repo
from bot.services import Services
from bot.weekly.pruning import still_prunable

UPKEEP = "proposal-upkeep"
VERDICTS = "verdicts"

IDLE = Stamps("proposals")  # The repositories for which the last look found no work.


def _is_decision(delivery: Delivery) -> bool:
    is_proposal = delivery.branch.startswith(BRANCH_PREFIX)
    return is_proposal and delivery.action in ("closed", "reopened", "deleted")


def _is_drop(delivery: Delivery) -> bool:
    return delivery.is_pull and has_drop(delivery.comment) and not is_marked(delivery.comment)


wiring.on_delivery(VERDICTS, "pull_request", when=_is_decision)
wiring.on_pull_activity(VERDICTS)
wiring.on_delivery(UPKEEP, "repository.deleted")
wiring.on_delivery(UPKEEP, "issue_comment", when=_is_drop)
# A proposal's description explains the command.
wiring.on_pull_activity(UPKEEP, when=lambda pull: pull.is_open and has_drop(pull.body))


@wiring.on_synced
async def proposals_to_tend(services: Services, synced: Synced) -> Iterable[Job]:
    repos, idle = await IDLE.to_look_at(services.redis, synced)
    states, jobs = await load_states(services.redis, list(idle)), []
    waiting = await open_proposals(services.redis, idle)
    for cached in repos:
        repo_id, state = cached.repo.id, states[cached.repo.id]
        if cached.layer.scope == "org":  # What it quotes can change while it stays the same.
            idle[repo_id] = ""
        if not (state.proposed or repo_id in waiting):
            continue
        now = await _circumstances(services, cached, synced.org_rules, synced.repos, state)
        # Nothing reports a change of teams or collaborators, so those are looked at once a day.
        if state.tended != now or (synced.full and (state.quoted or repo_id in waiting)):
            jobs.append(Job(UPKEEP, synced.org, repo_id))
            idle[repo_id] = ""
    await IDLE.done(services.redis, synced.org, idle)
    return jobs


@wiring.job(VERDICTS)
async def read_verdicts(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (await load_state(services.redis, job.repo_id)).proposed is False:
        return
    cached = await cached_repo(services, job.repo_id)
    repo = await repo_by_id(services.forge, job.repo_id) if cached else None
    if cached and repo and repo.permissions.pull and await read_proposals(services, repo):
        await announce(services, cached.repo.org, [cached], follow_up)


@wiring.job(UPKEEP, lane="slow")
@wiring.job("recheck-removals", lane="slow")  # Release 0.2.0 queued this.
async def upkeep(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, cached = services.redis, await sync_repo(services, job.repo_id)
    if cached is None:
        await note_open_proposal(redis, job.repo_id, None)
        return
    repo, proposals = cached.repo, await Proposals.of(services, cached)
    # Before the work, so that what changes meanwhile brings the job back.
    store = LearningStore(redis, repo.id)
    state, progress = await load_state(redis, repo.id), await store.progress()
    repos = await reached_by(redis, cached)
    tended = await _circumstances(services, cached, proposals.rules_repo, repos, state)
    if repo.takes_pull_requests and repo.permissions.push:
        await proposals.tend(partial(still_prunable, services, cached))
    await note_state(redis, repo.id, tended=tended)
    if (await store.progress()).verdicts != progress.verdicts:
        await announce(services, repo.org, [cached], follow_up)


async def _circumstances(
    services: Services,
    cached: CachedRepo,
    rules_repo: CachedRepo | None,
    repos: Sequence[CachedRepo],
    state: ProposalState,
) -> str:
    """Hash all that decides what should become of a repository's proposals."""
    config = rules_repo and rules_repo.config_file
    quoted = [await load_repo(services.redis, int(repo_id)) for repo_id in state.quoted.split()]
    # Any push can change the files of an open proposal, or bring back one that a rule names.
    is_open = await open_proposals(services.redis, [cached.repo.id])
    return stamp(
        inputs_of(cached, rules_repo, repos) if is_open else "",
        rules_repo and rules_repo.access,
        [each and int(audience_of(each.repo)) for each in (cached, rules_repo, *quoted)],
        (cached.repo.default_branch, config and config.blob),
        (await LearningStore(services.redis, cached.repo.id).progress()).verdicts,
    )
