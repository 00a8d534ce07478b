"""Tells the bytes that the bot would write from those that someone else wrote."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import starmap

from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.agentfiles.updates import default_branch_tree
from bot.base.bounded import bounded
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rules.block import END, START, Setup, render_block, setup_of
from bot.rules.formatting import essence, says_the_same
from bot.rules.headings import heading_key
from bot.rules.layout import SLOTS
from bot.rules.model import Invalid, Layer
from bot.rules.native import has_our_name
from bot.rules.splice import Block, find_block, splice
from bot.rules.text import quoted
from bot.services import Services
from bot.warnings.diffs import hunks, lines_of
from bot.warnings.model import Concern, FileChange, PullChanges

Files = Mapping[str, bytes | None]


async def wanted_hashes(
    services: Services, cached: CachedRepo, rulebook: Rulebook, changes: PullChanges
) -> set[str]:
    """Hash what the bot would write for the rules as they are, and as they would be."""
    repo = cached.repo
    has_ours = any(
        START.encode() in (f.after or b"") or has_our_name(f.path) for f in changes.files
    )
    if not has_ours and not rulebook.config_for(repo).connect:
        return set()  # Rendering takes long when there are many rules.
    layers = (cached.layer, changes.layer_before, changes.layer_after)
    versions = [rulebook.for_block(repo).rules_for(cached, layer) for layer in layers]
    typed = await bounded(_setup_in, changes)
    tree, hashes = await default_branch_tree(services, cached), set[str]()
    for rules in {rules.digest: rules for rules in versions}.values():
        order = RolloutInputs.of(rulebook, repo, rules, services.settings)
        # Where the settings name no targets, `rulekeeper agents-md --targets` may have.
        order = order.model_copy(update={"targets": order.targets or typed.named_targets})
        wanted = await plan_files(tree, order) if cached.layer.commit else None
        block = wanted.block if wanted else ""
        hashes |= await bounded(hashes_of, order, block, wanted.files if wanted else {}, changes)
    return hashes


def _setup_in(changes: PullChanges) -> Setup:
    blocks = (_find(file.after)[0] for file in changes.files)
    return next((setup_of(block.text) for block in blocks if block), Setup())


def hashes_of(order: RolloutInputs, block: str, files: Files, changes: PullChanges) -> set[str]:
    """Hash the block, and each file that passes as the bot's own."""
    # The block with all rules, which the bot serves and `agents-md --file` writes, is right too.
    blocks = {block, render_block(order.rules, order.forge_url)} - {""}
    proposed = {file.path: file.after for file in changes.files}
    # A hook or a setting is routine only beside all the rest.
    if not all(path in proposed and proposed[path] == data for path, data in files.items()):
        files = {path: data for path, data in files.items() if data and has_our_name(path)}
    spliced = [file for each in blocks for file in _spliced(each, changes)]
    return {*map(_block_hash, blocks), *starmap(_file_hash, [*files.items(), *spliced])}


def _spliced(block: str, changes: PullChanges) -> Iterator[tuple[str, bytes]]:
    """Put the block into each changed file that holds one, on whichever branch."""
    opened = changes.reach_before.opened
    homes = {opened[name].path for name in ("AGENTS.md", "CLAUDE.md") if name in opened}
    for file in changes.files:
        if file.path in {"AGENTS.md", *homes} or START.encode() in (file.before or b""):
            with suppress(Invalid):
                yield file.path, splice(file.before, block)


def _block_hash(block: str) -> str:
    return sha256(essence(block).encode()).hexdigest()


def _file_hash(path: str, data: bytes | None) -> str:
    return sha256(repr((path, data)).encode()).hexdigest()


def wanted_as(file: FileChange, wanted: Collection[str]) -> str | None:
    """Give the file's hash if its bytes are those that the bot would write."""
    found = _file_hash(file.path, file.after)
    return found if found in wanted and file.form == "text" and not file.unread else None


def correct_block(file: FileChange, wanted: Collection[str]) -> str | None:
    """Give the hash of the file's generated block, if that changes and is correct."""
    (old, _), (new, _) = _find(file.before), _find(file.after)
    found = _block_hash(new.text) if new and not (old and old.text == new.text) else None
    return found if found in wanted else None


def block_problems(
    file: FileChange, wanted: Collection[str], own: Layer, org: CachedRepo | None
) -> Iterator[Concern]:
    """Report a generated block that is broken, removed or edited by hand."""
    if file.after is None:
        return
    (old, was_broken), (new, broken) = _find(file.before), _find(file.after)
    section = "the section that Rulekeeper generates from the team's rules"
    if broken and not was_broken:
        yield Concern(file.path, None, f"{section} can no longer be updated: {broken}")
    elif old and not (new or broken):
        yield Concern(file.path, None, f"{section} is removed, so agents will miss those rules")
    elif new and not (correct_block(file, wanted) or (old and says_the_same(old.text, new.text))):
        shown = _find(file.at_head)[0] or new
        lines = lines_of(shown.text)
        edited = hunks(lines_of(old.text) if old else [], lines)
        # Where lines are only removed, the line above them stands for the edit.
        row = next((added.start if added else added.start - 1 for _, added in edited), 0)
        message = (
            f"this edits {section}, so the edit will not last. "
            f"Make it in {_rule_file(lines[: row + 1], own, org)} instead"
        )
        yield Concern(file.path, shown.start_line + row, message)


def _rule_file(above: Sequence[str], own: Layer, org: CachedRepo | None) -> str:
    """Name the file that holds the rule in which these lines of a block end."""
    places = {
        rule.key: quoted(file.path)
        + (f" of {quoted(layer.repository)}" if layer is not own else "")
        for layer in ([org.layer, own] if org else [own])
        for file in layer.files
        for rule in file.document.sections
    }
    keys = (heading_key(line[3:]) for line in reversed(above) if line.startswith("## "))
    return places.get(next(keys, ""), quoted(SLOTS[own.scope][0].paths[0]))


def _find(data: bytes | None) -> tuple[Block | None, str | None]:
    """Give the block, or why it cannot be told apart from the rest."""
    if not data or not (START.encode() in data or END.encode() in data):
        return None, None
    try:
        return find_block(data), None
    except Invalid as error:
        return None, str(error)
