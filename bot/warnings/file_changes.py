"""Says what a change to one of the agents' files means: when it loads, what it says and allows."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from bot.publish.text import cell
from bot.rules.agent_files import Loaded, Role, folded, kind_of
from bot.rules.agent_scopes import AgentScope, read_scope
from bot.rules.globs import matches
from bot.rules.layout import SETTINGS_FILE
from bot.warnings.agent_settings import SUFFIXES, powers_of
from bot.warnings.diffs import code_list, compare, differing_parts, text_of
from bot.warnings.model import Change, FileChange, OutlinePart

LONG_VALUE = 180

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
_WHEN = {
    "always": "in every task",
    "description": "when the agent finds its description relevant",
    "manual": "when a person names it",
}


def file_change(file: FileChange, paths: Sequence[str] | None, has_correct_block: bool) -> Change:
    """Describe one file. Its bytes may be anyone's: nothing here raises."""
    name, is_text = file.name, file.form == "text"
    before, after = text_of(file.before or b""), text_of(file.after or b"")
    kind, effects = kind_of(name), list(_how_it_is_reached(file))
    group = _group(file, after or before)
    if after and is_text and kind and kind.loaded is Loaded.BY_FRONTMATTER:
        was = read_scope(name, before) if before else None
        if scope := scope_change(was, read_scope(name, after), paths):
            effects.insert(0, scope)
            group = OutlinePart.SCOPE if was else group

    invoked = _INVOKED.search(name) if is_text else None
    has_settings = folded(name).endswith(SUFFIXES) and file.role == Role.COMMANDS
    powers = None
    if (has_settings and is_text) or (invoked and after):
        powers = _power_changes(name, before, after)
    # An editor's settings are mostly about the editor. In an agent's own, any key may run code.
    is_editors = powers is not None and folded(name).endswith(".vscode/settings.json")
    if file.role == Role.COMMANDS and not (powers or is_editors):
        powers = [f"{file.verb.capitalize()} {'settings' if has_settings else 'program'}"]
    is_code = kind and file.role != Role.OURS and not (is_prose(name) or is_editors)

    diff = compare(before, after, is_text and is_prose(name))
    if is_text and before and after and not (diff.edits or effects):
        effects.append("only white space differs")
    if has_correct_block:
        effects.append("its generated section matches the team's rules")
    return Change(
        *(file.verb, "file", file.path, file.path),
        effects=tuple(effects),
        group=group,
        known_as=(noun, invoked[noun]) if invoked and (noun := invoked.lastgroup) else None,
        diff=diff,
        powers=tuple(powers or ()),
        may_run=bool(powers or is_code),
    )


def is_prose(name: str) -> bool:
    kind = kind_of(name)
    suffix = posixpath.splitext(folded(name))[1]
    return suffix in _PROSE and bool(suffix or not kind or kind.role == Role.INSTRUCTIONS)


def _group(file: FileChange, text: str) -> OutlinePart:
    kind = kind_of(file.name)
    if file.name == SETTINGS_FILE:
        return OutlinePart.OWN_SETTINGS
    if file.role == Role.COMMANDS:
        return OutlinePart.SETTINGS
    if kind and kind.loaded is not Loaded.ON_DEMAND:
        if (mode := read_scope(file.name, text).mode) == "always":
            return OutlinePart.ALWAYS
        return OutlinePart.FOR_SOME_FILES if mode in ("paths", "unclear") else OutlinePart.ON_DEMAND
    if file.imported_by:
        return OutlinePart.IMPORTED
    return OutlinePart.ON_DEMAND if file.role >= Role.SKILL else OutlinePart.OTHER


def _how_it_is_reached(file: FileChange) -> Iterator[str]:
    if file.untouched and file.verb != "changed":
        when = "now" if file.before is None else "no longer"
        yield f"the file is as it was, but agents {when} read it"
    if file.imported_by:
        yield f"loaded by {cell(file.imported_by)}"
    if file.read_as:
        yield f"read as {cell(file.read_as)} through a link"
    if file.form in _FORMS:
        yield _FORMS[file.form]


def _power_changes(name: str, before: str, after: str) -> list[str] | None:
    """Quote each changed setting that runs or allows something. None: the file is unparsable."""
    old, new = powers_of(name, before) or {}, powers_of(name, after)
    if new is None:
        return None
    lines = []
    for key in new | old:
        had, has = dict.fromkeys(old.get(key, ())), dict.fromkeys(new.get(key, ()))
        gone, come = [v for v in had if v not in has], [v for v in has if v not in had]
        if len(gone) == len(come) == 1 and len(gone[0] + come[0]) > LONG_VALUE:
            gone[0], come[0] = differing_parts(gone[0], come[0])
        setting, was, now = code_list([key], 1), code_list(gone, 8, 200), code_list(come, 8, 200)
        if gone and come:
            lines.append(f"Changed {setting}: {now}, was {was}")
        elif gone or come:
            lines.append(f"{'New' if come else 'Removed'} {setting}: {now or was}")
    return lines


def scope_change(
    was: AgentScope | None, now: AgentScope, paths: Sequence[str] | None
) -> str | None:
    """Say how a scope changed, in Markdown. `paths` are the repository's files, if known."""
    if was and (was.mode, set(was.paths), was.reason) == (now.mode, set(now.paths), now.reason):
        return None
    if was is None and now.mode in _WHEN:
        return None
    text = f"applies {_when(now)}" + (f", and used to apply {_when(was)}" if was else "")
    if now.paths and paths is not None and not any(_matches_a_file(p, paths) for p in now.paths):
        return f"**matches no file**; {text}"
    return text


def _when(scope: AgentScope) -> str:
    if scope.mode == "paths":
        return f"to {code_list(scope.paths, 4, 60)}"
    return _WHEN.get(scope.mode) or f"at unclear times ({cell(scope.reason, 160)})"


def _matches_a_file(pattern: str, paths: Sequence[str]) -> bool:
    piece = max(re.split(r"[*/]", pattern), key=len)  # Spares most paths the slower match.
    return any(piece in path and matches(pattern, path) for path in paths)
