"""Writes the rules with `paths:` where each agent loads them only for those paths."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from bot.agentfiles.hand_edits import note_edits_to_file
from bot.agentfiles.in_use import peoples_files
from bot.agentfiles.workspace import LeftAlone, OpenedFile, Workspace, in_line_ends_of
from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.rules.block import place_of, render_rules
from bot.rules.formatting import says_the_same
from bot.rules.globs import matches_any
from bot.rules.markdown import code_span
from bot.rules.model import Rule, TeamRules
from bot.rules.native import (
    COPILOT,
    FORMS,
    OWN_FORMS,
    POINTED_TO,
    Form,
    has_our_name,
    is_ours,
    scoped_file,
)


async def write_scoped(space: Workspace, shares_files: bool) -> tuple[list[str], list[Rule]]:
    """Write a file in each form for each set of patterns, and remove those of earlier sets.

    With `shares_files`, agents that have no form of their own are sent to another agent's file.
    Returns the block's lines that lead to rules, and the rules that it need not hold.
    """
    team = space.rules
    groups: dict[frozenset[str], list[Rule]] = {}
    for rule in team.rules:
        if rule.paths and not rule.opts_out:
            groups.setdefault(frozenset(rule.paths), []).append(rule)
    unmatched = await _unmatched(space, list(groups))
    pointers, placed, written = [], list[Rule](), set[str]()
    for patterns, rules in groups.items():
        paths = rules[0].paths
        if patterns in unmatched:
            space.plan.unmatched += paths
            titles = (f"{code_span(rule.title)} in {place_of(rule, team)}" for rule in rules)
            pointers.append(f"{_before('add', paths)} {' and '.join(titles)}.")
            placed += rules
        elif forms := await _forms_for(space, paths):
            if POINTED_TO in forms:
                if shares_files and len(forms) > 1:
                    forms.remove(POINTED_TO)
                read = f"`{forms[-1].path(paths)}`, unless its rules are already loaded"
                pointers.append(f"{_before('change', paths)} {read}.")
            part = team.model_copy(update={"preambles": (), "rules": tuple(rules)})
            await _write_forms(space, forms, part)
            written.update(form.path(paths) for form in forms)
            placed += rules
    await remove_scoped(space, but=written)
    return pointers, placed


async def _unmatched(space: Workspace, groups: list[frozenset[str]]) -> list[frozenset[str]]:
    files = await peoples_files(space) if groups else []
    return await bounded(_matching_none, groups, files) if groups and space.knows_all_files else []


def _matching_none(groups: list[frozenset[str]], files: list[str]) -> list[frozenset[str]]:
    return [patterns for patterns in groups if not matches_any(patterns, files)]


async def _forms_for(space: Workspace, paths: Sequence[str]) -> list[Form]:
    """Choose each agent's form, falling back to a pointer. Empty if some agent has no place."""
    forms = set()
    for target in space.plan.targets:
        for form in dict.fromkeys([OWN_FORMS.get(target, POINTED_TO), POINTED_TO]):
            with suppress(LeftAlone):  # As where git ignores the agent's folder.
                file = await space.open(form.path(paths))
                if file.content is None or is_ours(file.path, file.content):
                    forms.add(form)
                    break
        else:
            return []
    return [form for form in FORMS if form in forms]


def _before(verb: str, paths: Sequence[str]) -> str:
    return f"Before you {verb} a file that matches {' or '.join(map(code_span, paths))}, read"


async def _write_forms(space: Workspace, forms: Collection[Form], part: TeamRules) -> None:
    paths, text = part.rules[0].paths, await bounded(render_rules, part, space.forge_url)
    places = list(dict.fromkeys(place_of(rule, part) for rule in part.rules))
    for form in forms:
        # Copilot CLI reads Claude Code's files too, and must not get the rules twice.
        content = await bounded(scoped_file, form, paths, text, places, COPILOT in forms)
        file = await space.open(form.path(paths))
        if not await bounded(says_the_same, to_text(file.data), content.decode()):
            why = "holds rules that agents load only when they work on matching files"
            await _replace(space, file, in_line_ends_of(file.data, content), why)


async def remove_scoped(space: Workspace, but: Collection[str] = ()) -> None:
    for form in FORMS:
        for name, entry in (await space.tree.folder(form.folder)).items():
            path = f"{form.folder}/{name}"
            if entry.path == path and entry.is_file and has_our_name(path) and path not in but:
                file = await space.peek(path)
                if is_ours(path, file.data):
                    await _replace(space, file, None, "is deleted")


async def _replace(space: Workspace, file: OpenedFile, content: bytes | None, why: str) -> None:
    if file.content is not None:
        await note_edits_to_file(space, file, content)
    space.write(file, content, why, is_rule_text=True)
