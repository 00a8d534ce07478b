"""When proposals are looked after, and their verdicts read."""

from collections.abc import Iterable

from bot.access.audience import audience_of
from bot.base.fingerprints import stamp
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.repos import repo_by_id
from bot.proposals.model import BRANCH_PREFIX
from bot.proposals.proposer import Proposals
from bot.proposals.store import ProposalState, load_state, load_states, note_state, open_proposals
from bot.proposals.verdicts import read_proposals
from bot.queue.syncing import announce
from bot.queue.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repo
from bot.rulebook.sync import cached_repo, org_rules, sync_repo
from bot.services import Services

UPKEEP = "proposal-upkeep"
VERDICTS = "verdicts"


async def circumstances(
    services: Services, cached: CachedRepo, rules_repo: CachedRepo | None, state: ProposalState
) -> str:
    """Hash all that decides what should become of a repository's proposals."""
    config = rules_repo and rules_repo.config_file
    quoted = [await load_repo(services.redis, int(repo_id)) for repo_id in state.quoted.split()]
    return stamp(
        [file.blob for file in cached.layer.files],
        [each and int(audience_of(each.repo)) for each in (cached, rules_repo, *quoted)],
        (cached.repo.default_branch, config and config.blob, state.verdicts),
    )


@wiring.on_synced
async def proposals_to_tend(services: Services, synced: Synced) -> Iterable[Job]:
    ids = [cached.repo.id for cached in synced.repos]
    waiting = await open_proposals(services.redis, ids)
    states = await load_states(services.redis, ids)
    return [
        Job(UPKEEP, synced.org, cached.repo.id)
        for cached, state in zip(synced.repos, states.values(), strict=True)
        if (state.proposed or cached.repo.id in waiting)
        and state.tended != await circumstances(services, cached, synced.org_rules, state)
    ]


@wiring.job(UPKEEP, lane="slow")
async def upkeep(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    if cached is None:
        return
    proposals = await Proposals.of(services, cached)
    # Before the work, so that what changes meanwhile brings the job back.
    state = await load_state(services.redis, job.repo_id)
    tended = await circumstances(services, cached, proposals.rules_repo, state)
    if cached.repo.takes_pull_requests and cached.repo.permissions.push:
        await proposals.tend()
    await note_state(services.redis, job.repo_id, "tended", tended)


@wiring.on_delivery("pull_request", action="closed")
@wiring.on_delivery("pull_request", action="reopened")
@wiring.on_delivery("pull_request", action="deleted")
def on_closed_or_reopened(delivery: Delivery) -> Iterable[Job]:
    if delivery.pull_request and delivery.pull_request.branch.startswith(BRANCH_PREFIX):
        yield job_for(VERDICTS, delivery)


@wiring.on_pull_activity
def on_pull_activity(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(VERDICTS, org, pull.repository.id)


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
