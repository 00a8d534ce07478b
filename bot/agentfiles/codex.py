"""What Codex will not read: it joins the files from the root down, and cuts off the rest."""

import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from bot.agentfiles.in_use import AGENTS, OVERRIDE, is_borrowed
from bot.agentfiles.loading import block_in
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import OpenedFile, Workspace
from bot.rules.block import START
from bot.rules.model import TeamRules
from bot.rules.splice import Block

_POINTER_BYTES = 140


def rule_bytes(rules: TeamRules) -> int:
    """Estimate the rules' share of a block. Rendering one for every repository takes too long."""
    texts = [preamble.text for preamble in rules.preambles]
    texts += [f"## {rule.title}\n\n{rule.body}" for rule in rules.rules if not rule.paths]
    scopes = {frozenset(rule.paths) for rule in rules.rules if rule.paths}
    return sum(len(text.encode()) + 2 for text in texts) + _POINTER_BYTES * len(scopes)


async def note_what_is_unread(space: Workspace, home: OpenedFile) -> None:
    """Record in the plan how much Codex is given, and what of it lies past its limit."""
    plan, override = space.plan, await space.peek(OVERRIDE)
    root = override if override.data.strip() else home
    totals = _totals(root, await space.all_files())
    plan.codex_bytes = max(1, max(totals.values()) - rule_bytes(space.rules))
    if plan.codex_limit:
        plan.hidden = tuple(_hiding_places(home, await block_in(home), root, plan.codex_limit))
        change = plan.by_path.get(root.path)
        growth = len(root.data) - len(change.before or b"") if change else 0
        plan.cut_off = tuple(_cut_off(root, totals, growth, plan.codex_limit))


def _totals(root: OpenedFile, sizes: dict[str, int]) -> dict[str, int]:
    """Give the size of each file that Codex reads, together with those above it."""
    nested = {
        posixpath.dirname(path): path
        for name in (AGENTS, OVERRIDE)
        for path in sizes
        if path.endswith(f"/{name}") and not is_borrowed(path, sizes)
    }
    totals = {root.name: len(root.data)}
    for path in nested.values():
        above = (nested.get(str(folder)) for folder in PurePosixPath(path).parents)
        totals[path] = len(root.data) + sum(sizes[each] for each in above if each)
    return totals


def _hiding_places(
    home: OpenedFile, block: Block | None, root: OpenedFile, limit: int
) -> Iterator[FileNote]:
    if block and START.encode() not in root.data:
        message = f"is read by Codex in place of `{AGENTS}`, so Codex will not see the rules"
        yield FileNote(path=OVERRIDE, message=message)
    if block and block.end_byte > limit:
        fits = block.end_byte - block.start_byte <= limit
        advice = "Move them up; they stay where you put them" if fits else "Shorten the rules"
        message = (
            f"holds the rules up to byte {block.end_byte:,}, "
            f"and Codex reads only the first {limit:,}. {advice}"
        )
        yield FileNote(path=home.name, message=message)


def _cut_off(
    root: OpenedFile, totals: dict[str, int], growth: int, limit: int
) -> Iterator[FileNote]:
    past = [path for path, total in totals.items() if total > limit]
    if past and growth > 0:
        where = "with the files above it, " if past[0] != root.name else ""
        others = f" The same holds for {len(past) - 1:,} more such files." if len(past) > 1 else ""
        message = (
            f"is too long for Codex with the rules: {where}it ends {totals[past[0]] - limit:,} "
            f"bytes past the {limit:,} that Codex reads, and this change adds {growth:,}.{others} "
            "To have all of it read, shorten it, or raise `project_doc_max_bytes` for Codex"
        )
        yield FileNote(path=past[0], message=message)
