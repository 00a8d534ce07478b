"""Which files differ between two commits. The forge's own list of changed files can omit some."""

import asyncio
from collections.abc import Callable

from bot.forge.snapshot import Entry
from bot.forge.trees import Trees


def same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.sha == other.sha and one.is_link == other.is_link


async def changed_paths(
    trees: Trees, old: str | None, new: str, is_large: Callable[[str], bool]
) -> dict[str, Entry | None]:
    """The files, links and submodules that differ, each with what `new` has there.

    A folder is fetched whole, in one call however deep the change is, unless `is_large` says that
    going down level by level is cheaper. With no `old`, the result is everything in `new`.
    """
    changed: dict[str, Entry | None] = {}
    ahead: list[tuple[str, str | None, str | None]] = [("", old, new)] if old != new else []
    while ahead:
        folder, old_tree, new_tree = ahead.pop()
        deep = not (old_tree and new_tree and is_large(folder))
        before, after = await asyncio.gather(
            _listing(trees, old_tree, deep), _listing(trees, new_tree, deep)
        )
        for name in before.keys() | after.keys():
            was, now = before.get(name), after.get(name)
            if same(was, now):
                continue
            path = f"{folder}/{name}" if folder else name
            trees.spend(steps=1 + len(path) // 200)
            if _tree(was) or _tree(now):
                ahead.append((path, _tree(was), _tree(now)))
            if now and not now.is_folder:
                changed[path] = now.model_copy(update={"path": path})
            elif was and not was.is_folder:
                changed[path] = None
    return changed


def _tree(entry: Entry | None) -> str | None:
    return entry.sha if entry and entry.is_folder else None


async def _listing(trees: Trees, tree: str | None, deep: bool) -> dict[str, Entry]:
    return await trees.listing(tree, deep) if tree else {}
