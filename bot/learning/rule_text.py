"""Makes a title from a rule's text, and finds the paths that evidence supports."""

import re
from collections.abc import Iterable
from itertools import takewhile
from posixpath import normpath, splitext

from bot.rules.inert import MAX_TITLE, as_text, shortened

MAX_REQUEST = 2000  # A person's own words, up to what a numbered rule can hold.

_ASIDE = re.compile(
    r"[.!?;:] (?<!e\.g\. )(?<!i\.e\. )| [-\u2013\u2014]+ | \("
    r"|,? (?:because|since|so that|so|as it|otherwise) |, (?:it|it's|they|see|as|per|we|the|this) "
)
_JOINT = re.compile(r",? (?:when|if|unless|instead of|rather than|and|but) |, ")

MAX_GLOBS = 3
# File types that are written in one language.
_KINDRED = (
    {".c", ".cc", ".cpp", ".h", ".hpp"},
    {".js", ".jsx"},
    {".ts", ".tsx"},
    {".yaml", ".yml"},
)
_UNWRITABLE = re.compile(r"[,*\x00-\x1f\x7f-\x9f\u2028\u2029]+|^\s+|\s+$")


def main_clause(text: str) -> str:
    """What stands before the first reason, aside or further sentence."""
    return next((head for head in _heads(text, _ASIDE) if " " in head), text).rstrip(" .!:;,#")


def as_title(text: str, lead: str = "") -> str:
    """The main clause of the text, cut at a joint if it is too long."""
    text = as_text(text)
    title = main_clause(text)
    if len(lead + title) <= MAX_TITLE:
        title = lead + title
    if len(title) > MAX_TITLE:
        fitting = [head for head in _heads(title, _JOINT) if 30 <= len(head) <= MAX_TITLE]
        title = fitting[-1] if fitting else title
    return shortened(title or text, MAX_TITLE)


def _heads(text: str, joint: re.Pattern[str]) -> list[str]:
    heads = (text[: found.start()] for found in joint.finditer(text))
    return [head for head in heads if head.count("`") % 2 == 0]


def scope_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return globs that cover every path, or none when that takes the whole repository."""
    files = {tuple(normpath(path.lstrip("/")).split("/")) for path in set(paths)}
    if not files or any(file[0] in (".", "..") for file in files):
        return ()
    if len(files) == 1:
        return (_glob(files.pop()),)
    levels = zip(*(file[:-1] for file in files), strict=False)
    folder = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    suffixes = sorted({splitext(file[-1])[1] for file in files})
    if all(suffixes) and len(suffixes) <= (MAX_GLOBS if folder else 1):
        return tuple(f"{_glob(folder)}/**/*{_glob([end])}".lstrip("/") for end in suffixes)
    return (f"{_glob(folder)}/**",) if folder else ()


def kinds_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return a glob for the paths' one file type in any folder, or none if they have several."""
    suffixes = file_types(paths)
    return (f"**/*{_glob(suffixes)}",) if len(suffixes) == 1 and all(suffixes) else ()


def types_like(paths: Iterable[str], present: set[str]) -> tuple[str, ...]:
    """Return globs for the paths' languages in any folder, or none if those are too many."""
    own = file_types(paths)
    if not all(own) or len(own) > MAX_GLOBS:
        return ()
    suffixes = own.union(*(kindred & present for kindred in _KINDRED if kindred & own))
    return tuple(f"**/*{_glob([suffix])}" for suffix in sorted(suffixes))


def file_types(paths: Iterable[str]) -> set[str]:
    return {splitext(path)[1] for path in paths}


def _glob(names: Iterable[str]) -> str:
    # Globs have no escapes, so `*` stands in for what one cannot hold.
    return "/".join(re.sub(r"\*+", "*", _UNWRITABLE.sub("*", name)) for name in names)
