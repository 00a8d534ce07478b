"""Makes the brief for one stage of a task, with the learned rules and the line in the log."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from bot.access.callers import Grant, Refusal
from bot.agents.brief_text import Approved, Stage, applicable, compose
from bot.base.bounded import allowance, bounded
from bot.base.sharing import Batcher
from bot.evidence.model import LearnedRule
from bot.evidence.store import LearningStore
from bot.forge.client import Forge, ignoring
from bot.forge.models import Repo
from bot.forge.pulls import find_pull, last_head
from bot.forge.repos import default_branch_commit
from bot.forge.tree import Allowance, ForgeTree, TreeTooLarge
from bot.operations import Call
from bot.rulebook.history import layer_in_force
from bot.rulebook.reader import View
from bot.rulebook.served import ServedCounter
from bot.rules.model import Rule
from bot.services import Services
from bot.store.events import Repeats, record_event

REMEMBERED_BRIEFS = 500
FEW_PATHS = 10
QUICK_STEPS = 100_000  # A few milliseconds at worst.
MATCHING_SECONDS = 2

# By the rules' ETag, which covers every word that a brief is made from.
_composed: LRUCache[tuple[str, Stage, tuple[str, ...]], Approved] = LRUCache(REMEMBERED_BRIEFS)

_Asker = tuple[int, str, str]  # The repository, the branch and the person.

SHA = re.compile(r"[0-9a-fA-F]{7,64}")
MAX_CHANGED_FILES = 1000


@dataclass(frozen=True)
class Brief:
    view: View  # At the pinned commit, if there is one.
    paths: tuple[str, ...]  # With those of the pull request.
    approved: Approved
    head: str  # Of the pull request, if there is one.


async def make_brief(
    call: Call, stage: Stage, paths: Sequence[str], pull: int | None, ref: str | None
) -> Brief:
    """Raises `Refusal` for an unknown pull request or ref."""
    services, grant, paths, head = call.services, call.grant, tuple(paths), ""
    if pull is not None:
        head, changed = await _read_pull(services.callers.forge_for(grant), grant.repo, pull)
        if changed is None:
            stage = "plan"
        else:
            paths = tuple(sorted(changed.union(paths)))
    view = await _pinned_view(services.forge, call.view, ref)
    key = (view.etag, stage, () if stage == "plan" else paths)
    approved = _composed.get(key)
    if approved is None:
        rules = await applicable_within_limits(grant, view.rules.rules, stage, paths)
        withheld, for_files = view.rulebook.is_hidden, stage != "plan"
        approved = compose(rules, view.rules.preambles, withheld=withheld, for_files=for_files)
        if len(paths) <= FEW_PATHS:
            _composed[key] = approved
    return Brief(view, paths, approved, head)


async def applicable_within_limits(
    grant: Grant, rules: Sequence[Rule], stage: Stage, paths: Sequence[str]
) -> list[Rule]:
    """Select the rules for these paths. Every pattern meets every path, which can take seconds."""
    characters = sum(len(pattern) for rule in rules for pattern in rule.paths)
    if stage == "plan" or characters * sum(path.count("/") + 1 for path in paths) <= QUICK_STEPS:
        return applicable(rules, stage, paths)
    with allowance(("caller", grant.caller), MATCHING_SECONDS):
        return await bounded(applicable, rules, stage, paths)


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
        redis, distinct = self._services.redis, list(set(askers))
        loads = (LearningStore(redis, repo_id).active_rules(*rest) for repo_id, *rest in distinct)
        found = await asyncio.gather(*loads)
        by_asker = dict(zip(distinct, found, strict=True))
        return [by_asker[asker] for asker in askers]

    async def log(
        self, view: View, stage: Stage, approved: Approved, loaded: Sequence[Rule] = ()
    ) -> None:
        """Count the rules as served, and log them with those `loaded` from the agent's own files.

        Without a rule file, there is no line.
        """
        self._services.shared(ServedCounter).count(view, approved.ids)
        redis, repo_id = self._services.redis, view.cached.repo.id
        ids = (*(rule.id for rule in loaded), *approved.ids) if loaded else approved.ids
        if not self._repeats.is_due((repo_id, view.etag, stage, ids, approved.omitted)):
            return
        ref = view.cached.layer.commit
        for file in view.rules.files:
            if file.status == "invalid" and self._repeats.is_due((repo_id, view.etag, file)):
                name = f"{file.repository}/{file.path}"
                await record_event(redis, repo_id, "rules_invalid", file=name, reason=file.error)
        if view.rules.rules or view.rules.preambles:
            fields = {"stage": stage, "rules": ids, "omitted": approved.omitted}
            await record_event(redis, repo_id, "rules_loaded", **fields, ref=ref)


async def _pinned_view(forge: Forge, view: View, ref: str | None) -> View:
    """The repository's own files at `ref`, merged with the organisation's rules of today."""
    repo, layer = view.cached.repo, view.cached.layer
    if ref is None or ref == layer.commit:
        return view
    sha = await default_branch_commit(forge, repo, ref.lower()) if SHA.fullmatch(ref) else None
    if sha is None:
        message = "`ref` must be the sha of a commit in the history of the default branch."
        raise Refusal(400, "bad_ref", message)
    then = await layer_in_force(ForgeTree(forge, repo, sha), layer)
    return View(view.cached.model_copy(update={"layer": then}), view.rulebook)


async def _read_pull(forge: Forge, repo: Repo, number: int) -> tuple[str, set[str] | None]:
    """Its head, and the paths that it changes. None when any path may be among them.

    Pass the caller's forge: reading code and reading pull requests are separate rights.
    """
    pull = None
    with ignoring():
        pull = await find_pull(forge, repo, number)
    if pull is None:
        message = f"There is no pull request {number} that you can read here."
        raise Refusal(404, "not_found", message)
    head = pull.head.sha if pull.is_open else await last_head(forge, repo, number) or pull.head.sha
    if pull.merge_base:
        ancestor = ForgeTree(forge, repo, pull.merge_base, allowance=Allowance())
        with suppress(TreeTooLarge):
            if len(changed := await ancestor.diff(ancestor.at(head))) <= MAX_CHANGED_FILES:
                return head, set(changed)
    return head, None
