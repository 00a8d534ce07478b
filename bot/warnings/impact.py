"""Which repositories gain, lose or override each rule that a change to `.rules` touches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.access.audience import Cause, is_public
from bot.base.bounded import TooCostly, allowance, bounded
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.rulebook.history import in_force_after
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import confirmed
from bot.rules.config import OrgConfig
from bot.rules.doubts import Doubt, idle_selectors
from bot.rules.headings import heading_key
from bot.rules.model import Kind, RuleFile
from bot.rules.selectors import Identity, describe, selects
from bot.services import Services
from bot.warnings.model import Change, Concern, Impact, PullChanges, Repos, RuleFate, Shift

MAX_READ_AGAIN = 30
MAX_NAMED = 10  # In one list.
SECONDS = 10  # For ten thousand repositories, when every rule set changes.

Heading = tuple[Kind, str]
_Content = tuple[str, str, tuple[str, ...], bool]  # A rule's title, text, paths and lock.


class RulesVersion(NamedTuple):
    """`.rules` before or after merging."""

    files: tuple[RuleFile, ...]
    config: OrgConfig


class Member(NamedTuple):
    """As much of a repository as decides what it gets from `.rules`."""

    id: int
    identity: Identity
    headings: frozenset[Heading]
    triggers: frozenset[str]
    may_be_named: bool


@dataclass
class Effects:
    """Repositories by id."""

    changed: set[int] = field(default_factory=set)
    by_rule: dict[str, dict[RuleFate, set[int]]] = field(default_factory=dict)  # By title.
    doubts: list[Doubt] = field(default_factory=list)
    may_matter: bool = False  # To some repository, whatever its name, topics and rules.


async def impact_of(
    services: Services, rules: CachedRepo, pull: PullChanges, changes: Sequence[Change]
) -> Impact:
    """Work out what merging does to the repositories."""
    rulebook, in_public = Rulebook(rules), is_public(rules.repo)
    repos = [r for r in await load_repos(services.redis, rules.repo.org) if r.layer.scope == "repo"]
    members = [_member(cached, _might_name(rulebook, cached.repo)) for cached in repos]
    members.sort(key=lambda member: member.identity.name.lower())
    # In public even a count would let anyone test a private repository's name, topics or headings.
    seen = [member for member in members if member.may_be_named or not in_public]
    settings = pull.settings_after
    before = RulesVersion(pull.layer_before.files, rulebook.config)
    after = RulesVersion(
        in_force_after(pull.layer_before, pull.layer_after).files,
        rulebook.config if settings.error else settings.config,
    )
    triggers = {change.title.casefold() for change in changes if change.noun == "trigger"}
    try:
        with allowance(rules.repo.id, seconds=SECONDS):
            effects = await bounded(effects_of, before, after, triggers, seen, seen != members)
    except TooCostly:
        return Impact(changed=0, unseen=len(members), total=len(members))

    names, closed = await _confirm(services, rulebook, effects, seen)
    if in_public:
        overriding = (each.get(RuleFate.OVERRIDDEN, ()) for each in effects.by_rule.values())
        closed |= set[int]().union(*overriding) - names.keys()
    hidden = closed if in_public else set()
    return Impact(
        changed=len(effects.changed - hidden),
        unseen=len(members) - len(seen) + len(hidden) if effects.may_matter else 0,
        total=len(members),
        shifts=tuple(_shifts(effects, names, hidden)),
        doubts=tuple(Concern(path, why.line, why.message) for path, why in effects.doubts),
    )


def _might_name(rulebook: Rulebook, repo: Repo) -> bool:
    obstacle = rulebook.obstacle_to_naming(repo)
    return obstacle is None or obstacle.cause == Cause.UNKNOWN


def _member(cached: CachedRepo, may_be_named: bool) -> Member:
    triggers = (file.document.trigger for file in cached.layer.files)
    names = frozenset(trigger.name.casefold() for trigger in triggers if trigger)
    identity, headings = identity_of(cached.repo), frozenset(cached.layer.headings)
    return Member(cached.repo.id, identity, headings, names, may_be_named)


async def _confirm(
    services: Services, rulebook: Rulebook, effects: Effects, members: Sequence[Member]
) -> tuple[dict[int, str], set[int]]:
    """Read again those about to be named. Returns their names, and those that may not be."""
    nameable = [member.id for member in members if member.may_be_named]
    lists = [pair for outcomes in effects.by_rule.values() for pair in outcomes.items()]
    # Who loses or overrides a rule matters more than who gains it, and a short list than a long.
    lists.sort(key=lambda pair: (pair[0] in (RuleFate.GAINED, RuleFate.CHANGED), len(pair[1])))
    wanted: dict[int, None] = {}
    for _, ids in lists:
        if len(wanted) < MAX_READ_AGAIN:
            wanted |= dict.fromkeys([each for each in nameable if each in ids][:MAX_NAMED])
    asked = list(wanted)[:MAX_READ_AGAIN]
    fresh = [repo for repo_id in asked if (repo := await repo_by_id(services.forge, repo_id))]
    rulebook = await confirmed(services, rulebook, naming=fresh)
    names = {repo.id: repo.name for repo in fresh if rulebook.may_name(repo)}
    return names, set(asked) - names.keys()


def _shifts(effects: Effects, names: dict[int, str], hidden: set[int]) -> Iterator[Shift]:
    """Put the rules that fare alike on one line."""
    alike: dict[tuple[tuple[RuleFate, frozenset[int]], ...], list[str]] = defaultdict(list)
    for title, outcomes in effects.by_rule.items():
        shown = [(each, frozenset(outcomes.get(each, set()) - hidden)) for each in RuleFate]
        if key := tuple((outcome, ids) for outcome, ids in shown if ids):
            alike[key].append(title)
    for key, titles in alike.items():
        lists = []
        for outcome, ids in key:
            named = sorted((names[each] for each in ids & names.keys()), key=str.lower)[:MAX_NAMED]
            lists.append((outcome, Repos(tuple(named), len(ids) - len(named))))
        yield Shift(tuple(titles), tuple(lists))


def effects_of(
    before: RulesVersion,
    after: RulesVersion,
    triggers: Collection[str],
    members: Sequence[Member],
    are_only_public: bool,
) -> Effects:
    """Compare what each repository gets. `triggers` names those that changed. No I/O."""
    effects = Effects(doubts=_new_doubts(before, after, members, are_only_public))
    sides = _touched(before, after)
    effects.may_matter = bool(triggers) or _essence(sides[0]) != _essence(sides[1])
    headings = {(f.kind, s.key) for side in sides for f in side.files for s in f.document.sections}
    alike: dict[tuple[tuple[_Share, ...], frozenset[Heading]], list[int]] = defaultdict(list)
    for member in members:
        shares = tuple(_share(side, member.identity) for side in sides)
        alike[shares, member.headings & headings].append(member.id)
        if not member.triggers.issuperset(triggers):
            effects.changed.add(member.id)
    for (shares, own), ids in alike.items():
        was, now = (_Given(side, share) for side, share in zip(sides, shares, strict=True))
        if was.served(own) != now.served(own):
            effects.changed.update(ids)
        for title, outcome in _outcomes(was, now, own):
            effects.by_rule.setdefault(title, {}).setdefault(outcome, set()).update(ids)
    return effects


def _new_doubts(
    before: RulesVersion, after: RulesVersion, members: Sequence[Member], are_only_public: bool
) -> list[Doubt]:
    known = [member.identity for member in members]
    nameable = [member.identity for member in members if member.may_be_named]
    noun = "repository that can be named here" if are_only_public else "repository"
    old, new = (
        list(idle_selectors(files, side.config, known, nameable, noun))
        for side, other in ((before, after), (after, before))
        for files in [[file for file in side.files if file not in other.files]]
    )
    stale = {(path, problem.message) for path, problem in old}
    return [doubt for doubt in new if (doubt.path, doubt.problem.message) not in stale]


def _touched(before: RulesVersion, after: RulesVersion) -> tuple[RulesVersion, RulesVersion]:
    """Leave out the files that cannot make a difference to any repository."""
    was, now = ({file.path: file for file in side.files} for side in (before, after))
    paths = {path for path in was | now if was.get(path) != now.get(path)}
    files = [*before.files, *after.files]
    keys = {rule.key for file in files if file.path in paths for rule in file.document.sections}
    if before.config != after.config:
        for config in (before.config, after.config):
            tables = (config, *config.repos.values())
            keys |= _keys([*config.locked, *(t for each in tables for t in each.disabled_rules)])
    paths |= {f.path for f in files if any(rule.key in keys for rule in f.document.sections)}
    kept = [tuple(file for file in side.files if file.path in paths) for side in (before, after)]
    return RulesVersion(kept[0], before.config), RulesVersion(kept[1], after.config)


def _essence(version: RulesVersion) -> object:
    """Reduce a version to what decides the rules of a repository."""
    tables = {"": version.config, **version.config.repos}
    disabled = {name: table.disabled_rules for name, table in tables.items()}
    files = [file for file in version.files if file.has_rules]
    everything = _Given(
        RulesVersion(tuple(files), version.config), _Share((True,) * len(files), ())
    )
    audiences = [describe(file.document.selector) for file in files]
    return everything.served(()), audiences, {name: d for name, d in disabled.items() if d}


def _keys(titles: Iterable[str]) -> set[str]:
    return {heading_key(title) for title in titles}


class _Share(NamedTuple):
    """Which of the files are for a repository, and the headings that are disabled there."""

    chosen: tuple[bool, ...]
    disabled: tuple[str, ...]


def _share(version: RulesVersion, repo: Identity) -> _Share:
    chosen = tuple(selects(file.document.selector, repo) for file in version.files)
    return _Share(chosen, version.config.for_repo(repo.name).disabled_rules)


class _Given:
    """What one version offers the repositories that have one share of it."""

    def __init__(self, version: RulesVersion, share: _Share) -> None:
        self.locked = _keys(version.config.locked)
        dropped = _keys(share.disabled) - self.locked
        self.rules: dict[Heading, list[_Content]] = {}
        self.preambles: list[str] = []
        self.ids: list[tuple[Heading, str]] = []
        for file, is_chosen in zip(version.files, share.chosen, strict=True):
            if is_chosen and file.is_team:
                self.preambles += filter(None, [file.document.preamble])
                for rule in (r for r in file.document.sections if r.key not in dropped):
                    content = rule.title, rule.body, rule.paths, rule.key in self.locked
                    self.rules.setdefault((file.kind, rule.key), []).append(content)
                    self.ids.append(((file.kind, rule.key), file.path))

    def in_force(self, heading: Heading, own: Collection[Heading]) -> list[_Content]:
        is_overridden = heading in own and heading[1] not in self.locked
        return [] if is_overridden else self.rules.get(heading, [])

    def served(self, own: Collection[Heading]) -> object:
        return self.preambles, [(at, self.in_force(at[0], own)) for at in self.ids]


def _outcomes(was: _Given, now: _Given, own: Collection[Heading]) -> Iterator[tuple[str, RuleFate]]:
    for heading, offered in {**was.rules, **now.rules}.items():
        title = offered[0][0]
        had, has = was.in_force(heading, own), now.in_force(heading, own)
        if len(had) != len(has):
            yield title, RuleFate.GAINED if len(has) > len(had) else RuleFate.LOST
        elif sorted(had) != sorted(has):
            yield title, RuleFate.CHANGED
        elif not has and heading in now.rules and was.rules.get(heading) != offered:
            yield title, RuleFate.OVERRIDDEN
