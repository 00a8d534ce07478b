"""Finds the rules that nothing in a repository is left for.

That takes calls to the forge, so jobs look and store what they saw, by commit.
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

import structlog
from pydantic import Field
from redis.asyncio import Redis

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.fingerprints import fingerprint, stamp
from bot.forge.client import ForgeError, is_outage
from bot.forge.repos import last_changes
from bot.forge.tree import ForgeTree, Found, TreeTooLarge
from bot.report.mentions import DEFINED_IN, Mention, defined_in
from bot.report.pairs import Readings, wording_of
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey
from bot.rulebook.model import CachedRepo
from bot.rules.doubts import pattern_hint
from bot.rules.globs import matches_any
from bot.rules.model import Value
from bot.services import Services
from bot.store.keys import PREFIX
from bot.store.records import Records

MAX_MENTIONS = 20  # Of one rule.
MAX_LOOKED_UP = 200  # Missing names whose history is asked for, in one repository.
ASKED_AGAIN = 5  # At each commit, of the names that it never had: one may have come and gone.
MAX_VERSIONS = 20  # Of a file that defines scripts.
MAX_DEFINING = 30

Paths = tuple[str, ...]

log = structlog.get_logger()


class Need(NamedTuple):
    """What a rule counts on: a file that its `paths` match, or something that it names."""

    paths: Paths = ()
    mention: Mention | None = None

    @property
    def key(self) -> str:
        return fingerprint(self.paths, tuple(self.mention or ()))


class Lack(Value):
    commit: str = ""  # That removed what the rule names.
    instead: str = ""  # What the rule should probably say: then it needs mending, not removing.


class Look(Value):
    """What a repository had at one commit, by `Need.key`."""

    stamp: str = ""
    met: frozenset[str] = frozenset()  # Also where there is no telling.
    never_had: tuple[str, ...] = ()  # The longest unasked first.
    lacks: dict[str, Lack] = Field(default_factory=dict)

    def finds_fine(self, key: str) -> bool:
        return key in self.met or key in self.never_had


# By organisation and repository id. Each sweep drops those of repositories that are gone.
looks: Records[str, Look] = Records(f"{PREFIX}report:{{}}:looks".format, Look)


class Dead(NamedTuple):
    need: Need
    lack: Lack
    is_current: bool  # No repository where it applies has moved since it was looked at.


def needs_of(each: RuleInForce, readings: Readings) -> Iterator[Need]:
    if each.rule.paths:
        yield Need(paths=each.rule.paths)
    if each.rule.kind == "rules":  # A decision records the past, and may well name what is gone.
        for mention in readings[wording_of(each)].mentions[:MAX_MENTIONS]:
            yield Need(mention=mention)


@dataclass
class FileKnowledge:
    """What is known of the repositories' files, and what has yet to be looked for."""

    in_force: InForce
    readings: Readings
    known: dict[int, Look]
    _stamps: dict[int, str] = field(default_factory=dict)

    @classmethod
    async def load(
        cls, redis: Redis, org: str, in_force: InForce, readings: Readings
    ) -> "FileKnowledge":
        known = await looks(redis, org).load(list(in_force.repos))
        stamps = {id_: stamp(repo.cached.layer.commit) for id_, repo in in_force.repos.items()}
        return cls(in_force, readings, known, stamps)

    def dead_rules(self) -> dict[RuleKey, list[Dead]]:
        """A rule for `*.tf` rightly matches nothing in most repositories, so all must agree."""
        found: dict[RuleKey, list[Dead]] = {}
        for key, each in self.in_force.rules.items():
            for need in needs_of(each, self.readings):
                if dead := self._lacked_everywhere(each, need):
                    found.setdefault(key, []).append(dead)
        return found

    def _lacked_everywhere(self, each: RuleInForce, need: Need) -> Dead | None:
        key, lacks, is_current = need.key, [], True
        for repo in (repo for repo in each.repos if not repo.empty):
            look = self.known.get(repo.id)
            if look is None or key not in look.lacks:
                return None
            lacks.append(look.lacks[key])
            is_current = is_current and self._is_current(repo.id)
        return Dead(need, max(lacks, key=lambda k: bool(k.instead)), is_current) if lacks else None

    def due(self) -> Iterator[tuple[CachedRepo, dict[str, Need]]]:
        """Yield what to look for where. A need that one repository meets is asked of no other."""
        unproven: dict[RuleInForce, dict[str, Need]] = {}
        for each in self.in_force.rules.values():
            needs = {need.key: need for need in needs_of(each, self.readings)}
            for repo in each.repos if needs else ():
                needs = self._unproven_by(repo.id, needs)
            if needs:
                unproven[each] = needs
        for repo_id, here in self.in_force.repos.items() if unproven else ():
            rules = [each for each in here.rules if each in unproven]
            lacks = self.known[repo_id].lacks if self._is_current(repo_id) else {}
            asked = {k: need for each in rules for k, need in unproven[each].items()}
            if here.cached.layer.commit and asked.keys() - lacks.keys():
                yield here.cached, {k: need for k, need in asked.items() if k not in lacks}
                unproven |= {each: self._unproven_by(repo_id, unproven[each]) for each in rules}

    def _unproven_by(self, repo_id: int, needs: dict[str, Need]) -> dict[str, Need]:
        if not (needs and self._is_current(repo_id)):
            return needs
        return {k: need for k, need in needs.items() if not self.known[repo_id].finds_fine(k)}

    def _is_current(self, repo_id: int) -> bool:
        return repo_id in self.known and self.known[repo_id].stamp == self._stamps[repo_id]

    async def catch_up(self, services: Services, at_most: int | None = None) -> int:
        """Look where that is due. Returns how many repositories `at_most` has left out, at most."""
        due = self.due()
        for done, (cached, asked) in enumerate(due):
            if done == at_most:
                return 1 + sum(1 for _ in due)
            repo = cached.repo
            tree = ForgeTree(services.forge, repo, str(cached.layer.commit))
            last = self.known.get(repo.id, Look())
            try:
                with allowance(repo.id):
                    look = await _look(tree, asked, last)
            except (ForgeError, TreeTooLarge, TooCostly) as error:
                if isinstance(error, ForgeError) and is_outage(error):
                    raise
                # One damaged or huge repository must not keep the others from their turn.
                log.warning("repository not inspected", repository=repo.id, reason=str(error))
                look = Look(stamp=stamp(tree.sha), met=frozenset(asked))
            if look.stamp == last.stamp:
                never_had = tuple(dict.fromkeys([*last.never_had, *look.never_had]))
                both = {"met": last.met | look.met, "lacks": last.lacks | look.lacks}
                look = look.model_copy(update={**both, "never_had": never_had})
            self.known[repo.id] = look
            await looks(services.redis, repo.org).save(repo.id, look)
        return 0


async def _look(tree: ForgeTree, asked: Mapping[str, Need], last: Look) -> Look:
    entries = await tree.files()
    opaque = [path for path, entry in entries.items() if not entry.is_file]
    missing = await bounded(_missing, asked, list(entries), opaque)
    history = _History(tree, list(entries))
    never_had = [key for key in last.never_had if key in missing][ASKED_AGAIN:]
    lacks, looked_up = {}, 0
    for key in [key for key in missing if key not in never_had]:
        commit = ""
        if mention := asked[key].mention:
            looked_up += 1
            commit = await history.removal_of(mention) if looked_up <= MAX_LOOKED_UP else ""
        elif await history.ignores(*asked[key].paths):
            del missing[key]
            continue
        if mention and not commit:
            never_had.append(key)
        else:
            lacks[key] = Lack(commit=commit, instead=missing[key])
    met = frozenset(asked.keys() - missing.keys())
    return Look(stamp=stamp(tree.sha), met=met, never_had=tuple(never_had), lacks=lacks)


def _missing(asked: Mapping[str, Need], files: list[str], opaque: Sequence[str]) -> dict[str, str]:
    """Find the needs that no file meets, each with what may be meant. Scripts are all listed.

    `opaque` are links and submodules, behind which anything may be.
    """
    listing = "".join(f"/{path}/\n" for path in files).lower()
    missing = {}
    for key, (paths, mention) in asked.items():
        names = [mention.name] if mention else paths
        if any(f"{name}/".startswith(f"{path}/") for name in names for path in opaque):
            continue
        if mention is None:
            if not matches_any(paths, files):
                missing[key] = next(filter(None, (pattern_hint(p, files) for p in paths)), "")
        elif mention.kind != "file":
            missing[key] = ""
        elif f"/{mention.name.lower()}/" not in listing:
            name = posixpath.basename(mention.name)
            namesakes = [path for path in files if path.endswith(f"/{name}") or path == name]
            missing[key] = f'it may have moved to "{namesakes[0]}"' if len(namesakes) == 1 else ""
    return missing


class _History:
    def __init__(self, tree: ForgeTree, files: Collection[str]) -> None:
        self._tree, self._files = tree, files
        self._removed: dict[str, dict[str, str]] = {}
        self._gitignore: bytes | None = None

    async def removal_of(self, mention: Mention) -> str:
        """Return the commit that removed it. Empty if it is there, or never was."""
        tree = self._tree
        if mention.kind != "file":
            if mention.kind not in self._removed:
                self._removed[mention.kind] = await self._removed_definitions(mention)
            return self._removed[mention.kind].get(mention.name, "")
        # A bare name may have been in any folder.
        for path in [mention.name, *[f"*/{mention.name}"] * ("/" not in mention.name)]:
            for commit in await last_changes(tree.forge, tree.repo, tree.sha, path, 1):
                return "" if await self.ignores(mention.name) else commit.sha
        return ""

    async def ignores(self, *paths: str) -> bool:
        """What git ignores may still be in every checkout."""
        if self._gitignore is None:
            file = await self._tree.read_file(".gitignore") if ".gitignore" in self._files else None
            self._gitignore = file.data if isinstance(file, Found) else b""
        return bool(self._gitignore) and await bounded(_ignores, self._gitignore, paths)

    async def _removed_definitions(self, mention: Mention) -> dict[str, str]:
        """Map the scripts or targets that the root's file had, and no file has, to a commit."""
        tree, path = self._tree, DEFINED_IN[mention.kind]

        async def defined(tree: ForgeTree, path: str) -> set[str] | None:
            file = await tree.read_file(path)
            if isinstance(file, Found):
                return await bounded(defined_in, mention.kind, file.data)
            return None if file else set()

        defining = [file for file in self._files if posixpath.basename(file) == path]
        today = [await defined(tree, file) for file in defining[:MAX_DEFINING]]
        if None in today or defining[MAX_DEFINING:]:
            return {}
        changes = await last_changes(tree.forge, tree.repo, tree.sha, path, MAX_VERSIONS + 1)
        removed: dict[str, str] = {}
        for later, earlier in pairwise(changes):
            for name in await defined(tree.at(earlier.sha), path) or ():
                if not any(name in names for names in today if names):
                    removed.setdefault(name, later.sha)
        return removed


def _ignores(gitignore: bytes, paths: Paths) -> bool:
    lines = gitignore.decode("utf-8-sig", errors="replace").splitlines()
    patterns = [line.strip().removeprefix("**/").strip("/") for line in lines]
    return any(fnmatchcase(f"/{p}/", f"*/{each}/*") for each in patterns if each for p in paths)
