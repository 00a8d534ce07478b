"""Looks for the files that rules refer to, and stores what each repository has, by commit."""

import asyncio
import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime

from pydantic import Field
from redis.asyncio import Redis

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.fingerprints import stamp
from bot.base.logs import log
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.changes.git import GitError
from bot.forge.client import ForgeError, is_outage
from bot.forge.ignored import Ignored
from bot.forge.tree import ForgeTree
from bot.report.references import Reference, is_named, missing_from, references_of
from bot.rulebook.in_force import InForce, RepoInForce, RuleInForce, RuleKey
from bot.rulebook.model import CachedRepo
from bot.rules.model import Value
from bot.services import Services
from bot.store.locks import Busy
from bot.store.records import org_records

MAX_LOOKED_UP = 200  # Missing names whose history is read, in one repository.

# The references that no file meets. With a hint at what is meant, a rule only needs mending.
Missing = Mapping[RuleKey, Mapping[Reference, str]]


class ReferenceScan(Value):
    """What a repository had at one commit, by `Reference.key`."""

    stamp: str = ""
    fine: frozenset[str] = frozenset()  # Present, ignored by git, or a name that it never had.
    lacking: dict[str, str] = Field(default_factory=dict)  # Each with its hint.
    failed_on: date | None = None  # Then `fine` also has what is unknown, until the next day.

    def holds_for(self, cached: CachedRepo) -> bool:
        is_recent = self.failed_on in (None, datetime.now(UTC).date())
        return is_recent and self.stamp == stamp(cached.layer.commit)


scan_records = org_records("report:{}:looks", ReferenceScan)


async def load_missing(redis: Redis, found: InForce) -> Missing:
    return await asyncio.to_thread(missing_in, found, await _load(redis, found))


def missing_in(found: InForce, scans: Mapping[int, ReferenceScan]) -> Missing:
    """A rule for `*.tf` rightly matches nothing in most repositories, so all must agree."""
    missing: dict[RuleKey, dict[Reference, str]] = {}
    for each, references in _references(found).items():
        ids = [repo.id for repo in each.repos if not repo.empty]
        for reference in references if ids else ():
            if all(i in scans and reference.key in scans[i].lacking for i in ids):
                hint = max(scans[i].lacking[reference.key] for i in ids)
                missing.setdefault(each.key, {})[reference] = hint
    return missing


async def scan(services: Services, found: InForce) -> None:
    """Scan the repositories that have moved. What one of them has is asked of no other."""
    stored = await _load(services.redis, found)
    scans = {i: each for i, each in stored.items() if each.holds_for(found.repos[i].cached)}
    doubted, busy = await asyncio.to_thread(_references, found), None

    def settle(here: RepoInForce, fine: frozenset[str]) -> None:
        for each in doubted.keys() & here.rules:
            doubted[each] = [reference for reference in doubted[each] if reference.key not in fine]

    for repo_id, last in scans.items():
        settle(found.repos[repo_id], last.fine)
    for repo_id, here in found.repos.items():
        last = scans.get(repo_id) or ReferenceScan()
        wanted = (reference for each in here.rules for reference in doubted.get(each, ()))
        asked = {reference for reference in wanted if reference.key not in last.lacking}
        try:
            if asked and here.cached.layer.commit:
                settle(here, (await _scan_repo(services, here.cached, sorted(asked), last)).fine)
        except Busy as still_cloning:  # The others need not wait for it.
            busy = still_cloning
    if busy:
        raise busy


async def _load(redis: Redis, found: InForce) -> dict[int, ReferenceScan]:
    org = found.homes[0].repo.org if found.repos else ""
    return await scan_records(redis, org).load(list(found.repos))


def _references(found: InForce) -> dict[RuleInForce, list[Reference]]:
    return {each: its for each in found.rules.values() if (its := references_of(each))}


async def _scan_repo(
    services: Services, cached: CachedRepo, asked: list[Reference], last: ReferenceScan
) -> ReferenceScan:
    repo, lacking, failed_on = cached.repo, {}, last.failed_on
    try:
        with allowance(repo.id):
            lacking = await _lacking(services, cached, asked)
    except (ForgeError, GitError, TooCostly) as error:
        if isinstance(error, ForgeError) and is_outage(error):
            raise
        log.warning("repository not scanned", repository=repo.id, reason=str(error))
        failed_on = datetime.now(UTC).date()
    now = ReferenceScan(
        stamp=stamp(cached.layer.commit),
        fine=last.fine | ({reference.key for reference in asked} - lacking.keys()),
        lacking=last.lacking | lacking,
        failed_on=failed_on,
    )
    await scan_records(services.redis, repo.org).save(repo.id, now)
    return now


async def _lacking(
    services: Services, cached: CachedRepo, asked: list[Reference]
) -> dict[str, str]:
    tree = ForgeTree(services.forge, cached.repo, str(cached.layer.commit))
    entries = await tree.files()
    opaque = [path for path, entry in entries.items() if not entry.is_file]
    hints = await bounded(missing_from, asked, list(entries), opaque)
    deleted: list[str] = []
    if names := [reference.name for reference in hints if reference.name][:MAX_LOOKED_UP]:
        deleted = await on_clone(
            services, cached.repo, [tree.sha], lambda clone: _deleted(clone, tree.sha, names)
        )
    ignored, lacking = Ignored(tree), {}
    for reference, hint in hints.items():
        examples = [re.sub(r"\*+", "x", pattern) for pattern in reference.paths]
        examples = examples or [path for path in deleted if is_named(reference.name, path)][:1]
        # What git ignores may still be in every checkout.
        if examples and not any([await ignored.by(path) for path in examples]):
            lacking[reference.key] = hint
    return lacking


async def _deleted(clone: Clone, head: str, names: Collection[str]) -> list[str]:
    """List the deleted files with such a name, or in such a folder, the latest first."""
    deletions = ("--first-parent", "--no-renames", "--diff-filter=D", "--name-only", "-z")
    specs = [f":(glob)**/{name}{below}" for name in names for below in ("", "/**")]
    output = await clone.git.run("log", *deletions, "--format=", head, "--", *specs)
    return output.decode(errors="replace").split("\0")
