"""Merges a repository's rules over its organisation's, heading by heading."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from bot.rules.digest import digest_of_lines, encode
from bot.rules.headings import heading_key, id_in_file, imitated, key_without_tags, keys_named, slug
from bot.rules.layout import RULES_REPO, SLOTS
from bot.rules.model import (
    FileReport,
    Kind,
    Layer,
    Preamble,
    Problem,
    Rule,
    RuleFile,
    Source,
    Status,
    TeamRules,
)
from bot.rules.selectors import Identity, selects
from bot.rules.text import quoted

OrgLayer = Layer | Literal["not_found", "not_readable"]
_Heading = tuple[Kind, str]
_KINDS: tuple[Kind, ...] = ("rules", "decisions")


class _Entry(NamedTuple):
    heading: _Heading
    number: int  # 0 for a team rule, so that those come first.
    rule: Rule
    encoded: bytes  # Its line of the digest.


class _File(NamedTuple):
    """What one file brings to the result."""

    preamble: Preamble | None
    entries: list[_Entry]
    report: FileReport


class Merger:
    """Prepares each of the organisation's files once, for any number of its repositories."""

    def __init__(self, org: OrgLayer, locked: Collection[str] = ()) -> None:
        self._org = org
        self._files = () if isinstance(org, str) else org.files
        self._locked = keys_named(locked, self._files)
        self._prepared: dict[str, _File] = {}

    def merge(
        self, repo: Layer, topics: tuple[str, ...] = (), disabled: Collection[str] = ()
    ) -> TeamRules:
        """Merge a repository's layer. `.rules` itself gets all of its rule sets."""
        owner, _, name = repo.repository.partition("/")
        shared = self._shared(Identity(name, topics), owner) if repo.scope == "repo" else []
        dropped = keys_named(disabled, self._files) - self._locked
        org = [e for file in shared for e in file.entries if e.heading[1] not in dropped]
        inherited = {entry.heading: entry.rule.title for entry in org}
        files = [self._read(repo, file, inherited) for file in repo.files]
        own = sorted((entry for file in files for entry in file.entries), key=lambda e: e.number)
        entries = _in_order(org, _with_own_ids(own, org))
        preambles = [file.preamble for file in (*shared, *files) if file.preamble]
        preambles.sort(key=lambda preamble: _KINDS.index(preamble.kind))
        return TeamRules(
            org=owner,
            repo=name,
            digest=digest_of_lines([*map(encode, preambles), *(e.encoded for e in entries)]),
            preambles=tuple(preambles),
            rules=tuple([entry.rule for entry in entries]),
            files=tuple(file.report for file in (*shared, *files)),
        )

    def inherited(self, repo: Identity, disabled: Collection[str] = ()) -> tuple[RuleFile, ...]:
        """List the organisation's files that are for this repository, less the disabled rules."""
        dropped = keys_named(disabled, self._files) - self._locked
        chosen = (file for file in self._files if selects(file.document.selector, repo))
        return tuple(file.keeping(lambda rule: rule.key not in dropped) for file in chosen)

    def _shared(self, repo: Identity, owner: str) -> list[_File]:
        if isinstance(self._org, str):
            return [_File(None, [], report) for report in missing_files(owner, self._org)]
        chosen = [file for file in self._files if selects(file.document.selector, repo)]
        for file in chosen:
            if file.path not in self._prepared:
                self._prepared[file.path] = self._read(self._org, file, {})
        return [self._prepared[file.path] for file in chosen]

    def _read(self, layer: Layer, file: RuleFile, inherited: dict[_Heading, str]) -> _File:
        """`inherited` has the title of each of the organisation's rules."""
        document, scope = file.document, layer.scope
        preamble, entries, warnings = None, [], list(document.warnings)
        if file.is_team and document.preamble:
            preamble = Preamble(kind=file.kind, scope=scope, text=document.preamble, path=file.path)
        source = Source(
            repository=layer.repository,
            path=file.path,
            branch=layer.branch,
            commit=document.last_valid or layer.commit,
        )
        locks = [inherited[h] for key in self._locked if (h := (file.kind, key)) in inherited]
        for section in document.sections:
            heading = (file.kind, section.key)
            overrides, is_locked = heading in inherited, section.key in self._locked
            if is_locked if overrides else _passes_for(section.title, locks):
                why = f"{quoted(section.title)} is locked in .rules, so this rule is ignored"
                warnings.append(Problem(code="locked-override", line=section.line, message=why))
                continue
            rule = Rule(
                id=id_in_file(file.path, scope, section.id),
                kind=file.kind,
                title=section.title,
                body=section.body,
                paths=section.paths,
                locked=scope == "org" and is_locked,
                scope=scope,
                overrides_org=overrides,
                source=source,
                sources=section.sources if file.format == "set" else "",
                checks=section.checks,
            )
            entries.append(_Entry(heading, section.number or 0, rule, encode(rule)))
        report = FileReport(
            repository=layer.repository,
            path=file.path,
            scope=scope,
            status=file.status,
            error=document.error_report,
            warnings=tuple(warnings),
            branch=layer.branch,
        )
        return _File(preamble, entries, report)


def missing_files(org: str, status: Status) -> list[FileReport]:
    name = f"{org}/{RULES_REPO}"
    return [FileReport(repository=name, path=s.paths[0], status=status) for s in SLOTS["org"]]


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


def merge(repo: Layer, org: OrgLayer, locked: Collection[str] = ()) -> TeamRules:
    return Merger(org, locked).merge(repo)
