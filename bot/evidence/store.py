"""Evidence, learned rules and the progress of learning, in Redis."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Json
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.base.fingerprints import fingerprint, stamp
from bot.evidence.model import (
    BRIEFABLE,
    RECENT,
    BranchState,
    Briefable,
    Evidence,
    LearnedRule,
    PullReading,
    Suggestion,
)
from bot.forge.models import Repo
from bot.model.answers import RedisAnswers
from bot.rulebook.model import CachedRepo, repo_config
from bot.rules.config import RepoConfig
from bot.rules.model import Value
from bot.store.keys import PREFIX
from bot.store.records import OneRecord, ask_each, repo_key, write_fields

# Longer than any evidence counts, and renewed by every write: only an abandoned key runs out.
KEPT_SECONDS = 400 * 86_400

SCAN_COUNT = 500  # Small enough that requests get their turn in between.
MAX_BRIEFABLE = 100

_OBSERVED = {"id", "kind", "branch", "session", "text", "path", "symbol", "at"}


# All are hashes.
evidence_key = repo_key("learning:{}:evidence")  # Each piece of evidence, by its id.
pulls_key = repo_key("learning:{}:pulls")  # How each pull request was last read, and what it gave.
progress_key = repo_key("learning:{}:progress")  # How far collecting and mining have come.
branches_key = repo_key("learning:{}:branches")  # Each branch's rules, and the code they are about.
active_key = repo_key("learning:{}:active")  # For each branch, the rules that a brief may show.
# What a model has answered, by table.
answer_keys = {
    page: repo_key(f"learning:{{}}:model:{page}")
    for page in ("lessons", "groups", "judgements", "comparisons", "replies", "spoilers")
}
suggestions_key = repo_key("learning:{}:suggestions")  # Each waiting suggestion, by its id.
# Not a hash: what was learned from several repositories together. Only `.rules` has one.
learned_together = OneRecord(repo_key("learning:{}:organisation"), BranchState, RECENT)


def keys_of_repo(repo_id: int) -> list[str]:
    names = evidence_key, pulls_key, progress_key, branches_key, active_key, *answer_keys.values()
    return [name(repo_id) for name in names]


def ignored_in(config: RepoConfig) -> frozenset[str]:
    return frozenset(name.lower().removeprefix("@") for name in config.ignore_users)


def counting(evidence: Iterable[Evidence], config: RepoConfig) -> Iterator[Evidence]:
    """Leave out what has expired, and the words of those whom the settings ignore."""
    now, ignored = datetime.now(UTC), ignored_in(config)
    return (each for each in evidence if now < each.expires and each.author.lower() not in ignored)


def today_key(repo_id: int, what: str, person: str) -> str:
    return f"{PREFIX}learning:{repo_id}:{what}:{person}"


class Stalled(Value):
    """A job that a model's failure has held up. A sweep queues it again."""

    kind: str
    reason: str
    lead: str  # The stamp of the model that failed.
    until: float = 0

    def is_over(self, model: str, now: datetime) -> bool:
        return model != self.lead or self.until <= now.timestamp()


class Progress(Value):
    changed: str = ""  # New with every change of evidence; empty before the first.
    collected_until: str = ""  # Empty until the backfill is done.
    has_review_times: bool = False  # The backfill of release 0.1.0 did not note them.
    has_migrated: bool = False  # Releases up to 0.2.0 took migrated comments at face value.
    reviewed: str = ""  # New with every change of those times; empty before the first.
    verdicts: str = ""  # A fingerprint of the verdicts on proposals, noted when they are read.
    learned_from: str = ""  # The `inputs` of the stored rules.
    code_seen: str = ""  # Empty while no rule is linked to code.
    default_branches: str = ""  # Every name that the default branch has had, parted by spaces.
    next_expiry: float = float("inf")  # When time alone will change something.
    led_by: str = ""  # The model and prompts behind the stored rules; empty without a model.
    consulted: str = ""  # The stamp of the model that has read all evidence. Empty if a run is due.
    pooled: str = ""  # For `.rules`: the ids of the repositories whose remarks its model has read.
    stalled: Json[Stalled | None] = None

    def inputs(self, cached: CachedRepo, org_rules: CachedRepo | None) -> str:
        """Changes with all that the rules depend on, but for the linked code and the time."""
        ignored = repo_config(org_rules, cached.repo).ignore_users
        files = fingerprint(*(file.blob for file in cached.layer.files))
        return stamp(self.changed, self.verdicts, ignored, files, cached.repo.default_branch)

    def defaults(self, repo: Repo) -> list[str]:
        """List the default branch's names. Merged pull requests keep the old one as their base."""
        return sorted({*self.default_branches.split(), repo.default_branch})

    def is_backfilled(self, repo: Repo) -> bool:
        return self.has_review_times and (self.has_migrated or not repo.migrated_at)

    def is_behind(
        self, cached: CachedRepo, org_rules: CachedRepo | None, model: str, now: datetime
    ) -> bool:
        return bool(self.changed) and (
            self.learned_from != self.inputs(cached, org_rules)
            or self.led_by != model
            or self.next_expiry <= now.timestamp()
        )

    def code_may_differ(self, cached: CachedRepo) -> bool:
        return self.code_seen not in ("", code_stamp(cached))


def code_stamp(cached: CachedRepo) -> str:
    # `updated_at` moves with a push to any branch.
    return f"{cached.layer.commit} {cached.repo.updated_at.timestamp():.0f}"


async def with_progress(
    redis: Redis, repos: Sequence[CachedRepo]
) -> list[tuple[CachedRepo, Progress]]:
    ids = [cached.repo.id for cached in repos]
    rows = await ask_each(redis, ids, lambda ask, repo_id: ask.hgetall(progress_key(repo_id)))
    return [(cached, Progress(**rows[cached.repo.id])) for cached in repos]


@dataclass(frozen=True)
class LearningStore:
    """One repository's evidence, and what was learned from it."""

    redis: Redis
    repo_id: int

    async def progress(self) -> Progress:
        return Progress.model_validate(await self.redis.hgetall(progress_key(self.repo_id)))

    async def note(self, **progress: str) -> None:
        await write_fields(self.redis, progress_key(self.repo_id), progress, KEPT_SECONDS)

    async def evidence(self, match: str = "*") -> dict[str, Evidence]:
        """By id; `match` is a glob for the ids."""
        rows = self.redis.hscan_iter(evidence_key(self.repo_id), match, SCAN_COUNT)
        return {str(id_): Evidence.model_validate_json(stored) async for id_, stored in rows}

    async def find(self, ids: Iterable[str]) -> list[Evidence]:
        """The evidence that still exists, in the order asked for."""
        wanted = list(ids)
        found = await self.redis.hmget(evidence_key(self.repo_id), wanted) if wanted else []
        return [Evidence.model_validate_json(stored) for stored in found if stored]

    async def remarks(self, ids: Iterable[str], config: RepoConfig) -> list[Evidence]:
        """Find the review comments and accepted findings with these ids that still count."""
        return [each for each in counting(await self.find(ids), config) if each.is_remark]

    async def change(self, put: Iterable[Evidence] = (), drop: Iterable[str] = ()) -> None:
        async with self.redis.pipeline() as pipeline:
            self._stage_changes(pipeline, put, drop)
            await pipeline.execute()

    async def keep(self, evidence: Evidence, counts: bool) -> None:
        """Store it or withdraw it. If it already is as it should be, no work becomes due."""
        stored = await self.find([evidence.id])
        if counts and stored != [evidence]:
            await self.change(put=[evidence])
        elif stored and not counts:
            await self.change(drop=[evidence.id])

    async def reading(self, pull: int) -> PullReading:
        stored = await self.redis.hget(pulls_key(self.repo_id), str(pull))
        return PullReading.model_validate_json(stored or "{}")

    async def save_reading(
        self, pull: int, old: PullReading, new: PullReading, found: list[Evidence]
    ) -> None:
        """Replace a pull request's reading and its evidence, in one transaction."""
        changed = set(found) - set(await self.find(old.evidence))
        async with self.redis.pipeline() as pipeline:
            pipeline.hset(pulls_key(self.repo_id), str(pull), new.model_dump_json())
            pipeline.expire(pulls_key(self.repo_id), KEPT_SECONDS)
            if new.reviewed != (old.reviewed or ()):
                self._mark(pipeline, "reviewed")
            self._stage_changes(pipeline, changed, set(old.evidence) - set(new.evidence))
            await pipeline.execute()

    async def review_times(self) -> dict[int, tuple[datetime, ...]]:
        """Load when each pull request was first and last reviewed."""
        rows = self.redis.hscan_iter(pulls_key(self.repo_id), count=SCAN_COUNT)
        times = {int(n): PullReading.model_validate_json(row).reviewed async for n, row in rows}
        return {number: its for number, its in times.items() if its}

    async def count_today(self, what: str, person: str) -> int:
        """Count one more of a person's calls. The count starts again a day after their first."""
        key = today_key(self.repo_id, what, person)
        async with self.redis.pipeline() as pipeline:
            pipeline.set(key, 0, ex=timedelta(days=1), nx=True)
            pipeline.incr(key)
            return int((await pipeline.execute())[1])

    async def save_suggestion(self, suggestion: Suggestion) -> None:
        fields = {suggestion.id: suggestion.model_dump_json()}
        await write_fields(self.redis, suggestions_key(self.repo_id), fields, RECENT)

    async def suggestions(self) -> list[Suggestion]:
        """Load those that still wait, the oldest first, and purge the others."""
        key = suggestions_key(self.repo_id)
        stored = map(Suggestion.model_validate_json, await self.redis.hvals(key))
        found, now = sorted(stored, key=lambda each: each.expires), datetime.now(UTC)
        if expired := [each.id for each in found if each.expires <= now]:
            await self.redis.hdel(key, *expired)
        return found[len(expired) :]

    async def active_rules(self, branch: str, person: str) -> list[LearnedRule]:
        """What a brief may show to this person, best first."""
        stored, now = await self.redis.hget(active_key(self.repo_id), branch), datetime.now(UTC)
        entries = BRIEFABLE.validate_json(stored or "[]")
        return [e.rule for e in entries if e.only_for in (None, person) and now < e.lapses]

    async def branch(self, name: str) -> BranchState:
        stored = await self.redis.hget(branches_key(self.repo_id), name)
        return BranchState.model_validate_json(stored or "{}")

    async def branches(self) -> dict[str, BranchState]:
        stored = await self.redis.hgetall(branches_key(self.repo_id))
        return {str(name): BranchState.model_validate_json(state) for name, state in stored.items()}

    async def save_branches(self, states: Mapping[str, BranchState], **progress: str) -> None:
        """Replace all the branches, and what briefs read, in one transaction."""
        branches, active = branches_key(self.repo_id), active_key(self.repo_id)
        async with self.redis.pipeline() as pipeline:
            pipeline.delete(branches, active)
            for name, state in states.items():
                pipeline.hset(branches, name, state.model_dump_json())
                pipeline.hset(active, name, BRIEFABLE.dump_json(_briefable(state)))
            self._stage_progress(pipeline, progress)
            await pipeline.execute()

    def answers(self) -> RedisAnswers:
        """What a model has answered about the evidence, in the keys of `answer_keys`."""

        def on_save(pipeline: Pipeline, table: str) -> None:
            if table not in ("lessons", "replies"):
                self._mark(pipeline, "changed")

        prefix = f"{PREFIX}learning:{self.repo_id}:model"
        return RedisAnswers(self.redis, prefix, KEPT_SECONDS, on_save)

    async def export_rows(self) -> list[dict[str, Any]]:
        now = datetime.now(UTC)
        rows = [
            {"type": "observation", "person": seen.author}
            | seen.model_dump(mode="json", include=_OBSERVED)
            for seen in sorted((await self.evidence("o*")).values(), key=lambda seen: seen.at)
            if now < seen.expires
        ]
        return rows + [
            {"type": "learned_rule", "branch": branch, "only_for": tracked.only_for}
            | tracked.rule.model_dump(mode="json")
            for branch, state in sorted((await self.branches()).items())
            for tracked in state.rules
        ]

    def _stage_changes(self, pipe: Pipeline, put: Iterable[Evidence], drop: Iterable[str]) -> None:
        if stored := {each.id: each.model_dump_json(exclude_defaults=True) for each in put}:
            pipe.hset(evidence_key(self.repo_id), mapping=stored)  # type: ignore[arg-type]
        if dropped := list(drop):
            pipe.hdel(evidence_key(self.repo_id), *dropped)
        if stored or dropped:
            self._mark(pipe, "changed")

    def _mark(self, pipeline: Pipeline, field: str) -> None:
        """Give a field of the progress a new value, which makes work due."""
        self._stage_progress(pipeline, {field: secrets.token_hex(8)})

    def _stage_progress(self, pipeline: Pipeline, fields: Mapping[Any, str]) -> None:
        pipeline.hset(progress_key(self.repo_id), mapping=fields)
        for key in keys_of_repo(self.repo_id):
            pipeline.expire(key, KEPT_SECONDS)


def _briefable(state: BranchState) -> list[Briefable]:
    return [
        Briefable(rule=tracked.rule, only_for=tracked.only_for, lapses=tracked.lapses)
        for tracked in state.rules
        # A remark that nobody could word makes no sense away from its line.
        if tracked.rule.status == "active" and tracked.rule.worded and not tracked.cluster.migrated
    ][:MAX_BRIEFABLE]
