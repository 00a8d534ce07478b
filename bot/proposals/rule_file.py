"""Finds the files that a proposal changes, and works out their new content."""

import itertools
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.base.bounded import bounded
from bot.base.wording import count
from bot.forge.tree import ForgeTree, Found, Unusable
from bot.proposals.editing import Said, Unwritable, append, edit, said_by, valid, written
from bot.proposals.model import MAX_RULES, Draft, Pruning, in_order
from bot.rulebook.layers import numbers_ever_used
from bot.rulebook.model import scope_of
from bot.rules import numbered_format, team_format
from bot.rules.layout import NUMBERED_FILE, SLOTS, classify
from bot.rules.model import Format
from bot.rules.parse import parse
from bot.services import Services

MAX_SOURCES = 8

_NUMBER = re.compile(r"(?<=^## R)\d+", re.M)


@dataclass(frozen=True)
class Target:
    """The file that a proposal changes."""

    path: str  # Where the bytes are, after any symbolic link.
    content: bytes = b""
    blob: str | None = None  # None when the file is new.
    next_number: int | None = None  # None in the team format.

    @property
    def format(self) -> Format:
        return "numbered" if self.next_number else "team"

    def number(self, index: int) -> str | None:
        """The id of the rule that is appended at this place."""
        return f"R{self.next_number + index}" if self.next_number else None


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


def room_in(target: Target) -> int:
    """How many rules one proposal may add."""
    limit = numbered_format.MAX_RULES if target.next_number else team_format.MAX_RULES
    room = limit - len(valid(target.content, target.format, target.path).sections)
    if room <= 0:
        raise Unwritable(f"{target.path} is full: its format allows {limit:,} rules.")
    return min(room, MAX_RULES)


def append_rules(target: Target, rules: Sequence[Draft]) -> bytes:
    added = "\n".join(written(_said(r), _sources(r), target.number(n)) for n, r in enumerate(rules))
    return append(target.content, target.format, target.path, added, list(map(_said, rules)))


def carry_over(added: str, target: Target) -> bytes:
    """Append rules that the bot has written before, under free numbers."""
    meant = list(map(said_by, parse(added.encode(), target.format).sections))
    if target.next_number:
        numbers = itertools.count(target.next_number)
        added = _NUMBER.sub(lambda _: str(next(numbers)), added)
    return append(target.content, target.format, target.path, added, meant)


def is_writable(rule: Draft) -> bool:
    """Does it come back from a file unchanged, and without hidden text?"""
    document = parse(written(_said(rule), _sources(rule)).encode(), "team")
    hidden = any(warning.code.startswith("hidden") for warning in document.warnings)
    return not hidden and [said_by(each)[1:] for each in document.sections] == [_said(rule)[1:]]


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


def _said(rule: Draft) -> Said:
    return Said(rule.title, rule.text, rule.paths, (rule.proof.check,) if rule.proof else ())


def _sources(rule: Draft) -> str:
    """For people; the id at its end also tells the bot which rule this is after any rewording."""
    named = [f"PR {each.repo}#{each.pull}" for each in in_order(rule.pulls[:MAX_SOURCES])]
    if more := len(rule.pulls[MAX_SOURCES:]):
        named.append(count(more, "more pull request"))
    if rule.sessions:
        named.append(count(rule.sessions, "agent session"))
    return f"{', '.join(named)} (learned rule {rule.id})"
