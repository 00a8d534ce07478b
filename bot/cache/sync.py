"""Makes the cache say what the forge says about one repository."""

import hashlib
from datetime import timedelta

from bot.cache import storage
from bot.cache.config_file import read_config_file
from bot.cache.layers import empty_layer, read_layer
from bot.cache.merging import merge_org, merge_repos
from bot.cache.model import CachedRepo, ConfigFile, scope_of
from bot.forge.client import ForgeError
from bot.forge.models import Repo
from bot.forge.orgs import is_member
from bot.forge.repos import find_branch, repo_by_id, repo_by_name
from bot.forge.snapshot import Listings, Snapshot
from bot.rules.layout import RULES_REPO
from bot.services import Services

# The forge's times are whole seconds, so a second push can hide behind the first one's time.
SETTLING = timedelta(seconds=2)


def fingerprint(repo: Repo) -> str:
    """Changes with every push, rename, transfer, archiving, visibility or default branch."""
    return hashlib.sha256(repo.model_dump_json().encode()).hexdigest()[:16]


async def sync_repo(services: Services, repo_id: int) -> CachedRepo | None:
    """None when the repository is gone or not served. A failed read raises and changes nothing."""
    ticket = await storage.take_ticket(services.redis)
    repo = await repo_by_id(services.forge, repo_id)
    if repo and services.settings.serves(repo.org):
        return await _sync(services, ticket, repo)
    if previous := await storage.load_repo(services.redis, repo_id):
        if repo is None and services.settings.serves(previous.repo.org):
            await _require_membership(services, previous.repo.org)
        await storage.forget_layer(services.redis, ticket, repo_id)
        await merge_org(services.redis, previous.repo.org)
    return None


async def cached_repo(services: Services, repo_id: int) -> CachedRepo | None:
    return await storage.load_repo(services.redis, repo_id) or await sync_repo(services, repo_id)


async def org_rules(services: Services, org: str) -> CachedRepo | None:
    """The organisation's `.rules`, read now if nobody has looked yet."""
    stored = await storage.load_org(services.redis, org)
    if stored.looked_up:
        return stored.rules
    ticket = await storage.take_ticket(services.redis)
    if repo := await repo_by_name(services.forge, org, RULES_REPO):
        return await _sync(services, ticket, repo)
    await storage.note_no_rules_repo(services.redis, org)
    return None


async def _sync(services: Services, ticket: int, repo: Repo) -> CachedRepo:
    redis = services.redis
    settled = repo.updated_at + SETTLING <= services.forge.clock()
    if scope_of(repo) == "repo":
        await org_rules(services, repo.org)
    previous = await storage.load_repo(redis, repo.id)
    cached, listings = await _read(services, repo, previous)
    await storage.save_layer(redis, ticket, cached, listings, fingerprint(repo) if settled else "")
    await merge_repos(redis, repo.org, [repo.id])
    # This repository may just have become `.rules`, or have ceased to be it.
    for org in {seen.repo.org for seen in (cached, previous) if seen and seen.layer.scope == "org"}:
        await merge_org(redis, org)
    return cached


async def _read(
    services: Services, repo: Repo, previous: CachedRepo | None
) -> tuple[CachedRepo, Listings]:
    is_rules = scope_of(repo) == "org"
    has_code = not repo.empty and repo.permissions.pull
    branch = await find_branch(services.forge, repo, repo.default_branch) if has_code else None
    if branch is None:
        if has_code and previous and previous.layer.commit:
            raise ForgeError(f"The forge cannot find the default branch of {repo.full_name}.")
        config_file = ConfigFile() if is_rules else None
        return CachedRepo(repo=repo, layer=empty_layer(repo), config_file=config_file), {}

    known = await storage.load_listings(services.redis, repo.id)
    snapshot = Snapshot(services.forge, repo, branch.sha, known)
    layer = await read_layer(snapshot, previous.layer if previous else None)
    config_file = None
    if is_rules:
        config_file = await read_config_file(snapshot, previous.config_file if previous else None)
    return CachedRepo(repo=repo, layer=layer, config_file=config_file), snapshot.listings


async def _require_membership(services: Services, org: str) -> None:
    """To a bot that lost its team, every private repository looks deleted."""
    forge = services.forge
    if not (await forge.me()).is_admin and not await is_member(forge, org):
        raise ForgeError(f"The bot is not a member of {org}. Run `rulekeeper install {org}`.")
