"""Gives a caller the cached rules that their own token may read."""

import asyncio
import hashlib
from functools import cached_property, partial
from typing import Any

from cachetools import LRUCache, TTLCache

from bot.access.audience import audience_of, may_quote_now
from bot.access.callers import REMEMBERED_GRANTS, Grant, Refusal, not_found
from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.sharing import Batcher, SharedWork
from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo
from bot.rulebook.origins import origins
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import Versions, load_fields, load_org, opened
from bot.rulebook.sync import rulebook_of, sync_repo
from bot.rules.block import render_block
from bot.rules.config import RepoConfig
from bot.rules.model import TeamRules
from bot.services import Services

REMEMBERED_BYTES = 32_000_000
ON_DEMAND_SECONDS = 20

_Stamp = tuple[str, str]  # The versions of a repository and of its `.rules`.


class View:
    """One version of a repository's rules for one audience. It holds nothing they may not read."""

    def __init__(self, cached: CachedRepo, rulebook: Rulebook) -> None:
        self.cached, self.rulebook = cached, rulebook
        rules = rulebook.rules_for(cached)  # Not kept, since most views are only read as `body`.
        self.body = rules.model_dump_json().encode()
        self.digest, self.etag = rules.digest, etag_of(self.body)
        scope = cached.layer.scope
        self.own_ids = tuple([rule.id for rule in rules.rules if rule.scope == scope])
        self.inherited_ids = tuple([rule.id for rule in rules.rules if rule.scope != scope])
        self._blocks: dict[bool, asyncio.Task[str]] = {}

    @cached_property
    def rules(self) -> TeamRules:
        return self.rulebook.rules_for(self.cached)

    @cached_property
    def config(self) -> RepoConfig:
        return self.rulebook.config_for(self.cached.repo)

    @cached_property
    def origins(self) -> str:
        return origins(self.rulebook, self.cached)

    @cached_property
    def rules_if_withheld(self) -> TeamRules:
        """The rules in the repository's own files, if `.rules` may not be quoted there."""
        return self.rulebook.withheld_block.rules_for(self.cached)

    def rules_to_commit(self, withheld: bool) -> TeamRules:
        """The rules for a block in the repository itself, which its whole audience will read."""
        return self.rules_if_withheld if withheld else self.rules

    async def block(self, withheld: bool) -> str:
        """Render the block, once for all who ask. Raises `TooCostly`."""
        task = self._blocks.get(withheld)
        if task is None or (task.done() and not _is_final(task)):
            task = self._blocks[withheld] = asyncio.create_task(self._render(withheld))
        return await asyncio.shield(task)

    async def _render(self, withheld: bool) -> str:
        rules, repo = self.rules_to_commit(withheld), self.cached.repo
        with allowance(repo.id):
            return await bounded(render_block, rules, repo.forge_url)

    @cached_property
    def places(self) -> tuple[object, object]:
        """The two repositories that it was made from, to compare with a grant's."""
        source = None if self.rulebook.is_hidden else self.rulebook.source
        return self.cached.repo.place, source and source.repo.place


def _is_final(task: asyncio.Task[str]) -> bool:
    return not task.cancelled() and isinstance(task.exception(), TooCostly | None)


async def is_withheld(services: Services, grant: Grant, view: View) -> bool:
    """Can the caller read organisation rules that the repository's block must leave out?"""
    source, repo = grant.rules_repo, grant.repo
    if source is None:
        return False
    shares, answers = view.rulebook.config.share_private, services.shared(_recent_answers)
    question = repo.id, source.id, audience_of(repo), audience_of(source), shares
    if (is_quotable := answers.get(question)) is None:
        is_quotable = answers[question] = await may_quote_now(services.forge, source, repo, shares)
    return not is_quotable


def _recent_answers(services: Services) -> TTLCache[object, bool]:
    return TTLCache(REMEMBERED_GRANTS, services.settings.access_ttl_seconds)


def _is_current(cached: CachedRepo | None, seen: Repo) -> bool:
    return cached is not None and cached.repo.place == seen.place


def etag_of(body: bytes) -> str:
    return f'"{hashlib.sha256(body).hexdigest()[:32]}"'


class Reader:
    """Views stay in memory, and every read checks its view's two versions against Redis."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._views: LRUCache[tuple[int, bool], tuple[_Stamp, View]] = LRUCache(
            REMEMBERED_BYTES, getsizeof=lambda held: min(len(held[1].body), REMEMBERED_BYTES)
        )
        self._stamps: Batcher[tuple[int, str], _Stamp] = Batcher(Versions(services.redis).of)
        self._states: Batcher[int, list[Any]] = Batcher(
            lambda ids: load_fields(services.redis, ids, "state", "version")
        )
        self._syncs = SharedWork[int, CachedRepo | None](partial(sync_repo, services))

    async def read(self, token: str | None, org: str, repo: str) -> tuple[Grant, View]:
        """The one permission check of every route and tool."""
        callers = self._services.callers
        grant = await callers.grant(token, org, repo)
        view = await self._view(grant)
        if view and view.places == grant.places:
            return grant, view
        if view:
            # One of the two is out of date, and asking for the grant again is the cheaper.
            callers.forget(token, org, repo)
            grant = await callers.grant(token, org, repo)
        async with asyncio.timeout(ON_DEMAND_SECONDS):
            return grant, await self._view_on_demand(grant, view)

    async def _view_on_demand(self, grant: Grant, stale: View | None) -> View:
        if grant.rules_repo:
            known = (await load_org(self._services.redis, grant.repo.org)).rules
            if not _is_current(known, grant.rules_repo):
                await self._syncs.result(grant.rules_repo.id)
        is_known = _is_current(stale.cached if stale else None, grant.repo)
        if not is_known and not await self._syncs.result(grant.repo.id):
            raise not_found()
        await rulebook_of(self._services, grant.repo.org)
        view = await self._view(grant)
        if view is None or view.places != grant.places:
            message = "The bot cannot read these rules. An operator can run `rulekeeper doctor`."
            raise Refusal(503, "unavailable", message)
        return view

    async def _view(self, grant: Grant) -> View | None:
        """Give the current view, merged anew if need be. None if Redis lacks a part of it."""
        repo_id, reads_rules = grant.repo.id, grant.rules_repo is not None
        version, org_version = stamp = await self._stamps.submit((repo_id, grant.repo.org))
        held = self._views.get((repo_id, reads_rules))
        if held and held[0] == stamp:
            return held[1]
        cached = held[1].cached if held and held[0][0] == version else None
        if cached is None:
            state, version = await self._states.submit(repo_id)
            if (cached := opened(state)) is None:
                return None
        org = await load_org(self._services.redis, cached.repo.org, org_version)
        if org.rulebook is None:
            return None
        view = View(cached, org.rulebook.for_reader(reads_rules))
        self._views[repo_id, reads_rules] = (version, org.version), view
        return view
