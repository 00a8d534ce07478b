"""Finds the advice that recurs in several repositories, and proposes it once, to `.rules`."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

from bot.evidence.model import MAX_REMARKS, BranchState, Evidence
from bot.evidence.store import SCAN_COUNT, LearningStore, counting, learned_together, with_progress
from bot.learning.clusters import find_clusters
from bot.learning.collecting import Collector
from bot.learning.learner import consult, learn, stamp_of
from bot.learning.lifecycle import Facts, track
from bot.learning.llm.model_learner import ModelLearner, model_stamp
from bot.learning.rule_text import kinds_of
from bot.model.batches import Report
from bot.proposals.chooser import Chooser
from bot.proposals.model import Draft, Selection
from bot.proposals.proposer import propose_job, why_not_contributing, why_not_quoted
from bot.proposals.verdicts import load_verdicts
from bot.rulebook.consent import may_read
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import config_of, sweep_repos, sync_repo
from bot.services import Services
from bot.weekly.drafts import Drafter, draft_of

# Pull requests outside the repository that has most. One may be chance.
ELSEWHERE_AT = 2


def is_widespread(remarks: Iterable[Evidence]) -> bool:
    by_repo = Counter(unit.partition("#")[0] for unit in {remark.unit for remark in remarks})
    return by_repo.total() - max(by_repo.values(), default=0) >= ELSEWHERE_AT


def is_pooled(services: Services, rules: CachedRepo | None, cached: CachedRepo) -> bool:
    """Are the repository's reviews read together with the others', for the organisation?

    Only if both are read alike: a model gets no remark unasked, and what a model would find is
    not left to a comparison of words.
    """
    if rules is None or cached.layer.scope == "org" or why_not_contributing(cached.repo, rules):
        return False
    return model_stamp(services, rules, cached.repo) == model_stamp(services, rules, rules.repo)


@dataclass
class OrganisationDrafter(Drafter):
    """Drafts for `.rules`, which is `cached`. Agents' observations have no part in it."""

    contributors: Mapping[int, CachedRepo] = field(default_factory=dict)
    in_prompts: frozenset[int] = frozenset()  # The repositories whose remarks the model has read.

    @classmethod
    async def of(cls, services: Services, cached: CachedRepo, report: Report | None) -> Self:
        # No webhook reports a change of visibility, and a sweep reads it for all at once.
        await sweep_repos(services, cached.repo.org, full=False)
        rules = await sync_repo(services, cached.repo.id) or cached
        contributors = {
            each.repo.id: each
            for each in await load_repos(services.redis, rules.repo.org)
            if each.repo.takes_pull_requests and not why_not_contributing(each.repo, rules)
        }
        pooled = [each.repo for each in contributors.values() if is_pooled(services, rules, each)]
        model = await ModelLearner.of(services, rules.repo, report, others=pooled)
        return cls(services, rules, model, report, contributors)

    async def catch_up(self, everywhere: bool = True) -> None:
        known = await with_progress(self.services.redis, list(self.contributors.values()))
        for cached, progress in known:
            # One that has taught nothing so far is left to the sweeps, unless a person asks.
            if (everywhere and self.report) or progress.changed or not progress.collected_until:
                await Collector(self.services, cached.repo).catch_up()

    async def read_again(self, cited: Evidence) -> None:
        repo = self.contributors[cited.repo_id].repo
        await Collector(self.services, repo).read_again(cited.pull or 0)

    async def choose(self, chooser: Chooser) -> Selection:
        state, evidence = await self.learn()
        drafts = []
        for tracked in state.rules:
            own = [evidence[i] for i in tracked.cluster.evidence]
            if draft := draft_of(tracked, own, public=False):
                drafts.append(self._for_all(draft))
        for draft in drafts:
            homes = (self.contributors[each.repo_id].repo for each in draft.evidence)
            if not may_read(self.cached, *homes):
                self.kept_from_model.add(draft.text)
        return await self.among(drafts, chooser)

    async def learn(self) -> tuple[BranchState, dict[str, Evidence]]:
        """Bring the organisation's learned rules up to the evidence. Raises `ModelFailure`."""
        services, rules, model = self.services, self.cached, self.model
        pooled = await self._pool()
        evidence = {each.id: each for each in pooled}
        old = await learned_together.load(services.redis, rules.repo.id)
        verdicts = await load_verdicts(services, rules.repo, rules.layer)
        mined = "" if model else await asyncio.to_thread(stamp_of, pooled)
        if model:
            await self.store.note(led_by=model_stamp(services, rules, rules.repo))
            await self._forget_if_one_left(model, pooled)
            await model.consult(pooled, verdicts, is_widespread)
        is_current = mined and mined == old.mined
        found = old.clusters if is_current else await find_clusters(pooled, model, old.clusters)
        clusters = tuple(
            cluster
            for cluster in found
            if cluster.requested or is_widespread(evidence[i] for i in cluster.evidence)
        )
        facts = Facts(evidence, {}, verdicts, datetime.now(UTC), model.is_same if model else None)
        tracked = await asyncio.to_thread(track, old.rules, clusters, facts)
        state = BranchState(mined=mined, clusters=clusters, rules=tracked)
        await learned_together.save(services.redis, rules.repo.id, state)
        return state, evidence

    async def _forget_if_one_left(self, model: ModelLearner, pooled: Iterable[Evidence]) -> None:
        """Any rule may have shared its prompt with the remarks of a repository that has left."""
        self.in_prompts = frozenset(each.repo_id for each in pooled if each.is_remark)
        sources = set(map(str, self.in_prompts))
        if not sources.issuperset((await self.store.progress()).pooled.split()):
            await model.answers.judgements.write(dict.fromkeys(model.answers.judgements))
        await self.store.note(pooled=" ".join(sorted(sources)))

    async def _pool(self) -> list[Evidence]:
        """Gather the requests, and the newest remarks if more than one repository has any."""
        services = self.services
        known = await with_progress(services.redis, list(self.contributors.values()))
        teaching = [
            cached
            for cached, progress in known
            if progress.changed
            and not await why_not_quoted(services.forge, cached.repo, self.cached)
        ]
        pooled = {each.repo.id for each in teaching if is_pooled(services, self.cached, each)}
        requests: list[Evidence] = []
        remarks: list[Evidence] = []
        for cached in teaching:
            repo, config = cached.repo, await config_of(services, cached.repo)
            counts = repo.id in pooled and len(pooled) > 1
            spent = await self._learn_alone(cached) if counts else set()
            evidence = await LearningStore(services.redis, repo.id).evidence()
            for number, each in enumerate(counting(evidence.values(), config)):
                if number % SCAN_COUNT == 0:
                    await asyncio.sleep(0)  # Requests get their turn.
                if each.id in spent:
                    continue
                if each.kind == "org-request":
                    requests.append(each.pooled(repo.id, repo.name))
                elif counts and each.is_remark:
                    remarks.append(each.pooled(repo.id, repo.name))
            if len(remarks) > MAX_REMARKS:
                remarks = sorted(remarks, key=lambda each: each.at)[-MAX_REMARKS:]
        return sorted([*requests, *remarks], key=lambda each: (each.at, each.id))

    async def _learn_alone(self, cached: CachedRepo) -> set[str]:
        """Bring one repository up to date. Returns the evidence that is refused or outdated."""
        services, repo = self.services, cached.repo
        if self.model and (own := await ModelLearner.of(services, repo, self.report)):
            async with services.lock(propose_job(repo.org, repo.id).name):
                await consult(services, cached, own)
            lessons = self.model.answers.lessons  # So that no remark is paid for twice.
            await lessons.write({k: v for k, v in own.answers.lessons.items() if k not in lessons})
        else:
            await learn(services, cached)
        state = await LearningStore(services.redis, repo.id).branch(repo.default_branch)
        refused = (each.cluster.evidence for each in state.rules if each.rule.status == "refused")
        return set(state.links.outdated).union(*refused)

    def _for_all(self, draft: Draft) -> Draft:
        """Keep of the scope only what holds in any repository."""
        paths = kinds_of(each.path for each in draft.evidence) if draft.paths else ()
        sources = frozenset(each.repo_id for each in draft.evidence)
        if draft.origin == "model":  # Its words may come from anything that the model was shown.
            sources |= self.in_prompts
        return replace(draft, paths=paths, sources=sources)


async def learn_together(services: Services, rules: CachedRepo, report: Report | None) -> None:
    """Work out what repositories leave to the organisation. Call it with the lock of `.rules`."""
    drafter = await OrganisationDrafter.of(services, rules, report)
    await drafter.catch_up(everywhere=False)
    await drafter.learn()
