"""Keeps the last valid version of an invalid file in force.

It comes from the branch's history, not from the cache, so that it is the same after a wipe.
"""

from graphlib import TopologicalSorter

from bot.forge.repos import commits_ahead, file_history, find_commit
from bot.forge.tree import ForgeTree
from bot.rulebook.layers import FileReader, config_at, read_layer
from bot.rulebook.model import ConfigFile, scope_of
from bot.rules.hidden import CRITICAL_CODES
from bot.rules.layout import SETTINGS_FILE, SLOTS
from bot.rules.model import Document, Layer, RuleFile

MAX_VERSIONS = 100


async def layer_in_force(tree: ForgeTree, previous: Layer | None = None) -> Layer:
    """Read the rule files, with the last valid rules of each invalid team-format file."""
    layer = await read_layer(tree, previous)
    reusable = previous.files if previous and previous.parser == layer.parser else ()
    known = {(file.path, file.blob, file.document.error): file for file in reusable}
    files = []
    for file in layer.files:
        if file.is_team and (error := file.document.error):
            file = known.get((file.path, file.blob, error)) or await _with_last_valid(tree, file)
        files.append(file)
    return layer.model_copy(update={"files": tuple(files)})


def in_force_after(before: Layer, after: Layer) -> Layer:
    """Work out what `layer_in_force` would give once a merge has turned `before` into `after`."""
    earlier = {file.path: file.document for file in before.files if file.blob}
    files = []
    for file in after.files:
        if file.is_team and file.document.error and (was := earlier.get(file.path)):
            file = _keeping(file, was, was.last_valid if was.error else before.commit)
        files.append(file)
    return after.model_copy(update={"files": tuple(files)})


async def config_in_force(tree: ForgeTree, previous: ConfigFile | None = None) -> ConfigFile:
    file = await config_at(tree, previous)
    if file.error is None or file is previous:
        return file
    for _ in range(MAX_VERSIONS):
        if (then := await _before_last_change(tree, SETTINGS_FILE)) is None:
            break
        earlier, tree = await config_at(then), then
        if earlier.error is None:
            return file.model_copy(update={"config": earlier.config})
    return file


async def _with_last_valid(tree: ForgeTree, file: RuleFile) -> RuleFile:
    scope = scope_of(tree.repo)
    places = next((slot.paths for slot in SLOTS[scope] if file.path in slot.paths), (file.path,))
    path = file.path
    for _ in range(MAX_VERSIONS):
        then = await _before_last_change(tree, path)
        if then is None:
            break
        reader = FileReader(then, scope)
        versions = [await reader.file(place, file.format, file.kind) for place in places]
        earlier = next((each for each in versions if each.status != "not_found"), None)
        if earlier is None:
            break  # It is new, or was deleted on purpose in between.
        if earlier.status == "found":
            return _keeping(file, earlier.document, then.sha)
        tree, path = then, earlier.path
    return file


def _keeping(file: RuleFile, valid: Document, commit: str | None) -> RuleFile:
    # Hidden text in the version that agents get matters as much as before.
    served = [warning for warning in valid.warnings if warning.code in CRITICAL_CODES]
    warnings = tuple(dict.fromkeys([*file.document.warnings, *served]))
    kept = file.model_copy(update={"document": valid})
    return kept.changed(
        error=file.document.error, warnings=warnings, last_valid=commit, public=False
    )


async def _before_last_change(tree: ForgeTree, path: str) -> ForgeTree | None:
    """Return the branch as it was before the file took its present form, if it existed then."""
    found = await tree.resolve(path)
    if found.entry is None:  # A broken link does not say whose history to ask for.
        head = await find_commit(tree.forge, tree.repo, tree.sha)
        sha = head.parents[0] if head and head.parents else None
    else:
        steps = [await _step_back(tree, each) for each in {found.entry.path, *found.links}]
        _, sha = min(filter(None, steps), key=lambda step: step[0], default=(0, None))
    return ForgeTree(tree.forge, tree.repo, sha, tree.listings) if sha else None


async def _step_back(tree: ForgeTree, path: str) -> tuple[int, str | None] | None:
    """Follow first parents to the newest commit without the path's last change, counting them.

    A path's history also lists the commits inside merged branches. Those were never in force.
    """
    forge, repo = tree.forge, tree.repo
    change = await anext(file_history(forge, repo, tree.sha, path), None)
    if change is None:
        return None
    since = [] if change.sha == tree.sha else await commits_ahead(forge, repo, tree.sha, change.sha)
    parents = {c.sha: c.parents for c in (change, *since)}
    having_it = {change.sha}
    for commit in TopologicalSorter(parents).static_order():  # Parents come first.
        if having_it.intersection(parents.get(commit, ())):
            having_it.add(commit)
    steps = 0
    sha: str | None = tree.sha
    while sha is not None and sha in having_it:
        steps, sha = steps + 1, next(iter(parents[sha]), None)
    return steps, sha
