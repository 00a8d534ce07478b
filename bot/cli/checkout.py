"""Checks single files, or a checkout's rule files as the bot would read them."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from pathlib import Path
from typing import Literal

from bot.forge.ignored import Ignored
from bot.forge.tree import DiskTree
from bot.rulebook.layers import RuleFiles, config_at, near_misses, read_rule_files
from bot.rules.agent_files import AgentFiles, Role
from bot.rules.config import parse_config
from bot.rules.doubts import doubts_in
from bot.rules.headings import id_in_set, unmatched_headings
from bot.rules.hidden import CRITICAL_CODES
from bot.rules.layout import (
    NUMBERED_FILE,
    RULES_REPO,
    SETTINGS_FILE,
    SLOTS,
    misplaced,
    set_name,
)
from bot.rules.model import Document, Format, Kind, Problem, Scope
from bot.rules.parse import MAX_FILE_BYTES, MAX_WARNINGS, parse, too_large
from bot.rules.text import quoted
from bot.rules.trigger_format import replaced_triggers
from bot.warnings.hidden_text import hidden_in_title, hidden_text
from bot.warnings.inspection import as_text_or_binary
from bot.warnings.model import FileChange, HiddenText
from bot.warnings.reading import form_of
from bot.warnings.survey import reach_of

_LONGEST_DECODED_TEXT = 500
_MARKS = {SETTINGS_FILE, *(slot.paths[0] for slot in SLOTS["org"])}  # Of a checkout of `.rules`.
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


def check_file(path: Path, format: Format | None = None) -> CheckedFile:
    kind: Kind = "decisions" if path.name.lower() == "decisions.md" else "rules"
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            return CheckedFile(path, kind, too_large(max(path.stat().st_size, len(data))))
    except OSError as error:
        return _invalid(path, "unreadable", f"the file can't be read: {error.strerror}")
    if format is None and path.name.lower() == SETTINGS_FILE:
        config = parse_config(data)
        problem = config if isinstance(config, Problem) else None
        return _with_hidden_text(CheckedFile(path, "settings", Document(error=problem)))
    scope, name = _as_set(path) or (None, None)
    read_as = format or ("set" if scope else _format_of(path))
    kind = "rules" if read_as == "set" else kind
    document = parse(data, read_as, kind, scope or "org")
    document = _with_served_ids(document, name if read_as == "set" else None)
    return _with_hidden_text(CheckedFile(path, kind, document))


def _with_served_ids(document: Document, in_set: str | None) -> Document:
    if in_set is None:
        return document
    sections = (s.model_copy(update={"id": id_in_set(in_set, s.id)}) for s in document.sections)
    return document.model_copy(update={"sections": tuple(sections)})


def with_place_checked(checked: CheckedFile) -> CheckedFile:
    """Warn if the file stands below its checkout's root, where the bot does not look."""
    path = Path(os.path.normpath(checked.path.absolute()))
    root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    problem = root and misplaced(path.relative_to(root).as_posix(), "repo")
    return checked.warned(problem) if problem and checked.holds != "nothing" else checked


def _as_set(path: Path) -> tuple[Scope, str] | None:
    """Give the scope and the name of the rule set that the file's place makes it, if any."""
    path = Path(os.path.normpath(path.absolute()))
    for root in path.parents:
        inside = path.relative_to(root).as_posix()
        if (name := set_name(inside, "repo")) is not None:
            return "repo", name
        if (name := set_name(inside, "org")) is not None and (
            root == Path.cwd()
            or root.name == RULES_REPO
            or any((root / mark).exists() for mark in (".git", *_MARKS))
        ):
            return "org", name
        if (root / ".git").exists():
            break
    return None


def _invalid(path: Path, code: str, message: str) -> CheckedFile:
    return CheckedFile(
        path, "nothing", Document(error=Problem(code=code, line=None, message=message))
    )


def _format_of(path: Path) -> Format:
    folder = Path(os.path.normpath(path.absolute())).parent.name
    if folder == Path(NUMBERED_FILE).parent.name:
        return "numbered"
    return "trigger" if folder == "triggers" else "team"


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
    for rule in document.sections:
        found += hidden_in_title(file.path, rule.line, rule.title, found)
    found.sort(key=lambda hidden: not hidden.critical)
    others = [warning for warning in document.warnings if not warning.code.startswith("hidden")]
    warnings = sorted(
        [*map(_as_problem, found[:MAX_WARNINGS]), *others], key=lambda w: w.line or inf
    )
    return replace(checked, document=document.model_copy(update={"warnings": tuple(warnings)}))


def _as_problem(hidden: HiddenText) -> Problem:
    code, message = "off-page", f"{hidden.what}, which agents read and the forge does not show"
    if hidden.characters:
        code, message = hidden.characters.code, hidden.characters.message
        message += f'; decoded: "{hidden.says[:_LONGEST_DECODED_TEXT]}"' if hidden.says else ""
    return Problem(code=code, line=hidden.line, message=message)


def check_checkout(root: Path) -> list[CheckedFile]:
    ours = asyncio.run(_check_tree(root))
    known = {checked.path for checked in ours}
    return ours + [each for each in asyncio.run(_agent_files(root)) if each.path not in known]


async def _agent_files(root: Path) -> list[CheckedFile]:
    """Search what agents read, with its links and imports. Lists the files that hide something."""
    tree, names = DiskTree(root), AgentFiles(scope="repo")
    ignored = Ignored(tree)
    paths = [path for path in _paths(root) if names.role(path) and not await ignored.by(path)]
    reach = await reach_of(tree, names, filter(None, [await tree.entry(p) for p in paths]), {})
    results = (
        _with_hidden_text(
            CheckedFile(root / path, "agent text", Document()), file.role, file.read_as
        )
        for path, file in sorted(reach.files.items())
        if form_of(file) == "text"
    )
    return [checked for checked in results if checked.document.warnings]


async def is_org_checkout(root: Path, shared: RuleFiles) -> bool:
    """Tell whether the folder is a checkout of `.rules`, given its files as read for that."""
    chosen = (file.document.selector for file in shared.files)
    return bool(
        _MARKS.intersection(await DiskTree(root).folder(""))
        or root.resolve().name == RULES_REPO
        or any(each and (each.repos or each.topics or each.excluded) for each in chosen)
    )


async def _check_tree(root: Path) -> list[CheckedFile]:
    tree = DiskTree(root)
    own, shared = await read_rule_files(tree, "repo"), await read_rule_files(tree, "org")
    if not await is_org_checkout(root, shared):
        return _checked(root, own, "repo") + _ignored(root, _in_packages(root))
    results = _checked(root, shared, "org")
    settings = _ignored(root, await near_misses(tree, SETTINGS_FILE))
    file = await config_at(tree)
    if file.blob or file.error:
        checked = CheckedFile(root / SETTINGS_FILE, "settings", Document(error=file.error))
        idle = unmatched_headings(file.config.locked, shared.files)
        settings.append(_with_hidden_text(checked).warned(*map(_idle_lock, idle)))
    rules = [checked for checked in results if checked.path.parent == root]
    doubts = list(doubts_in(shared.files, file.config))
    return [
        checked.warned(*(problem for path, problem in doubts if root / path == checked.path))
        for checked in (*rules, *settings, *(each for each in results if each not in rules))
    ] + _checked(root, own, "repo")


def _in_packages(root: Path) -> dict[str, Problem]:
    """Find the rule files that stand below the root, where the bot does not look."""
    return {p: problem for p in _paths(root) if "/" in p and (problem := misplaced(p, "repo"))}


def _paths(root: Path) -> Iterator[str]:
    for folder, folders, names in islice(os.walk(root), _FOLDERS_SEARCHED):
        folders[:] = sorted(
            name
            for name in folders
            if name not in (".git", "node_modules") and not Path(folder, name, ".git").exists()
        )
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


def _checked(root: Path, found: RuleFiles, scope: Scope) -> list[CheckedFile]:
    replaced = replaced_triggers((file.path, file.document) for file in found.files)
    results = []
    for file in found.files:
        if file.status != "not_found":
            path = root / file.path
            document = _with_served_ids(file.document, set_name(file.path, scope))
            checked = _with_hidden_text(CheckedFile(path, file.kind, document))
            results.append(checked.warned(*filter(None, [replaced.get(file.path)])))
    return results + _ignored(root, found.ignored)


def _ignored(root: Path, reasons: dict[str, Problem]) -> list[CheckedFile]:
    return [
        CheckedFile(root / p, "nothing", Document(warnings=(why,))) for p, why in reasons.items()
    ]


def _idle_lock(title: str) -> Problem:
    return Problem(code="unmatched-lock", line=None, message=f"no rule is headed {quoted(title)}")
