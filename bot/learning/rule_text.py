"""Makes a title from a rule's text, and finds the paths that evidence supports."""

import re
from collections.abc import Iterable
from itertools import takewhile
from posixpath import normpath, splitext

from bot.rules.inert import MAX_TITLE, as_text, shortened

MAX_REQUEST = 2000  # A person's own words, up to what a numbered rule can hold.

_CODE_OR_BREAK = re.compile(r"`[^`]*`|(?P<stop>(?<!\.[a-z])[.!?;:] | [-\u2013\u2014]+ | \()")

MAX_GLOBS = 3
# File types that are written in one language.
_KINDRED = (
    {".c", ".cc", ".cpp", ".h", ".hpp"},
    {".js", ".jsx"},
    {".ts", ".tsx"},
    {".yaml", ".yml"},
)
_UNWRITABLE = re.compile(r"[,*\x00-\x1f\x7f-\x9f\u2028\u2029]+|^\s+|\s+$")


def as_title(text: str) -> str:
    """Make a heading of what stands before the first full stop, colon, dash or bracket."""
    text = as_text(text)
    heads = (text[: found.start()] for found in _CODE_OR_BREAK.finditer(text) if found["stop"])
    title = next((head for head in heads if " " in head), text).rstrip(" .!:;,#") or text
    if title.partition(" ")[0].isalpha():  # A name from the code keeps its case.
        title = title[0].upper() + title[1:]
    return shortened(title, MAX_TITLE)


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
