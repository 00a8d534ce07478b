"""Takes out the originals of imported rules, in the commit that writes what replaces them."""

import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bot.agentfiles.loading import AGENTS, CLAUDE_FILES
from bot.agentfiles.workspace import OpenedFile, Workspace, in_line_ends_of
from bot.base.bounded import bounded
from bot.rollout.store import FileNote
from bot.rules.agent_files import kind_of, typed_imports
from bot.rules.agent_scopes import home_of
from bot.rules.block import START
from bot.rules.config import Target
from bot.rules.model import Invalid, Rule
from bot.rules.native import CLAUDE, CLAUDE_LOADER, CURSOR, TARGETS, has_our_name, target_of
from bot.rules.originals import CarriedPassages, Original, is_generated, read_original
from bot.rules.text import read_text

_IMPORTERS = (AGENTS, *CLAUDE_FILES, "GEMINI.md")
_MAX_IMPORTER_BYTES = 500  # Of a file that holds only imports.
_EDITED = "it was edited after the import; import it again, or take its text out by hand"
_INCOMPLETE = "not all of its rules are in force; merge the import, or take its text out by hand"


@dataclass
class Retirement:
    kept: list[FileNote] = field(default_factory=list)  # Originals that stay, with the reason.
    # By rule id, the agents that still read its text in an original.
    still_read_by: dict[str, set[Target]] = field(default_factory=dict)

    def is_needed(self, rule: Rule, readers: Collection[Target]) -> bool:
        return not self.still_read_by.get(rule.id, set()).issuperset(readers)


@dataclass
class _Candidate:
    file: OpenedFile
    original: Original
    imports: dict[str, str]  # Each file that it imports, with the path as typed.
    is_carried: bool  # Rules in force have all of its text.
    obstacle: str = ""


async def retire(
    space: Workspace,
    rules: Sequence[Rule],
    home: OpenedFile,
    reached: Collection[Target],
    home_obstacle: str = "",
) -> Retirement:
    """Plan the removals. `home` holds the block, and all rules get to the `reached` agents."""
    in_force = CarriedPassages(rules)
    candidates = await _candidates(space, in_force)
    for each in candidates:
        is_home = each.file.path == home.path
        obstacle = home_obstacle if is_home else _reader_obstacle(each.file, reached)
        each.obstacle = each.obstacle or obstacle or _link_obstacle(each.file, home)
    _keep_what_others_need(candidates, home)

    covered = {each.file.path for each in candidates if each.is_carried and each.original.passages}
    result = Retirement()
    for each in candidates:
        if not each.obstacle:
            _take_out(space, each, home, covered)
            continue
        original = each.original
        copies = [in_force.copy_of(passage, original.scope.paths) for passage in original.passages]
        readers = set(TARGETS if each.file.path == home.path else _readers(each.file.name))
        for rule in copies if original.scope.mode in ("always", "paths") else ():
            if rule and set(rule.paths) == set(original.scope.paths):
                result.still_read_by.setdefault(rule.id, set()).update(readers)
        if any(copies) and kind_of(original.path):
            result.kept.append(FileNote(path=original.path, message=each.obstacle))
    return result


async def _candidates(space: Workspace, in_force: CarriedPassages) -> list[_Candidate]:
    """Read the files that rules cite, and those that may only import them."""
    versions = {citation[:2] for citation in in_force.cited}
    cited = sorted({path for path, _ in versions if posixpath.normpath(path) == path})
    files = [file for path in cited if (file := await space.peek(path)).content is not None]
    folders = {"", *(home_of(file.name)[0] for file in files)} if files else set()
    beside = {posixpath.join(folder, name) for folder in folders for name in _IMPORTERS}
    if any(not _readers(file.name) for file in files):
        beside |= await _short_rule_files(space)
    files += [await space.peek(path) for path in sorted(beside.difference(cited))]
    candidates = []
    for file in files:
        with suppress(Invalid):
            if file.content is not None:
                original = await bounded(read_original, file.name, file.content)
                obstacle = _text_obstacle(original, file, in_force, versions)
                imports = await _imports(space, file)
                candidates.append(_Candidate(file, original, imports, not obstacle, obstacle))
    return candidates


async def _short_rule_files(space: Workspace) -> set[str]:
    """Find people's files in the agents' rule folders that may only import a document."""
    paths = {
        f"{form.folder}/{name}"
        for form in (CLAUDE, CURSOR)
        for name, entry in (await space.tree.folder(form.folder)).items()
        if entry.is_file and entry.size <= _MAX_IMPORTER_BYTES
    }
    return {path for path in paths if not has_our_name(path) and path != CLAUDE_LOADER}


async def _imports(space: Workspace, file: OpenedFile) -> dict[str, str]:
    imports = {}
    for typed in await bounded(typed_imports, file.data, True):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), typed))
        entry = None if typed[0] in "/~" else (await space.tree.resolve(path)).entry
        if entry and entry.is_file:
            imports[entry.path] = typed
        elif typed.endswith(".md") and target_of(file.name) not in ("copilot", "cursor"):
            imports[path] = typed  # A checkout may have it: in a submodule, or a developer's own.
    return imports


def _text_obstacle(
    original: Original, file: OpenedFile, in_force: CarriedPassages, versions: Collection[object]
) -> str:
    if is_generated(file.path, file.data):
        return "another tool generates it"
    if original.passages and (original.path, original.version) not in versions:
        return _EDITED
    indexes = range(len(original.passages))
    carriers = (in_force.carrier(original, index, original.scope.paths) for index in indexes)
    return "" if all(carriers) else _INCOMPLETE


def _readers(path: str) -> list[Target]:
    target = target_of(path)
    if posixpath.basename(path) == AGENTS:
        return ["codex", "opencode"]
    return [target] if target else []


def _reader_obstacle(file: OpenedFile, reached: Collection[Target]) -> str:
    readers = _readers(file.name)
    if not readers:
        return "the bot writes no files for the agent that reads it"
    is_reached = any(reader in reached for reader in readers)
    return "" if is_reached else f'its rules would not reach "{readers[0]}"; see `targets`'


def _link_obstacle(file: OpenedFile, home: OpenedFile) -> str:
    if file.path == file.name:
        return ""
    if file.path == home.path:
        return "" if kind_of(home.path) else f"it is a symbolic link to {home.path}"
    # The forge's API cannot turn a link into the file that must then stand there.
    return f"it is a symbolic link to {file.path}" if file.name in _IMPORTERS else ""


def _keep_what_others_need(candidates: list[_Candidate], home: OpenedFile) -> None:
    """Keep each file that a staying one imports or links to."""
    staying = [each for each in candidates if each.obstacle]
    while staying:
        one = staying.pop()
        for other in candidates:
            is_imported = other.file.path in one.imports and other.file.path != home.path
            if not other.obstacle and (is_imported or other.file.path == one.file.path):
                other.obstacle = f"{one.file.name} stays, and leads to it"
                staying.append(other)


def _take_out(space: Workspace, each: _Candidate, home: OpenedFile, covered: set[str]) -> None:
    file, original = each.file, each.original
    why = "goes, since its rules are imported"
    if file.path != file.name:
        if file.path != home.path:
            space.write(OpenedFile(file.name, file.name, file.content), None, why)
        return
    needed = {p: t for p, t in each.imports.items() if p not in covered or p == home.path}
    if not original.passages and needed == each.imports:
        return
    managed = original.managed
    if file.name in CLAUDE_FILES and file.path != home.path:
        # Claude Code is led to the block anew, from the best place.
        needed.pop(home.path, None)
        managed = tuple(block for block in managed if START not in block)
    rest = [*("@" + typed.replace(" ", "\\ ") for typed in needed.values()), *managed]
    if not rest and file.path != home.path:
        space.write(file, None, why)
        return
    frontmatter = read_text(file.data).removesuffix(original.scope.body)
    text = frontmatter + "\n\n".join(rest) + "\n" * bool(rest)
    space.write(file, in_line_ends_of(file.data, text.encode()), "loses the text that is imported")
