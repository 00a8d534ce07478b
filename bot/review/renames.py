"""Git merges an edit into the file's new name, and the base may have given it a rule file's."""

from collections import Counter
from dataclasses import replace

from bot.forge.snapshot import Entry
from bot.forge.trees import Checkout
from bot.review.model import FileChange, Form
from bot.review.reach import Reach
from bot.rules.parse import MAX_FILE_BYTES

ALIKE = 0.4  # Git asks for half, by a slightly different measure.


async def edits_under_old_names(
    ancestor: Checkout,
    base: Checkout,
    before: Reach,
    after: Reach,
    changed: dict[str, Entry | None],
) -> list[FileChange]:
    """Edits to files that are no rule files, and that the base has since turned into some."""
    orphans = [
        (old, edited)
        for path, edited in changed.items()
        if edited and edited.is_file and before.files and path not in after.files
        if (old := await ancestor.entry(path)) and _is_text(old) and not await base.entry(path)
    ]
    heirs = [
        file
        for path, file in before.files.items()
        if orphans and _is_text(file.entry) and not await ancestor.entry(path)
    ]
    found = []
    for old, edited in orphans:
        for heir in heirs:
            base.trees.spend(steps=1 + (old.size + heir.entry.size) // 1000)
            was = await base.read(old)
            if _alike(was, await base.read(heir.entry)):
                form: Form = "text" if _is_text(edited) else "oversized"
                now = await base.read(edited) if form == "text" else b""
                change = FileChange(old.path, heir.role, was, now, now, form)
                found.append(replace(change, lands_in=heir.entry.path))
                break
    return found


def _is_text(entry: Entry) -> bool:
    return entry.is_file and entry.size <= MAX_FILE_BYTES


def _alike(one: bytes, other: bytes) -> bool:
    shared = Counter(one.split()) & Counter(other.split())
    return shared.total() >= ALIKE * max(len(one.split()), len(other.split()))
