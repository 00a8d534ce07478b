"""What Codex will not read: it joins the files from the root down, and cuts off the rest."""

import posixpath
from pathlib import PurePosixPath

from bot.agentfiles.in_use import AGENTS, OVERRIDE, codex_settings, is_borrowed
from bot.agentfiles.loading import block_in
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import OpenedFile, Workspace
from bot.rules.block import START
from bot.rules.model import TeamRules

_POINTER_BYTES = 140


def rule_bytes(rules: TeamRules) -> int:
    """Estimate the rules' share of a block. Rendering one for every repository takes too long."""
    texts = [preamble.text for preamble in rules.preambles]
    texts += [f"## {rule.title}\n\n{rule.body}" for rule in rules.rules if not rule.paths]
    scopes = {frozenset(rule.paths) for rule in rules.rules if rule.paths}
    return sum(len(text.encode()) + 2 for text in texts) + _POINTER_BYTES * len(scopes)


async def hiding_places(space: Workspace, home: OpenedFile) -> list[FileNote]:
    """Say where Codex will miss the block."""
    block, file = await block_in(home), await _root_file(space, home)
    limit, notes = (await codex_settings(space)).limit, []
    if block and START.encode() not in file.data:
        message = f"is read by Codex in place of `{AGENTS}`, so Codex will not see the rules"
        notes.append(FileNote(path=OVERRIDE, message=message))
    if block and block.end_byte > limit:
        fits = block.end_byte - block.start_byte <= limit
        advice = "Move them up; they stay where you put them" if fits else "Shorten the rules"
        message = (
            f"holds the rules up to byte {block.end_byte:,}, "
            f"and Codex reads only the first {limit:,}. {advice}"
        )
        notes.append(FileNote(path=home.name, message=message))
    return notes


async def longest_reading(space: Workspace, home: OpenedFile) -> tuple[int, list[FileNote]]:
    """Give the most bytes that Codex is given in any folder, and say what the changes cut off."""
    root, limit = await _root_file(space, home), (await codex_settings(space)).limit
    change, sizes = space.changes.get(root.path), await space.all_files()
    growth = len(root.data) - len(change.before or b"") if change else 0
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
    longest = max(totals.values())
    if growth <= 0 or longest <= limit:
        return longest, []
    past = [path for path, total in totals.items() if total > limit]
    where = "with the files above it, " if past[0] != root.name else ""
    others = f" The same holds for {len(past) - 1:,} more such files." if len(past) > 1 else ""
    message = (
        f"is too long for Codex with the rules: {where}it ends {totals[past[0]] - limit:,} bytes "
        f"past the {limit:,} that Codex reads, and this change adds {growth:,}.{others} "
        "To have all of it read, shorten it, or raise `project_doc_max_bytes` for Codex"
    )
    return longest, [FileNote(path=past[0], message=message)]


async def _root_file(space: Workspace, home: OpenedFile) -> OpenedFile:
    override = await space.peek(OVERRIDE)
    return override if override.data.strip() else home
