"""Reads a list of path patterns as people type it, and as formatters leave it."""

import re

from bot.rules.globs import glob_error
from bot.rules.model import Invalid, Problem
from bot.rules.text import quoted

MAX_ALTERNATIVES = 256

_USE_BACKTICKS = "write each pattern in backticks, which Prettier leaves alone"
_QUOTES = "`\"'\u201c\u201d\u201e\u2018\u2019"
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})*+\}"
_WORD = re.compile(rf"[,;]|[{_QUOTES}][^{_QUOTES}]+[{_QUOTES}]|(?:{_BRACED}|[^,;\s])+")
_ITEM = re.compile(rf"(?:{_BRACED}|[^,])+")
_ALTERNATIVES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_YAML_LIST = re.compile(r"\[(?![^\[\]]*\])(.*)\]|\[([^\[\]]*[*/,\"'][^\[\]]*)\]")
# A space after this ends the pattern. Any other space is part of a name, as in `My Docs/**`.
_FINISHED = re.compile(rf"(?:[/{_QUOTES}]|[*.][^/]*)$")
_NO_NAME = re.compile(r"# |<!--|\S+: |(?:[^\s/*.]+ ){3}")
_UNSUPPORTED = re.compile(r"^!|\?|\]\w")
_UNSUPPORTED_IF_STRICT = re.compile(r"""^["'`!]|["'`]$|^\[[^\]]*$|^\[.*\]$|[{}?\\;]|\*\S*\s""")
# Formatters take two stars for emphasis, and write that with underscores.
_CLOSING_STAR = re.compile(r"__[a-z]+__|(_(?=[./,\s]|$)|(?<!\w)__)")
_ANY_STAR = re.compile(r"__[a-z]+__|(_(?=[./,\s]|$)|(?<![\w*])_)")


def split_list(typed: str) -> tuple[list[str], str]:
    """Split a line into its patterns, and any text that follows them."""
    if listed := _YAML_LIST.fullmatch(typed):
        typed = listed[1] or listed[2]
    items: list[str] = []
    rest, is_next = "", True
    for found in _WORD.finditer(typed):
        word, is_finished = found[0], bool(items and _FINISHED.search(items[-1]))
        if word in (",", ";") or (is_finished and word in ("and", "or", ".")):
            is_next = True
        elif is_next or (is_finished and re.search("[*/]", word)):
            items.append(word)
            is_next = False
        elif is_finished or _NO_NAME.match(typed, found.start()):
            rest = "" if word.startswith(("#", "<!--")) else typed[found.start() :]
            break
        else:
            items[-1] += f" {word}"
    return [each.strip() for item in items for each in _ITEM.findall(item.strip(_QUOTES))], rest


def whole_list(typed: str, line: int | None) -> list[str]:
    """Split a line that must hold nothing but patterns. Raises `Invalid`."""
    items, rest = split_list(typed)
    if rest:
        raise Invalid("invalid-pattern", line, f"put a comma before {quoted(rest)}")
    return items


def unformatted(typed: str, line: int, advice: str = _USE_BACKTICKS) -> tuple[str, list[Problem]]:
    """Undo what a Markdown formatter does to patterns that are not in backticks."""
    if "`" in typed:
        return typed, []
    plain = re.sub(r"(?<![\w*])\\(?=\*)|(?<=\*)\\(?=\*)|\\(?=[_\[])", "", typed)
    meant = re.sub(r"(?<![^/\s])\*\*([a-z]+)\*\*", r"__\1__", plain)
    meant = re.sub(r"\b_\*(?=[a-z])|(?<=[a-z])\*_\b", lambda swapped: swapped[0][::-1], meant)
    if any(_CLOSING_STAR.findall(meant)):  # A star also matches `_`, so no file is lost.
        meant = _ANY_STAR.sub(lambda found: "*" if found[1] else found[0], meant)
    if meant == plain:
        return plain, []
    message = f"a formatter seems to have turned {quoted(meant)} into {quoted(typed)}; {advice}"
    return meant, [Problem(code="mangled-pattern", line=line, message=message)]


def meant_patterns(items: list[str], line: int) -> tuple[tuple[str, ...], list[Problem]]:
    """Turn each item into plain patterns, with any warning about them. Raises `Invalid`."""
    plain = (_tidied(each) for item in items for each in expanded(item.strip(_QUOTES), line))
    return _checked(tuple(dict.fromkeys(plain)), line, _UNSUPPORTED)


def strict_patterns(typed: str, line: int) -> tuple[tuple[str, ...], list[Problem]]:
    """Take the patterns between the commas as they stand. Raises `Invalid`."""
    items = tuple(item.strip() for item in typed.split(",")) if typed else ()
    patterns, warnings = _checked(items, line, _UNSUPPORTED_IF_STRICT)
    return patterns, warnings + unformatted(typed, line, "have it skip this file")[1]


def expanded(pattern: str, line: int | None, braces: re.Pattern[str] = _ALTERNATIVES) -> list[str]:
    """Spell out `{a,b}`. Raises `Invalid`."""
    done, waiting = [], [pattern]
    while waiting:
        each = waiting.pop()
        if found := braces.search(each):
            before, after = each[: found.start()], each[found.end() :]
            waiting += [before + option.strip() + after for option in found[1].split(",")[::-1]]
        else:
            done.append(each)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            message = f"{quoted(pattern)} stands for more than {MAX_ALTERNATIVES} patterns"
            raise Invalid("invalid-pattern", line, message)
    return done


def _tidied(pattern: str) -> str:
    pattern = re.sub(r"[\\/]+", "/", pattern)
    pattern = re.sub(r"/$", "/**", pattern).removeprefix("./").removeprefix("/")
    return re.sub(r"(?<![^/])\*\*(?=\.)", "**/*", pattern)


def _checked(
    patterns: tuple[str, ...], line: int, unsupported: re.Pattern[str]
) -> tuple[tuple[str, ...], list[Problem]]:
    if not patterns:
        raise Invalid("invalid-pattern", line, "paths: is empty; list its patterns, with commas")
    for pattern in patterns:
        if error := glob_error(pattern):
            raise Invalid("invalid-pattern", line, f"the pattern {quoted(pattern)} {error}")
    odd = next((pattern for pattern in patterns if unsupported.search(pattern[:500])), None)
    if odd is None:
        return patterns, []
    message = f"the pattern {quoted(odd)} is taken literally: only * and ** are wildcards"
    return patterns, [Problem(code="literal-pattern", line=line, message=message)]
