"""Keeps one repository's pull request as it should be, and records where that leaves it."""

from contextlib import AbstractAsyncContextManager
from functools import partial

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import BlockState, BlockStatus, block_states
from bot.forge.client import ForgeError, Moved, NotFound
from bot.publish.bot_pull import BRANCH_IN_THE_WAY, BotPull, OutOfDate
from bot.queue.wiring import Job
from bot.rollout import daily_limit, due, messages
from bot.rollout.situation import BRANCH_PREFIX, WITHHELD, Situation, read_situation
from bot.rulebook.instructions import Instructions, instruction_records, instructions_of
from bot.rulebook.store import load_repo
from bot.rulebook.sync import org_rules, sync_repo
from bot.services import Services
from bot.store.events import record_event

# Branch protection, a quota, a repository archived just now: trying again would not help.
FINAL_STATUSES = (403, 413, 423, BRANCH_IN_THE_WAY)
_SHOWN = {"status", "pull", "error", "faults", "hidden", "exposed"}  # In the overview.


def repo_lock(services: Services, repo_id: int) -> AbstractAsyncContextManager[None]:
    return services.lock(f"rollout:{repo_id}")


async def keep_current(services: Services, org: str, repo_id: int, afresh: bool = True) -> bool:
    """Returns whether it now stands differently. Unless `afresh`, an earlier plan may still do."""
    states = block_states(services.redis, org)
    async with repo_lock(services, repo_id):
        before = await states.get(repo_id)
        try:
            state = await _work_on(services, org, repo_id, before, afresh)
        except (OutOfDate, NotFound, Moved):
            if source := await org_rules(services, org):
                await sync_repo(services, source.repo.id)
            await sync_repo(services, repo_id)
            state = await _work_on(services, org, repo_id, before, afresh=True)
        if state is None or (state.status == "off" and not state.exposed):
            await states.forget(repo_id)
            return before is not None
        await states.save(repo_id, state)
        return not before or before.model_dump(include=_SHOWN) != state.model_dump(include=_SHOWN)


async def note_failure(services: Services, job: Job) -> None:
    """Once a job has used up its attempts, so that no sweep queues it again for nothing."""
    if cached := await load_repo(services.redis, job.repo_id):
        states = block_states(services.redis, job.org)
        before = await states.get(job.repo_id)
        seen = due.seen(cached, Policy(await org_rules(services, job.org)))
        exposed, error = before.exposed if before else (), messages.KEEPS_FAILING
        state = BlockState(status="failed", error=error, exposed=exposed, seen=seen)
        await states.save(job.repo_id, state)


async def _work_on(
    services: Services, org: str, repo_id: int, before: BlockState | None, afresh: bool
) -> BlockState | None:
    redis = services.redis
    # Read first, so that they are never of a later commit than the plan.
    own = await instruction_records(redis, org).get(repo_id) or Instructions()
    cached = await load_repo(redis, repo_id)
    if cached is None or cached.repo.org != org:
        return None
    policy = Policy(await org_rules(services, org))
    if not afresh and before is None and policy.skip(cached):
        return None
    now = {"commit": cached.layer.commit, "seen": due.seen(cached, policy)}
    if before and not afresh and await due.still_holds(services, before, cached, policy, own):
        return before.model_copy(update=now)
    if before:
        unsettled = before.model_copy(update={"seen": "", "basis": ""})
        await block_states(redis, org).save(repo_id, unsettled)
    found = await read_situation(services, cached, policy)
    state = await _publish(services, found, has_failed=bool(before and before.status == "failed"))
    if state.status != "failed":  # After a failure, any push is a reason to try again.
        now["basis"] = await due.basis(redis, cached, policy, own, state.watched)
    return state.model_copy(update=now)


async def _publish(services: Services, found: Situation, has_failed: bool) -> BlockState:
    plan, error = found.plan, ""
    try:
        status, pull = await _ensure_pull(services, found)
    except ForgeError as refusal:
        # Branch protection can answer with a bare 500, which at first looks like an outage.
        if refusal.status not in FINAL_STATUSES and not (has_failed and refusal.status == 500):
            raise
        await daily_limit.give_back(services.redis, found.repo.org, found.turn)
        status, pull = "failed", None
        error = messages.KEEPS_FAILING if refusal.status == 500 else messages.forge_refused(refusal)
    return BlockState(
        status=status,
        pull=pull,
        error=error,
        faults=plan.faults,
        hidden=plan.hidden,
        exposed=tuple(each.number for each in found.pulls if found.sources_of(each)),
        codex_bytes=plan.codex_bytes,
        codex_limit=plan.codex_limit,
        awaits_automerge=status == "open" and found.may_automerge,
        unmatched=plan.unmatched,
        watched=plan.watched,
    )


async def _ensure_pull(services: Services, found: Situation) -> tuple[BlockStatus, int | None]:
    redis, repo, config, files = services.redis, found.repo, found.policy.config, found.plan.files
    if not found.pulls and not files:
        return found.status_without_changes, None
    own = await instructions_of(services, found.cached) if files else None
    wanted = BotPull(
        found.base,
        BRANCH_PREFIX,
        files=None if found.is_held else files,
        title=messages.title(found.plan),
        body=await messages.pull_body(found, own.rules) if own else None,
        reviewers=config.for_repo(repo.name).reviewers,
        sources=found.policy.sources_of_block(repo) if files else frozenset(),
        shares=lambda _: config.share_private,
        sources_of=found.sources_of,
        variant=WITHHELD if found.withholds else "",
        why_closed=messages.why_closed(found),
        is_covered_by=found.was_offered_in,
        may_open=partial(
            daily_limit.take_turn, redis, repo.org, config.agents_md_per_day, found.turn
        ),
    )
    try:
        result = await wanted.reconcile(found.pulls)
    except OutOfDate:
        await daily_limit.give_back(redis, repo.org, found.turn)
        raise
    for verb, number in result.did:
        await record_event(redis, repo.id, f"agents-md {verb}", pull=number)
    status = result.state if files and result.state != "none" else found.status_without_changes
    return status, result.pull.number if result.pull else None
