"""What surrounds a brief's approved rules: the learned ones, and the repository's log."""

import asyncio

from bot.access.callers import Grant
from bot.batching import Batcher
from bot.briefs.selection import Stage
from bot.briefs.text import Approved
from bot.cache.reader import View
from bot.learning.learned import LearnedRule, active_rules
from bot.services import Services
from bot.store.events import record_event
from bot.store.repeats import Repeats

_Asker = tuple[int, str, str]  # The repository, the branch and the person.


class Briefer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._learned: Batcher[_Asker, list[LearnedRule]] = Batcher(self._load_learned)
        self._repeats = Repeats()

    async def learned(self, grant: Grant, branch: str | None = None) -> list[LearnedRule]:
        """The active learned rules; none for a caller without push access."""
        if not (grant.token and grant.repo.permissions.push):
            return []
        person = await self._services.callers.person(grant)
        asker = (grant.repo.id, branch or grant.repo.default_branch, person)
        return await self._learned.submit(asker)

    async def _load_learned(self, askers: list[_Asker]) -> list[list[LearnedRule]]:
        distinct = list(set(askers))
        found = await asyncio.gather(*(active_rules(self._services.redis, *a) for a in distinct))
        by_asker = dict(zip(distinct, found, strict=True))
        return [by_asker[asker] for asker in askers]

    async def log(self, view: View, stage: Stage, approved: Approved) -> None:
        """Where there is no rule file, there is no line."""
        redis, repo_id = self._services.redis, view.cached.repo.id
        if not self._repeats.is_due((repo_id, view.etag, stage, approved.ids, approved.omitted)):
            return
        ref = view.cached.layer.commit
        for file in view.rules.files:
            if file.status == "invalid" and self._repeats.is_due((repo_id, view.etag, file)):
                name = f"{file.repository}/{file.path}"
                await record_event(redis, repo_id, "rules_invalid", file=name, reason=file.error)
        if view.rules.rules or view.rules.preambles:
            fields = {"stage": stage, "rules": approved.ids, "omitted": approved.omitted}
            await record_event(redis, repo_id, "rules_loaded", **fields, ref=ref)
