"""Brings a repository's learned rules up to its evidence, its code and the team's verdicts."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from bot.base.fingerprints import stamp
from bot.evidence.model import MAX_REMARKS, BranchState, Evidence, Links
from bot.evidence.store import (
    code_stamp,
    evidence_key,
    keep_branch_answers,
    load_branches,
    load_evidence,
    load_progress,
    note_progress,
    save_branches,
)
from bot.forge.models import Repo
from bot.forge.repos import find_branch, refs
from bot.forge.tree import ForgeTree
from bot.learning.clusters import can_recur, find_clusters
from bot.learning.collecting import ignored_users
from bot.learning.lifecycle import Facts, track
from bot.learning.links import check_links, roots_unchanged
from bot.learning.llm.model_learner import ModelLearner, model_stamp
from bot.proposals.verdicts import load_verdicts
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_listings
from bot.rulebook.sync import org_rules
from bot.services import Services
from bot.store.events import record_event


async def learn(services: Services, cached: CachedRepo) -> None:
    """Mine the branches whose evidence changed, and read the code that changed. Ask no model."""
    redis, repo = services.redis, cached.repo
    async with services.lock(f"learning:{repo.id}"):
        progress, now = await load_progress(redis, repo.id), datetime.now(UTC)
        if not progress.changed or cached.layer.scope == "org":
            return
        rules_repo = await org_rules(services, repo.org)
        before = await load_branches(redis, repo.id)
        led_by = model_stamp(services, rules_repo, repo)
        behind = progress.is_behind(cached, rules_repo, led_by, now)
        if not behind and not await _linked_code_changed(services, cached, before):
            if progress.code_seen:
                await note_progress(redis, repo.id, "code_seen", code_stamp(cached))
            return

        defaults = {*progress.default_branches.split(), repo.default_branch}
        renamed = await _renamed_away(services, repo, defaults)
        for name in renamed & before.keys():
            states = before.pop(name), before.get(repo.default_branch, BranchState())
            before[repo.default_branch] = max(states, key=lambda state: len(state.rules))
        by_branch = await _current_evidence(services, repo, renamed, now)
        verdicts = await load_verdicts(services, repo, cached.layer)
        after, done = {}, {"led_by": led_by}
        for branch, evidence in by_branch.items():
            old = before.get(branch, BranchState())
            model = await _model_of(services, repo, branch, evidence)
            state = await _mine_and_check(services, repo, branch, evidence, old, model)
            if model is not None:
                live, is_default = _live(evidence, state.links), branch == repo.default_branch
                if await asyncio.to_thread(_needs_run_now, model, live, is_default):
                    done["consulted"] = ""
            facts = Facts(
                evidence, state.links.outdated, verdicts, now, model.is_same if model else None
            )
            rules = await asyncio.to_thread(track, old.rules, state.clusters, facts)
            after[branch] = state.model_copy(update={"rules": rules})

        done |= {
            "learned_from": progress.inputs(cached, rules_repo),
            "code_seen": code_stamp(cached) if any(s.watches_code for s in after.values()) else "",
            "default_branches": " ".join(sorted(defaults)),
            "next_expiry": str(await asyncio.to_thread(_next_expiry, by_branch, after, now)),
        }
        await save_branches(redis, repo.id, after, done)
        with_answers = {name for name, each in by_branch.items() if can_recur(each.values())}
        await keep_branch_answers(redis, repo.id, with_answers)
        await _log_changes(services, repo, before, after)


async def consult(services: Services, cached: CachedRepo, model: ModelLearner) -> None:
    """Bring the model's answers up to the evidence, then learn from them. Raises `ModelFailure`.

    Call it with the `propose` lock. It leaves the learning lock free while it waits for the model.
    """
    redis, repo, consulted_on = services.redis, cached.repo, None
    led_by = model_stamp(services, await org_rules(services, repo.org), repo)
    while True:
        await learn(services, cached)
        states = await load_branches(redis, repo.id)
        outdated = {i for state in states.values() for i in state.links.outdated}
        # Once more only if the new rules' code turned out to be gone, which takes evidence away.
        if outdated == consulted_on:
            break
        consulted_on = outdated
        defaults = set((await load_progress(redis, repo.id)).default_branches.split())
        renamed = await _renamed_away(services, repo, defaults)
        by_branch = await _current_evidence(services, repo, renamed, datetime.now(UTC))
        verdicts = await load_verdicts(services, repo, cached.layer)
        for branch in dict.fromkeys([repo.default_branch, *by_branch]):
            evidence, is_default = by_branch.get(branch, {}), branch == repo.default_branch
            if own := model if is_default else await _model_of(services, repo, branch, evidence):
                await own.consult([e for e in evidence.values() if e.id not in outdated], verdicts)
    await note_progress(redis, repo.id, "consulted", led_by)


async def _model_of(
    services: Services, repo: Repo, branch: str, evidence: Mapping[str, Evidence]
) -> ModelLearner | None:
    """Each branch has answers of its own, so that no prompt mixes two branches."""
    if branch == repo.default_branch:
        return await ModelLearner.of(services, repo)
    if not can_recur(evidence.values()):
        return None
    return await ModelLearner.of(services, repo, branch=branch)


def _needs_run_now(model: ModelLearner, evidence: list[Evidence], is_default: bool) -> bool:
    # Another branch may be merged before the weekly run, and a first rule should not wait for it.
    is_urgent = not is_default or not model.answers.lessons
    if is_urgent and can_recur(evidence) and model.has_unread_unit(evidence):
        return True
    return model.needs_run_now(evidence)


def _live(evidence: Mapping[str, Evidence], links: Links) -> list[Evidence]:
    return [each for each in evidence.values() if each.id not in links.outdated]


def _next_expiry(
    by_branch: Mapping[str, Mapping[str, Evidence]],
    states: Mapping[str, BranchState],
    now: datetime,
) -> float:
    expiries = [e.expires for evidence in by_branch.values() for e in evidence.values()]
    expiries += [rule.lapses for state in states.values() for rule in state.rules]
    return min((time.timestamp() for time in expiries if time > now), default=float("inf"))


async def _renamed_away(services: Services, repo: Repo, defaults: set[str]) -> set[str]:
    """Former default branches that are gone. Merged pull requests still name them as their base."""
    former = defaults - {repo.default_branch}
    # The list of refs, because the forge may redirect a branch's old name to its new one.
    return {
        name
        for name in former
        if all(
            r.ref != f"refs/heads/{name}" for r in await refs(services.forge, repo, f"heads/{name}")
        )
    }


async def _linked_code_changed(
    services: Services, cached: CachedRepo, states: Mapping[str, BranchState]
) -> bool:
    repo = cached.repo
    for branch, state in states.items():
        if not state.watches_code:
            continue
        if branch == repo.default_branch:
            # The sync has just listed this root, so most pushes cost no call here.
            root = (await load_listings(services.redis, repo.id)).get(cached.layer.commit or "")
            if root is None or not state.links.head or not roots_unchanged(state.links, root):
                return True
        elif (head := await find_branch(services.forge, repo, branch)) and (
            head.sha != state.links.head
        ):
            return True
    return False


async def _current_evidence(
    services: Services, repo: Repo, renamed: set[str], now: datetime
) -> dict[str, dict[str, Evidence]]:
    """By branch, then by id. What has expired, or is past the limit, is purged."""
    stored = await load_evidence(services.redis, repo.id)
    ignored = await ignored_users(services, repo)
    by_branch: dict[str, dict[str, Evidence]] = defaultdict(dict)

    def sort_out() -> set[str]:
        live = sorted((e for e in stored.values() if now < e.expires), key=lambda e: (e.at, e.id))
        for evidence in live[-MAX_REMARKS:]:
            if evidence.author.lower() not in ignored and evidence.kind != "org-request":
                branch = repo.default_branch if evidence.branch in renamed else evidence.branch
                by_branch[branch][evidence.id] = evidence
        return stored.keys() - {evidence.id for evidence in live[-MAX_REMARKS:]}

    if purged := await asyncio.to_thread(sort_out):
        await services.redis.hdel(evidence_key(repo.id), *purged)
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
        if head is None:
            links = links.model_copy(update={"roots": {}})
        else:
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
    digest = hashlib.sha256(stamp().encode())
    for e in evidence:
        digest.update(f"{e.id}\0{e.path}\0{e.text}\0".encode())
    return digest.hexdigest()[:16]


async def _log_changes(
    services: Services,
    repo: Repo,
    before: Mapping[str, BranchState],
    after: Mapping[str, BranchState],
) -> None:
    was = {old.rule.id: old.rule.status for state in before.values() for old in state.rules}
    for branch, state in after.items():
        for rule in (tracked.rule for tracked in state.rules):
            if was.get(rule.id) != rule.status:
                fields = {"rule": rule.id, "status": rule.status, "branch": branch}
                await record_event(services.redis, repo.id, "learned_rule", **fields)
