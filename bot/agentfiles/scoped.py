"""Writes the rules with `paths:` where each agent loads them only for those paths."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.agentfiles.workspace import LeftAlone, Workspace, in_line_ends_of
from bot.base.bounded import bounded
from bot.rules.block import code_span, render_rules
from bot.rules.config import Target
from bot.rules.formatting import says_the_same
from bot.rules.model import Rule, TeamRules
from bot.rules.native import (
    CLAUDE,
    COPILOT,
    FORMS,
    OWN_FORMS,
    POINTED_TO,
    Form,
    has_our_name,
    is_ours,
    is_root_name,
    scoped_file,
)

_FOR = {
    CLAUDE: "Claude Code",
    COPILOT: "Copilot",
    OWN_FORMS["cursor"]: "Cursor",
    POINTED_TO: "agents that follow a line in the block",
}


@dataclass(frozen=True)
class Scoped:
    pointers: list[str]  # Lines for the block.
    unplaced: list[Rule]  # They stay in the block, since some agent would not get them otherwise.


async def write_scoped(
    space: Workspace,
    team: TeamRules,
    forge_url: str,
    targets: Collection[Target],
) -> Scoped:
    """Write one file in each form for each set of patterns, and remove those of earlier sets."""
    groups: dict[frozenset[str], list[Rule]] = {}
    for rule in team.rules:
        if rule.paths and targets and not rule.opts_out:
            groups.setdefault(frozenset(rule.paths), []).append(rule)
    result, written = Scoped([], []), set[str]()
    for rules in groups.values():
        paths = rules[0].paths
        forms = await _forms_for(space, paths, targets)
        if forms is None:
            result.unplaced.extend(rules)
            continue
        needed = dict.fromkeys(forms, rules)
        # Copilot CLI reads Claude Code's files too, but matches no pattern that starts with /.
        for_both = CLAUDE in needed and COPILOT in needed
        is_apart = for_both and (any(map(is_root_name, paths)) or needed[CLAUDE] != needed[COPILOT])
        for form, its_rules in needed.items():
            if not its_rules:
                continue
            if form is COPILOT and for_both and not is_apart:
                text = _pointer(paths, CLAUDE)
            else:
                part = team.model_copy(update={"preambles": (), "rules": tuple(its_rules)})
                text = await bounded(render_rules, part, forge_url)
            await _write(space, form, paths, scoped_file(form, paths, text, is_apart))
            written.add(form.path(paths))
            if form is POINTED_TO:
                result.pointers.append(_pointer(paths, form))
    await _remove_others(space, written)
    return result


async def _forms_for(
    space: Workspace, paths: Sequence[str], targets: Collection[Target]
) -> dict[Form, list[Target]] | None:
    """Choose each agent's form, falling back to a pointer. None if some agent has no place."""
    forms: dict[Form, list[Target]] = {}
    for target in targets:
        for form in dict.fromkeys([OWN_FORMS.get(target, POINTED_TO), POINTED_TO]):
            try:
                file = await space.open(form.path(paths))
                if file.content is not None and not is_ours(file.path, file.content):
                    raise LeftAlone("somebody else's file has the name that the bot would use")
            except LeftAlone as reason:
                space.leave(f"{form.folder}/", reason)
            else:
                forms.setdefault(form, []).append(target)
                break
        else:
            return None
    return forms


def _pointer(paths: Sequence[str], form: Form) -> str:
    return (
        f"Before you change a file that matches {' or '.join(map(code_span, paths))}, read "
        f"`{form.path(paths)}`, unless its rules are already loaded."
    )


async def _write(space: Workspace, form: Form, paths: Sequence[str], content: bytes) -> None:
    file = await space.open(form.path(paths))
    old = file.data.decode(errors="replace")
    is_same = file.data == content
    if old and not is_same:
        is_same = await bounded(says_the_same, old, content.decode())
    if not is_same:
        why = f"holds rules for some paths, for {_FOR[form]}"
        space.write(file, in_line_ends_of(file.data, content), why)


async def _remove_others(space: Workspace, written: Collection[str]) -> None:
    for form in FORMS:
        space.watched.add(form.folder.partition("/")[0])
        for name, entry in (await space.tree.folder(form.folder)).items():
            path = f"{form.folder}/{name}"
            if entry.path == path and entry.is_file and has_our_name(path) and path not in written:
                file = await space.peek(path)
                if is_ours(path, file.data):
                    space.write(file, None, "goes, since its rules are gone or stand elsewhere")
