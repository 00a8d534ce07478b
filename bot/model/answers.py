"""Keeps what a model has answered, so that nothing is paid for twice.

A cache holds single answers, which are looked up by key, and tables, which are loaded whole.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.base.errors import Failure
from bot.base.fingerprints import fingerprint
from bot.model.client import ModelClient
from bot.model.replies import Reply

REDIS_PATIENCE = 60  # Seconds for which a paid answer waits for Redis to come back.

Entry = TypeVar("Entry")
Changes = Mapping[str, str | None]  # Entries as JSON. None removes one.


class AnswerCache:
    """This one keeps nothing. `RedisAnswers` and `FileAnswers` do."""

    async def get(self, keys: Sequence[str]) -> dict[str, str]:
        """Return the single answers that are known. A key must cover all that one depends on."""
        known = await self.load("")
        return {key: known[key] for key in keys if key in known}

    async def put(self, answers: Mapping[str, str]) -> None:
        await self.save("", answers)

    async def load(self, table: str) -> dict[str, str]:
        return {}

    async def save(self, table: str, changes: Changes) -> None:
        pass

    async def ask(
        self,
        model: ModelClient,
        instructions: str,
        data: str,
        shape: type[Reply],
        check: Callable[[Reply], object] = bool,
    ) -> Reply:
        """Ask unless this very prompt was answered. A reply is not kept if `check` raises."""
        key = fingerprint(model.name, instructions, data)
        with suppress(KeyError, ValidationError):
            return shape.model_validate_json((await self.get([key]))[key])
        reply = await model.ask(instructions, data, shape)
        check(reply)
        await self.put({key: reply.model_dump_json()})
        return reply


class AnswerTable(dict[str, Entry]):
    def __init__(self, cache: AnswerCache, name: str, kind: Any) -> None:
        self._cache, self._name, self._json = cache, name, TypeAdapter[Entry](kind)

    async def load(self) -> None:
        stored = await self._cache.load(self._name)
        entries = ((key, self._json.validate_json(entry)) for key, entry in stored.items())
        self.update(await asyncio.to_thread(dict, entries))

    async def write(self, changes: Mapping[str, Entry | None]) -> None:
        """Change entries and save them. None removes one."""
        stored: dict[str, str | None] = dict.fromkeys(changes)
        for key, entry in changes.items():
            if entry is None:
                self.pop(key, None)
            else:
                self[key] = entry
                stored[key] = self._json.dump_json(entry, exclude_defaults=True).decode()
        if stored:
            await self._cache.save(self._name, stored)


@dataclass(frozen=True)
class RedisAnswers(AnswerCache):
    redis: Redis
    prefix: str  # A single answer is the string PREFIX:KEY, and a table the hash PREFIX:NAME.
    kept_seconds: int
    on_save: Callable[[Pipeline, str], object] | None = None  # Adds to a table's transaction.

    async def get(self, keys: Sequence[str]) -> dict[str, str]:
        found = await self.redis.mget([f"{self.prefix}:{key}" for key in keys]) if keys else []
        return {key: str(answer) for key, answer in zip(keys, found, strict=True) if answer}

    async def put(self, answers: Mapping[str, str]) -> None:
        def stage(pipeline: Pipeline) -> None:
            for key, answer in answers.items():
                pipeline.set(f"{self.prefix}:{key}", answer, ex=self.kept_seconds)

        await self._write(stage)

    async def load(self, table: str) -> dict[str, str]:
        entries = self.redis.hscan_iter(f"{self.prefix}:{table}", count=1000)
        return {str(key): str(entry) async for key, entry in entries}

    async def save(self, table: str, changes: Changes) -> None:
        def stage(pipeline: Pipeline) -> None:
            key = f"{self.prefix}:{table}"
            if kept := {field: entry for field, entry in changes.items() if entry is not None}:
                pipeline.hset(key, mapping=kept)  # type: ignore[arg-type]
            if dropped := changes.keys() - kept.keys():
                pipeline.hdel(key, *dropped)
            pipeline.expire(key, self.kept_seconds)
            if self.on_save:
                self.on_save(pipeline, table)

        await self._write(stage)

    async def _write(self, stage: Callable[[Pipeline], None]) -> None:
        deadline = time.monotonic() + REDIS_PATIENCE
        while True:
            try:
                async with self.redis.pipeline() as pipeline:
                    stage(pipeline)
                    await pipeline.execute()
                return
            except (exceptions.ConnectionError, exceptions.TimeoutError):
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)


@dataclass(frozen=True)
class FileAnswers(AnswerCache):
    """For commands that run without Redis. Open it with `answers_in`."""

    database: sqlite3.Connection
    repo: str

    async def load(self, table: str) -> dict[str, str]:
        query = "SELECT key, entry FROM notes WHERE repo = ? AND page = ? AND entry IS NOT NULL"
        return dict(self.database.execute(query, [self.repo, table]))

    async def save(self, table: str, changes: Changes) -> None:
        with self.database:
            rows = [(self.repo, table, key, entry) for key, entry in changes.items()]
            self.database.executemany("REPLACE INTO notes VALUES (?, ?, ?, ?)", rows)


@contextmanager
def answers_in(file: Path | None) -> Iterator[Callable[[str], AnswerCache]]:
    """Yield a function that gives a repository's cache, kept in a file or else in memory."""
    try:
        with closing(sqlite3.connect(file or ":memory:")) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS notes (repo, page, key, entry,"
                " PRIMARY KEY (repo, page, key))"
            )
            yield lambda repo: FileAnswers(database, repo)
    except sqlite3.Error as error:
        raise Failure(f"{file} cannot hold the model's answers: {error}.") from None
