"""What Codex will not read: it joins the files from the root down, and cuts off the rest."""

import posixpath
from pathlib import PurePosixPath

from bot.agentfiles.in_use import AGENTS, OVERRIDE, codex_settings
from bot.agentfiles.loading import block_in
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import OpenedFile, Workspace
from bot.rules.block import START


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
        if path.endswith(f"/{name}")
    }
    totals = {root.name: len(root.data)}
    for path in nested.values():
        above = (nested.get(str(folder)) for folder in PurePosixPath(path).parents)
        totals[path] = len(root.data) + sum(sizes[each] for each in above if each)
    longest = max(totals.values())
    if growth <= 0 or longest <= limit:
        return longest, []
    past = [path for path, total in totals.items() if total > limit]
    advice = "To keep all of it, shorten the file, or raise `project_doc_max_bytes` for Codex"
    if root.name in past:
        lost = totals[root.name] - limit
        was = f"{lost - growth:,} are today" if lost > growth else "none are today"
        what = f"so its last {lost:,} bytes will be cut off; {was}"
    else:
        what = f"the root's file included, so the end of this one and of {len(past) - 1:,} more"
        what = f"{what.removesuffix(' and of 0 more')} will be cut off"
    message = f"gets too long for Codex, which reads {limit:,} bytes, {what}. {advice}"
    return longest, [FileNote(path=past[0], message=message)]


async def _root_file(space: Workspace, home: OpenedFile) -> OpenedFile:
    override = await space.peek(OVERRIDE)
    return override if override.data.strip() else home
