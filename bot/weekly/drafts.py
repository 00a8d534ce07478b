"""Hands a repository's learned rules to proposals, on evidence that was just read again."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

from bot.access.audience import is_public
from bot.base.bounded import TooCostly
from bot.changes.clones import on_clone
from bot.evidence.model import ACTIVE_AT, Evidence, TrackedRule, pooled_id
from bot.evidence.store import LearningStore, learned_together
from bot.forge.tree import ForgeTree
from bot.learning.collecting import Collector
from bot.learning.learner import consult, learn
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.llm.proving import proven, recent_changes
from bot.learning.words import repeats
from bot.model.batches import Report
from bot.proposals.chooser import Chooser
from bot.proposals.model import Draft, Known, LeftOut, Origin, Selection
from bot.proposals.proposer import Proposals, why_not_contributing
from bot.publish.bot_pull import TEAM_ONLY
from bot.rulebook.consent import may_read, model_for
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.sync import org_rules
from bot.rules.layout import RULES_REPO
from bot.services import Services
from bot.weekly.screening import Surroundings, screen

CHECKED_PULLS = 12  # For each rule, the most typical: its wording and its quotes come from these.
MAX_ROUNDS = 4
SHARED = f"Other repositories ask for it too, so it is left to {RULES_REPO}."
PERSONAL = "Only one person's agent sessions support it, so it waits for a second person."
WITHHELD = (
    "It comes from agents' observations, and the repository is public. To propose it in your own "
    "words, comment `/rulekeeper remember TEXT` on a pull request."
)


@dataclass
class Drafter:
    """Drafts the new rules of a repository that was just synced."""

    services: Services
    cached: CachedRepo
    model: ModelLearner | None
    report: Report | None  # Set when a person is waiting.
    # Texts from repositories without `model = true`, which only `.rules` can have among its drafts.
    kept_from_model: set[str] = field(default_factory=set, kw_only=True)

    @classmethod
    async def of(cls, services: Services, cached: CachedRepo, report: Report | None) -> Self:
        return cls(services, cached, await ModelLearner.of(services, cached.repo, report), report)

    async def selection(self, proposals: Proposals) -> Selection:
        """A model's failure is raised: no other rule takes the place of its own."""
        chooser = await proposals.chooser(partial(self.same_advice, proposals.rules_repo))
        selection = await self._shortlist(chooser)
        selection.rules = await self._with_checks(selection.rules, proposals.rules_repo)
        return selection

    async def _shortlist(self, chooser: Chooser) -> Selection:
        """Choose among the drafts, and read the comments that would be cited again.

        Comments can be edited or deleted without a sign. That can change the rules and bring other
        comments forward, hence the rounds.
        """
        checked: set[str] = set()

        def unchecked(*drafts: Draft) -> dict[str, Evidence]:
            pulls = (each for draft in drafts for each in draft.pulls[:CHECKED_PULLS])
            return {each.unit: each for each in pulls if each.unit not in checked}

        await self.catch_up()
        found = await self.choose(chooser)
        for _ in range(MAX_ROUNDS):
            if not (due := unchecked(*found.rules)):
                break
            for cited in due.values():
                await self.read_again(cited)
            checked.update(due)
            found = await self.choose(chooser)
        found.rules = [rule for rule in found.rules if not unchecked(rule)]
        return found

    @cached_property
    def _collector(self) -> Collector:
        return Collector(self.services, self.cached.repo)

    @property
    def store(self) -> LearningStore:
        return LearningStore(self.services.redis, self.cached.repo.id)

    async def catch_up(self) -> None:
        await self._collector.catch_up()

    async def read_again(self, cited: Evidence) -> None:
        await self._collector.read_again(cited.pull or 0)

    async def choose(self, chooser: Chooser) -> Selection:
        services, cached, repo = self.services, self.cached, self.cached.repo
        await (consult(services, cached, self.model) if self.model else learn(services, cached))
        rules_repo, left_out = await org_rules(services, repo.org), []
        drafts, taken = await self._suggested(rules_repo), await self._taken_by(rules_repo)
        for tracked in (await self.store.branch(repo.default_branch)).rules:
            evidence = await self.store.find(tracked.cluster.evidence)
            if not (whole := draft_of(tracked, evidence, public=False)):
                continue
            if tracked.only_for and all(each.is_observation for each in evidence):
                left_out.append(LeftOut(whole, PERSONAL))
            elif whole.rests_on(taken):
                left_out.append(LeftOut(whole, SHARED))
            elif draft := draft_of(tracked, evidence, is_public(repo)):
                drafts.append(draft)
            else:
                left_out.append(LeftOut(whole, WITHHELD))
        chosen = await self.among(sorted(drafts, key=lambda d: d.origin != "request"), chooser)
        chosen.left_out += left_out
        return chosen

    async def among(self, drafts: Sequence[Draft], chooser: Chooser) -> Selection:
        services, cached = self.services, self.cached
        if not self.model or all(draft.origin != "model" for draft in drafts):
            return await chooser.choose(drafts)
        rules_repo, around = await org_rules(services, cached.repo.org), None
        if cached.layer.scope == "repo":
            tree = ForgeTree(services.forge, cached.repo, str(cached.layer.commit))
            around = await Surroundings.of(tree, repo_config(rules_repo, cached.repo).model_review)
        known = [each.text for each in chooser.known if self._may_send(each, rules_repo)]
        return await screen(self.model, chooser, drafts, around, known)

    async def _with_checks(self, rules: list[Draft], rules_repo: CachedRepo | None) -> list[Draft]:
        """Give the rules the checks that pass on the repository's history."""
        services, repo, head = self.services, self.cached.repo, str(self.cached.layer.commit)
        is_numbered = any(f.blob and f.format == "numbered" for f in self.cached.layer.files)
        if not self.model or is_numbered or not any(rule.offered for rule in rules):
            return rules
        try:
            changes = await on_clone(services, repo, [head], lambda c: recent_changes(c, head))
        except TooCostly:
            return rules
        reader = model_for(services, "review", rules_repo, repo, repo)  # Only this may read code.
        return [await proven(rule, changes, self.model.answers.replies, reader) for rule in rules]

    async def _suggested(self, rules_repo: CachedRepo | None) -> list[Draft]:
        """Draft the suggestions whose evidence still stands, the best supported first."""
        config, drafts = repo_config(rules_repo, self.cached.repo), []
        for each in await self.store.suggestions():
            cited = tuple(await self.store.remarks(each.evidence, config))
            said = each.title, each.text, each.paths
            drafts.append(Draft(each.id, *said, "suggestion", cited, by=each.by))
        standing = (draft for draft in drafts if len(draft.pulls) >= ACTIVE_AT)
        return sorted(standing, key=lambda draft: -len(draft.pulls))

    async def _taken_by(self, rules_repo: CachedRepo | None) -> set[str]:
        """Find the evidence here of the rules that `.rules` is, or was, offered."""
        repo = self.cached.repo
        if rules_repo is None or why_not_contributing(repo, rules_repo):
            return set()
        shared = await learned_together.load(self.services.redis, rules_repo.repo.id)
        mine = pooled_id(repo.id, "")
        return {
            evidence_id.removeprefix(mine)
            for tracked in shared.rules
            if tracked.rule.worded and tracked.rule.status in ("active", "adopted", "refused")
            for evidence_id in tracked.cluster.evidence
            if evidence_id.startswith(mine)
        }

    def _may_send(self, known: Known, rules_repo: CachedRepo | None) -> bool:
        is_closed = (
            known.of_organisation and rules_repo and not may_read(rules_repo, rules_repo.repo)
        )
        return not is_closed and known.text not in self.kept_from_model

    async def same_advice(
        self, rules_repo: CachedRepo | None, texts: Sequence[str], known: Sequence[Known]
    ) -> list[Known | None]:
        """Compare by the model, if there is one. What it may not read is compared by its words."""
        if self.model is None:
            return await same_words(texts, known)
        shown = [each for each in known if self._may_send(each, rules_repo)]
        kept_out = [each for each in known if each not in shown]
        sent = [text for text in texts if known and text not in self.kept_from_model]
        by_model = dict(zip(sent, await self.model.same_advice(sent, shown), strict=True))
        return [
            by_model.get(text)
            or (await same_words([text], kept_out if text in by_model else known))[0]
            for text in texts
        ]


async def same_words(texts: Sequence[str], known: Sequence[Known]) -> list[Known | None]:
    """Find the same advice by comparing words, which misses it in other words."""

    def same(text: str) -> Known | None:
        return next((each for each in known if repeats(each.text, text)), None)

    return await asyncio.to_thread(lambda: [same(text) for text in texts])


def draft_of(tracked: TrackedRule, evidence: Sequence[Evidence], public: bool) -> Draft | None:
    """Word an active rule for its audience. Returns None if no words that it may read say it."""
    cluster = tracked.cluster
    wording = cluster.public_wording if public else cluster.wording
    cited = tuple(_only_counted(e) if public and e.is_observation else e for e in evidence)
    is_ready = tracked.rule.status == "active" and any(each.text for each in cited)
    if not (is_ready and wording and wording.worded):
        return None
    origin: Origin = "request" if cluster.requested else "model" if cluster.by_model else "mined"
    quotes_agents = any(each.text and each.pull is None for each in cited)
    sources = frozenset({TEAM_ONLY} if quotes_agents else ())
    rule_id = tracked.rule.id
    return Draft(rule_id, wording.title, wording.text, wording.paths, origin, cited, sources)


def _only_counted(observation: Evidence) -> Evidence:
    counted = observation.model_dump(include={"id", "kind", "at", "author", "session"})
    return Evidence(**counted, branch="", text="", path="")
