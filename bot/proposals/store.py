"""What became of a repository's proposals, in Redis. All of it can be read again from the forge."""

from collections.abc import Iterable, Sequence

from redis.asyncio import Redis

from bot.rules.model import Section, Value
from bot.store.keys import PREFIX
from bot.store.records import Records, ask_each, repo_key

KEPT_SECONDS = 400 * 86_400  # Renewed by every write: only an abandoned key runs out.
OPEN_PROPOSALS = f"{PREFIX}open-proposals"  # Hash: repository id to its open proposal's address.
verdicts_key = repo_key("learning:{}:verdicts")  # For each closed proposal, the rules that it held.
state_key = repo_key("proposals:{}")  # Hash: the fields of `ProposalState`.


class Proposed(Value):
    """One rule of a closed proposal. A `Pruning` has its marks as evidence, and no versions."""

    id: str
    evidence: frozenset[str]
    versions: tuple[Section, ...]  # As the bot wrote it, then as people left it.
    merged: bool  # Was it still there when the proposal was merged?
    dropped: bool = False  # Refused alone, while the rest of the proposal is undecided.


class ProposalState(Value):
    proposed: bool | None = None  # Was there ever a proposal? None until the forge is asked.
    quoted: str = ""  # The ids of the repositories whose text they hold, parted by spaces.
    tended: str = ""  # The circumstances that the pull requests were last brought in line with.


decided: Records[int, list[Proposed]] = Records(verdicts_key, list[Proposed])


async def load_states(redis: Redis, repo_ids: Sequence[int]) -> dict[int, ProposalState]:
    rows = await ask_each(redis, repo_ids, lambda ask, repo_id: ask.hgetall(state_key(repo_id)))
    return {repo_id: ProposalState.model_validate(row) for repo_id, row in rows.items()}


async def load_state(redis: Redis, repo_id: int) -> ProposalState:
    return (await load_states(redis, [repo_id]))[repo_id]


async def note_state(redis: Redis, repo_id: int, **fields: object) -> None:
    async with redis.pipeline() as pipeline:
        pipeline.hset(state_key(repo_id), mapping={k: str(v) for k, v in fields.items()})
        pipeline.expire(state_key(repo_id), KEPT_SECONDS)
        pipeline.expire(verdicts_key(repo_id), KEPT_SECONDS)
        await pipeline.execute()


async def open_proposals(redis: Redis, repo_ids: Iterable[int]) -> dict[int, str]:
    """Map each repository that has an open proposal to its address."""
    stored = await redis.hgetall(OPEN_PROPOSALS)
    return {repo_id: str(url) for repo_id in repo_ids if (url := stored.get(str(repo_id)))}


async def note_open_proposal(redis: Redis, repo_id: int, url: str | None) -> None:
    if url:
        await redis.hset(OPEN_PROPOSALS, str(repo_id), url)
    else:
        await redis.hdel(OPEN_PROPOSALS, str(repo_id))
