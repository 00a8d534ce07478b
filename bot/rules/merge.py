"""Merges a repository's rules over its organisation's, heading by heading."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bot.rules.digest import digest_of_lines, encode
from bot.rules.headings import heading_key
from bot.rules.layout import RULES_REPO, SLOTS
from bot.rules.model import (
    FileReport,
    Kind,
    Layer,
    Preamble,
    Problem,
    Rule,
    RuleFile,
    Section,
    Source,
    TeamRules,
)
from bot.rules.text import quoted
from bot.rules.trigger_format import replaced_triggers

OrgLayer = Layer | Literal["not_found", "not_readable"]
_Heading = tuple[Kind, str]
_KINDS: tuple[Kind, ...] = ("rules", "decisions")


class _Entry(NamedTuple):
    heading: _Heading
    number: int  # 0 for a team rule, so that those come first.
    rule: Rule
    encoded: bytes  # Its line of the digest.


@dataclass
class _Side:
    """What one layer brings to the result."""

    preambles: list[tuple[Preamble, bytes]] = field(default_factory=list)
    entries: list[_Entry] = field(default_factory=list)
    files: list[FileReport] = field(default_factory=list)


class Merger:
    """Prepares the organisation's side once, for merging any number of its repositories."""

    def __init__(self, org: OrgLayer, locked: Collection[str] = ()) -> None:
        self._absence = org if isinstance(org, str) else None
        self._locked = set() if self._absence else {heading_key(title) for title in locked}
        self._org = _Side() if isinstance(org, str) else self._read(org)
        self._org_headings = {entry.heading for entry in self._org.entries}

    def merge(self, repo: Layer) -> TeamRules:
        owner, _, name = repo.repository.partition("/")
        own = self._read(repo)
        org = _Side() if repo.scope == "org" else self._org
        missing = [] if repo.scope == "org" else self._missing_files(owner)
        entries = _in_order(org.entries, own.entries)
        preambles = sorted(org.preambles + own.preambles, key=lambda p: _KINDS.index(p[0].kind))
        lines = [line for _, line in preambles] + [entry.encoded for entry in entries]
        return TeamRules(
            org=owner,
            repo=name,
            digest=digest_of_lines(lines),
            preambles=tuple(preamble for preamble, _ in preambles),
            rules=tuple([entry.rule for entry in entries]),
            files=(*missing, *org.files, *own.files),
        )

    def _missing_files(self, owner: str) -> list[FileReport]:
        return [
            FileReport(
                repository=f"{owner}/{RULES_REPO}",
                path=slot.paths[0],
                scope="org",
                status=self._absence,
                error=None,
                warnings=(),
            )
            for slot in SLOTS["org"]
            if self._absence
        ]

    def _read(self, layer: Layer) -> _Side:
        side = _Side()
        replaced = replaced_triggers((file.path, file.document) for file in layer.files)
        for file in layer.files:
            if file.format == "team" and file.document.preamble:
                preamble = Preamble(kind=file.kind, scope=layer.scope, text=file.document.preamble)
                side.preambles.append((preamble, encode(preamble)))
            entries, refused = self._read_rules(layer, file)
            side.entries += entries
            if file.path in replaced:
                refused.append(replaced[file.path])
            side.files.append(
                FileReport(
                    repository=layer.repository,
                    path=file.path,
                    scope=layer.scope,
                    status=file.status,
                    error=str(file.document.error) if file.document.error else None,
                    warnings=(*file.document.warnings, *refused),
                    branch=layer.branch,
                )
            )
        side.entries.sort(key=lambda entry: entry.number)
        return side

    def _read_rules(self, layer: Layer, file: RuleFile) -> tuple[list[_Entry], list[Problem]]:
        entries: list[_Entry] = []
        refused: list[Problem] = []
        if not file.document.sections:
            return entries, refused
        source = Source(
            repository=layer.repository, path=file.path, branch=layer.branch, commit=layer.commit
        )
        for section in file.document.sections:
            heading = (file.kind, section.key)
            overrides = layer.scope == "repo" and heading in self._org_headings
            if overrides and section.key in self._locked:
                refused.append(_locked_override(section))
                continue
            rule = Rule(
                id=section.id,
                kind=file.kind,
                title=section.title,
                body=section.body,
                paths=section.paths,
                locked=layer.scope == "org" and section.key in self._locked,
                scope=layer.scope,
                overrides_org=overrides,
                source=source,
            )
            entries.append(_Entry(heading, section.number or 0, rule, encode(rule)))
        return entries, refused


def _in_order(org: list[_Entry], own: list[_Entry]) -> list[_Entry]:
    overrides: dict[_Heading, list[_Entry]] = {}
    for entry in own:
        if entry.rule.overrides_org:
            overrides.setdefault(entry.heading, []).append(entry)
    merged = []
    for entry in org:
        if entry.heading in overrides:
            # They stand where the organisation first has that heading, and replace its repeats.
            merged += overrides[entry.heading]
            overrides[entry.heading] = []
        else:
            merged.append(entry)
    merged += [entry for entry in own if not entry.rule.overrides_org]
    return [entry for kind in _KINDS for entry in merged if entry.heading[0] == kind]


def _locked_override(section: Section) -> Problem:
    message = f"{quoted(section.title)} is locked by the organisation, so this rule is ignored"
    return Problem(code="locked-override", line=section.line, message=message)


def merge(repo: Layer, org: OrgLayer, locked: Collection[str] = ()) -> TeamRules:
    return Merger(org, locked).merge(repo)


def unmatched_locks(org: Layer, locked: Collection[str]) -> list[str]:
    """The `locked` headings that no rule has, and that therefore lock nothing."""
    keys = {section.key for file in org.files for section in file.document.sections}
    return [title for title in locked if heading_key(title) not in keys]
