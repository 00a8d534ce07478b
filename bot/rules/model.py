"""The values that parsing and merging produce. They are stored in Redis and served as JSON."""

import re
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["rules", "decisions"]
Scope = Literal["org", "repo"]
Format = Literal["team", "set", "numbered", "trigger"]
Status = Literal["found", "not_found", "not_readable", "invalid"]
Priority = Literal["high", "medium", "low"]

_NUMBER = re.compile(r"R[0-9]+")
_NOT_READ = ("too-large", "too-complex", "too-many-sets")


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Problem(Value):
    code: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


class Invalid(Exception):
    """Stops a reader at the problem that makes a file invalid."""

    def __init__(self, code: str, line: int | None, message: str) -> None:
        self.problem = Problem(code=code, line=line, message=message)
        super().__init__(str(self.problem))


class Check(Value):
    """A `forbid:` or `forbid-code:` line of a rule."""

    kind: Literal["forbid", "forbid-code"]
    pattern: str


class Section(Value):
    """One rule as it stands in its file."""

    id: str
    title: str
    key: str  # Two rules of one kind with the same key have the same heading.
    body: str
    paths: tuple[str, ...] = ()
    sources: str = ""
    checks: tuple[Check, ...] = ()
    number: int | None = None
    line: int


class Trigger(Value):
    name: str
    pattern: str
    priority: Priority = "medium"
    frequency: str = "per-turn"  # Or `once`, or `cooldown:N`.
    content: str


class Selector(Value):
    """The repositories that a rule set is for: names and patterns, in lower case."""

    repos: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()


class Document(Value):
    """A parsed file. With an error, it holds no rules, or those of its last valid version."""

    preamble: str = ""
    sections: tuple[Section, ...] = ()
    trigger: Trigger | None = None
    selector: Selector | None = None
    public: bool = False  # A set in `.rules` that says `public: true`. Never with an error.
    error: Problem | None = None
    warnings: tuple[Problem, ...] = ()
    last_valid: str | None = None  # With an error, the commit whose rules these are.
    has_check_lines: bool = False  # With an error: whether it was meant to have checks.

    @property
    def error_report(self) -> str | None:
        """Say what is wrong, and what is in force meanwhile."""
        if self.error and self.last_valid:
            return f"{self.error} (its last valid version, {self.last_valid[:10]}, stays in force)"
        return str(self.error) if self.error else None


class RuleFile(Value):
    path: str
    format: Format
    kind: Kind = "rules"
    blob: str | None = None  # None when there is no such file.
    document: Document = Document()

    @property
    def is_team(self) -> bool:
        """Is it in the team format, as rule sets are too?"""
        return self.format in ("team", "set")

    @property
    def has_rules(self) -> bool:
        return bool(self.document.sections or (self.is_team and self.document.preamble))

    @property
    def status(self) -> Status:
        if self.document.error:
            return "invalid"
        return "found" if self.blob else "not_found"

    def changed(self, **fields: object) -> "RuleFile":
        """Copy it with other values in its document."""
        return self.model_copy(update={"document": self.document.model_copy(update=fields)})

    def keeping(self, is_kept: Callable[[Section], bool]) -> "RuleFile":
        return self.changed(sections=tuple(filter(is_kept, self.document.sections)))


class Layer(Value):
    """The rule files of one repository at one commit."""

    scope: Scope
    repository: str = ""  # owner/name
    branch: str = ""
    commit: str | None = None  # None in an empty repository.
    files: tuple[RuleFile, ...]
    parser: int = 0  # The `PARSER_VERSION` that read them.

    @property
    def headings(self) -> set[tuple[Kind, str]]:
        return {(file.kind, rule.key) for file in self.files for rule in file.document.sections}

    @property
    def with_unread_checks(self) -> list[str]:
        """List the invalid files that have checks, or may have, and no valid version in force."""
        return [
            file.path
            for file in self.files
            if file.is_team and (error := file.document.error) and not file.document.last_valid
            if file.document.has_check_lines or error.code in _NOT_READ
        ]


class Source(Value):
    repository: str
    path: str
    branch: str
    commit: str | None


class Rule(Value):
    id: str
    kind: Kind
    title: str
    body: str
    paths: tuple[str, ...]
    locked: bool
    scope: Scope
    overrides_org: bool
    source: Source
    sources: str = Field("", exclude=True)  # In a rule set, its `sources:` line. Never served.
    checks: tuple[Check, ...] = Field((), exclude=True)

    @property
    def opts_out(self) -> bool:
        """Is it an override with no text? That only switches the organisation's rule off."""
        return self.overrides_org and not self.body and not _NUMBER.fullmatch(self.id)


class Preamble(Value):
    kind: Kind
    scope: Scope
    text: str
    path: str = Field("", exclude=True)  # Of the file that it opens.


class FileReport(Value):
    repository: str
    path: str
    scope: Scope = "org"
    status: Status
    error: str | None = None
    warnings: tuple[Problem, ...] = ()
    branch: str | None = None  # None when the repository is missing or not readable.


class TeamRules(Value):
    """The merged rules of one repository, for one audience."""

    org: str
    repo: str
    digest: str
    preambles: tuple[Preamble, ...]
    rules: tuple[Rule, ...]
    files: tuple[FileReport, ...]


def labelled(kind: Kind, title: str) -> str:
    """Give a title as it stands in a list of both rules and decisions."""
    return f"Decision: {title}" if kind == "decisions" else title
