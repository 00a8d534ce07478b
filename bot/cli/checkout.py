"""Checks single files, or a checkout's rule files and shared skills as the bot would read them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from pathlib import Path
from typing import Literal

from bot.forge.ignored import Ignored
from bot.forge.tree import DiskTree, Tree
from bot.rulebook.layers import config_at, near_misses, read_rule_files
from bot.rulebook.skills import Skill, idle_skills, named_skills, read_skill, skill_folders
from bot.rules.agent_files import AgentFiles, Role
from bot.rules.config import parse_config
from bot.rules.doubts import doubts_in
from bot.rules.headings import id_in_file
from bot.rules.hidden import CRITICAL_CODES
from bot.rules.layout import RULES_REPO, SETTINGS_FILE, SLOTS, misplaced, set_name
from bot.rules.model import Document, Format, Kind, Layer, Problem, RuleFile, Scope
from bot.rules.parse import MAX_FILE_BYTES, MAX_WARNINGS, parse
from bot.rules.skills import SKILL_FILE
from bot.warnings.hidden_text import hidden_text
from bot.warnings.inspection import as_text_or_binary
from bot.warnings.model import FileChange, HiddenText
from bot.warnings.survey import reach_of

_LONGEST_DECODED_TEXT = 500
_MARKS = (SETTINGS_FILE, "RULES.md", "DECISIONS.md")  # Of a checkout of `.rules`.
_FORMATS: dict[str, Format] = {".provefab": "numbered", "triggers": "trigger"}  # By folder.
_FOLDERS_SEARCHED = 20_000


@dataclass(frozen=True)
class CheckedFile:
    path: Path
    holds: Literal[Kind, "settings", "agent text", "nothing"]
    document: Document

    @property
    def failed(self) -> bool:
        critical = any(warning.code in CRITICAL_CODES for warning in self.document.warnings)
        return critical or self.document.error is not None

    def warned(self, *warnings: Problem) -> "CheckedFile":
        update = {"warnings": (*self.document.warnings, *warnings)}
        return replace(self, document=self.document.model_copy(update=update))


def checkout_root() -> Path:
    """Relative to the current folder, which stands in for it outside any checkout."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return Path(os.path.relpath(root))


async def checkout_layers(tree: Tree, root: Path) -> list[Layer]:
    """Read a checkout as a repository, and as `.rules` if it may be that. The likelier is first."""
    own, shared = await read_rule_files(tree, "repo"), await read_rule_files(tree, "org")
    chosen = (file.document.selector for file in shared.files)
    if not (_has_marks(root) or any(s and (s.repos or s.topics or s.excluded) for s in chosen)):
        return [own]
    return [own, shared] if any(file.blob for file in own.files) else [shared, own]


def _has_marks(root: Path) -> bool:
    return root.resolve().name == RULES_REPO or any(f.name in _MARKS for f in root.iterdir())


def check_file(path: Path, format: Format | None = None) -> CheckedFile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        problem = Problem(code="unreadable", line=None, message=f"{error.strerror}")
        return CheckedFile(path, "nothing", Document(error=problem))
    if format is None and path.name.lower() == SETTINGS_FILE:
        config = parse_config(data)
        document = Document(error=config if isinstance(config, Problem) else None)
        return _with_hidden_text(CheckedFile(path, "settings", document))
    whole = Path(os.path.normpath(path.absolute()))
    scope, as_set = _place_as_set(whole)
    format = format or ("set" if as_set else _FORMATS.get(whole.parent.name, "team"))
    kind: Kind = "decisions" if path.name.lower() == "decisions.md" and not as_set else "rules"
    document = parse(data, format, kind, scope)
    return _checked(path, RuleFile(path=as_set, format=format, kind=kind, document=document), scope)


def _place_as_set(path: Path) -> tuple[Scope, str]:
    """Give the file's path from its checkout's root, if that makes it a rule set."""
    for root in path.parents:
        inside, has_git = path.relative_to(root).as_posix(), (root / ".git").exists()
        if set_name(inside, "repo"):
            return "repo", inside
        if set_name(inside, "org") and (has_git or root == Path.cwd() or _has_marks(root)):
            return "org", inside
        if has_git:
            break
    return "org", ""


def _checked(path: Path, file: RuleFile, scope: Scope) -> CheckedFile:
    """Give the file with the ids that agents get."""
    served = tuple(
        rule.model_copy(update={"id": id_in_file(file.path, scope, rule.id)})
        for rule in file.document.sections
    )
    return _with_hidden_text(CheckedFile(path, file.kind, file.changed(sections=served).document))


def _with_hidden_text(
    checked: CheckedFile, role: Role = Role.OURS, read_as: str = ""
) -> CheckedFile:
    """Search the file as the status searches one that a pull request adds."""
    path, document = checked.path, checked.document
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return checked
    data = path.read_bytes()
    file = FileChange(path.as_posix(), role, None, data, data, read_as=read_as)
    found = list(hidden_text(as_text_or_binary(file)))
    found.sort(key=lambda hidden: not hidden.critical)
    lines = {hidden.line for hidden in found if hidden.characters}
    others = [w for w in document.warnings if not (w.code.startswith("hidden") and w.line in lines)]
    warnings = [*map(_as_problem, found[:MAX_WARNINGS]), *others]
    warnings.sort(key=lambda warning: warning.line or inf)
    return replace(checked, document=document.model_copy(update={"warnings": tuple(warnings)}))


def _as_problem(hidden: HiddenText) -> Problem:
    code, message = "off-page", f"{hidden.what}, which agents read and the forge does not show"
    if hidden.characters:
        code, message = hidden.characters.code, hidden.characters.message
        message += f'; decoded: "{hidden.says[:_LONGEST_DECODED_TEXT]}"' if hidden.says else ""
    return Problem(code=code, line=hidden.line, message=message)


async def check_checkout(root: Path) -> list[CheckedFile]:
    paths, results = list(_paths(root)), []
    for layer in await checkout_layers(DiskTree(root), root):
        results += await _check_layer(root, layer)
    for path in paths:
        if problem := misplaced(path, "repo"):
            results.append(CheckedFile(root / path, "nothing", Document(warnings=(problem,))))
    known = {checked.path for checked in results}
    return results + [each for each in await _agent_files(root, paths) if each.path not in known]


async def _check_layer(root: Path, layer: Layer) -> list[CheckedFile]:
    tree, results = DiskTree(root), {}
    wanted = [path for slot in SLOTS[layer.scope] for path in slot.paths]
    for file in layer.files:
        if file.status != "not_found":
            results[file.path] = _checked(root / file.path, file, layer.scope)
        elif file.path not in wanted or await tree.entry(file.path):
            results[file.path] = CheckedFile(root / file.path, "nothing", file.document)
    if layer.scope == "org":
        wanted.append(SETTINGS_FILE)
        settings = await config_at(tree)
        if settings.blob or settings.error:
            checked = CheckedFile(root / SETTINGS_FILE, "settings", Document(error=settings.error))
            results[SETTINGS_FILE] = _with_hidden_text(checked)
        for path, doubt in doubts_in(layer.files, settings.config):
            results[path] = results[path].warned(doubt)
    for meant in wanted:
        for path, why in (await near_misses(tree, meant)).items():
            results[path] = CheckedFile(root / path, "nothing", Document(warnings=(why,)))
    return [results[path] for path in sorted(results, key=lambda path: "/" in path)]


async def _agent_files(root: Path, paths: list[str]) -> list[CheckedFile]:
    """Search what agents read, with its links and imports. Lists the files that hide something."""
    tree, names = DiskTree(root), AgentFiles(scope="repo")
    ignored = Ignored(tree)
    paths = [path for path in paths if names.role(path) and not await ignored.by(path)]
    reach = await reach_of(tree, names, filter(None, [await tree.entry(p) for p in paths]), {})
    results = (
        _with_hidden_text(
            CheckedFile(root / path, "agent text", Document()), file.role, file.read_as
        )
        for path, file in sorted(reach.files.items())
        if file.form == "text"
    )
    return [checked for checked in results if checked.document.warnings]


def _paths(root: Path) -> Iterator[str]:
    for folder, folders, names in islice(os.walk(root), _FOLDERS_SEARCHED):
        folders[:] = sorted(
            name
            for name in folders
            if name not in (".git", "node_modules") and not Path(folder, name, ".git").exists()
        )
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


async def check_skill_at(folder: Path) -> CheckedFile:
    real = folder.resolve()
    return _checked_skill(
        folder / SKILL_FILE, await read_skill(DiskTree(real.parent), real.name, "")
    )


async def with_skills_checked(root: Path, results: list[CheckedFile]) -> list[CheckedFile]:
    """Add a checkout's shared skills, and those that its settings name and it lacks."""
    if not (root.resolve().name == RULES_REPO or (root / SETTINGS_FILE).exists()):
        return results
    tree, by_path = DiskTree(root), {result.path: result for result in results}
    config = (await config_at(tree)).config
    for name in sorted(named_skills(config) | await skill_folders(tree)):
        skill = await read_skill(tree, name)
        path = root / skill.path
        hidden = by_path[path].document.warnings if path in by_path else ()
        by_path[path] = _checked_skill(path, skill).warned(*hidden)
    if problem := idle_skills(config):
        by_path[root / SETTINGS_FILE] = by_path[root / SETTINGS_FILE].warned(problem)
    return list(by_path.values())


def _checked_skill(path: Path, skill: Skill) -> CheckedFile:
    return CheckedFile(path, "agent text", Document(error=skill.error, warnings=skill.warnings))
