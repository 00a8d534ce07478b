"""The approved rules for one stage of a task."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from bot.access.callers import Grant
from bot.briefs.pinning import pinned_view
from bot.briefs.pull_paths import pull_paths
from bot.briefs.selection import Stage, applicable
from bot.briefs.text import MAX_CHARACTERS, Approved, compose
from bot.cache.reader import View
from bot.rules.model import Rule
from bot.services import Services

REMEMBERED_BRIEFS = 500
MAX_REMEMBERED_PATHS = 50

# By the rules' ETag, which covers every word that a brief is made from.
_composed: LRUCache[tuple[str, Stage, tuple[str, ...], int], Approved] = LRUCache(REMEMBERED_BRIEFS)


@dataclass(frozen=True)
class Brief:
    view: View  # At the pinned commit, if there is one.
    paths: tuple[str, ...]  # With those of the pull request.
    approved: Approved


async def make_brief(
    services: Services,
    grant: Grant,
    view: View,
    *,
    stage: Stage,
    paths: Sequence[str] = (),
    pull: int | None = None,
    ref: str | None = None,
    budget: int = MAX_CHARACTERS,
) -> Brief:
    """Raises `Refusal` for an unknown pull request or ref."""
    paths = tuple(paths)
    if pull is not None:
        changed = await pull_paths(services.callers.forge_for(grant), grant.repo, pull)
        if changed is None:
            stage = "plan"
        else:
            paths = tuple(sorted(changed.union(paths)))
    view = await pinned_view(services.forge, view, ref)
    key = (view.etag, stage, () if stage == "plan" else paths, budget)
    approved = _composed.get(key)
    if approved is None:
        rules = applicable(view.rules.rules, stage, paths)
        approved = compose(rules, view.rules.preambles, budget)
        if len(paths) <= MAX_REMEMBERED_PATHS:
            _composed[key] = approved
    return Brief(view, paths, approved)


async def given_rules(
    services: Services,
    grant: Grant,
    view: View,
    *,
    stage: Stage,
    paths: Sequence[str] = (),
    pull: int | None = None,
    ref: str | None = None,
) -> list[Rule]:
    """The rules that such a brief carries after its budget. Nothing is logged."""
    brief = await make_brief(services, grant, view, stage=stage, paths=paths, pull=pull, ref=ref)
    return list(brief.approved.rules)
