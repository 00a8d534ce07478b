"""What is stored about the rules of each branch."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from pydantic import Field
from redis.asyncio import Redis

from bot.learning.learned import BRIEFABLE, Briefable, LearnedRule
from bot.rules.model import Value
from bot.store import learning_keys as keys

RECENT = timedelta(days=90)  # A rule needs evidence that is no older.
MAX_BRIEFABLE = 100


class Wording(Value):
    title: str
    text: str
    paths: tuple[str, ...]
    worded: bool


class Cluster(Value):
    """One piece of advice, as the miner found it or as somebody asked to have it remembered."""

    evidence: tuple[str, ...]  # Ids, the most typical first.
    wording: Wording
    public_wording: Wording | None  # Owes nothing to agents' observations.
    requested: bool = False


class TrackedRule(Value):
    rule: LearnedRule
    cluster: Cluster
    only_for: str | None  # Set when all of its evidence is one person's sessions.
    newest: datetime  # Of its evidence.

    @property
    def lapses(self) -> datetime:
        return self.newest + RECENT

    def as_seen_by(self, person: str | None) -> LearnedRule:
        if self.rule.status == "active" and self.only_for not in (None, person):
            reason = "Only one person's sessions support it, so it is active for that person alone."
            return self.rule.model_copy(update={"status": "pending", "reason": reason})
        return self.rule


class SymbolLink(Value):
    blob: str
    signatures: tuple[str, ...]  # Empty while the symbol has not been seen in the file.


class Links(Value):
    """What the branch's code looked like where the rules are linked to it."""

    head: str = ""
    # The sha of each top-level entry that holds a linked file; empty if there is no such entry.
    roots: dict[str, str] = Field(default_factory=dict)
    files: frozenset[str] = frozenset()  # For each rule, a linked file that is there.
    symbols: dict[str, SymbolLink] = Field(default_factory=dict)  # By the evidence's id.
    # By the evidence's id, what became of its code. Such evidence never counts again.
    outdated: dict[str, str] = Field(default_factory=dict)


class BranchState(Value):
    mined: str = ""  # A hash of the evidence that the clusters came from.
    clusters: tuple[Cluster, ...] = ()
    links: Links = Links()
    rules: tuple[TrackedRule, ...] = ()  # Best first.

    @property
    def watches_code(self) -> bool:
        """Also while the branch has yet to reach the forge, but not once it is deleted."""
        return bool(self.links.roots or (self.clusters and not self.links.head))


async def load_branch(redis: Redis, repo_id: int, branch: str) -> BranchState:
    return BranchState.model_validate_json(await redis.hget(keys.branches(repo_id), branch) or "{}")


async def load_branches(redis: Redis, repo_id: int) -> dict[str, BranchState]:
    stored = await redis.hgetall(keys.branches(repo_id))
    return {str(name): BranchState.model_validate_json(state) for name, state in stored.items()}


async def save_branches(
    redis: Redis, repo_id: int, states: Mapping[str, BranchState], progress: Mapping[str, str]
) -> None:
    """Replace all the branches, and what briefs read, in one transaction."""
    async with redis.pipeline() as pipeline:
        pipeline.delete(keys.branches(repo_id), keys.active(repo_id))
        for branch, state in states.items():
            pipeline.hset(keys.branches(repo_id), branch, state.model_dump_json())
            pipeline.hset(keys.active(repo_id), branch, BRIEFABLE.dump_json(_briefable(state)))
        for field, value in progress.items():
            pipeline.hset(keys.progress(repo_id), field, value)
        for key in keys.of_repo(repo_id):
            pipeline.expire(key, keys.KEPT_SECONDS)
        await pipeline.execute()


def _briefable(state: BranchState) -> list[Briefable]:
    return [
        Briefable(rule=tracked.rule, only_for=tracked.only_for, lapses=tracked.lapses)
        for tracked in state.rules
        # A reviewer's remark that nobody could word makes no sense away from its line.
        if tracked.rule.status == "active"
        and (tracked.rule.worded or tracked.cluster.public_wording is None)
    ][:MAX_BRIEFABLE]
