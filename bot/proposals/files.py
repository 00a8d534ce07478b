"""Finds the files that a proposal changes, and works out their new content."""

import posixpath
from collections.abc import Mapping, Sequence

from bot.agentfiles.updates import default_branch_tree, files_for_rules
from bot.base.bounded import bounded
from bot.base.fingerprints import fingerprint
from bot.forge.tree import ForgeTree, Found, Unusable
from bot.proposals.editing import Target, Unwritable, edit, said_by
from bot.proposals.model import MAX_RULES, Pruning
from bot.rulebook.layers import numbers_ever_used
from bot.rulebook.model import CachedRepo, repo_config, scope_of
from bot.rulebook.rulebook import Rulebook
from bot.rules.layout import NUMBERED_FILE, SLOTS, classify
from bot.rules.model import Document, RuleFile, Section, TeamRules
from bot.rules.parse import parse
from bot.services import Services


async def find_target(
    services: Services, head: ForgeTree, pruned: Mapping[str, bytes | None]
) -> Target:
    """The numbered file if there is one, else the RULES.md in force, else a new one."""
    scope = scope_of(head.repo)
    team_files = SLOTS[scope][0].paths
    for path in (NUMBERED_FILE, *team_files) if scope == "repo" else team_files:
        file = await head.read_file(path)
        if file is None:
            continue
        if isinstance(file, Unusable):
            raise Unwritable(f"{path} cannot be read: {file.reason}.")
        number = None
        if path == NUMBERED_FILE:
            number = max(await numbers_ever_used(services, head.repo, head.sha), default=0) + 1
        content = pruned.get(file.entry.path) or file.data
        return Target(file.entry.path, content, file.entry.sha, number)

    name, file_name = posixpath.split(team_files[0])
    folder = (await head.resolve(name)).entry
    if folder and not folder.is_folder:
        raise Unwritable(f"{name} is not a folder, so {team_files[0]} cannot be made.")
    return Target(posixpath.join(folder.path if folder else name, file_name))


async def prune(
    head: ForgeTree, prunings: Sequence[Pruning], most: int = MAX_RULES
) -> tuple[list[Pruning], dict[str, bytes | None]]:
    """Make the first changes that can be made. Returns those, and the files by their real paths."""
    scope, made = scope_of(head.repo), list[Pruning]()
    files: dict[str, bytes | None] = {}
    for pruning in prunings:
        path = pruning.rule.source.path
        if len(made) == most:
            break
        file, slot = await head.read_file(path), classify(path, scope)
        if not (slot and isinstance(file, Found)):
            continue
        content = files.get(file.entry.path, file.data) or b""
        if edited := await bounded(edit, content, slot[0], scope, pruning.rule, pruning.text):
            is_spent = slot[0] == "set" and file.entry.path == path and not edited[1]
            files[file.entry.path] = None if is_spent else edited[0]
            made.append(pruning)
    return made, files


def prunings_in(proposed: Sequence[Section], in_force: TeamRules, ids: set[str]) -> list[Pruning]:
    """Work out some of a proposal's removals and rewordings again, from the rules that it left."""
    texts, left = {each.title: each.body for each in proposed}, set(map(said_by, proposed))
    # Copies that differ only in paths or checks have one id. The one that it took out counts.
    rules = sorted(in_force.rules, key=lambda rule: said_by(rule) not in left)
    possible = (Pruning(r, (), text=text) for r in rules for text in (None, texts.get(r.title)))
    return list({each.id: each for each in possible if each.id in ids}.values())


async def generated_files(
    services: Services,
    cached: CachedRepo,
    rules_repo: CachedRepo | None,
    changed: Mapping[str, bytes | None],
) -> tuple[dict[str, bytes | None], frozenset[int]]:
    """Bring copies such as AGENTS.md up to the changed files, and tell whose text they hold."""
    if cached.layer.scope == "org" or not repo_config(rules_repo, cached.repo).agents_md:
        return {}, frozenset()
    base = await default_branch_tree(services, cached)

    async def after(file: RuleFile) -> RuleFile:
        entry = (await base.resolve(file.path)).entry if file.blob else None
        path = entry.path if entry else file.path  # Changes are by real paths, after any link.
        if path not in changed:
            return file
        if (data := changed[path]) is None:
            return file.model_copy(update={"blob": None, "document": Document()})
        document = await bounded(parse, data, file.format, file.kind, "repo")
        return file.model_copy(update={"blob": fingerprint(data), "document": document})

    files = tuple([await after(file) for file in cached.layer.files])
    layer = cached.layer.model_copy(update={"files": files})
    copies, sources = await files_for_rules(services, cached, Rulebook(rules_repo), layer)
    return copies, sources if copies else frozenset()
