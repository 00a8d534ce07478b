"""The model that leads one repository's learning, with its answers in Redis."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bot.base.fingerprints import fingerprint
from bot.evidence.model import ACTIVE_AT, Cluster, Evidence, Remark, Wording
from bot.evidence.store import load_answers, save_answers
from bot.forge.models import Repo
from bot.learning.llm import comparing, distilling, judging
from bot.learning.llm.notebook import Notebook
from bot.learning.llm.study import FoundConvention, IsWanted, by_key, conventions, study
from bot.model.batches import Report, Session
from bot.model.client import ModelClient, ModelUnavailable
from bot.proposals.model import Known
from bot.proposals.verdicts import Verdicts
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.sync import org_rules
from bot.services import Services

# Asking about each comment as it comes would cost many times what a week's remarks cost together.
UNREAD_AT_MOST = 100
MAX_COMPARISONS = 2000


def lead_stamp(services: Services, rules_repo: CachedRepo | None, repo: Repo) -> str:
    """Name the model and the prompts that lead this repository's learning. Empty if none does."""
    if services.model is None or not repo_config(rules_repo, repo).model:
        return ""
    versions = distilling.VERSION, judging.VERSION, comparing.VERSION
    return fingerprint(services.model.name, *versions)


@dataclass(frozen=True)
class Lead:
    """Only `consult` and `same_advice` call the model; their caller holds the `propose` lock."""

    model: ModelClient
    session: Session
    notebook: Notebook

    @classmethod
    async def of(cls, services: Services, repo: Repo, report: Report | None = None) -> Self | None:
        """Return None unless a model is set up and the repository has `model = true`."""

        async def leads() -> bool:
            return bool(lead_stamp(services, await org_rules(services, repo.org), repo))

        async def save(page: str, changes: Mapping[str, str | None]) -> None:
            await save_answers(services.redis, repo.id, page, changes)
            if not await leads():  # A backfill can take hours, and must stop when it is told to.
                raise ModelUnavailable("The model was switched off in rulekeeper.toml.")

        if services.model is None or not await leads():
            return None
        stored = await load_answers(services.redis, repo.id)
        notebook = await asyncio.to_thread(Notebook, stored, save)
        return cls(services.model, Session(services.model, report), notebook)

    async def consult(
        self, evidence: Iterable[Evidence], verdicts: Verdicts, is_wanted: IsWanted = bool
    ) -> None:
        """Ask the model for all that it has not answered yet. Raises `ModelFailure`."""
        remarks = await asyncio.to_thread(_remarks, evidence)
        await study(self.session, self.notebook, remarks, is_wanted)
        found = await asyncio.to_thread(conventions, self.notebook, remarks, self.model.name)
        # Briefs show an active rule long before a proposal, so refusals are looked for here too.
        undecided = [
            each
            for each in found
            if each.convention.units >= ACTIVE_AT and not verdicts.on("", each.convention.evidence)
        ]
        if len(self.notebook.comparisons) > MAX_COMPARISONS:
            await self.notebook.comparisons.write(dict.fromkeys(self.notebook.comparisons))
        decided = [known.text for known in verdicts.texts]
        await comparing.compare(self.session, self.notebook, _texts(undecided), decided)
        await comparing.compare(self.session, self.notebook, _texts(found), ())

    def clusters(self, evidence: Iterable[Evidence]) -> list[Cluster]:
        """Return the rules that the stored answers support, the best supported first."""
        return [
            Cluster(
                evidence=found.convention.evidence,
                wording=Wording.of(found.convention),
                public_wording=found.public and Wording.of(found.public),
                by_model=True,
            )
            for found in conventions(self.notebook, _remarks(evidence), self.model.name)
            if comparing.was_compared(self.notebook, self.model.name, found.convention.text)
        ]

    def cannot_wait(self, evidence: Iterable[Evidence]) -> bool:
        """Tell whether many remarks are unread, or a rule has lost one that it was worded from."""
        keys = by_key(_remarks(evidence), self.model.name).keys()
        return len(keys - self.notebook.lessons.keys()) >= UNREAD_AT_MOST or any(
            judgement.title and not judgement.stands_on(keys)
            for judgement in self.notebook.judgements.values()
        )

    def lesson_of(self, evidence: Evidence) -> str:
        """Return the advice that the model read in a remark; nothing if it has not read it."""
        return self.notebook.lessons.get(
            distilling.key_of(evidence.as_remark(), self.model.name), ""
        )

    def is_same(self, known: str, text: str) -> bool:
        return comparing.is_same(self.notebook, self.model.name, text, known)

    async def same_advice(self, texts: Sequence[str], known: Sequence[Known]) -> list[Known | None]:
        await comparing.compare(self.session, self.notebook, texts, [each.text for each in known])
        return [next((k for k in known if self.is_same(k.text, text)), None) for text in texts]


def _remarks(evidence: Iterable[Evidence]) -> list[Remark]:
    return [each.as_remark() for each in evidence if each.kind != "request"]


def _texts(found: Iterable[FoundConvention]) -> list[str]:
    return [convention.text for each in found for convention in each if convention]
