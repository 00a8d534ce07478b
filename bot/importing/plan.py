"""Finds the instructions that several repositories have, and makes rule sets of them. No I/O."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from bot.base.fingerprints import fingerprint
from bot.rules.formatting import text_key
from bot.rules.globs import covers
from bot.rules.headings import heading_key
from bot.rules.hidden import CRITICAL_CODES
from bot.rules.instructions import Instruction
from bot.rules.model import Rule
from bot.rules.parse import parse
from bot.rules.relocate import Origin, relocate
from bot.rules.rule_body import field_lines

# One run stays far below what `.rules` may hold. The next run proposes the rest.
MAX_SECTIONS = 200
MAX_BYTES = 500_000
NAMES_LENGTH = 8000  # Of the names in one set, which is half of what its frontmatter may take.

# What stands in such a folder is for the projects that are made from it.
_TEMPLATE = re.compile(r"(?i)templates?/|scaffolds?/|skeletons?/|boilerplates?/|\{\{")


@dataclass(frozen=True)
class Holder:
    name: str
    instructions: Sequence[Instruction]
    rules: Sequence[Rule] = ()  # Those in force there.


@dataclass(frozen=True)
class RuleSet:
    path: str
    repos: tuple[str, ...]
    rules: tuple[Instruction, ...]

    @property
    def content(self) -> bytes:
        parts = [f"---\nrepos: {json.dumps(self.repos)}\n---", *map(_as_rule, self.rules)]
        return ("\n\n".join(parts) + "\n").encode()


@dataclass
class Plan:
    sets: list[RuleSet] = field(default_factory=list)
    unfit: list[Instruction] = field(default_factory=list)  # A rule file would change them.
    postponed: int = 0  # Past the limits of one run.


def shared_sections(holders: Sequence[Holder], only: str = "") -> list[dict[str, Instruction]]:
    """Find the copies of each section that is not a rule yet, by repository. Most copies first.

    With `only`, just the sections that this repository has.
    """
    copies: dict[object, dict[str, Instruction]] = {}
    for holder in holders:
        for section in _own_sections(holder):
            key = section.wording, frozenset(section.paths)
            copies.setdefault(key, {})[holder.name] = section
    shared = (each for each in copies.values() if len(each) > 1 and (not only or only in each))
    return sorted(shared, key=len, reverse=True)


def plan_import(
    holders: Sequence[Holder],
    headings: Collection[str] = (),
    paths: Collection[str] = (),
    only: str = "",
) -> Plan:
    """`headings` are the keys that a new rule must not have, and `paths` the files of `.rules`."""
    plan, groups, size = Plan(), dict[tuple[str, ...], list[Instruction]](), 0
    in_use = {holder.name: {heading_key(r.title) for r in holder.rules} for holder in holders}
    for number, copies in enumerate(shared_sections(holders, only)):
        taken = set(headings).union(*(in_use[name] for name in copies))
        rule, parts = _titled(list(copies.values()), taken), list(_in_parts(copies))
        size += len(parts) * len(_as_rule(rule).encode())
        if number >= MAX_SECTIONS or size > MAX_BYTES:
            plan.postponed += 1
        elif not _survives(rule):
            plan.unfit.append(rule)
        else:
            for repos in parts:
                groups.setdefault(repos, []).append(rule)
            for name in copies:
                in_use[name].add(heading_key(rule.title))
    names = chain(["rules/shared.md"], (f"rules/shared-{n}.md" for n in count(2)))
    free = (name for name in names if name not in {path.lower() for path in paths})
    plan.sets = [RuleSet(next(free), repos, tuple(rules)) for repos, rules in groups.items()]
    return plan


def _own_sections(holder: Holder) -> list[Instruction]:
    """List what people wrote there and no rule says yet: each text once, with all its scopes."""
    found: dict[object, Instruction] = {}
    for section in holder.instructions:
        if section.body and not section.is_generated and not _TEMPLATE.search(section.path):
            first = found.get(section.wording, section)
            paths = dict.fromkeys(first.paths + section.paths if first.paths else ())
            update = {"paths": tuple(paths) if section.paths else ()}
            found[section.wording] = first.model_copy(update=update)
    said = [(text_key(rule.body), rule.paths) for rule in holder.rules]

    def is_a_rule(section: Instruction) -> bool:
        key = text_key(section.body)
        return any(key == text and covers(paths, section.paths) for text, paths in said)

    return [section for section in found.values() if not is_a_rule(section)]


def _titled(copies: list[Instruction], taken: Collection[str]) -> Instruction:
    """Give the rule a heading that overrides, locks and switches off nothing."""
    first = copies[0]
    if not first.heading:  # Its title may name one of the repositories, or only a file.
        titles = {copy.title for copy in copies} - {posixpath.basename(first.path)}
        title = first.title if titles == {first.title} else "Shared instructions"
        first = first.model_copy(update={"title": title, "heading": title})
    endings = chain(["", " (shared)"], (f" (shared, {n})" for n in count(2)))
    ending = next(each for each in endings if heading_key(first.title + each) not in taken)
    update = {"title": first.title + ending, "heading": first.heading + ending}
    return first.model_copy(update=update)


def _in_parts(names: Collection[str]) -> Iterator[tuple[str, ...]]:
    ordered = tuple(sorted(names, key=str.lower))
    step = NAMES_LENGTH // max(len(f'"{name}", ') for name in ordered)
    return (ordered[start : start + step] for start in range(0, len(ordered), step))


def _as_rule(rule: Instruction) -> str:
    lines = [f"## {rule.heading}", *field_lines(rule.paths)]
    if relocate(rule.body, Origin("elsewhere")) != rule.body:
        # Its relative links go on leading from the file that this line names.
        version = fingerprint(rule.wording)
        lines.append(f"sources: {rule.path}@{version[:8]}/{version[8:14]}")
    return "\n".join([*lines, "", rule.body])


def _survives(rule: Instruction) -> bool:
    """Whether a rule file gives back just this text and scope, and leaves the next rule alone."""
    document = parse(f"{_as_rule(rule)}\n\n## Next\n".encode(), "team")
    read = [(section.body, section.paths) for section in document.sections]
    has_hidden_text = any(warning.code in CRITICAL_CODES for warning in document.warnings)
    return read == [(rule.body, rule.paths), ("", ())] and not has_hidden_text
