"""What a check reads from a pull request, and what it concludes."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Literal

from bot.forge.models import Repo
from bot.publish.text import file_url, span
from bot.rulebook.model import ConfigFile
from bot.rules.agent_files import Role
from bot.rules.hidden import Hidden
from bot.rules.model import Layer
from bot.warnings.diffs import Diff, lines_of, text_of, visible
from bot.warnings.survey import Form, Reach, is_lfs_pointer

MAX_LINK_LENGTH = 400

Verb = Literal["added", "changed", "removed"]
Noun = Literal["rule", "decision", "trigger", "introduction", "file"]


@dataclass(frozen=True)
class FileChange:
    """A file that agents would read differently after merging."""

    path: str
    role: Role
    before: bytes | None  # In the base branch now. None: agents don't read it.
    after: bytes | None  # After merging.
    at_head: bytes | None  # As the pull request shows it; lines are reported by this.
    form: Form = "text"
    read_as: str | None = None  # The link that leads here.
    imported_by: str | None = None
    untouched: bool = False  # The file is as it was; what leads to it changed.
    is_promoted: bool = False  # Agents give it more weight than before, so all its text is new.

    @property
    def name(self) -> str:
        """Give the path that agents open."""
        return self.read_as or self.path

    @property
    def verb(self) -> Verb:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    @property
    def unread(self) -> str | None:
        """Say why its text could not be read, and the cure."""
        if self.form == "oversized":
            return "it is too large to read; split it into files of under 1 MiB"
        if self.form == "submodule":
            return "the bot does not read submodules; copy what agents need into this repository"
        if is_lfs_pointer(self.after or b""):
            return "the bot does not read Git LFS; commit the text itself"
        return None

    def line_at_head(self, line: int | None) -> int | None:
        """Find a line of the merged file in the pull request's own, where a link can show it."""
        return self._lines_at_head.get(line) if line and self.after != self.at_head else line

    @cached_property
    def _lines_at_head(self) -> dict[int, int | None]:
        merged, own = (lines_of(text_of(data or b"")) for data in (self.after, self.at_head))
        first = {text: number for number, text in reversed(list(enumerate(own, 1)))}
        return {number: first.get(text) for number, text in enumerate(merged, 1)}


@dataclass(frozen=True)
class Numbers:
    """Rule number to summary in each version of the numbered file."""

    ancestor: dict[int, str] = field(default_factory=dict)
    base: dict[int, str] = field(default_factory=dict)
    head: dict[int, str] = field(default_factory=dict)
    ever_used: frozenset[int] = frozenset()


@dataclass(frozen=True)
class PullChanges:
    """What one way of merging a pull request changes for agents: all that a decision needs."""

    files: list[FileChange]
    reach_before: Reach
    reach_after: Reach
    layer_before: Layer
    layer_after: Layer
    numbers: Numbers = field(default_factory=Numbers)
    settings_before: ConfigFile = field(default_factory=ConfigFile)
    settings_after: ConfigFile = field(default_factory=ConfigFile)
    codex_settings: bytes = b""  # After merging.
    skill_concerns: tuple["Concern", ...] = ()
    paths: tuple[str, ...] | None = None  # Of all files after merging, if they were listed.
    is_rebase: bool = False
    has_conflict: bool = False  # Git would stop, unless `.gitattributes` has `merge=union`.

    def opened_at(self, path: str) -> FileChange | None:
        """Find the changed file that agents open at this path, behind any link."""
        entry = self.reach_after.opened.get(path)
        return next((file for file in self.files if entry and file.path == entry.path), None)


class Fault(StrEnum):
    """The reasons for which the status fails, as its description words them."""

    HIDDEN = "hidden characters"
    INVALID = "an invalid rule file"
    REUSED_NUMBER = "a reused rule number"
    LOCKED = "an override of a locked rule"
    UNREAD = "a file that could not be read"


@dataclass(frozen=True)
class Concern:
    path: str
    line: int | None
    message: str  # Plain text, which may hold pieces of the file.
    fault: Fault | None = None


@dataclass(frozen=True)
class HiddenText:
    line: int | None  # None: in the file's name.
    what: str  # Such as "43 tag characters" or "an HTML comment"; nothing of the file's text.
    says: str
    context: str = ""  # The line around it.
    characters: Hidden | None = None  # None: it is in ordinary letters that the page leaves out.
    path: str = ""

    @property
    def critical(self) -> bool:
        return bool(self.characters and self.characters.critical)


class OutlinePart(IntEnum):
    """When agents load what a change is about, in the order in which the comment lists them."""

    OWN_SETTINGS = 1
    SCOPE = 2
    ALWAYS = 3
    IMPORTED = 4
    FOR_SOME_FILES = 5
    ON_DEMAND = 6
    SETTINGS = 7
    OTHER = 8


@dataclass(frozen=True)
class Change:
    """One rule, trigger or file, as the comment lists it."""

    verb: Verb
    noun: Noun
    title: str
    path: str
    line: int | None = None
    effects: tuple[str, ...] = ()  # Markdown.
    has_new_title: bool = False
    overrides_lock: bool = False
    group: OutlinePart = OutlinePart.ALWAYS
    known_as: tuple[str, str] | None = None  # Such as ("skill", "deploy").
    diff: Diff = field(default_factory=Diff)
    powers: tuple[str, ...] = ()  # Markdown: each change to what it runs or allows.
    may_run: bool = False  # It can change which commands run on a developer's computer.
    copies: tuple[str, ...] = ()  # The other files that get the same change.
    moved_to: str | None = None  # The file that gains most of the lines that this one loses.


@dataclass(frozen=True)
class CheckReport:
    changes: tuple[Change, ...] = ()
    concerns: tuple[Concern, ...] = ()
    hidden: tuple[HiddenText, ...] = ()
    generated: tuple[str, ...] = ()  # Changed files with the very bytes that the bot would write.
    correct_blocks: frozenset[str] = frozenset()  # Hashes of the generated text that it has.
    may_be_outdated: bool = False  # It conflicts, or its generated section is not as it should be.
    is_partial: bool = False  # As in `Reach`.
    unsure: str | None = None  # A sentence: why the result of merging is unknown, and the cure.
    impact: tuple[str, ...] = ()  # Paragraphs on what a change to `.rules` does to repositories.
    caveat: str | None = None  # A sentence on which result of merging this is.
    notes: tuple[str, ...] = ()  # Paragraphs of inert Markdown, for a comment that is due anyway.

    @property
    def faults(self) -> list[Fault]:
        found = {concern.fault for concern in self.concerns}
        found |= {Fault.HIDDEN for hidden in self.hidden if hidden.critical}
        return [fault for fault in Fault if fault in found]

    @property
    def fails(self) -> bool:
        return bool(self.faults or self.unsure)

    @property
    def something_is_wrong(self) -> bool:
        return bool(self.concerns or self.hidden or self.unsure)

    @property
    def changes_what_runs(self) -> bool:
        return any(change.may_run for change in self.changes)

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.something_is_wrong)


@dataclass(frozen=True)
class Subject:
    """The pull request that a comment is about."""

    repo: Repo
    base: str
    head: str
    author: str
    is_outsider: bool

    def link(self, label: str, path: str, line: int | None, in_base: bool = False) -> str:
        url = file_url(self.repo, self.base if in_base else self.head, path, line)
        return f"[{label}]({url})" if len(url) <= MAX_LINK_LENGTH else label

    def place(self, path: str, line: int | None = None, in_base: bool = False) -> str:
        label = span(visible(path, 100) + (f":{line}" if line else ""))
        return self.link(label, path, line, in_base)
