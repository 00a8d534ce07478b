"""Runs the `forbid:` and `forbid-code:` lines of rules on the lines that a change adds.

Other people's text goes through parsers here, so a server calls this through `bounded`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import re2
from ast_grep_py import SgRoot

from bot.base.decoding import whole_characters
from bot.rules.code_patterns import fragment_trees, language_of, languages_for, readings, words_in
from bot.rules.globs import matches_any
from bot.rules.model import Check, Rule
from bot.rules.trigger_pattern import MAX_COMPILED_BYTES, MAX_PATTERN_LENGTH

_PATTERNS_A_SET = 32


class Match(NamedTuple):
    rule: Rule
    check: Check
    line: int  # An added line, counted from 1. For a match of several lines, the first added one.
    text: str  # That whole line. It may hold a credential.


def check_error(check: Check, paths: Sequence[str]) -> str | None:
    """Say why a rule for these paths cannot have this check, if it cannot."""
    if len(check.pattern) > MAX_PATTERN_LENGTH:
        return f"is longer than {MAX_PATTERN_LENGTH:,} characters"
    if check.kind == "forbid":
        try:
            re2.compile(check.pattern, _options(MAX_COMPILED_BYTES))
        except re2.error as error:
            cause = error.args[0].decode("ascii", "replace").partition(": ")[0]
            hint = "; it has no lookahead or lookbehind" if "perl" in cause else ""
            return f"is not a regular expression that RE2 can run ({cause}){hint}"
        return None
    languages = languages_for(paths)
    if not languages:
        return "cannot run, as the rule's paths name no supported language; use forbid: instead"
    if not any(readings(check.pattern, language) for language in languages):
        named = " or ".join(languages) if len(languages) < 5 else "any supported language"
        return f"is not one whole expression, statement or declaration in {named}"
    return None


def needs_whole_file(rules: Iterable[Rule], path: str) -> bool:
    """May a `forbid-code:` run here? On a part of a file, it can miss or misread code."""
    kinds = (check.kind for rule in rules for check in rule.checks)
    return language_of(path) is not None and "forbid-code" in kinds


def _options(max_bytes: int) -> re2.Options:
    options = re2.Options()
    options.log_errors, options.max_mem = False, max_bytes
    return options


class Checker:
    """Compiles the checks of some rules once, for any number of files."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = [rule for rule in rules if rule.checks]
        checks = (check for rule in self.rules for check in rule.checks)
        regexes = list(dict.fromkeys(check for check in checks if check.kind == "forbid"))
        self._sets = []
        for start in range(0, len(regexes), _PATTERNS_A_SET):
            members = regexes[start : start + _PATTERNS_A_SET]
            # Beyond its patterns, a set needs room for the automaton that it builds as it runs.
            together = re2.Set.SearchSet(_options(4 * _PATTERNS_A_SET * MAX_COMPILED_BYTES))
            for check in members:
                together.Add(check.pattern)
            together.Compile()
            self._sets.append((together, members))

    def rules_for(self, path: str) -> list[Rule]:
        return [rule for rule in self.rules if not rule.paths or matches_any(rule.paths, [path])]

    def run(self, path: str, new: str | Mapping[int, str], added: Collection[int]) -> list[Match]:
        """Find the matches, at most one for a rule and a line, in the order of the lines.

        `new` is the file's new text, or else the lines that a diff shows of it, by number.
        """
        owners = defaultdict(list)
        for rule in self.rules_for(path):
            for check in rule.checks:
                owners[check].append(rule)
        if not owners:
            return []
        numbered = enumerate(new.split("\n"), 1) if isinstance(new, str) else sorted(new.items())
        lines = {n: whole_characters(text).rstrip("\r\n") for n, text in numbered}
        wanted = lines.keys() & added
        code_checks = [check for check in owners if check.kind == "forbid-code"]
        found = [
            *self._regex_matches({n: lines[n] for n in wanted}),
            *_code_matches(code_checks, path, lines, wanted, is_whole=isinstance(new, str)),
        ]
        matches: dict[tuple[int, int], Match] = {}
        for line, check in sorted(found, key=lambda each: each[0]):
            for rule in owners.get(check, ()):
                matches.setdefault((line, id(rule)), Match(rule, check, line, lines[line]))
        return list(matches.values())

    def _regex_matches(self, lines: Mapping[int, str]) -> Iterator[tuple[int, Check]]:
        for together, members in self._sets:
            for number, text in lines.items():
                yield from ((number, members[n]) for n in sorted(together.Match(text) or ()))


def _code_matches(
    checks: Sequence[Check], path: str, lines: Mapping[int, str], added: set[int], is_whole: bool
) -> Iterator[tuple[int, Check]]:
    language = language_of(path)
    if not (language and checks and added):
        return
    words = {check: words_in(check.pattern) for check in checks}
    for _, run in groupby(enumerate(lines), lambda each: each[1] - each[0]):
        numbers = [number for _, number in run]
        source = "\n".join(lines[number] for number in numbers)
        # Searching the tree is the slow part, and most patterns name a word that is not there.
        lower = source.lower()
        named = (check for check in checks if all(word in lower for word in words[check]))
        likely = [(check, each) for check in named for each in readings(check.pattern, language)]
        if not likely:
            continue
        trees = (
            [(SgRoot(source, language).root(), 0)] if is_whole else fragment_trees(source, language)
        )
        for root, lines_above in trees:
            placed = [0] * lines_above + numbers
            for check, reading in likely:
                for node in root.find_all(pattern=reading):
                    start, end = node.range().start, node.range().end
                    spanned = placed[start.line : end.line + (end.column > 0)]
                    if first := next((number for number in spanned if number in added), None):
                        yield first, check
