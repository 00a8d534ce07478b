"""Prepares an ast-grep pattern for a language, and tells a file's language."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product
from posixpath import splitext
from textwrap import dedent

from ast_grep_py import Pattern, SgNode, SgRoot

# ast-grep panics on a language that it does not know, so only these are ever passed to it.
_CODE = {
    "python": ".py .pyi",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "csharp": ".cs",
    "ruby": ".rb",
    "php": ".php",
    "kotlin": ".kt .kts",
    "swift": ".swift",
    "scala": ".scala",
    "dart": ".dart",
    "elixir": ".ex .exs",
    "lua": ".lua",
    "bash": ".sh .bash",
    "css": ".css",
}
# Nearly any text is valid in these, so they count only for a rule whose paths name them.
_DATA = {"html": ".html .htm", "json": ".json", "yaml": ".yml .yaml"}
_LANGUAGES = {suffix: name for name, each in (_CODE | _DATA).items() for suffix in each.split()}

# What must stand around a piece of code for it to be read as it is in a whole file.
# Alone, `gets(a)` is a declaration in C, and `fmt.Println(a)` is a conversion in Go.
_IN_A_CLASS = [("class C { void f() { ", "\n;}}"), ("class C { ", "\n}")]
_FRAMES = {
    "python": [("try: x\n", ""), ("", "\ndef f(): x")],
    "go": [("func f() { ", "\n}"), ("var v ", "")],
    "c": [("void f() { ", "\n;}")],
    "cpp": [("void f() { ", "\n;}")],
    "java": [*_IN_A_CLASS, ("class C { void f() { try {} ", "\n}}")],
    "csharp": [*_IN_A_CLASS, ("try {} ", "")],
    **{name: [("try {} ", "")] for name in ("javascript", "typescript", "tsx")},
    "dart": [("void f() { ", "\n;}")],
    "rust": [("fn f() { ", "\n}")],
    "php": [("", "\n;")],
    "css": [("a { ", "\n}")],
    "json": [("{ ", "\n}")],
}
_VARIABLE = re.compile(r"\$\$\$[A-Z_0-9]*|\$\$?[A-Z_][A-Z_0-9]*(?![a-z])")


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(splitext(path)[1].lower())


def languages_for(paths: Iterable[str]) -> list[str]:
    """List the languages of the files that these path patterns can match."""
    names: list[str | None] = []
    for pattern in list(paths) or ["**"]:
        suffix = splitext(pattern.replace("*.", "x."))[1]
        names += _CODE if not suffix or "*" in suffix else [_LANGUAGES.get(suffix.lower())]
    return [name for name in dict.fromkeys(names) if name]


def _frames(language: str) -> list[tuple[str, str]]:
    """List what may stand before and after a piece of code."""
    return [*_FRAMES.get(language, ()), ("", "")]


def fragment_trees(source: str, language: str) -> list[tuple[SgNode, int]]:
    """Parse a part of a file in a frame that fits, or else in each, with the lines put above it."""
    trees = []
    for before, after in _frames(language):
        root = SgRoot(before + dedent(source) + after, language).root()
        trees.append((root, before.count("\n")))
        if not root.find(kind="ERROR"):
            return trees[-1:]
    return trees


def words_in(pattern: str) -> list[str]:
    """List the words that every match holds, in lower case."""
    return re.findall(r"\w+", _VARIABLE.sub(" ", pattern).lower())


@lru_cache(maxsize=8192)
def readings(pattern: str, language: str) -> tuple[Pattern | str, ...]:
    """List the ways in which ast-grep can take the pattern as a piece of this language."""
    found: dict[str, Pattern | str] = {}
    for (before, after), sample in product(_frames(language), _samples(pattern)):
        root = SgRoot(before + sample + after, language).root()
        nodes = list(_walk(root))[1:]
        place = len(before), len(before) + len(sample)
        node = next((n for n in reversed(nodes) if _span(n) == place and n.is_named()), None)
        if node is None or node.kind() in found or any(map(_is_broken, _walk(node))):
            continue
        # ast-grep takes the first node of the kind, which must not be a part of the frame.
        if _span(next(n for n in nodes if n.kind() == node.kind()))[0] == len(before):
            context = before + pattern + after
            framed = Pattern(context=context, selector=node.kind(), strictness="smart")
            reading = framed if before or after else pattern
            with suppress(RuntimeError):
                root.find(pattern=reading)
                found[node.kind()] = reading
    return tuple(found.values())


def _samples(pattern: str) -> list[str]:
    """Fill the variables in, to the same length: with names, and else with strings or nothing."""
    named = _VARIABLE.sub(lambda found: "x" * len(found[0]), pattern)
    other = re.sub(r'(from |": )\$[A-Z_]([A-Z_]*)', r'\1"\2"', pattern)
    other = _VARIABLE.sub(lambda found: (" " if "$$$" in found[0] else "x") * len(found[0]), other)
    return list(dict.fromkeys([named, other]))


def _walk(root: SgNode) -> Iterator[SgNode]:
    ahead = [root]
    while ahead:
        yield (node := ahead.pop())
        ahead += reversed(node.children())


def _span(node: SgNode) -> tuple[int, int]:
    return node.range().start.index, node.range().end.index


def _is_broken(node: SgNode) -> bool:
    """A variable may stand where no name can. An empty node is one that the parser missed."""
    if node.kind() == "ERROR":
        return bool(node.text().strip("x ,"))
    return not node.text() and node.kind() not in (";", "block")
