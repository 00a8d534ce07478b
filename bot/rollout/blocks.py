"""Keeps one repository's block current, and tells from Redis alone which repositories need it."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from redis.asyncio import Redis

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import BlockState, block_states
from bot.base.fingerprints import stamp
from bot.forge.client import ForgeError, Moved, NotFound
from bot.publish.bot_pull import BRANCH_IN_THE_WAY, OutOfDate, Result
from bot.rollout import daily_limit
from bot.rollout.messages import KEEPS_FAILING, forge_refused
from bot.rollout.pull_request import ensure_pull
from bot.rollout.situation import read_situation
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repo
from bot.rulebook.sync import org_rules, sync_repo
from bot.services import Services

# Branch protection, a quota, a repository archived just now: trying again would not help.
FINAL_STATUSES = (403, 413, 423, BRANCH_IN_THE_WAY)


def repo_lock(services: Services, repo_id: int) -> AbstractAsyncContextManager[None]:
    return services.lock(f"rollout:{repo_id}")


async def due_repos(
    redis: Redis, org: str, policy: Policy, repos: Sequence[CachedRepo], full: bool
) -> list[int]:
    states = await block_states(redis, org).load([cached.repo.id for cached in repos])
    version, due, waiting = _version(policy), [], []
    for cached in (c for c in repos if c.repo.id in states or policy.skip(c) is None):
        state = states.get(cached.repo.id)
        if full or state is None or state.seen != _seen(cached, version):
            due.append(cached.repo.id)
        elif state.status == "waiting":
            waiting.append(cached.repo.id)
    if waiting:
        due += waiting[: await daily_limit.turns_left(redis, org, policy.config.agents_md_per_day)]
    return due


async def keep_current(services: Services, org: str, repo_id: int) -> bool:
    """Returns whether the repository now stands differently."""
    states = block_states(services.redis, org)
    async with repo_lock(services, repo_id):
        before = await states.get(repo_id)
        cached = await load_repo(services.redis, repo_id)
        state = None
        if cached and cached.repo.org == org:
            policy = Policy(await org_rules(services, org))
            if before:
                await states.save(repo_id, before.model_copy(update={"seen": ""}))
            has_failed = before is not None and before.status == "failed"
            state = await _work_on(services, cached, policy, has_failed)
        if state is None or (state.status == "off" and not state.exposed):
            await states.forget(repo_id)
            return before is not None
        await states.save(repo_id, state)
        return before is None or _shown(before) != _shown(state)


async def note_failure(services: Services, org: str, repo_id: int) -> None:
    """Once a job has used up its attempts, so that no sweep queues it again for nothing."""
    if cached := await load_repo(services.redis, repo_id):
        states = block_states(services.redis, org)
        before = await states.get(repo_id)
        seen = _seen(cached, _version(Policy(await org_rules(services, org))))
        exposed = before.exposed if before else ()
        state = BlockState(status="failed", error=KEEPS_FAILING, exposed=exposed, seen=seen)
        await states.save(repo_id, state)


async def _work_on(
    services: Services, cached: CachedRepo, policy: Policy, has_failed: bool
) -> BlockState | None:
    try:
        return await _read_and_write(services, cached, policy, has_failed)
    except (OutOfDate, NotFound, Moved):
        if policy.org_rules:
            await sync_repo(services, policy.org_rules.repo.id)
        fresh = await sync_repo(services, cached.repo.id)
    if fresh is None or fresh.repo.org != cached.repo.org:
        return None
    policy = Policy(await org_rules(services, fresh.repo.org))
    return await _read_and_write(services, fresh, policy, has_failed)


async def _read_and_write(
    services: Services, cached: CachedRepo, policy: Policy, has_failed: bool
) -> BlockState:
    found = await read_situation(services, cached, policy)
    try:
        status, result, error = *await ensure_pull(services, found), ""
    except ForgeError as refusal:
        # Branch protection can answer with a bare 500, which at first looks like an outage.
        if refusal.status not in FINAL_STATUSES and not (has_failed and refusal.status == 500):
            raise
        await daily_limit.give_back(services.redis, cached.repo.org, found.turn)
        status, result = "failed", Result()
        error = KEEPS_FAILING if refusal.status == 500 else forge_refused(refusal)
    return BlockState(
        status=status,
        pull=result.pull.number if result.pull else None,
        error=error,
        faults=found.plan.faults,
        hidden=found.plan.hidden,
        exposed=tuple(pull.number for pull in found.pulls if found.sources_of(pull)),
        codex_bytes=found.plan.codex_bytes,
        codex_limit=found.plan.codex_limit,
        awaits_automerge=status == "open" and found.may_automerge,
        seen=_seen(cached, _version(policy)),
    )


def _version(policy: Policy) -> str:
    return policy.org_rules.version if policy.org_rules else ""


def _seen(cached: CachedRepo, org_version: str) -> str:
    """Stamp what the rules are merged from, since merging them at every sweep takes too long."""
    repo = cached.repo.model_dump_json(exclude={"updated_at"})
    return stamp(org_version, cached.layer.commit, repo)


def _shown(state: BlockState) -> BlockState:
    return state.model_copy(update={"seen": "", "codex_bytes": 0})
