"""Brings a repository's learned rules up to its evidence, its code and the team's verdicts."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from math import inf

from redis.asyncio import Redis

from bot.base.fingerprints import stamp
from bot.evidence.model import MAX_REMARKS, BranchState, Evidence, Links
from bot.evidence.store import LearningStore, code_stamp, counting, evidence_key
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.forge.tree import ForgeTree
from bot.learning.clusters import find_clusters
from bot.learning.lifecycle import Facts, track
from bot.learning.links import check_links
from bot.learning.llm.model_learner import ModelLearner, model_stamp
from bot.proposals.verdicts import load_verdicts
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_listings
from bot.rulebook.sync import config_of, org_rules
from bot.services import Services
from bot.store.events import record_event

States = Mapping[str, BranchState]  # By branch.


async def learn(services: Services, cached: CachedRepo) -> None:
    """Mine the branches whose evidence changed, and read the code that changed. Ask no model.

    A model's answers serve the default branch. Any other is compared by its words until it merges.
    """
    repo, store = cached.repo, LearningStore(services.redis, cached.repo.id)
    async with services.lock(f"learning:{repo.id}"):
        progress, now = await store.progress(), datetime.now(UTC)
        if not progress.changed or cached.layer.scope == "org":
            return
        rules_repo = await org_rules(services, repo.org)
        before = await store.branches()
        led_by = model_stamp(services, rules_repo, repo)
        behind = progress.is_behind(cached, rules_repo, led_by, now)
        if not behind and not await _has_moved(services, repo, before):
            if progress.code_seen:
                await store.note(code_seen=code_stamp(cached))
            return

        by_branch = await _current_evidence(services, repo)
        verdicts = await load_verdicts(services, repo, cached.layer)
        after, done = {}, {"led_by": led_by}
        for branch, evidence in by_branch.items():
            old = before.get(branch, BranchState())
            model = await ModelLearner.of(services, repo) if branch == repo.default_branch else None
            state = await _mine_and_check(services, repo, branch, evidence, old, model)
            live = _live(evidence, state.links)
            if model is not None and await asyncio.to_thread(model.needs_run_now, live):
                done["consulted"] = ""
            is_same = model.is_same if model else None
            facts = Facts(evidence, state.links.outdated, verdicts, now, is_same)
            rules = await asyncio.to_thread(track, old.rules, state.clusters, facts)
            after[branch] = state.model_copy(update={"rules": rules})

        ends = [each.expires for evidence in by_branch.values() for each in evidence.values()]
        ends += [rule.lapses for state in after.values() for rule in state.rules]
        done |= {
            "learned_from": progress.inputs(cached, rules_repo),
            "code_seen": code_stamp(cached) if any(s.clusters for s in after.values()) else "",
            "default_branches": " ".join(progress.defaults(repo)),
            "next_expiry": str(min((end.timestamp() for end in ends if end > now), default=inf)),
        }
        await store.save_branches(after, **done)
        await _log_changes(services.redis, repo.id, before, after)


async def consult(services: Services, cached: CachedRepo, model: ModelLearner) -> None:
    """Bring the model's answers up to the evidence, then learn from them. Raises `ModelFailure`.

    Call it with the `propose` lock. It leaves the learning lock free while it waits for the model.
    """
    repo, store, consulted_on = cached.repo, LearningStore(services.redis, cached.repo.id), None
    led_by = model_stamp(services, await org_rules(services, repo.org), repo)
    while True:
        await learn(services, cached)
        links = (await store.branch(repo.default_branch)).links
        # Once more only if the new rules' code turned out to be gone, which takes evidence away.
        if links.outdated == consulted_on:
            break
        consulted_on = links.outdated
        evidence = (await _current_evidence(services, repo))[repo.default_branch]
        verdicts = await load_verdicts(services, repo, cached.layer)
        await model.consult(_live(evidence, links), verdicts)
    await store.note(consulted=led_by)


def _live(evidence: Mapping[str, Evidence], links: Links) -> list[Evidence]:
    return [each for each in evidence.values() if each.id not in links.outdated]


async def _has_moved(services: Services, repo: Repo, states: States) -> bool:
    """Has a branch with rules had a push since their code was read?"""
    for branch, state in states.items():
        head = await _head_of(services, repo, branch) if state.clusters else None
        if head and head.sha != state.links.head:
            return True
    return False


async def _current_evidence(services: Services, repo: Repo) -> dict[str, dict[str, Evidence]]:
    """By branch, then by id. What has expired, or is past the limit, is purged."""
    store, now = LearningStore(services.redis, repo.id), datetime.now(UTC)
    defaults, stored = (await store.progress()).defaults(repo), await store.evidence()
    live = (each for each in stored.values() if now < each.expires)
    kept = (await asyncio.to_thread(sorted, live, key=lambda e: (e.at, e.id)))[-MAX_REMARKS:]
    if purged := stored.keys() - {each.id for each in kept}:
        await services.redis.hdel(evidence_key(repo.id), *purged)
    by_branch: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for each in counting(kept, await config_of(services, repo)):
        if each.kind != "org-request":
            branch = repo.default_branch if each.branch in defaults else each.branch
            by_branch[branch][each.id] = each
    return by_branch


async def _mine_and_check(
    services: Services,
    repo: Repo,
    branch: str,
    evidence: Mapping[str, Evidence],
    old: BranchState,
    model: ModelLearner | None,
) -> BranchState:
    """Evidence that turns out to be outdated is taken out, and the rest is mined again."""
    outdated = {i: change for i, change in old.links.outdated.items() if i in evidence}
    links = old.links.model_copy(update={"outdated": outdated})
    mined, clusters, head = old.mined, old.clusters, None
    while True:
        live = _live(evidence, links)
        if model:
            mined, clusters = "", await find_clusters(live, model)
        elif (wanted := await asyncio.to_thread(stamp_of, live)) != mined:
            mined, clusters = wanted, await find_clusters(live, stored=clusters)
        linked = [[evidence[i] for i in cluster.evidence] for cluster in clusters]
        head = head or (await _head_of(services, repo, branch) if linked else None)
        if head:
            links = await check_links(head, linked, links)
        if len(live) + len(links.outdated) == len(evidence):
            return BranchState(mined=mined, clusters=clusters, links=links)


async def _head_of(services: Services, repo: Repo, branch: str) -> ForgeTree | None:
    # Never the cache's commit: were it older than an observation, a change would seem undone.
    found = None if repo.empty else await find_branch(services.forge, repo, branch)
    if found is None:
        return None
    return ForgeTree(services.forge, repo, found.sha, await load_listings(services.redis, repo.id))


def stamp_of(evidence: Iterable[Evidence]) -> str:
    return stamp([(each.id, each.path, each.text) for each in evidence])


async def _log_changes(redis: Redis, repo_id: int, before: States, after: States) -> None:
    was = {old.rule.id: old.rule.status for state in before.values() for old in state.rules}
    for branch, state in after.items():
        for rule in (tracked.rule for tracked in state.rules):
            if was.get(rule.id) != rule.status:
                fields = {"rule": rule.id, "status": rule.status, "branch": branch}
                await record_event(redis, repo_id, "learned_rule", **fields)
