"""Makes the cache say what the forge says, about one repository or a whole organisation."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

from bot.access.audience import Cause, Obstacle, is_public
from bot.base.fingerprints import fingerprint
from bot.forge.client import Forge, ForgeError
from bot.forge.models import Repo
from bot.forge.orgs import collaborators, is_member, repo_teams, with_readers
from bot.forge.repos import find_branch, org_repos, repo_by_id, repo_by_name
from bot.forge.tree import ForgeTree, TreeTooLarge
from bot.rulebook.history import config_in_force, layer_in_force
from bot.rulebook.model import CachedRepo, scope_of
from bot.rulebook.rulebook import HIDDEN, Rulebook
from bot.rulebook.store import (
    forget_layer,
    load_fields,
    load_last_sync,
    load_org,
    load_repo,
    note_no_rules_repo,
    note_obstacles,
    repo_ids,
    save_layer,
    take_ticket,
)
from bot.rules.config import RepoConfig
from bot.rules.layout import RULES_REPO
from bot.rules.parse import PARSER_VERSION
from bot.services import Services

# The forge's times are whole seconds, so a second push can hide behind the first one's time.
SETTLING = timedelta(seconds=2)

AT_ONCE = 3  # Fewer than the forge's slots, so a long sweep leaves room for everything else.
OUTAGE_AFTER = 20  # Failures in a row that mean the forge is at fault, not one repository.


def listing_stamp(repo: Repo) -> str:
    """Hash all that a listing tells of a repository: its last push, name, topics and so on."""
    return fingerprint(PARSER_VERSION, repo.model_dump_json())


async def sync_repo(
    services: Services, repo_id: int, listed_in: str = "", ticket: int = 0
) -> CachedRepo | None:
    """Read a repository into the cache. Returns None when it is gone or not served.

    A failed read raises and changes nothing. A sweep takes one `ticket` for all its repositories.
    """
    ticket = ticket or await take_ticket(services.redis)
    repo = await repo_by_id(services.forge, repo_id)
    if repo and services.settings.serves(repo.org):
        return await _sync(services, ticket, repo)
    previous = await load_repo(services.redis, repo_id)
    if org := previous.repo.org if previous else listed_in:
        if repo is None and services.settings.serves(org):
            await require_membership(services, org)
        await forget_layer(services.redis, ticket, repo_id, org)
    return None


async def cached_repo(services: Services, repo_id: int) -> CachedRepo | None:
    return await load_repo(services.redis, repo_id) or await sync_repo(services, repo_id)


async def rulebook_of(services: Services, org: str) -> Rulebook:
    """Return the organisation's rulebook, reading `.rules` now if Redis does not have it."""
    stored = await load_org(services.redis, org)
    if stored.rulebook:
        return stored.rulebook
    ticket = await take_ticket(services.redis)
    if repo := await repo_by_name(services.forge, org, RULES_REPO):
        return Rulebook(await _sync(services, ticket, repo))
    if stored.rules_id:
        await require_membership(services, org)
    await note_no_rules_repo(services.redis, ticket, org)
    return Rulebook(None)


async def org_rules(services: Services, org: str) -> CachedRepo | None:
    return (await rulebook_of(services, org)).source


async def config_of(services: Services, repo: Repo) -> RepoConfig:
    return (await rulebook_of(services, repo.org)).config_for(repo)


async def confirmed(
    services: Services, rulebook: Rulebook, *targets: Repo, naming: Iterable[Repo] = ()
) -> Rulebook:
    """Ask the forge, just before a write, who can read `.rules` and the other repositories.

    `targets` are for `may_quote` and `for_block`, and are read again. `naming` is for `may_name`,
    and must have just been read. If `.rules` is gone or has moved, nobody can read it.
    """
    if rulebook.source is None:
        return rulebook
    forge, org = services.forge, rulebook.source.repo.org
    home = await repo_by_id(forge, rulebook.source.repo.id)
    if home is None or home.org != org:
        return HIDDEN
    fresh = [await repo_by_id(forge, repo.id) if repo.id != home.id else home for repo in targets]
    if None in fresh:
        return rulebook.for_reader(False)
    into, naming = [repo for repo in fresh if repo], list(naming)
    rulebook = rulebook.knowing(*naming, *into, home)

    def undecided() -> list[Repo]:
        unknown = Obstacle(Cause.UNKNOWN)
        return [
            *(repo for repo in into if rulebook.obstacle_to_quoting(repo) == unknown),
            *(repo for repo in naming if rulebook.obstacle_to_naming(repo) == unknown),
        ]

    if undecided():
        rulebook = rulebook.knowing(await with_readers(forge, home))
        rulebook = rulebook.knowing(*await with_each_ones_readers(forge, undecided()))
    await note_obstacles(services.redis, org, rulebook, into)
    return rulebook


async def with_each_ones_readers(forge: Forge, repos: Sequence[Repo]) -> list[Repo]:
    read: list[Repo] = []
    for start in range(0, len(repos), AT_ONCE):
        some = repos[start : start + AT_ONCE]
        read += await asyncio.gather(*(with_readers(forge, repo) for repo in some))
    return read


async def _access_stamp(forge: Forge, rules: Repo) -> str:
    """Hash the teams and collaborators of `.rules`. Neither a webhook nor a listing shows them."""
    if is_public(rules):
        return ""
    try:
        teams, people = await asyncio.gather(repo_teams(forge, rules), collaborators(forge, rules))
    except ForgeError as error:
        if error.status not in (403, 404, 405):
            raise
        return ""
    described = sorted(json.dumps(team.model_dump(), sort_keys=True) for team in teams)
    return fingerprint(described, sorted(person.id for person in people))


async def _sync(services: Services, ticket: int, repo: Repo) -> CachedRepo:
    forge = services.forge
    settled = repo.updated_at + SETTLING <= forge.clock()
    previous, known = await load_last_sync(services.redis, repo.id)
    has_code = not repo.empty and repo.permissions.pull
    branch = await find_branch(forge, repo, repo.default_branch) if has_code else None
    if has_code and branch is None and previous and previous.layer.commit:
        raise ForgeError(f"The forge cannot find the default branch of {repo.full_name}.")
    # Without a commit, the tree is one empty folder.
    tree = ForgeTree(forge, repo, branch.sha if branch else "", known if branch else {"": {}})
    with suppress(TreeTooLarge):
        await tree.files(".forgejo")  # One call lists the folder with all that is in it.
    layer = await layer_in_force(tree, previous.layer if previous else None)
    cached = CachedRepo(repo=repo, layer=layer)
    if layer.scope == "org":
        config_file = await config_in_force(tree, previous.config_file if previous else None)
        access = await _access_stamp(forge, repo)
        cached = CachedRepo(repo=repo, layer=layer, config_file=config_file, access=access)
    seen = listing_stamp(repo) if settled else ""
    await save_layer(services.redis, ticket, cached, tree.listings, seen)
    return cached


async def require_membership(services: Services, org: str) -> None:
    """To a bot that lost its team, every private repository looks deleted."""
    forge = services.forge
    if not (await forge.me()).is_admin and not await is_member(forge, org):
        raise ForgeError(f"The bot has no access to {org}. Run `rulekeeper install {org}`.")


async def sweep_repos(services: Services, org: str, full: bool) -> dict[int, ForgeError]:
    """Sync the repositories that changed, or all of them. Returns those that failed."""
    waiting, ticket = iter(await _due(services, org, full)), await take_ticket(services.redis)
    failures: dict[int, ForgeError] = {}
    failed_in_a_row = 0

    async def work() -> None:
        nonlocal failed_in_a_row
        for repo_id in waiting:
            try:
                await sync_repo(services, repo_id, org, ticket)
                failed_in_a_row = 0
            except ForgeError as error:
                failures[repo_id] = error
                failed_in_a_row += 1
                if failed_in_a_row >= OUTAGE_AFTER:
                    raise

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return failures


async def _due(services: Services, org: str, full: bool) -> list[int]:
    listed = await org_repos(services.forge, org)
    listed.sort(key=lambda repo: scope_of(repo) != "org")
    ids = [repo.id for repo in listed]
    seen = await load_fields(services.redis, ids, "seen")
    known = set(await repo_ids(services.redis, org))
    changed = [
        repo.id
        for repo, (last,) in zip(listed, seen, strict=True)
        if full or last != listing_stamp(repo) or repo.id not in known
    ]
    rules = (await load_org(services.redis, org)).rules
    is_unchanged = rules and rules.repo.id in set(ids) - set(changed)
    if rules and is_unchanged and rules.access != await _access_stamp(services.forge, rules.repo):
        changed.insert(0, rules.repo.id)
    # A listing can skip a repository while others are created, so each missing one is asked for.
    missing = known - set(ids)
    return list(dict.fromkeys([*changed, *sorted(missing)]))
