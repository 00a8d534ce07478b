"""Which rules a change to the generated files adds, changes and removes, and which it repeats."""

import re
from collections.abc import Sequence
from contextlib import suppress

from bot.rules.block import END, START
from bot.rules.formatting import essence
from bot.rules.instructions import Instruction, read_sections
from bot.rules.model import Invalid, Rule

_NEXT_PART = re.compile(r"^(?:# Team (?:rules|decisions)|More rules apply here)", re.MULTILINE)


def changed_rules(old_texts: Sequence[str], new_texts: Sequence[str]) -> list[tuple[str, str]]:
    old, new = _rules_in(old_texts), _rules_in(new_texts)
    changes = [(t, "Changed" if t in old else "Added") for t in new if old.get(t) != new[t]]
    return changes + [(title, "Removed") for title in old if title not in new]


def copies_of(rules: Sequence[Rule], instructions: Sequence[Instruction]) -> list[Instruction]:
    """Find the sections of people's files that a rule repeats, for the same files or for all."""
    scopes: dict[str, list[set[str]]] = {}
    for rule in rules:
        scopes.setdefault(" ".join(rule.body.split()), []).append(set(rule.paths))
    return [
        section
        for section in instructions
        if section.body and not section.is_generated
        if any(
            not paths or (section.paths and paths.issuperset(section.paths))
            for paths in scopes.get(" ".join(section.body.split()), ())
        )
    ]


def _rules_in(texts: Sequence[str]) -> dict[str, set[str]]:
    """Collect each heading's texts, so that a rule in several agents' files counts once."""
    rules: dict[str, set[str]] = {}
    for text in texts:
        with suppress(Invalid):
            for rule in read_sections("", text.replace(START, "").replace(END, "")):
                if rule.heading:
                    body = _NEXT_PART.split(rule.body)[0]
                    rules.setdefault(rule.title, set()).add(essence(body))
    return rules
