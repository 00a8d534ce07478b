"""What rules are learned from, and where it is kept."""

import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.learning.redaction import redact
from bot.rules.model import Value
from bot.store import learning_keys as keys

REVIEWS_KEPT = timedelta(days=365)
OBSERVATIONS_KEPT = timedelta(days=90)
MAX_TEXT = 4000
SCAN_COUNT = 500  # Small enough that requests get their turn in between.

Kind = Literal["review", "finding", "request", "insight", "decision"]


class Evidence(Value):
    id: str  # Letters, digits and dashes only: it is written into commit messages.
    kind: Kind  # A `request` is `/rulekeeper remember`; the last two are agents' observations.
    branch: str
    text: str
    path: str
    at: datetime
    author: str = ""  # A login, or for an observation what `Callers.person` gives.
    pull: int | None = None
    url: str | None = None
    diff_hunk: str = ""
    edited: bool = False
    session: str | None = None
    symbol: str | None = None
    commit: str | None = None  # The branch's head when the symbol was named.

    @property
    def is_observation(self) -> bool:
        return self.kind in ("insight", "decision")

    @property
    def unit(self) -> str:
        """What must recur."""
        return f"{self.author}/{self.session}" if self.is_observation else f"#{self.pull}"

    @property
    def expires(self) -> datetime:
        return self.at + (OBSERVATIONS_KEPT if self.is_observation else REVIEWS_KEPT)


def one_for_each_unit(evidence: Iterable[Evidence]) -> list[Evidence]:
    """The first of each pull request or session."""
    first: dict[str, Evidence] = {}
    for each in evidence:
        first.setdefault(each.unit, each)
    return list(first.values())


def storable(text: str) -> str:
    # Cut after redacting, or half a credential could be left; and before, to bound the work.
    return redact(text[: 4 * MAX_TEXT].replace("\r\n", "\n")).strip()[:MAX_TEXT]


def stage_changes(
    pipeline: Pipeline, repo_id: int, put: Iterable[Evidence] = (), drop: Iterable[str] = ()
) -> None:
    """Add the writes to a transaction, with the mark that makes mining due."""
    if stored := {evidence.id: evidence.model_dump_json(exclude_defaults=True) for evidence in put}:
        pipeline.hset(keys.evidence(repo_id), mapping=stored)  # type: ignore[arg-type]
    if dropped := list(drop):
        pipeline.hdel(keys.evidence(repo_id), *dropped)
    if stored or dropped:
        mark_changed(pipeline, repo_id)


def mark_changed(pipeline: Pipeline, repo_id: int) -> None:
    pipeline.hset(keys.progress(repo_id), "changed", secrets.token_hex(8))
    for key in keys.of_repo(repo_id):
        pipeline.expire(key, keys.KEPT_SECONDS)


async def change_evidence(
    redis: Redis, repo_id: int, put: Iterable[Evidence] = (), drop: Iterable[str] = ()
) -> None:
    async with redis.pipeline() as pipeline:
        stage_changes(pipeline, repo_id, put, drop)
        await pipeline.execute()


async def load_evidence(redis: Redis, repo_id: int, match: str = "*") -> dict[str, Evidence]:
    """By id; `match` is a glob for the ids."""
    return {
        str(evidence_id): Evidence.model_validate_json(stored)
        async for evidence_id, stored in redis.hscan_iter(keys.evidence(repo_id), match, SCAN_COUNT)
    }


async def find_evidence(redis: Redis, repo_id: int, ids: Iterable[str]) -> list[Evidence]:
    """Those that still exist, in the order asked for."""
    wanted = list(ids)
    found = await redis.hmget(keys.evidence(repo_id), wanted) if wanted else []
    return [Evidence.model_validate_json(stored) for stored in found if stored]


async def record_finding_decision(
    redis: Redis,
    repo_id: int,
    *,
    branch: str,
    pull: int,
    finding_id: str,
    path: str,
    text: str,
    accepted: bool,
    url: str,
    at: datetime,
) -> None:
    """An accepted finding is evidence of its pull request; any other decision withdraws it."""
    finding = Evidence(
        id=f"f{pull}-{finding_id}",
        kind="finding",
        branch=branch,
        text=storable(text),
        path=path,
        at=at,
        pull=pull,
        url=url,
    )
    stored = await find_evidence(redis, repo_id, [finding.id])
    if accepted and stored != [finding]:
        await change_evidence(redis, repo_id, put=[finding])
    elif stored and not accepted:
        await change_evidence(redis, repo_id, drop=[finding.id])
