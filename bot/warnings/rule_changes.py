"""What a pull request does to our own rules, and what would be wrong with their files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bot.publish.text import cell
from bot.rulebook.history import in_force_after
from bot.rulebook.model import CachedRepo, org_config
from bot.rules.agent_scopes import AgentScope
from bot.rules.doubts import doubts_in, pattern_hint
from bot.rules.headings import imitated, keys_named
from bot.rules.layout import NUMBERED_FILE, SETTINGS_FILE, misplaced
from bot.rules.model import Document, Kind, Layer, RuleFile
from bot.rules.selectors import describe
from bot.rules.text import quoted
from bot.warnings.diffs import compare
from bot.warnings.file_changes import scope_change
from bot.warnings.model import Change, Concern, Fault, Noun, OutlinePart, PullChanges, Verb

Heading = tuple[Kind, str]
_NOTHING = "agents would get nothing from it"
_SWITCHES_OFF = "has no text, so it switches the shared rule off"
EVERYBODY = describe(None)


@dataclass(frozen=True)
class _Item:
    noun: Noun
    title: str
    path: str
    line: int | None
    text: str
    heading: Heading | None = None
    paths: tuple[str, ...] = ()
    audience: str = EVERYBODY

    @property
    def scope(self) -> AgentScope:
        return AgentScope("paths", self.paths) if self.paths else AgentScope("always")

    @property
    def group(self) -> OutlinePart:
        if self.noun == "trigger":
            return OutlinePart.ON_DEMAND
        return OutlinePart.FOR_SOME_FILES if self.paths else OutlinePart.ALWAYS


_Key = tuple[Noun, str, str, int]  # With its name, its file, and which repeat there it is.


def _items_of(file: RuleFile) -> Iterator[tuple[str, _Item]]:
    document, audience = file.document, describe(file.document.selector)
    if file.is_team and document.preamble:
        opening = _Item("introduction", file.path, file.path, None, document.preamble)
        yield file.kind, replace(opening, audience=audience)
    for rule in document.sections:
        title = f"{rule.id}: {rule.title}" if rule.number else rule.title
        text = f"paths: {', '.join(rule.paths)}\n" if rule.paths else ""
        text += "".join(f"{check.kind}: `{check.pattern}`\n" for check in rule.checks) + rule.body
        noun: Noun = "rule" if file.kind == "rules" else "decision"
        item = _Item(noun, title, file.path, rule.line, text, (file.kind, rule.key), rule.paths)
        yield str(rule.number or f"#{rule.key}"), replace(item, audience=audience)
    if trigger := document.trigger:
        text = (
            f"trigger: {trigger.pattern}\npriority: {trigger.priority}\n"
            f"frequency: {trigger.frequency}\n{trigger.content}"
        )
        yield trigger.name.casefold(), _Item("trigger", trigger.name, file.path, None, text)


def _items(layer: Layer) -> dict[_Key, _Item]:
    items = {}
    for file in layer.files:
        seen: Counter[tuple[Noun, str]] = Counter()
        for name, item in _items_of(file):
            items[item.noun, name, file.path, seen[item.noun, name]] = item
            seen[item.noun, name] += 1
    return items


def rule_changes(pull: PullChanges, org: CachedRepo | None) -> Iterator[Change]:
    """Compare our own rules. `org` is the `.rules` above, if the readers may know of it."""
    yield from _new_audiences(pull.layer_before, pull.layer_after)
    comparison = _Comparison(pull, org)
    invalid = {file.path for file in pull.layer_after.files if file.document.error}
    for key, item in (comparison.new | comparison.old).items():
        was, now = comparison.old.get(key), comparison.new.get(key)
        is_same = was and now and (was.title, was.text) == (now.title, now.text)
        if not is_same and (now or item.path not in invalid):
            yield comparison.change(now or item, was, now)


class _Comparison:
    def __init__(self, pull: PullChanges, org: CachedRepo | None) -> None:
        self.old, self.new = _items(pull.layer_before), _items(pull.layer_after)
        self._had, self._has = pull.layer_before.headings, pull.layer_after.headings
        self._paths = pull.paths if pull.layer_after.scope == "repo" else None
        inherited = _items(org.layer).values() if org else ()
        locks = keys_named(org_config(org).locked, org.layer.files if org else ())
        rules = {item.heading: item for item in inherited if item.heading}
        self._locked = {each: rule.title for each, rule in rules.items() if each[1] in locks}
        self._shared = {each: rule for each, rule in rules.items() if each[1] not in locks}
        self._triggers = {i.title.casefold() for i in inherited if i.noun == "trigger"}

    def change(self, item: _Item, was: _Item | None, now: _Item | None) -> Change:
        is_retitled = was and now and was.title != now.title
        effects = [f"was titled {cell(was.title)}"] if was and is_retitled else []
        if item.audience != EVERYBODY:
            effects.append(cell(item.audience, 160))
        former, latter = was, now  # What agents get, which may be the shared rule.
        if lock := self._broken_lock(now):
            effects.append(lock)
        elif now and now.heading in self._shared:
            is_off = not now.text and now.path != NUMBERED_FILE
            is_new = is_off or now.heading not in self._had
            overrides = f"{'now' if is_new else 'still'} overrides the shared rule"
            effects.append(_SWITCHES_OFF if is_off else overrides)
            former = was or (self._shared[now.heading] if is_new else None)
        if was and was.heading in self._shared and was.heading not in self._has:
            effects.append("the shared rule applies again")
            latter = now or self._shared[was.heading]
        if item.noun == "trigger" and item.title.casefold() in self._triggers and not (was and now):
            again = "the shared trigger applies again"
            effects.append("now overrides the shared trigger" if now else again)
        scope = now and scope_change(former.scope if former else None, now.scope, self._paths)
        verb: Verb = "changed" if was and now else "added" if now else "removed"
        return Change(
            *(verb, item.noun, item.title, item.path, item.line),
            effects=(*effects, scope) if scope else tuple(effects),
            has_new_title=bool(is_retitled or not was),
            overrides_lock=bool(lock),
            group=OutlinePart.SCOPE if scope and former else item.group,
            diff=compare(former.text if former else "", latter.text if latter else "", True),
        )

    def _broken_lock(self, item: _Item | None) -> str | None:
        if not (item and item.heading) or item.heading in self._shared:
            return None
        if item.heading in self._locked:
            return "ignored: the shared rule is locked"
        title = imitated(item.title, list(self._locked.values()))
        return title and f"ignored: it spells the locked {cell(title)} with lookalike letters"


def _new_audiences(before: Layer, after: Layer) -> Iterator[Change]:
    """List the rule sets that stay, and are for other repositories than before."""
    former = {
        file.path: describe(file.document.selector) for file in before.files if file.has_rules
    }
    for file in after.files:
        now = describe(file.document.selector)
        if file.has_rules and (was := former.get(file.path, now)) != now:
            effects = (f"now {cell(now, 160)}", f"was {cell(was, 160)}")
            yield Change(
                "changed", "file", file.path, file.path, effects=effects, group=OutlinePart.SCOPE
            )


def problems(pull: PullChanges) -> Iterator[Concern]:
    """At the lines of the merged files."""
    before = {file.path: file for file in pull.layer_before.files}
    collides = any(reused_numbers(pull))
    for file in pull.layer_after.files:
        was = before.get(file.path)
        if was == file:
            continue
        error, known = file.document.error, (was.document if was else Document()).warnings
        if error and not (error.code == "repeated-number" and collides):
            is_kept = file.is_team and was is not None and was.has_rules
            result = "its last valid version would stay in force" if is_kept else _NOTHING
            message = f"the file is invalid, so {result}: {error.message}"
            yield Concern(file.path, error.line, message, Fault.INVALID)
        for warning in file.document.warnings:
            is_new = all(warning.code != old.code for old in known)
            if is_new and not warning.code.startswith(("hidden", "more-warnings")):
                yield Concern(file.path, warning.line, warning.message)
    yield from _pattern_hints(pull)
    for change in pull.files:
        problem = misplaced(change.path, pull.layer_after.scope)
        if problem and change.after is not None and not (change.read_as or change.imported_by):
            yield Concern(change.path, None, problem.message)
    yield from _settings_problems(pull)
    yield from pull.skill_concerns


def _pattern_hints(pull: PullChanges) -> Iterator[Concern]:
    """Name the new patterns that just miss the files for which they were meant."""
    paths = pull.paths if pull.layer_after.scope == "repo" else None
    tried = {pattern for item in _items(pull.layer_before).values() for pattern in item.paths}
    for item in _items(pull.layer_after).values():
        for pattern in item.paths:
            if pattern not in tried and (hint := pattern_hint(pattern, paths)):
                yield Concern(item.path, item.line, hint)
            tried.add(pattern)


def _settings_problems(pull: PullChanges) -> Iterator[Concern]:
    before, after = pull.settings_before, pull.settings_after
    if after.error and after != before:
        message = f"the file is invalid, so the old settings would stay: {after.error.message}"
        yield Concern(SETTINGS_FILE, after.error.line, message, Fault.INVALID)
    layer_after = in_force_after(pull.layer_before, pull.layer_after)
    known = {(path, why.message) for path, why in doubts_in(pull.layer_before.files, before.config)}
    for path, why in doubts_in(layer_after.files, after.config):
        if (path, why.message) not in known:
            yield Concern(path, why.line, why.message)


def reused_numbers(pull: PullChanges) -> Iterator[Concern]:
    """At the lines of the pull request's own file."""
    numbers = pull.numbers
    free = max([0, *numbers.ever_used, *numbers.base, *numbers.head]) + 1
    file = pull.opened_at(NUMBERED_FILE)
    text = (file and file.at_head) or b""
    for number, summary in numbers.head.items():
        if number in numbers.ancestor or numbers.base.get(number) == summary:
            continue
        if number in numbers.base:
            cause = f"is taken by {quoted(numbers.base[number])} in the base branch"
        elif number in numbers.ever_used:
            cause = "belonged to a rule that was removed, and findings may still cite it"
        else:
            continue
        start = text.find(f"## R{number}:".encode())
        line = text.count(b"\n", 0, start) + 1 if start >= 0 else None
        message = f"R{number} {cause}; use R{free}"
        yield Concern(file.path if file else NUMBERED_FILE, line, message, Fault.REUSED_NUMBER)
        free += 1
