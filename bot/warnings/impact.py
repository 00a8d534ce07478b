"""What a change to `.rules` does to the organisation's repositories."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from bot.access.audience import is_public
from bot.agentfiles.codex import past_size_limit
from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.wording import count
from bot.forge.repos import repo_by_id
from bot.publish.text import alert, listed, span, within
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import confirmed
from bot.rulebook.withheld import Withheld, withheld
from bot.rules.doubts import idle_selectors
from bot.rules.headings import heading_key
from bot.rules.merge import Merger
from bot.rules.model import Kind, Layer, RuleFile, TeamRules
from bot.rules.selectors import Identity, selects
from bot.services import Services
from bot.warnings.diffs import code_list
from bot.warnings.model import CheckReport, Concern

MAX_READ_AGAIN = 30
MAX_NAMED = 10  # In one list.
SECONDS = 10  # For ten thousand repositories, when every rule set changes.
PUBLISHES = (
    "**Merging publishes rules.** A file with `public: true` is copied into public "
    "repositories, where anyone can read it. Check that it holds nothing confidential."
)
TOO_LONG = (
    "**The instructions would become too long for Codex** in {}. It would skip their end "
    "without notice. Shorten the rules, or limit some to `paths:`."
)
WITHHELD = (
    "**These rules are private, and will not be copied into {}.** There, their checks do not run, "
    "and an agent gets them only if it asks Rulekeeper with a token that can read `.rules`. {}"
)


class RuleFate(StrEnum):
    """What merging does to one of the organisation's rules in a repository, as a comment says."""

    LOST = "lost by"
    GAINED = "gained by"
    CHANGED = "changed for"
    OVERRIDDEN = "overridden in"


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


@dataclass
class _Names:
    """The repositories that the comment names, by id, and those that it does not even count."""

    named: dict[int, str]
    hidden: set[int]

    def of(self, ids: set[int]) -> str:
        """List repositories in words. Empty if all are hidden."""
        ids = ids - self.hidden
        named = sorted((self.named[each] for each in ids & self.named.keys()), key=str.lower)
        rest, kind = len(ids) - len(named[:MAX_NAMED]), "other" if named else "unnamed"
        others = [count(rest, f"{kind} repository")] if rest else []
        return listed([*map(span, named[:MAX_NAMED]), *others])


async def with_impact(
    services: Services, before: CachedRepo, after: CachedRepo, report: CheckReport
) -> CheckReport:
    """Add what merging does to repositories, of which it names those that `.rules` may name."""
    was, now, in_public = Rulebook(before), Rulebook(after), is_public(before.repo)
    stored = await load_repos(services.redis, before.repo.org)
    repos = [cached for cached in stored if cached.layer.scope == "repo"]
    repos.sort(key=lambda cached: (not was.may_name(cached.repo), cached.repo.name.lower()))
    # In public even a count would let anyone test a private repository's name, topics or headings.
    seen = [cached for cached in repos if was.may_name(cached.repo) or not in_public]
    published = [] if in_public else within(3000, _published(before, after), str, "file")
    impact = [alert("WARNING", PUBLISHES, *published)] if published else []
    members = [_member(c, was.may_override(c) or now.may_override(c)) for c in seen]
    noun = "repository" if len(seen) == len(repos) else "repository that can be named here"
    triggers = {c.title.casefold() for c in report.changes if c.noun == "trigger"}
    try:
        with allowance(before.repo.id, seconds=SECONDS):
            effects = await bounded(effects_of, before, after, triggers, members)
            doubts = await bounded(_new_doubts, before, after, [m.identity for m in members], noun)
    except TooCostly:
        return replace(report, impact=(*impact, _reach(0, len(repos), len(repos))))

    reached = [cached for cached in seen if published or cached.repo.id in effects.changed]
    oversize = {past.repo.id for past in await past_size_limit(services.redis, reached, now, was)}
    barred = _barred(await withheld(services.redis, now, reached), _changed_files(after, before))
    names = await _names(services, before, seen, [oversize, *barred.values()], effects)
    if too_long := names.of(oversize):
        impact.append(alert("WARNING", TOO_LONG.format(too_long)))
    lines, unseen = _by_rule(effects, names), len(repos) - len(seen) + len(names.hidden)
    if effects.changed or lines or unseen:  # "0 of 9" reads as no effect.
        reach = _reach(len(effects.changed - names.hidden), unseen, len(repos))
        impact.append("\n".join([reach, *within(4000, lines, str, "group")]))
    impact += [WITHHELD.format(names.of(ids), why) for why, ids in barred.items() if names.of(ids)]
    return replace(report, impact=tuple(impact), concerns=(*report.concerns, *doubts))


def _reach(changed: int, unseen: int, total: int) -> str:
    of_all = f"of {count(total, 'repository')}"
    if not unseen:
        return f"**Merging changes the rules of {changed:,} {of_all}.**"
    return (
        f"**Merging changes the rules of up to {changed + unseen:,} {of_all}.** "
        f"{unseen:,} of them cannot be named here, and may override the change."
    )


def _by_rule(effects: Effects, names: _Names) -> list[str]:
    alike: dict[str, list[str]] = defaultdict(list)  # Rules that fare alike share a line.
    for title, fates in effects.by_rule.items():
        for fate in RuleFate:
            if who := names.of(fates.get(fate, set())):
                alike[f"{fate} {who}"].append(title)
    return [
        f"- {code_list(titles, 12)} {'are' if titles[1:] else 'is'} {how}."
        for how, titles in alike.items()
    ]


def _barred(repos: Sequence[Withheld], changed: Sequence[RuleFile]) -> dict[str, set[int]]:
    """Group by the advice those repositories that a changed private set is for."""
    selectors = [file.document.selector for file in changed if not file.document.public]
    barred = defaultdict(set)
    for each in repos:
        if any(selects(selector, identity_of(each.repo)) for selector in selectors):
            barred[each.advice].add(each.repo.id)
    return barred


def _member(cached: CachedRepo, may_override: bool) -> Member:
    triggers = (file.document.trigger for file in cached.layer.files)
    names = frozenset(trigger.name.casefold() for trigger in triggers if trigger)
    layer = cached.layer if may_override else cached.layer.model_copy(update={"files": ()})
    return Member(cached.repo.id, identity_of(cached.repo), layer, names)


def _changed_files(one: CachedRepo, other: CachedRepo) -> list[RuleFile]:
    return [file for file in one.layer.files if file.has_rules and file not in other.layer.files]


def _published(before: CachedRepo, after: CachedRepo) -> list[str]:
    """List the public sets with the titles of the rules whose text was not public before."""

    def texts(file: RuleFile) -> list[tuple[object, ...]]:
        rules = [(r.title, r.body, r.paths, r.checks) for r in file.document.sections]
        opening = file.document.preamble
        return [("(the opening text)", opening), *rules] if opening else [*rules]

    was, now = ([f for f in each.layer.files if f.document.public] for each in (before, after))
    known = {text for file in was for text in texts(file)}
    new = {file.path: [str(text[0]) for text in texts(file) if text not in known] for file in now}
    return [f"- {code_list([path], 1)}: {code_list(new[path], 12)}" for path in new if new[path]]


async def _names(
    services: Services,
    rules: CachedRepo,
    seen: Sequence[CachedRepo],
    warned: Sequence[set[int]],
    effects: Effects,
) -> _Names:
    """Read again the repositories that are about to be named, which may have turned private."""
    by_rule = (ids for fates in effects.by_rule.values() for ids in fates.values())
    wanted: dict[int, None] = {}
    for ids in (*warned, *sorted(by_rule, key=len)):
        if len(wanted) < MAX_READ_AGAIN:
            wanted |= dict.fromkeys([c.repo.id for c in seen if c.repo.id in ids][:MAX_NAMED])
    asked = list(wanted)[:MAX_READ_AGAIN]
    fresh = [repo for each in asked if (repo := await repo_by_id(services.forge, each))]
    rulebook = await confirmed(services, Rulebook(rules), naming=fresh)
    named = {repo.id: repo.name for repo in fresh if rulebook.may_name(repo)}
    if not is_public(rules.repo):
        return _Names(named, set())
    # An override tells of a repository's own text, so it counts only where that was confirmed.
    overriding = (fates.get(RuleFate.OVERRIDDEN, ()) for fates in effects.by_rule.values())
    return _Names(named, set(asked).union(*overriding) - named.keys())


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
    before: CachedRepo, after: CachedRepo, known: list[Identity], noun: str
) -> list[Concern]:
    """Find the names and topics that the change brings, and that match no repository."""
    old, new = (
        idle_selectors(_changed_files(one, other), Rulebook(one).config, known, noun)
        for one, other in ((before, after), (after, before))
    )
    stale = {(path, why.message) for path, why in old}
    return [Concern(p, why.line, why.message) for p, why in new if (p, why.message) not in stale]
