"""When AGENTS.md blocks are brought up to date. All of it is slow work."""

from collections.abc import Iterable

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import block_states
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.rollout import blocks, merging, messages
from bot.rollout.due import due_repos
from bot.rollout.situation import BRANCH_PREFIX
from bot.services import Services

BLOCK = "agents-md"
AFRESH = "agents-md-afresh"  # The same, but it trusts no earlier plan.
AUTOMERGE = "agents-md-merge"

wiring.on_news(BLOCK, News.INSTRUCTIONS_CHANGED)
wiring.on_own_pull(AFRESH, BRANCH_PREFIX, messages.MARKER, messages.TITLE, messages.FIRST_TITLE)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    org, policy = synced.org, Policy(synced.org_rules)
    due = await due_repos(services.redis, org, policy, synced.repos, synced.full)
    jobs = [Job(AFRESH if synced.full else BLOCK, org, repo_id) for repo_id in due]
    # Forgejo sends no delivery for a status, so each sweep tries the waiting merges again.
    if synced.sweep and any(t.automerge for t in (policy.config, *policy.config.repos.values())):
        states = await block_states(services.redis, org).all()
        jobs += [
            Job(AUTOMERGE, org, id_) for id_, state in states.items() if state.awaits_automerge
        ]
    return jobs


@wiring.job(BLOCK, lane="slow", give_up=blocks.note_failure)
@wiring.job(AFRESH, lane="slow", give_up=blocks.note_failure)
async def block(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await blocks.keep_current(services, job.org, job.repo_id, afresh=job.kind == AFRESH):
        await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))
    state = await block_states(services.redis, job.org).get(job.repo_id)
    if state and state.awaits_automerge:
        await follow_up([job._replace(kind=AUTOMERGE)])


@wiring.job(AUTOMERGE, lane="slow")
async def automerge(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await merging.automerge(services, job.org, job.repo_id):
        await follow_up([job._replace(kind=AFRESH)])
