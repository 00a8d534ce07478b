"""When proposals are looked after, and their verdicts read."""

from collections.abc import Iterable

from bot.access.audience import audience_of
from bot.base.fingerprints import stamp
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.repos import repo_by_id
from bot.proposals.dropping import DROP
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
from bot.queue.due import Stamps
from bot.queue.syncing import announce
from bot.queue.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.store import load_repo
from bot.rulebook.sync import cached_repo, org_rules, sync_repo
from bot.services import Services

UPKEEP = "proposal-upkeep"
VERDICTS = "verdicts"
PROPOSE = "propose"  # It runs in `bot/weekly/`.

IDLE = Stamps("proposals")  # The repositories for which the last look found no work.


def propose_job(org: str, repo_id: int) -> Job:
    """Name a repository's weekly run. Whoever drafts for it, or asks its model, holds this lock."""
    return Job(PROPOSE, org, repo_id)


async def circumstances(
    services: Services, cached: CachedRepo, rules_repo: CachedRepo | None, state: ProposalState
) -> str:
    """Hash all that decides what should become of a repository's proposals."""
    config = rules_repo and rules_repo.config_file
    quoted = [await load_repo(services.redis, int(repo_id)) for repo_id in state.quoted.split()]
    # An open proposal also holds the generated files, which any push can change.
    has_copies = repo_config(rules_repo, cached.repo).agents_md and await open_proposals(
        services.redis, [cached.repo.id]
    )
    return stamp(
        [each and each.layer.commit for each in (cached, rules_repo) if has_copies],
        rules_repo and rules_repo.access,
        [file.blob for file in cached.layer.files],
        [each and int(audience_of(each.repo)) for each in (cached, rules_repo, *quoted)],
        (cached.repo.default_branch, config and config.blob, state.verdicts),
    )


@wiring.on_synced
async def proposals_to_tend(services: Services, synced: Synced) -> Iterable[Job]:
    repos, idle = await IDLE.to_look_at(services.redis, synced)
    ids, jobs = [cached.repo.id for cached in repos], []
    waiting = await open_proposals(services.redis, ids)
    for cached, state in zip(repos, (await load_states(services.redis, ids)).values(), strict=True):
        if cached.layer.scope == "org":  # What it quotes can change while it stays the same.
            idle[cached.repo.id] = ""
        if not (state.proposed or cached.repo.id in waiting):
            continue
        now = await circumstances(services, cached, synced.org_rules, state)
        # Nothing reports a change of teams or collaborators, so those are looked at once a day.
        is_due = state.tended != now or (synced.full and bool(state.quoted))
        if is_due:
            jobs.append(Job(UPKEEP, synced.org, cached.repo.id))
            idle[cached.repo.id] = ""
    await IDLE.all_done(services.redis, synced.org, idle)
    return jobs


@wiring.job(UPKEEP, lane="slow")
async def upkeep(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    if cached is None:
        await note_open_proposal(services.redis, job.repo_id, None)
        return
    proposals = await Proposals.of(services, cached)
    # Before the work, so that what changes meanwhile brings the job back.
    state = await load_state(services.redis, job.repo_id)
    tended = await circumstances(services, cached, proposals.rules_repo, state)
    if cached.repo.takes_pull_requests and cached.repo.permissions.push:
        await proposals.tend()
    await note_state(services.redis, job.repo_id, "tended", tended)
    if (await load_state(services.redis, job.repo_id)).verdicts != state.verdicts:
        await announce(services, Synced(cached.repo.org, proposals.rules_repo, [cached]), follow_up)


@wiring.on_delivery("pull_request", action="closed")
@wiring.on_delivery("pull_request", action="reopened")
@wiring.on_delivery("pull_request", action="deleted")
def on_closed_or_reopened(delivery: Delivery) -> Iterable[Job]:
    if delivery.pull_request and delivery.pull_request.branch.startswith(BRANCH_PREFIX):
        yield job_for(VERDICTS, delivery)


@wiring.on_delivery("repository", action="deleted")
def on_repository_deleted(delivery: Delivery) -> Iterable[Job]:
    yield job_for(UPKEEP, delivery)


@wiring.on_pull_activity
def on_pull_activity(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(VERDICTS, org, pull.repository.id)
    if pull.is_open and f"/rulekeeper {DROP}" in pull.body:  # A proposal explains the command.
        yield Job(UPKEEP, org, pull.repository.id)


@wiring.on_delivery("issue_comment")
def on_comment(delivery: Delivery) -> Iterable[Job]:
    body = delivery.comment.body.lower() if delivery.comment else ""
    if delivery.is_pull and DROP in body and "/rulekeeper" in body and not body.startswith("<!--"):
        yield job_for(UPKEEP, delivery)


@wiring.job(VERDICTS)
async def read_verdicts(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (await load_state(services.redis, job.repo_id)).proposed is False:
        return
    cached = await cached_repo(services, job.repo_id)
    repo = await repo_by_id(services.forge, job.repo_id) if cached else None
    if cached and repo and repo.permissions.pull and await read_proposals(services, repo):
        # Each feature compares the verdicts with those that it last acted on.
        rules_repo = await org_rules(services, cached.repo.org)
        await announce(services, Synced(cached.repo.org, rules_repo, [cached]), follow_up)
