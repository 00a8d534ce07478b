"""Says what a change to one of the agents' files means: when it loads, what it says and allows."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.base.wording import context_tokens
from bot.publish.text import cell, listed
from bot.rules.agent_files import Loaded, Role, folded, kind_of
from bot.rules.agent_scopes import AgentScope, read_scope
from bot.rules.globs import covers, matches
from bot.rules.layout import SETTINGS_FILE
from bot.rules.text import frontmatter_length
from bot.warnings.agent_settings import OPTION, SUFFIXES, Power, powers_of
from bot.warnings.diffs import compare, text_of
from bot.warnings.model import Change, FileChange, OutlinePart, PowerChange, PullChanges
from bot.warnings.survey import Reach

_FORMS = {
    "link": "a symbolic link",
    "submodule": "a submodule",
    "binary": "not text, so not inspected",
    "oversized": "too large to show",
}
_PROSE = ("", ".md", ".mdc", ".mdx", ".markdown", ".txt")
_INVOKED = re.compile(
    r"(?:^|/)(?:(?P<skill>[^/]+)/skill\.md"
    r"|\.[^/]+/(?:commands?|prompts|workflows)/(?P<command>.+?)(?:\.prompt)?\.(?:md|toml)"
    r"|\.[^/]+/(?:agents?|subagents|droids)/(?P<subagent>.+?)(?:\.agent)?\.(?:md|toml))$",
    re.IGNORECASE,
)
_WITHOUT_PATHS = {
    "description": "now loaded only when the agent finds its description relevant",
    "manual": "now loaded only when a person names it",
}


@dataclass(frozen=True)
class _Version:
    """A file on one side of the change, as agents take it."""

    text: str
    scope: AgentScope  # Without frontmatter that decides, the mode is "always" or "manual".
    always_for: frozenset[str]  # The agents that load it in every session.
    group: OutlinePart

    @property
    def body(self) -> str:
        lines = self.text.split("\n")
        return "\n".join(lines[frontmatter_length(lines) :])


def _name_of(file: FileChange) -> str:
    return file.lands_in or file.read_as or file.path


def _version(file: FileChange, data: bytes | None, reach: Reach) -> _Version | None:
    if data is None:
        return None
    text, scope = text_of(data), AgentScope("manual")
    always_for, group = set(), OutlinePart.ON_DEMAND
    for name, is_itself in reach.roots(file.path) or [(_name_of(file), True)]:
        kind = kind_of(name)
        if kind is None or (kind.role < Role.COMMANDS and kind.loaded is Loaded.ON_DEMAND):
            continue
        if kind.role == Role.COMMANDS and file.role != Role.INSTRUCTIONS:
            continue
        if is_itself:
            found = scope = read_scope(name, text)
        elif kind.loaded is Loaded.BY_FRONTMATTER:
            found = AgentScope("paths")  # The importing file's frontmatter was not read.
        else:
            found = read_scope(name, "")
        if found.mode == "always":
            always_for.add(kind.agent)
            group = OutlinePart.ALWAYS
        elif found.mode in ("paths", "unclear"):
            group = min(group, OutlinePart.FOR_SOME_FILES)
    if group is OutlinePart.ON_DEMAND and file.role in (Role.COMMANDS, Role.WATCHED, Role.OURS):
        group = OutlinePart.SETTINGS if file.role == Role.COMMANDS else OutlinePart.OTHER
    return _Version(text, scope, frozenset(always_for), group)


def file_change(file: FileChange, changes: PullChanges) -> Change:
    """Describe one file. Its bytes may be anyone's: nothing here raises."""
    former = replace(file, path=file.renamed_from, read_as=None) if file.renamed_from else file
    was = _version(former, file.after if file.renamed_from else file.before, changes.reach_before)
    now = _version(file, file.after, changes.reach_after)
    latest = now or was
    assert latest
    name, is_text = _name_of(file), file.form == "text"
    kind, group = kind_of(name), latest.group
    effects = list(_how_it_is_reached(file, changes.reach_after))
    effects += _import_changes(file, changes) if now and is_prose(name) else ()
    has_scope = is_text and kind and (kind.loaded is Loaded.BY_FRONTMATTER or file.renamed_from)
    old_scope = was.scope if was else None
    if now and has_scope and (scope := scope_change(old_scope, now.scope, changes.paths)):
        effects.insert(0, scope)
        group = OutlinePart.SCOPE if was else group
    if SETTINGS_FILE in (file.path, file.read_as):
        group = OutlinePart.OWN_SETTINGS

    found = list(_power_changes(file, was, now)) if is_text else []
    powers = [each for each in found if each.power.noun != OPTION]
    if options := dict.fromkeys(_name_alone(p.power) for p in found if p.power.noun == OPTION):
        effects.append(f"touches {listed([cell(option, 60) for option in options], most=5)}")
    is_edit = is_text and file.verb == "changed" and file.before != file.after
    is_understood = is_text and _powers(file, now) is not None and (is_edit or options)
    if now and file.role == Role.COMMANDS and not (powers or is_understood):
        noun = "settings file" if folded(name).endswith(SUFFIXES) else "program"
        whole = Power(noun, posixpath.basename(file.path))
        powers = [PowerChange("new" if file.verb == "added" else file.verb, whole)]
    # An editor's settings are mostly about the editor. In an agent's own, any key may run code.
    is_editors = is_understood and folded(name).endswith(".vscode/settings.json")
    is_code = file.role == Role.COMMANDS or (file.role != Role.OURS and kind and not is_prose(name))
    before, after = was.text if was and file.form != "oversized" else "", now.text if now else ""
    diff = compare(before, after, is_text and is_prose(name))
    # In code, even white space has a meaning.
    is_spacing = is_edit and is_prose(name) and not (diff.edits or powers or effects or is_code)
    return Change(
        *(file.verb, "file", file.path, file.path, None, before, after),
        effects=tuple(effects),
        in_base_only=now is None,
        group=group,
        known_as=_known_as(name) if is_text else None,
        diff=diff,
        powers=tuple(powers),
        may_run=bool(powers or (is_code and not is_editors)),
        growth=_growth(was, now) if is_text and not is_spacing else (),
        is_spacing=is_spacing,
    )


def _known_as(name: str) -> tuple[str, str] | None:
    found = _INVOKED.search(name)
    if not (found and (noun := found.lastgroup)):
        return None
    return noun, f"/{found[noun]}" if noun == "command" else found[noun]


def is_prose(name: str) -> bool:
    kind = kind_of(name)
    suffix = posixpath.splitext(folded(name))[1]
    return suffix in _PROSE and bool(suffix or not kind or kind.role == Role.INSTRUCTIONS)


def _growth(was: _Version | None, now: _Version | None) -> tuple[tuple[str, int], ...]:
    growth: Counter[str] = Counter()
    for sign, version in ((-1, was), (1, now)):
        if version and version.always_for:
            growth.update(dict.fromkeys(version.always_for, sign * context_tokens(version.body)))
    return tuple(sorted(growth.items()))


def _how_it_is_reached(file: FileChange, reach: Reach) -> Iterator[str]:
    if file.renamed_from:
        yield f"was {cell(file.renamed_from)}"
    if file.moved_to:
        unread = "" if file.moved_to in reach.files else ", which agents don't read"
        yield f"moved to {cell(file.moved_to)}{unread}"
    if file.lands_in:
        yield f"merges into {cell(file.lands_in)}, its new name in the base branch"
    if file.untouched and file.verb in ("added", "removed"):
        when = "now" if file.before is None else "no longer"
        yield f"the file is as it was, but agents {when} read it"
    if file.imported_by:
        is_settings = folded(file.imported_by).endswith(SUFFIXES) or file.role == Role.COMMANDS
        yield f"{'named' if is_settings else 'imported'} by {cell(file.imported_by)}"
    if file.read_as:
        yield f"read as {cell(file.read_as)} through a link"
    if (reached := reach.files.get(file.path)) and reached.is_other_spelling:
        yield "on macOS and Windows, which take its name for another"
    if file.form in _FORMS:
        yield _FORMS[file.form]


def _import_changes(file: FileChange, changes: PullChanges) -> Iterator[str]:
    was, now = (
        {path for path, importers in reach.importers.items() if file.path in importers}
        for reach in (changes.reach_before, changes.reach_after)
    )
    for verb, paths in (("now imports", now - was), ("no longer imports", was - now)):
        if paths:
            yield f"{verb} {listed([cell(path) for path in sorted(paths)], most=3)}"


def _powers(file: FileChange, version: _Version | None) -> list[Power] | None:
    name = _name_of(file)
    if version is None:
        return []
    if file.role == Role.COMMANDS:
        return powers_of(name, version.text) if folded(name).endswith(SUFFIXES) else None
    if not _INVOKED.search(name):
        return []
    return [
        power
        for power in powers_of(name, version.text) or ()
        if power.noun not in ("setting", OPTION)
    ]


def _power_changes(
    file: FileChange, was: _Version | None, now: _Version | None
) -> Iterator[PowerChange]:
    old, new = _powers(file, None if file.renamed_from else was) or [], _powers(file, now)
    if new is None:
        return
    in_old, in_new = set(old), set(new)
    gone = dict.fromkeys(power for power in old if power not in in_new)
    by_name = {(power.noun, _name_alone(power)): power for power in reversed(gone)}
    for power in new:
        if power not in in_old:
            if former := by_name.pop((power.noun, _name_alone(power)), None):
                del gone[former]
            yield PowerChange("changed" if former else "new", power, former)
    yield from (PowerChange("removed", power) for power in gone)


def _name_alone(power: Power) -> str:
    return power.name.partition(" = ")[0]


def scope_change(
    was: AgentScope | None, now: AgentScope, paths: Sequence[str] | None
) -> str | None:
    """Say how a scope changed, in Markdown. `paths` are the repository's files, if known."""
    if was and (was.mode, set(was.paths), was.reason) == (now.mode, set(now.paths), now.reason):
        return None
    if now.mode == "unclear":
        return f"when it is loaded is unclear: {cell(now.reason, 160)}"
    if now.mode == "paths":
        return _new_patterns(was, now.paths, paths)
    if was is None:
        return None
    if now.mode in _WITHOUT_PATHS:
        return _WITHOUT_PATHS[now.mode]
    return "widened to all paths" if was.mode == "paths" else "now always loaded"


def _new_patterns(was: AgentScope | None, now: Sequence[str], paths: Sequence[str] | None) -> str:
    is_dead = paths is not None and not any(_matches_a_file(pattern, paths) for pattern in now)
    if was is None or was.mode not in ("always", "paths"):
        text = f"applies to these paths: {_shown(now)}"
        return f"{text}, which **match no file**" if is_dead else text
    before = was.paths or ("**",)
    gained = [pattern for pattern in now if not covers(before, [pattern])]
    lost = [pattern for pattern in before if not covers(now, [pattern])]
    if gained and not lost:
        text = f"widened to these paths: {_shown(gained)}, besides {_shown(before)}"
    else:
        text = f"{'narrowed' if lost and not gained else 'switched'} to these paths: {_shown(now)}"
        text += f", no longer {_shown(lost)}" if lost and was.paths else ""
    return f"**Now applies to no file**; {text}" if is_dead else text


def _shown(patterns: Sequence[str]) -> str:
    return listed([cell(pattern, 60) for pattern in patterns], most=4)


def _matches_a_file(pattern: str, paths: Sequence[str]) -> bool:
    piece = max(re.split(r"[*/]", pattern), key=len)  # Spares most paths the slower match.
    return any(piece in path and matches(pattern, path) for path in paths)
