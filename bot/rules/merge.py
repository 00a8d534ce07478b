"""Merges a repository's rules over its organisation's, heading by heading."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bot.rules.digest import digest_of_lines, encode
from bot.rules.headings import (
    heading_key,
    id_in_set,
    key_without_tags,
    keys_named,
    slug,
    unmatched_headings,
)
from bot.rules.layout import RULES_REPO, SLOTS, set_name
from bot.rules.lookalikes import imitated
from bot.rules.model import (
    Document,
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
from bot.rules.selectors import Identity, selects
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
    """What a file, or a whole layer, brings to the result."""

    preambles: list[tuple[Preamble, bytes]] = field(default_factory=list)
    entries: list[_Entry] = field(default_factory=list)
    files: list[FileReport] = field(default_factory=list)

    def add(self, other: "_Side") -> None:
        self.preambles += other.preambles
        self.entries += other.entries
        self.files += other.files


class Merger:
    """Prepares each of the organisation's files once, for any number of its repositories."""

    def __init__(self, org: OrgLayer, locked: Collection[str] = ()) -> None:
        self._org = org
        self._locked = set() if isinstance(org, str) else keys_named(locked, org.files)
        self._replaced = {} if isinstance(org, str) else _replaced_triggers(org)
        self._prepared: dict[str, _Side] = {}

    def merge(
        self, repo: Layer, topics: tuple[str, ...] = (), disabled: Collection[str] = ()
    ) -> TeamRules:
        """Merge a repository's layer. `.rules` itself gets all of its rule sets."""
        owner, _, name = repo.repository.partition("/")
        org = _Side()
        if repo.scope == "repo":
            org.files += self._missing_files(owner)
            for file in self._files_for(Identity(name, topics)):
                org.add(self._prepare(file))
            if dropped := self._dropped(disabled):
                org.entries = [entry for entry in org.entries if entry.heading[1] not in dropped]
        own, inherited = _Side(), {entry.heading: entry.rule.title for entry in org.entries}
        replaced = _replaced_triggers(repo)
        for file in repo.files:
            own.add(self._read(repo, file, inherited, replaced))
        own.entries = _with_own_ids(own.entries, org.entries)
        entries = _in_order(org.entries, sorted(own.entries, key=lambda entry: entry.number))
        preambles = sorted(org.preambles + own.preambles, key=lambda p: _KINDS.index(p[0].kind))
        lines = [line for _, line in preambles] + [entry.encoded for entry in entries]
        return TeamRules(
            org=owner,
            repo=name,
            digest=digest_of_lines(lines),
            preambles=tuple(preamble for preamble, _ in preambles),
            rules=tuple([entry.rule for entry in entries]),
            files=(*org.files, *own.files),
        )

    def inherited(self, repo: Identity, disabled: Collection[str] = ()) -> tuple[RuleFile, ...]:
        """List the organisation's files that are for this repository, less the disabled rules."""
        dropped = self._dropped(disabled)
        files = []
        for file in self._files_for(repo):
            kept = tuple(rule for rule in file.document.sections if rule.key not in dropped)
            document = file.document.model_copy(update={"sections": kept})
            files.append(file.model_copy(update={"document": document}))
        return tuple(files)

    def _files_for(self, repo: Identity) -> list[RuleFile]:
        files = () if isinstance(self._org, str) else self._org.files
        return [file for file in files if selects(file.document.selector, repo)]

    def _dropped(self, disabled: Collection[str]) -> set[str]:
        files = self._org.files if disabled and isinstance(self._org, Layer) else ()
        return keys_named(disabled, files) - self._locked

    def _prepare(self, file: RuleFile) -> _Side:
        if file.path not in self._prepared and isinstance(self._org, Layer):
            self._prepared[file.path] = self._read(self._org, file, {}, self._replaced)
        return self._prepared[file.path]

    def _missing_files(self, owner: str) -> list[FileReport]:
        return [
            FileReport(
                repository=f"{owner}/{RULES_REPO}",
                path=slot.paths[0],
                scope="org",
                status=self._org,
                error=None,
                warnings=(),
            )
            for slot in SLOTS["org"]
            if isinstance(self._org, str)
        ]

    def _read(
        self,
        layer: Layer,
        file: RuleFile,
        inherited: dict[_Heading, str],  # With the title of each.
        replaced: dict[str, Problem],
    ) -> _Side:
        side, document = _Side(), file.document
        in_set = set_name(file.path, layer.scope)
        if file.is_team and document.preamble:
            path = "" if in_set is None else file.path
            opening = Preamble(kind=file.kind, scope=layer.scope, text=document.preamble, path=path)
            side.preambles.append((opening, encode(opening)))
        warnings = list(document.warnings)
        source = Source(
            repository=layer.repository,
            path=file.path,
            branch=layer.branch,
            commit=document.last_valid or layer.commit,
        )
        locks = [
            title
            for (kind, key), title in inherited.items()
            if kind == file.kind and key in self._locked
        ]
        for section in document.sections:
            heading = (file.kind, section.key)
            is_locked = heading in inherited and section.key in self._locked
            if is_locked or (heading not in inherited and _passes_for(section.title, locks)):
                warnings.append(_locked_override(section))
                continue
            rule = Rule(
                id=section.id if in_set is None else id_in_set(in_set, section.id),
                kind=file.kind,
                title=section.title,
                body=section.body,
                paths=section.paths,
                locked=layer.scope == "org" and section.key in self._locked,
                scope=layer.scope,
                overrides_org=heading in inherited,
                source=source,
                sources="" if in_set is None else section.sources,
                checks=section.checks,
            )
            side.entries.append(_Entry(heading, section.number or 0, rule, encode(rule)))
        warnings += locks_by_topic(document, self._locked)
        if file.path in replaced:
            warnings.append(replaced[file.path])
        report = FileReport(
            repository=layer.repository,
            path=file.path,
            scope=layer.scope,
            status=file.status,
            error=document.error_report,
            warnings=tuple(warnings),
            branch=layer.branch,
        )
        side.files.append(report)
        return side


def _replaced_triggers(layer: Layer) -> dict[str, Problem]:
    return replaced_triggers((file.path, file.document) for file in layer.files)


def _passes_for(title: str, locks: list[str]) -> bool:
    """Would a reader on the forge, which hides tags, take this title for a locked one?"""
    is_tagged_copy = "<" in title and key_without_tags(title) in map(heading_key, locks)
    return is_tagged_copy or imitated(title, locks) is not None


def _with_own_ids(own: list[_Entry], org: list[_Entry]) -> list[_Entry]:
    """An id leaves out tags, so `Use <Link>` beside `Use <Image>` needs a longer one."""
    taken = {entry.rule.id: entry.heading for entry in org} if own else {}
    entries = []
    for entry in own:
        rule = entry.rule
        if taken.get(rule.id, entry.heading) != entry.heading and not rule.overrides_org:
            rule = rule.model_copy(update={"id": f"{rule.id}--{slug('rules', rule.title)}"})
            entry = entry._replace(rule=rule, encoded=encode(rule))
        entries.append(entry)
    return entries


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


def locks_by_topic(document: Document, locked_keys: Collection[str]) -> Iterator[Problem]:
    """Warn of the locked rules that a repository could shed by dropping a topic."""
    if document.selector and document.selector.topics:
        for section in document.sections:
            if section.key in locked_keys:
                message = (
                    f"{quoted(section.title)} is locked, but a repository can drop the topic that "
                    "gives it this set; choose the repositories with repos: instead"
                )
                yield Problem(code="locked-by-topic", line=section.line, message=message)


def merge(repo: Layer, org: OrgLayer, locked: Collection[str] = ()) -> TeamRules:
    return Merger(org, locked).merge(repo)


def unmatched_locks(org: Layer, locked: Collection[str]) -> list[str]:
    """The `locked` headings that no rule has, and that therefore lock nothing."""
    return unmatched_headings(locked, org.files)
