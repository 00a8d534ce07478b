"""Tells which repositories' files must be planned again, with hardly a call to the forge."""

from collections.abc import Collection, Sequence

from redis.asyncio import Redis

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import BlockState, block_states
from bot.agentfiles.updates import default_branch_tree
from bot.agentfiles.workspace import Workspace
from bot.base.bounded import bounded
from bot.base.fingerprints import stamp
from bot.rollout.daily_limit import turns_left
from bot.rulebook.instructions import Instructions
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_root
from bot.rules.agent_files import kind_of
from bot.rules.globs import matches_any
from bot.rules.skills import SKILLS_FOLDER
from bot.services import Services


async def due_repos(
    redis: Redis, org: str, policy: Policy, repos: Sequence[CachedRepo], full: bool
) -> list[int]:
    states = await block_states(redis, org).load([cached.repo.id for cached in repos])
    due, waiting = [], []
    for cached in (c for c in repos if c.repo.id in states or policy.skip(c) is None):
        state = states.get(cached.repo.id)
        if full or state is None or state.seen != seen(cached, policy):
            due.append(cached.repo.id)
        elif state.status == "waiting":
            waiting.append(cached.repo.id)
    if waiting:
        due += waiting[: await turns_left(redis, org, policy.config.agents_md_per_day)]
    return due


def seen(cached: CachedRepo, policy: Policy) -> str:
    """Stamp the two repositories as a whole, which is quick enough for every sweep."""
    return stamp(policy.version, cached.layer.commit, _described(cached))


async def basis(
    redis: Redis, cached: CachedRepo, policy: Policy, own: Instructions, watched: Collection[str]
) -> str:
    """Stamp the rule files and settings that apply, and what agents read in the repository."""
    source, inherited = policy.org_rules, policy.rulebook.inherited_by(cached.repo)
    rule_files = (*cached.layer.files, *(inherited.layer.files if inherited else ()))
    has_skills = source and policy.rulebook.config_for(cached.repo).skills
    root = await load_root(redis, cached)
    return stamp(
        _described(cached),
        source and (_described(source), source.config_file, policy.rulebook.access_stamp),
        [(file.path, file.blob) for file in rule_files],
        policy.is_held(cached),
        source and has_skills and (await load_root(redis, source)).get(SKILLS_FOLDER),
        [e for name, e in root.items() if name.startswith(".") or kind_of(name) or name in watched],
        own.nested,
    )


async def still_holds(
    services: Services, state: BlockState, cached: CachedRepo, policy: Policy, own: Instructions
) -> bool:
    redis, per_day = services.redis, policy.config.agents_md_per_day
    has_its_turn = state.status == "waiting" and await turns_left(redis, cached.repo.org, per_day)
    if has_its_turn or state.basis != await basis(redis, cached, policy, own, state.watched):
        return False
    if state.unmatched and state.commit != cached.layer.commit:
        files = await Workspace(await default_branch_tree(services, cached)).all_files()
        return not await bounded(matches_any, state.unmatched, list(files))
    return True


def _described(cached: CachedRepo) -> str:
    return cached.repo.model_dump_json(exclude={"updated_at"})
