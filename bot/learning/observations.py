"""What agents report about the code as they work."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from redis.asyncio import Redis

from bot.access.callers import Refusal
from bot.fingerprints import fingerprint
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.learning.evidence import (
    OBSERVATIONS_KEPT,
    Evidence,
    change_evidence,
    load_evidence,
    storable,
)
from bot.learning.redaction import redact
from bot.services import Services
from bot.store import learning_keys as keys

MAX_A_DAY = 1000  # For each person and repository, so that a looping agent drowns nobody out.


async def observe(
    services: Services,
    repo: Repo,
    *,
    person: str,
    session: str,
    kind: Literal["insight", "decision"],
    text: str,
    path: str,
    symbol: str | None,
    branch: str,
) -> Evidence:
    """Saying the same thing again in one session replaces it, so a retry adds nothing."""
    await _count_against_limit(services.redis, repo.id, person)
    # The signature that the agent saw is the one at this commit, however late it is looked up.
    head = await find_branch(services.forge, repo, branch) if symbol and not repo.empty else None
    text, path, symbol = storable(text), redact(path), symbol and redact(symbol)
    # A session's name can be anything, a credential too, and only has to stay distinct.
    session = session if redact(session) == session else fingerprint(session)
    observation = Evidence(
        id=f"o{fingerprint(repo.id, person, session, branch, path, symbol, text)}",
        kind=kind,
        branch=branch,
        text=text,
        path=path,
        at=datetime.now(UTC),
        author=person,
        session=session,
        symbol=symbol,
        commit=head.sha if head else None,
    )
    await change_evidence(services.redis, repo.id, put=[observation])
    return observation


async def move_observations(
    redis: Redis, repo: Repo, branch: str, base: str, merged_at: datetime
) -> None:
    """What was observed on a branch before it merged now holds for its base."""
    if branch == repo.default_branch or merged_at + OBSERVATIONS_KEPT < datetime.now(UTC):
        return
    moved = [
        observation.model_copy(update={"branch": base})
        for observation in (await load_evidence(redis, repo.id, "o*")).values()
        # A later observation belongs to a later use of the branch's name.
        if observation.branch == branch and observation.at <= merged_at
    ]
    await change_evidence(redis, repo.id, put=moved)


async def _count_against_limit(redis: Redis, repo_id: int, person: str) -> None:
    key = keys.observed_today(repo_id, person)
    async with redis.pipeline() as pipeline:
        pipeline.set(key, 0, ex=timedelta(days=1), nx=True)
        pipeline.incr(key)
        _, recorded = await pipeline.execute()
    if recorded > MAX_A_DAY:
        message = f"One person may record {MAX_A_DAY:,} observations a day in a repository."
        raise Refusal(429, "too_many", message)
