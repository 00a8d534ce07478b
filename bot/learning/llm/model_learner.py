"""Learns one repository's rules with a model, and keeps its answers in Redis."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from bot.base.fingerprints import fingerprint
from bot.evidence.model import ACTIVE_AT, Cluster, Evidence
from bot.evidence.store import LearningStore
from bot.forge.models import Repo
from bot.learning.llm import comparing, distilling, judging
from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.study import IsWanted, by_key, conventions, recurs, study
from bot.model.batches import Report, Session
from bot.model.client import ModelClient
from bot.proposals.model import Known
from bot.proposals.verdicts import Verdicts
from bot.rulebook.consent import may_read, model_for
from bot.rulebook.model import CachedRepo
from bot.rulebook.sync import org_rules
from bot.services import Services

# Asking about each comment as it comes would cost many times what a week's remarks cost together.
UNREAD_AT_MOST = 100
MAX_COMPARISONS = 2000


def model_stamp(services: Services, rules_repo: CachedRepo | None, repo: Repo) -> str:
    """Name the model and the prompts that this repository learns with. Empty without a model."""
    if not services.settings.model_url or not may_read(rules_repo, repo):
        return ""
    versions = distilling.VERSION, judging.VERSION, comparing.VERSION
    return fingerprint(services.settings.model_name or "", *versions)


@dataclass(frozen=True)
class ModelLearner:
    """Only `consult` and `same_advice` call the model; their caller holds the `propose` lock."""

    model: ModelClient
    session: Session
    answers: LearningAnswers

    @classmethod
    async def of(
        cls,
        services: Services,
        repo: Repo,
        report: Report | None = None,
        others: Sequence[Repo] = (),
    ) -> Self | None:
        """Return None unless a model is set up and the repository has `model = true`.

        `others` also have remarks in the prompts.
        """
        model = model_for(services, "learning", await org_rules(services, repo.org), repo, *others)
        if model is None:
            return None
        answers = await LearningAnswers.load(LearningStore(services.redis, repo.id).answers())
        return cls(model, Session(model, report), answers)

    async def consult(
        self, evidence: Sequence[Evidence], verdicts: Verdicts, is_wanted: IsWanted = bool
    ) -> None:
        """Ask the model for all that it has not answered yet. Raises `ModelFailure`."""
        await study(self.session, self.answers, evidence, is_wanted)
        found = await asyncio.to_thread(conventions, self.answers, evidence, self.model.name)
        # Agents get an active rule long before a proposal, so refusals are looked for here too.
        undecided = [c for c in found if c.units >= ACTIVE_AT and not verdicts.on("", c.evidence)]
        if len(self.answers.comparisons) > MAX_COMPARISONS:
            await self.answers.comparisons.write(dict.fromkeys(self.answers.comparisons))
        decided = [known.text for known in verdicts.texts]
        await comparing.compare(self.session, self.answers, _texts(undecided), decided)
        await comparing.compare(self.session, self.answers, _texts(found), ())

    def clusters(self, evidence: Sequence[Evidence]) -> list[Cluster]:
        """Return the rules that the stored answers support, the best supported first."""
        answers, name = self.answers, self.model.name
        found = conventions(answers, evidence, name)
        return [each for each in found if comparing.was_compared(answers, name, each.wording.text)]

    def needs_run_now(self, evidence: Sequence[Evidence]) -> bool:
        """Tell whether many remarks are unread, or a rule has lost one that it was worded from."""
        keyed, lessons = by_key(evidence, self.model.name), self.answers.lessons
        # A repository's first rule should not wait for the weekly run.
        is_first = not lessons and recurs(keyed)
        judged = (each for each in self.answers.judgements.values() if each.title)
        is_stale = any(not judgement.stands_on(keyed) for judgement in judged)
        return is_first or is_stale or len(keyed.keys() - lessons.keys()) >= UNREAD_AT_MOST

    def is_same(self, known: str, text: str) -> bool:
        return comparing.is_same(self.answers, self.model.name, text, known)

    async def same_advice(self, texts: Sequence[str], known: Sequence[Known]) -> list[Known | None]:
        await comparing.compare(self.session, self.answers, texts, [each.text for each in known])
        return [next((k for k in known if self.is_same(k.text, text)), None) for text in texts]


def _texts(clusters: Iterable[Cluster]) -> list[str]:
    return [text for cluster in clusters for text in cluster.texts]
