"""The approved rules for one stage of a task."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from bot.access.callers import Grant
from bot.briefs.pinning import pinned_view
from bot.briefs.pull_paths import pull_paths
from bot.briefs.selection import Stage, applicable
from bot.briefs.text import Approved, compose
from bot.cache.reader import View
from bot.services import Services

REMEMBERED_BRIEFS = 500
FEW_PATHS = 10

# By the rules' ETag, which covers every word that a brief is made from.
_composed: LRUCache[tuple[str, Stage, tuple[str, ...]], Approved] = LRUCache(REMEMBERED_BRIEFS)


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
    every_rule, preambles = view.rules.rules, view.rules.preambles
    if len(paths) > FEW_PATHS:  # Every pattern meets every path, which can take seconds.
        rules = await asyncio.to_thread(applicable, every_rule, stage, paths)
        return Brief(view, paths, compose(rules, preambles))
    key = (view.etag, stage, () if stage == "plan" else paths)
    approved = _composed.get(key)
    if approved is None:
        approved = _composed[key] = compose(applicable(every_rule, stage, paths), preambles)
    return Brief(view, paths, approved)
