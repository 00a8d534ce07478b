"""Cached repositories in Redis: each one's own parsed files, and which of them is `.rules`.

Merged rules are not stored. A reader merges when one of the two versions has changed, so a push to
`.rules` is one write however many repositories there are. A layer is written with a ticket taken
before the forge was read, and loses to a later ticket.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from pydantic import TypeAdapter, ValidationError
from redis.asyncio import Redis

from bot.access.audience import Obstacle
from bot.forge.models import Repo
from bot.forge.tree import Entry, Listings
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.store import keys
from bot.store.records import CHUNK, Records, ask_each

_LISTINGS = TypeAdapter(Listings)

# Why `.rules` could not be quoted in a repository, when the forge was last asked.
obstacles: Records[str, Obstacle] = Records(f"{keys.ORG_PREFIX}{{}}:withheld".format, Obstacle)

_SAVE_LAYER = """
local repo = KEYS[1]
local orgs, id, ticket, org, is_rules, version = unpack(ARGV)
if tonumber(redis.call('HGET', repo, 'ticket') or 0) > tonumber(ticket) then return end
local former = redis.call('HGET', repo, 'org') or ARGV[7]
if former ~= org then redis.call('SREM', orgs .. former .. ':repos', id) end
if (former ~= org or is_rules == '0') and redis.call('HGET', orgs .. former, 'rules') == id then
  redis.call('HSET', orgs .. former, 'rules', 0, 'version', '')
end
if org == '' then
  redis.call('DEL', repo)
  redis.call('HSET', repo, 'ticket', ticket)
  redis.call('EXPIRE', repo, 86400)
  return
end
redis.call('HSET', repo, 'ticket', ticket, 'org', org, 'version', version,
           'state', ARGV[8], 'listings', ARGV[9], 'seen', ARGV[10])
redis.call('PERSIST', repo)
redis.call('SADD', orgs .. org .. ':repos', id)
local org_ticket = redis.call('HGET', orgs .. org, 'ticket') or 0
if is_rules == '1' and tonumber(org_ticket) <= tonumber(ticket) then
  redis.call('HSET', orgs .. org, 'rules', id, 'version', version, 'ticket', ticket)
end
"""

_NOTE_NO_RULES = """
if tonumber(redis.call('HGET', KEYS[1], 'ticket') or 0) <= tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'rules', 0, 'version', '')
end
"""

# One text each way: every read waits for this, and the client pays for each value that it handles.
_VERSIONS = """
local versions = {}
for key in string.gmatch(ARGV[1], '%S+') do
  versions[#versions + 1] = redis.call('HGET', key, 'version') or 'unknown'
end
return table.concat(versions, ',')
"""

# The state is sent only if the caller does not have that version already.
_LOAD_ORG = """
local id = redis.call('HGET', KEYS[1], 'rules')
local version = id and redis.call('HGET', ARGV[1] .. id, 'version')
local state = version and version ~= ARGV[2] and redis.call('HGET', ARGV[1] .. id, 'state')
return {id or '', version or '', state or ''}
"""


@dataclass(frozen=True)
class StoredOrg:
    rulebook: Rulebook | None  # None when Redis does not know, which never means "no rules".
    version: str = ""
    rules_id: int = 0

    @property
    def rules(self) -> CachedRepo | None:
        return self.rulebook.source if self.rulebook else None


_last_loaded: LRUCache[str, StoredOrg] = LRUCache(100)


async def take_ticket(redis: Redis) -> int:
    # Redis's clock, not a counter: it keeps rising through a wipe.
    seconds, microseconds = await redis.time()
    return int(seconds) * 1_000_000 + int(microseconds)


async def save_layer(
    redis: Redis, ticket: int, cached: CachedRepo, listings: Listings, seen: str
) -> None:
    await redis.register_script(_SAVE_LAYER)(
        [keys.repo(cached.repo.id)],
        [
            *(keys.ORG_PREFIX, cached.repo.id, ticket, cached.repo.org),
            *(int(cached.layer.scope == "org"), cached.version, cached.repo.org),
            *(cached.stored(), _LISTINGS.dump_json(listings), seen),
        ],
    )


async def forget_layer(redis: Redis, ticket: int, repo_id: int, org: str = "") -> None:
    """`org` says where it is listed, should its own key be gone."""
    await redis.register_script(_SAVE_LAYER)(
        [keys.repo(repo_id)], [keys.ORG_PREFIX, repo_id, ticket, "", 0, "", org]
    )
    await obstacles(redis, org).forget(repo_id)


async def note_no_rules_repo(redis: Redis, ticket: int, org: str) -> None:
    await redis.register_script(_NOTE_NO_RULES)([keys.org(org)], [ticket])


class Versions:
    """Asks in one command for the versions of many repositories and their `.rules`."""

    def __init__(self, redis: Redis) -> None:
        self._script = redis.register_script(_VERSIONS)

    async def of(self, repos: list[tuple[int, str]]) -> list[tuple[str, str]]:
        ids, orgs = {repo_id for repo_id, _ in repos}, {org for _, org in repos}
        asked = " ".join([*map(keys.repo, ids), *map(keys.org, orgs)])
        versions = await self._script(args=[asked])
        found = dict(zip([*ids, *orgs], versions.split(","), strict=True))
        return [(found[repo_id], found[org]) for repo_id, org in repos]


async def load_org(redis: Redis, org: str, just_seen: str | None = None) -> StoredOrg:
    """Load an organisation's rulebook. With its version from `Versions`, memory often has it."""
    known = _last_loaded.get(org)
    if known and known.version == just_seen:
        return known
    rules_id, version, state = await redis.register_script(_LOAD_ORG)(
        [keys.org(org)], [keys.REPO_PREFIX, known.version if known else ""]
    )
    if rules_id == "0":
        return StoredOrg(Rulebook(None))
    if known and version == known.version:
        return known
    if source := opened(state):
        known = _last_loaded[org] = StoredOrg(Rulebook(source), version, int(rules_id))
        return known
    return StoredOrg(None, rules_id=int(rules_id or 0))


def opened(state: str | None) -> CachedRepo | None:
    """Parse a stored repository. One that cannot be parsed counts as missing, and is read again."""
    try:
        return CachedRepo.model_validate_json(state) if state else None
    except ValidationError:
        return None


async def repo_ids(redis: Redis, org: str) -> list[int]:
    return sorted(int(repo_id) for repo_id in await redis.smembers(keys.org_repos(org)))


async def load_fields(redis: Redis, ids: Sequence[int], *fields: str) -> list[list[Any]]:
    """For each repository, the named fields of its hash."""
    rows = await ask_each(redis, ids, lambda ask, repo_id: ask.hmget(keys.repo(repo_id), fields))
    return [rows[repo_id] for repo_id in ids]


async def load_repo(redis: Redis, repo_id: int) -> CachedRepo | None:
    state: Any = await redis.hget(keys.repo(repo_id), "state")
    return opened(state)


async def load_repos(redis: Redis, org: str) -> list[CachedRepo]:
    ids = await repo_ids(redis, org)
    return [
        cached
        for start in range(0, len(ids), CHUNK)
        for (state,) in await load_fields(redis, ids[start : start + CHUNK], "state")
        if (cached := opened(state))
    ]


async def reached_by(redis: Redis, cached: CachedRepo) -> list[CachedRepo]:
    """List the repositories that get this one's rules: itself, or for `.rules` all of them."""
    return await load_repos(redis, cached.repo.org) if cached.layer.scope == "org" else [cached]


async def load_listings(redis: Redis, repo_id: int) -> Listings:
    """The trees that the last sync walked, for a `ForgeTree` to start from."""
    return _LISTINGS.validate_json(await redis.hget(keys.repo(repo_id), "listings") or "{}")


async def load_root(redis: Redis, cached: CachedRepo) -> dict[str, Entry]:
    """Give the top of the default branch, as the sync has stored it."""
    return (await load_listings(redis, cached.repo.id)).get(cached.layer.commit or "", {})


async def load_last_sync(redis: Redis, repo_id: int) -> tuple[CachedRepo | None, Listings]:
    ((state, listings),) = await load_fields(redis, [repo_id], "state", "listings")
    return opened(state), _LISTINGS.validate_json(listings or "{}")


async def note_obstacles(redis: Redis, org: str, book: Rulebook, repos: Iterable[Repo]) -> None:
    """Remember the answers of a rulebook that has just learned who reads these repositories."""
    records = obstacles(redis, org)
    for repo in repos:
        obstacle = book.obstacle_to_quoting(repo)
        await (records.save(repo.id, obstacle) if obstacle else records.forget(repo.id))
