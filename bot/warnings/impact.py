"""What a change to `.rules` does to the organisation's repositories."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.access.audience import is_public
from bot.agentfiles.sizes import past_size_limit
from bot.base.bounded import TooCostly, allowance, bounded
from bot.forge.repos import repo_by_id
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import confirmed
from bot.rulebook.withheld import withheld
from bot.rules.doubts import Doubt, idle_selectors
from bot.rules.headings import heading_key
from bot.rules.merge import Merger
from bot.rules.model import Kind, Layer, RuleFile, TeamRules
from bot.rules.selectors import Identity, selects
from bot.services import Services
from bot.warnings.model import Change, Concern, Impact, Repos, RuleFate, Shift

MAX_READ_AGAIN = 30
MAX_NAMED = 10  # In one list.
SECONDS = 10  # For ten thousand repositories, when every rule set changes.


class Member(NamedTuple):
    """As much of a repository as decides what it gets from `.rules`."""

    id: int
    identity: Identity
    layer: Layer  # Without its files, unless it may override a rule.
    triggers: frozenset[str]


@dataclass
class Effects:
    """Repositories by id."""

    changed: set[int] = field(default_factory=set)
    by_rule: dict[str, dict[RuleFate, set[int]]] = field(default_factory=dict)  # By title.


async def impact_of(
    services: Services, before: CachedRepo, after: CachedRepo, changes: Sequence[Change]
) -> Impact:
    """Compare two versions of `.rules`. Names only the repositories that may be named there."""
    was, now, in_public = Rulebook(before), Rulebook(after), is_public(before.repo)
    stored = await load_repos(services.redis, before.repo.org)
    repos = [cached for cached in stored if cached.layer.scope == "repo"]
    repos.sort(key=lambda cached: (not was.may_name(cached.repo), cached.repo.name.lower()))
    # In public even a count would let anyone test a private repository's name, topics or headings.
    seen = [cached for cached in repos if was.may_name(cached.repo) or not in_public]
    published = () if in_public else tuple(_published(before.layer, after.layer))
    members = [_member(c, was.may_override(c) or now.may_override(c)) for c in seen]
    nameable = [identity_of(cached.repo) for cached in seen if was.may_name(cached.repo)]
    noun = "repository" if len(seen) == len(repos) else "repository that can be named here"
    triggers = {change.title.casefold() for change in changes if change.noun == "trigger"}
    try:
        with allowance(before.repo.id, seconds=SECONDS):
            effects = await bounded(effects_of, before, after, triggers, members)
            known = [member.identity for member in members]
            doubts = await bounded(_new_doubts, before, after, known, nameable, noun)
    except TooCostly:
        return Impact(changed=0, unseen=len(repos), total=len(repos), published=published)

    reached = [cached for cached in seen if published or cached.repo.id in effects.changed]
    oversize, barred = defaultdict(set), defaultdict(set)
    for past in await past_size_limit(services.redis, reached, now, was):
        oversize[past.agent].add(past.repo.id)
    private = [
        file for file in _changed_files(after.layer, before.layer) if not file.document.public
    ]
    for each in await withheld(services.redis, now, reached):
        if any(selects(file.document.selector, identity_of(each.repo)) for file in private):
            barred[f"{each.why} {each.fix}"].add(each.repo.id)

    by_rule = (ids for fates in effects.by_rule.values() for ids in fates.values())
    lists = [*oversize.values(), *barred.values(), *sorted(by_rule, key=len)]
    names, hidden = await _names(services, was, [cached.repo.id for cached in seen], lists)
    if in_public:  # An override tells of a repository's own text, which may have turned private.
        overriding = (fates.get(RuleFate.OVERRIDDEN, ()) for fates in effects.by_rule.values())
        hidden |= set[int]().union(*overriding) - names.keys()
    else:
        hidden = set()
    return Impact(
        changed=len(effects.changed - hidden),
        unseen=len(repos) - len(seen) + len(hidden),
        total=len(repos),
        shifts=tuple(_shifts(effects, names, hidden)),
        doubts=tuple(Concern(path, why.line, why.message) for path, why in doubts),
        published=published,
        withheld=tuple(
            (why, _repos(ids - hidden, names)) for why, ids in barred.items() if ids - hidden
        ),
        oversize=tuple(
            (who, _repos(ids - hidden, names)) for who, ids in oversize.items() if ids - hidden
        ),
    )


def _member(cached: CachedRepo, may_override: bool) -> Member:
    triggers = (file.document.trigger for file in cached.layer.files)
    names = frozenset(trigger.name.casefold() for trigger in triggers if trigger)
    layer = cached.layer if may_override else cached.layer.model_copy(update={"files": ()})
    return Member(cached.repo.id, identity_of(cached.repo), layer, names)


def _changed_files(layer: Layer, other: Layer) -> list[RuleFile]:
    return [file for file in layer.files if file.has_rules and file not in other.files]


def _published(before: Layer, after: Layer) -> Iterator[tuple[str, tuple[str, ...]]]:
    """List the public sets with the titles of the rules whose text was not public before."""

    def texts(file: RuleFile) -> list[tuple[object, ...]]:
        rules = [(r.title, r.body, r.paths, r.checks) for r in file.document.sections]
        opening = file.document.preamble
        return [("(the opening text)", opening), *rules] if opening else [*rules]

    known = {text for file in before.files if file.document.public for text in texts(file)}
    for file in after.files:
        titles = tuple(str(text[0]) for text in texts(file) if text not in known)
        if file.document.public and titles:
            yield file.path, titles


async def _names(
    services: Services, rulebook: Rulebook, order: Sequence[int], lists: Sequence[set[int]]
) -> tuple[dict[int, str], set[int]]:
    """Read again those about to be named. Returns their names, and those that may not be."""
    wanted: dict[int, None] = {}
    for ids in lists:
        if len(wanted) < MAX_READ_AGAIN:
            wanted |= dict.fromkeys([each for each in order if each in ids][:MAX_NAMED])
    asked = list(wanted)[:MAX_READ_AGAIN]
    fresh = [repo for each in asked if (repo := await repo_by_id(services.forge, each))]
    rulebook = await confirmed(services, rulebook, naming=fresh)
    names = {repo.id: repo.name for repo in fresh if rulebook.may_name(repo)}
    return names, set(asked) - names.keys()


def _repos(ids: Collection[int], names: dict[int, str]) -> Repos:
    named = sorted((name for each, name in names.items() if each in ids), key=str.lower)[:MAX_NAMED]
    return Repos(tuple(named), len(ids) - len(named))


def _shifts(effects: Effects, names: dict[int, str], hidden: set[int]) -> Iterator[Shift]:
    """Put the rules that fare alike on one line."""
    alike: dict[tuple[tuple[RuleFate, frozenset[int]], ...], list[str]] = defaultdict(list)
    for title, fates in effects.by_rule.items():
        shown = [(fate, frozenset(fates.get(fate, set()) - hidden)) for fate in RuleFate]
        if key := tuple((fate, ids) for fate, ids in shown if ids):
            alike[key].append(title)
    for key, titles in alike.items():
        yield Shift(tuple(titles), tuple((fate, _repos(ids, names)) for fate, ids in key))


def effects_of(
    before: CachedRepo, after: CachedRepo, triggers: Collection[str], members: Sequence[Member]
) -> Effects:
    """Merge each repository's rules before and after. `triggers` names those that changed."""
    layers, configs = (before.layer, after.layer), (Rulebook(before).config, Rulebook(after).config)
    mergers = [Merger(layer, config.locked) for layer, config in zip(layers, configs, strict=True)]
    files = [file for layer in layers for file in layer.files]
    keys = {rule.title: rule.key for file in files for rule in file.document.sections}
    headings = before.layer.headings | after.layer.headings
    # `.rules` itself gets every set, so this finds each rule that changes at all.
    edited = _fates(mergers[0].merge(before.layer), mergers[1].merge(after.layer), keys)

    # Repositories that get the same files and override the same rules are merged once.
    alike: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        chosen = tuple(selects(file.document.selector, member.identity) for file in files)
        disabled = tuple(c.for_repo(member.identity.name).disabled_rules for c in configs)
        alike[chosen, disabled, frozenset(member.layer.headings & headings)].append(member)
    effects = Effects({member.id for member in members if not member.triggers >= set(triggers)})
    for group in alike.values():
        (name, topics), ids = group[0].identity, {member.id for member in group}
        was, now = (
            merger.merge(group[0].layer, topics, config.for_repo(name).disabled_rules)
            for merger, config in zip(mergers, configs, strict=True)
        )
        fates = _fates(was, now, keys)
        if fates or was.digest != now.digest:
            effects.changed |= ids
        own = (rule for rule in now.rules if rule.overrides_org)
        overridden = {(rule.kind, heading_key(rule.title)) for rule in own}
        fates = {
            each: (edited[each][0], RuleFate.OVERRIDDEN) for each in edited if each in overridden
        } | fates
        for title, fate in fates.values():
            effects.by_rule.setdefault(title, {}).setdefault(fate, set()).update(ids)
    return effects


def _fates(
    was: TeamRules, now: TeamRules, keys: dict[str, str]
) -> dict[tuple[Kind, str], tuple[str, RuleFate]]:
    """Compare the organisation's rules in two results, heading by heading. `keys` is by title."""
    sides: dict[tuple[Kind, str], tuple[list[tuple[object, ...]], ...]] = {}
    for side, rules in enumerate((was.rules, now.rules)):
        for rule in (rule for rule in rules if rule.scope == "org"):
            content = rule.title, rule.body, rule.paths, rule.checks, rule.locked
            sides.setdefault((rule.kind, keys[rule.title]), ([], []))[side].append(content)
    fates = {}
    for heading, (had, has) in sides.items():
        title = str((has or had)[0][0])
        if len(had) != len(has):
            fates[heading] = title, RuleFate.GAINED if len(has) > len(had) else RuleFate.LOST
        elif set(had) != set(has):
            fates[heading] = title, RuleFate.CHANGED
    return fates


def _new_doubts(
    before: CachedRepo,
    after: CachedRepo,
    known: list[Identity],
    nameable: list[Identity],
    noun: str,
) -> list[Doubt]:
    """Find the names and topics that the change brings, and that match no repository."""
    old, new = (
        idle_selectors(
            _changed_files(one.layer, other.layer), Rulebook(one).config, known, nameable, noun
        )
        for one, other in ((before, after), (after, before))
    )
    stale = {(path, problem.message) for path, problem in old}
    return [doubt for doubt in new if (doubt.path, doubt.problem.message) not in stale]
