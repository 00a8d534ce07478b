"""What a check reads from a pull request, and what it concludes."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Literal

from bot.forge.models import Repo
from bot.publish.text import file_url, span
from bot.rulebook.model import ConfigFile
from bot.rules.agent_files import Role
from bot.rules.hidden import Hidden
from bot.rules.model import Check, Layer
from bot.warnings.agent_settings import Power
from bot.warnings.diffs import Diff, visible
from bot.warnings.survey import Reach

MAX_LINK_LENGTH = 400

Verb = Literal["added", "changed", "removed", "renamed"]
Form = Literal["text", "link", "submodule", "binary", "oversized"]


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
    renamed_from: str | None = None
    moved_to: str | None = None
    lands_in: str | None = None  # What the base branch has since renamed it to.
    untouched: bool = False  # The file is as it was; what leads to it changed.
    is_promoted: bool = False  # Agents give it more weight than before, so all its text is new.
    unread: str | None = None  # Why its text could not be read, and the cure.

    @property
    def verb(self) -> Verb:
        if self.renamed_from:
            return "renamed"
        return "added" if self.before is None else "removed" if self.after is None else "changed"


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
    paths: tuple[str, ...] | None = None  # Of all files after merging, if they were listed.
    is_rebase: bool = False
    has_conflict: bool = False  # Git would stop, unless `.gitattributes` has `merge=union`.


class Fault(StrEnum):
    """The reasons for which the status fails, as its description words them."""

    HIDDEN = "hidden characters"
    INVALID = "an invalid rule file"
    REUSED_NUMBER = "a reused rule number"
    LOCKED = "an override of a locked rule"
    TOO_LARGE = "a file too large to inspect"
    UNREAD = "a file that could not be read"


@dataclass(frozen=True)
class Concern:
    path: str
    line: int | None
    message: str  # Plain text, which may hold pieces of the file.
    fault: Fault | None = None


@dataclass(frozen=True)
class HiddenText:
    path: str
    line: int | None  # None: in the file's name.
    what: str  # Such as "43 tag characters"; nothing of the file's text.
    says: str | None
    context: str | None = None  # The line around it.
    characters: Hidden | None = None

    @property
    def critical(self) -> bool:
        return bool(self.characters and self.characters.critical)

    @property
    def is_off_page(self) -> bool:
        """Whether it is in ordinary letters that the page leaves out, as in a comment."""
        return self.characters is None


class OutlinePart(IntEnum):
    """When agents load what a change is about, in the order in which the comment lists them."""

    OWN_SETTINGS = 1
    SCOPE = 2
    ALWAYS = 3
    FOR_SOME_FILES = 4
    ON_DEMAND = 5
    SETTINGS = 6
    OTHER = 7


@dataclass(frozen=True)
class PowerChange:
    verb: Literal["new", "changed", "renamed", "removed"]
    power: Power
    former: Power | None = None


@dataclass(frozen=True)
class Change:
    """One rule, trigger or file, as the comment lists it."""

    verb: Verb
    noun: Literal["rule", "decision", "trigger", "introduction", "file"]
    title: str
    path: str
    line: int | None = None
    before: str = ""
    after: str = ""
    effects: tuple[str, ...] = ()  # Markdown.
    in_base_only: bool = False
    has_new_title: bool = False
    overrides_lock: bool = False
    group: OutlinePart = OutlinePart.ALWAYS
    known_as: tuple[str, str] | None = None  # Such as ("command", "/deploy").
    diff: Diff = field(default_factory=Diff)
    new_checks: tuple[Check, ...] = ()  # The `forbid:` and `forbid-code:` lines that a rule gains.
    powers: tuple[PowerChange, ...] = ()
    may_run: bool = False  # It can change which commands run on a developer's computer.
    growth: tuple[tuple[str, int], ...] = ()  # Tokens that each agent always loads more.
    is_spacing: bool = False  # Only white space differs.
    is_generated: bool = False  # Its bytes are those that the bot would write.


class RuleFate(StrEnum):
    """What merging does to one of the organisation's rules in a repository, as a comment says."""

    LOST = "lost by"
    GAINED = "gained by"
    CHANGED = "changed for"
    OVERRIDDEN = "overridden in"


@dataclass(frozen=True)
class Repos:
    named: tuple[str, ...]
    unnamed: int


@dataclass(frozen=True)
class Shift:
    """Rules that reach or leave the same repositories."""

    titles: tuple[str, ...]
    outcomes: tuple[tuple[RuleFate, Repos], ...]


@dataclass(frozen=True)
class Impact:
    """What a change to `.rules` does to the organisation's repositories."""

    changed: int
    unseen: int  # Repositories whose rules the comment's readers may learn nothing about.
    total: int
    shifts: tuple[Shift, ...] = ()
    doubts: tuple[Concern, ...] = ()  # Selectors that would match nothing.
    published: tuple[tuple[str, tuple[str, ...]], ...] = ()  # Public sets, with their new titles.
    withheld: tuple[tuple[str, Repos], ...] = ()  # Why and what to do, and where.
    oversize: tuple[tuple[str, Repos], ...] = ()  # The agent whose limit is passed, and where.


@dataclass(frozen=True)
class CheckReport:
    changes: tuple[Change, ...] = ()
    concerns: tuple[Concern, ...] = ()
    hidden: tuple[HiddenText, ...] = ()
    correct_blocks: frozenset[str] = frozenset()  # Hashes of the generated text that it has.
    too_large: str | None = None  # The limit that ended the inspection.
    is_partial: bool = False  # The repository is too large to find every link and import in it.
    unsure: str | None = None  # A sentence: why the result of merging is unknown, and the cure.
    caveat: str | None = None  # A sentence on which result of merging this is.
    notes: tuple[str, ...] = ()  # Paragraphs of inert Markdown, for a comment that is due anyway.

    @property
    def faults(self) -> list[Fault]:
        found = {concern.fault for concern in self.concerns}
        found |= {Fault.HIDDEN for hidden in self.hidden if hidden.critical}
        return [fault for fault in Fault if fault in found]

    @property
    def fails(self) -> bool:
        return bool(self.faults or self.too_large or self.unsure)

    @property
    def something_is_wrong(self) -> bool:
        return bool(self.concerns or self.hidden or self.too_large or self.unsure)

    @property
    def changes_what_runs(self) -> bool:
        return any(change.may_run and not change.is_generated for change in self.changes)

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
