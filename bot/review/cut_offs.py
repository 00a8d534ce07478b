"""Files of which an agent would silently read only a part, or nothing."""

import posixpath
from collections.abc import Iterator

from bot.review.model import FileChange, Issue, Proposal
from bot.review.reach import Reach

CODEX_BYTES = 32 * 1024  # For all files from the root down to the working folder.
WINDSURF_CHARACTERS = 12_000
_CODEX_NAMES = ("AGENTS.override.md", "AGENTS.md")  # In each folder, the first that exists.


def cut_offs(proposal: Proposal) -> Iterator[Issue]:
    changed = {file.path: file for file in proposal.files}
    cut_before = _codex_cuts(proposal.reach_before)
    for path, room in _codex_cuts(proposal.reach_after).items():
        file = changed.get(path)
        if file or path not in cut_before:
            line = (file.after or b"").count(b"\n", 0, room) + 1 if file else None
            message = "Codex cuts this file off: it reads only 32 KiB"
            shared = ", counting the files in the folders above" if room < CODEX_BYTES else ""
            yield Issue(path, line, message + shared)
    for file in proposal.files:
        yield from _windsurf_cut(file)
        folder, name = posixpath.split(file.path)
        has_sibling = posixpath.join(folder, "AGENTS.md") in proposal.reach_after.opened
        if name == "AGENTS.override.md" and file.before is None and has_sibling:
            yield Issue(
                file.path, None, "Codex reads this file in place of the AGENTS.md beside it"
            )


def _codex_cuts(reach: Reach) -> dict[str, int]:
    """The files in which the limit falls, and how many of their bytes are read."""
    read = {
        posixpath.dirname(path): entry
        for name in reversed(_CODEX_NAMES)
        for path, entry in reach.opened.items()
        if posixpath.basename(path) == name
    }
    cuts = {}
    for folder, entry in read.items():
        room = CODEX_BYTES
        while folder:
            folder = posixpath.dirname(folder)
            room -= read[folder].size if folder in read else 0
        if entry.size > room:
            cuts[entry.path] = max(room, 0)
    return cuts


def _windsurf_cut(file: FileChange) -> Iterator[Issue]:
    path, text = f"/{file.read_as or file.path}", (file.after or b"").decode(errors="replace")
    is_windsurf = "/.windsurf/rules/" in path or path.endswith("/.windsurfrules")
    if is_windsurf and len(text) > WINDSURF_CHARACTERS:
        message = f"Windsurf cuts this file off: it reads only {WINDSURF_CHARACTERS:,} characters"
        yield Issue(file.path, text.count("\n", 0, WINDSURF_CHARACTERS) + 1, message)
