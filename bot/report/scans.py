"""Looks for the files that rules refer to, and stores what each repository has, by commit."""

import asyncio
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

import structlog
from pydantic import Field
from redis.asyncio import Redis

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.fingerprints import stamp
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.changes.git import GitError
from bot.forge.client import ForgeError, is_outage
from bot.forge.ignored import Ignored
from bot.forge.tree import ForgeTree, TreeTooLarge
from bot.report.references import Reference, is_named, missing_from, references_of
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey
from bot.rulebook.model import CachedRepo
from bot.rules.model import Value
from bot.services import Services
from bot.store.keys import PREFIX
from bot.store.locks import Busy
from bot.store.records import Records

MAX_LOOKED_UP = 200  # Missing names whose history is read, in one repository.

References = Mapping[str, Reference]  # By their keys.

log = structlog.get_logger()


class Absence(Value):
    hint: str = ""  # At what the rule should say: then it needs mending, not removing.


class ReferenceScan(Value):
    """What a repository had at one commit, by `Reference.key`."""

    stamp: str = ""
    fine: frozenset[str] = frozenset()  # Present, ignored by git, or a name that it never had.
    absent: dict[str, Absence] = Field(default_factory=dict)
    failed_on: date | None = None  # Then `fine` also has what is unknown, until the next day.


# By organisation and repository id. Each sweep drops those of repositories that are gone.
scan_records: Records[str, ReferenceScan] = Records(
    f"{PREFIX}report:{{}}:looks".format, ReferenceScan
)


class MissingReference(NamedTuple):
    reference: Reference
    hint: str


@dataclass
class Scans:
    """What is known of the repositories' files, and what has yet to be looked for."""

    found: InForce
    known: dict[int, ReferenceScan]

    def __post_init__(self) -> None:
        self._references = {
            each: {reference.key: reference for reference in references}
            for each in self.found.rules.values()
            if (references := references_of(each))
        }
        self._stamps = {i: stamp(repo.cached.layer.commit) for i, repo in self.found.repos.items()}

    @classmethod
    async def load(cls, redis: Redis, found: InForce) -> Self:
        org = found.homes[0].repo.org if found.repos else ""
        known = await scan_records(redis, org).load(list(found.repos))
        return await asyncio.to_thread(cls, found, known)

    def missing(self) -> dict[RuleKey, list[MissingReference]]:
        """A rule for `*.tf` rightly matches nothing in most repositories, so all must agree."""
        missing: dict[RuleKey, list[MissingReference]] = {}
        for each, references in self._references.items():
            ids = [repo.id for repo in each.repos if not repo.empty]
            for key, reference in references.items() if ids else ():
                if all(i in self.known and key in self.known[i].absent for i in ids):
                    hint = max(self.known[i].absent[key].hint for i in ids)
                    missing.setdefault(each.key, []).append(MissingReference(reference, hint))
        return missing

    async def catch_up(self, services: Services) -> None:
        """Scan the repositories that have moved, as far as a rule needs it."""
        busy = None
        for cached, asked in self._due():
            try:
                await self._scan(services, cached, asked)
            except Busy as still_cloning:  # The others need not wait for it.
                busy = still_cloning
        if busy:
            raise busy

    async def _scan(self, services: Services, cached: CachedRepo, asked: References) -> None:
        repo, last = cached.repo, self._current(cached.repo.id)
        absent, failed_on = {}, last.failed_on
        try:
            with allowance(repo.id):
                absent = await _absent(services, cached, asked)
        except (ForgeError, GitError, TreeTooLarge, TooCostly) as error:
            if isinstance(error, ForgeError) and is_outage(error):
                raise
            log.warning("repository not scanned", repository=repo.id, reason=str(error))
            failed_on = datetime.now(UTC).date()
        self.known[repo.id] = scan = ReferenceScan(
            stamp=self._stamps[repo.id],
            fine=last.fine | (asked.keys() - absent.keys()),
            absent=last.absent | absent,
            failed_on=failed_on,
        )
        await scan_records(services.redis, repo.org).save(repo.id, scan)

    def _due(self) -> Iterator[tuple[CachedRepo, References]]:
        """Yield what to look for where. What one repository has is asked of no other."""
        doubted: dict[RuleInForce, References] = dict(self._references)

        def settle(repo_id: int) -> None:
            if fine := self._current(repo_id).fine:
                for each in self.found.repos[repo_id].rules:
                    if references := doubted.get(each):
                        doubted[each] = {k: r for k, r in references.items() if k not in fine}

        for repo_id in self.found.repos:
            settle(repo_id)
        for repo_id, here in self.found.repos.items():
            absent = self._current(repo_id).absent
            wanted = (item for each in here.rules for item in doubted.get(each, {}).items())
            asked = {key: reference for key, reference in wanted if key not in absent}
            if asked and here.cached.layer.commit:
                yield here.cached, asked
                settle(repo_id)

    def _current(self, repo_id: int) -> ReferenceScan:
        """Return the scan of the repository's present commit, or else an empty one."""
        scan = self.known.get(repo_id, _UNSCANNED)
        if scan.failed_on and scan.failed_on < datetime.now(UTC).date():
            return _UNSCANNED
        return scan if scan.stamp == self._stamps[repo_id] else _UNSCANNED


_UNSCANNED = ReferenceScan()


async def _absent(services: Services, cached: CachedRepo, asked: References) -> dict[str, Absence]:
    tree = ForgeTree(services.forge, cached.repo, str(cached.layer.commit))
    entries = await tree.files()
    opaque = [path for path, entry in entries.items() if not entry.is_file]
    hints = await bounded(missing_from, asked, list(entries), opaque)
    deleted: list[str] = []
    if names := [asked[key].name for key in hints if asked[key].name][:MAX_LOOKED_UP]:
        deleted = await on_clone(
            services, cached.repo, [tree.sha], lambda clone: _deleted(clone, tree.sha, names)
        )
    ignored, absent = Ignored(tree), {}
    for key, hint in hints.items():
        paths, name = asked[key]
        examples = [re.sub(r"\*+", "x", pattern) for pattern in paths]
        examples = examples or [path for path in deleted if is_named(name, path)][:1]
        # What git ignores may still be in every checkout.
        if examples and not any([await ignored.by(path) for path in examples]):
            absent[key] = Absence(hint=hint)
    return absent


async def _deleted(clone: Clone, head: str, names: Collection[str]) -> list[str]:
    """List the deleted files with such a name, or in such a folder, the latest first."""
    deletions = ("--first-parent", "--no-renames", "--diff-filter=D", "--name-only", "-z")
    specs = [f":(glob)**/{name}{below}" for name in names for below in ("", "/**")]
    output = await clone.git.run("log", *deletions, "--format=", head, "--", *specs)
    return output.decode(errors="replace").split("\0")
