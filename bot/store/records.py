"""Stored records with an owner and an expiry.

What is declared here for a repository is deleted with it. The expiry is for a deletion that the
bot never hears of.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.store.keys import PREFIX

CHUNK = 250  # Owners a round trip; small enough that reads get their turn in between.

Owner = TypeVar("Owner", int, str)  # A repository's id, or an organisation's name.
Record = TypeVar("Record")
Model = TypeVar("Model", bound=BaseModel)

_repo_keys: list[Callable[[int], str]] = []
_org_keys: list[Callable[[str], str]] = []
_indexed_keys: list[tuple[Callable[[int], str], Callable[[int, int], str]]] = []


def repo_key(pattern: str) -> Callable[[int], str]:
    """Declare a key that each repository owns, with `{}` in place of its id."""
    _repo_keys.append(f"{PREFIX}{pattern}".format)
    return _repo_keys[-1]


def numbered_repo_key(pattern: str, index: Callable[[int], str]) -> Callable[[int, int], str]:
    """Declare a key for each number in the repository's sorted set `index`, with a second `{}`."""
    key = f"{PREFIX}{pattern}".format
    _indexed_keys.append((index, key))
    return key


def org_records(pattern: str, shape: type[Record]) -> "Records[str, Record]":
    """Declare a hash for each organisation, with `{}` for its name, of one record a repository."""
    _org_keys.append(f"{PREFIX}{pattern}".format)
    return Records(_org_keys[-1], shape)


async def keep_only_repos(redis: Redis, org: str, repo_ids: Collection[int]) -> None:
    """Delete what `org_records` hold about any other repository. Each sweep does."""
    for key in _org_keys:
        if gone := set(await redis.hkeys(key(org))) - set(map(str, repo_ids)):
            await redis.hdel(key(org), *gone)


async def delete_repo_keys(redis: Redis, repo_id: int) -> None:
    for index, numbered in _indexed_keys:
        numbers: Any = await redis.zrange(index(repo_id), 0, -1)
        if numbers:
            await redis.delete(*(numbered(repo_id, int(number)) for number in numbers))
    await redis.delete(*(key(repo_id) for key in _repo_keys))


async def ask_each(
    redis: Redis, owners: Sequence[Owner], ask: Callable[[Pipeline, Owner], object]
) -> dict[Owner, Any]:
    """Send one command for each owner, in chunks, and return every answer."""
    answers = []
    for start in range(0, len(owners), CHUNK):
        pipeline = redis.pipeline(transaction=False)
        for owner in owners[start : start + CHUNK]:
            ask(pipeline, owner)
        answers += await pipeline.execute()
    return dict(zip(owners, answers, strict=True))


async def write_fields(
    redis: Redis, key: str, fields: Mapping[Any, str | bytes], kept: int | timedelta
) -> None:
    """Set fields of a hash and renew its expiry, in one transaction."""
    async with redis.pipeline() as pipeline:
        pipeline.hset(key, mapping=fields)
        pipeline.expire(key, kept)
        await pipeline.execute()


@dataclass(frozen=True)
class OneRecord(Generic[Model]):
    """One record for each repository, as JSON. It expires `kept` after its last write."""

    key: Callable[[int], str]
    shape: type[Model]
    kept: int | timedelta

    async def load(self, redis: Redis, repo_id: int) -> Model:
        """A missing record has its defaults."""
        return self.shape.model_validate_json(await redis.get(self.key(repo_id)) or "{}")

    async def save(self, redis: Redis, repo_id: int, record: Model) -> None:
        await redis.set(self.key(repo_id), record.model_dump_json(), ex=self.kept)


class Records(Generic[Owner, Record]):
    """One kind of record: each owner has a hash of them as JSON, by number.

    A hash expires `kept_seconds` after its last write.
    """

    def __init__(
        self, key: Callable[[Owner], str], shape: type[Record], kept_seconds: int | None = None
    ) -> None:
        self.key: Callable[[Owner], str] = key
        self._json = TypeAdapter(shape)
        self._kept_seconds = kept_seconds

    def __call__(self, redis: Redis, owner: Owner) -> "OwnRecords[Record]":
        return OwnRecords(redis, self.key(owner), self._json, self._kept_seconds)

    async def of_each(
        self, redis: Redis, owners: Sequence[Owner]
    ) -> dict[Owner, dict[int, Record]]:
        """Load all records of the owners that have any."""
        rows = await ask_each(redis, owners, lambda ask, owner: ask.hgetall(self.key(owner)))
        return {owner: _parsed(self._json, row) for owner, row in rows.items() if row}


@dataclass(frozen=True)
class OwnRecords(Generic[Record]):
    """One owner's records of one kind."""

    redis: Redis
    key: str
    json: TypeAdapter[Record]
    kept_seconds: int | None

    async def get(self, number: int) -> Record | None:
        return (await self.load([number])).get(number)

    async def load(self, numbers: Sequence[int]) -> dict[int, Record]:
        rows = await self.redis.hmget(self.key, [str(n) for n in numbers]) if numbers else []
        return _parsed(self.json, dict(zip(numbers, rows, strict=True)))

    async def all(self) -> dict[int, Record]:
        return _parsed(self.json, await self.redis.hgetall(self.key))

    async def save(self, number: int, record: Record) -> None:
        field, value = str(number), self.json.dump_json(record)
        if self.kept_seconds:
            await write_fields(self.redis, self.key, {field: value}, self.kept_seconds)
        else:
            await self.redis.hset(self.key, field, value)

    async def forget(self, number: int) -> None:
        await self.redis.hdel(self.key, str(number))

    async def numbers(self) -> list[int]:
        return [int(field) for field in await self.redis.hkeys(self.key)]


def _parsed(json: TypeAdapter[Record], rows: dict[Any, Any]) -> dict[int, Record]:
    return {int(number): json.validate_json(row) for number, row in rows.items() if row}
