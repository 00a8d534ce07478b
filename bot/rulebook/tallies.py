"""How the team answered the findings that cite each rule."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.base.fingerprints import fingerprint
from bot.rules.model import Scope, Value
from bot.store.records import repo_key

KEPT_SECONDS = 365 * 86_400

DISPUTED_AT_PULLS = 3
COUNTED_PULLS = 500  # A repository's newest with a finding.

pull_tallies_key = repo_key("findings:{}:pull-tallies")  # Hash: each pull request's decisions.
tallies_key = repo_key("findings:{}:tallies")  # Their sum, ready to be read in bulk.


class RuleTally(Value):
    """With the scope `org`, the id and the title are text of `.rules`: mind the audience."""

    rule_id: str
    title: str
    scope: Scope
    accepted: int
    rejected: int
    rejected_pulls: list[int]
    raised: int = 0
    fixed: int = 0
    # Where a model's finding was rejected: the rule's wording then, and the pull request.
    model_rejections: tuple[tuple[str, int], ...] = ()

    @property
    def disputed(self) -> bool:
        return len(self.rejected_pulls) >= DISPUTED_AT_PULLS

    def silences(self, title: str, body: str) -> bool:
        """Has the team rejected a model's findings for these very words too often?"""
        pulls = {n for wording, n in self.model_rejections if wording == wording_of(title, body)}
        return len(pulls) >= DISPUTED_AT_PULLS


def wording_of(title: str, body: str) -> str:
    return fingerprint(body or title)  # One instruction can be cited under several headings.


_TALLIES = TypeAdapter(list[RuleTally])


def add_up(tallies: Iterable[RuleTally]) -> list[RuleTally]:
    """One tally a rule, the most rejected first, under the last title given."""
    sums: dict[tuple[Scope, str], RuleTally] = {}
    for tally in tallies:
        if earlier := sums.get((tally.scope, tally.rule_id)):
            both = {
                "raised": earlier.raised + tally.raised,
                "fixed": earlier.fixed + tally.fixed,
                "model_rejections": (
                    *sorted({*earlier.model_rejections, *tally.model_rejections}),
                ),
                "accepted": earlier.accepted + tally.accepted,
                "rejected": earlier.rejected + tally.rejected,
                "rejected_pulls": sorted({*earlier.rejected_pulls, *tally.rejected_pulls}),
            }
            tally = tally.model_copy(update=both)
        sums[tally.scope, tally.rule_id] = tally
    return sorted(sums.values(), key=lambda t: (-len(t.rejected_pulls), t.rule_id, t.scope))


async def stored_tallies(redis: Redis, repo_ids: Sequence[int]) -> list[Any]:
    return await redis.mget(list(map(tallies_key, repo_ids))) if repo_ids else []


async def load_tallies(redis: Redis, repo_ids: Sequence[int]) -> dict[int, list[RuleTally]]:
    """Every id is in the answer, with an empty list if nothing was decided there."""
    rows = zip(repo_ids, await stored_tallies(redis, repo_ids), strict=True)
    return {repo_id: _TALLIES.validate_json(row) if row else [] for repo_id, row in rows}


async def save_tallies(redis: Redis, repo_id: int, pull: int, tallies: list[RuleTally]) -> None:
    """Replace one pull request's share, so that a repeat or a withdrawn answer counts right."""
    shares_key, sum_key = pull_tallies_key(repo_id), tallies_key(repo_id)

    async def replace(pipeline: Pipeline) -> None:
        stored: Any = await pipeline.hgetall(shares_key)
        shares = {int(number): _TALLIES.validate_json(row) for number, row in stored.items()}
        if shares.get(pull, []) == tallies:
            return
        shares[pull] = tallies
        counted = sorted(number for number in shares if shares[number])[-COUNTED_PULLS:]
        total = add_up(tally for number in counted for tally in shares[number])
        pipeline.multi()  # type: ignore[no-untyped-call]
        pipeline.hset(shares_key, str(pull), _TALLIES.dump_json(tallies))
        if uncounted := shares.keys() - set(counted):
            pipeline.hdel(shares_key, *map(str, uncounted))
        pipeline.expire(shares_key, KEPT_SECONDS)
        pipeline.set(sum_key, _TALLIES.dump_json(total), ex=KEPT_SECONDS)

    await redis.transaction(replace, shares_key)
