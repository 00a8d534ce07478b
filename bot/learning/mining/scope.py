"""The narrowest globs that the evidence supports."""

import re
from collections.abc import Iterable
from itertools import takewhile
from posixpath import normpath, splitext

MAX_GLOBS = 3
_UNWRITABLE = re.compile(r"[,*\x00-\x1f\x7f-\x9f\u2028\u2029]+|^\s+|\s+$")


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


def _glob(names: Iterable[str]) -> str:
    # Globs have no escapes, so `*` stands in for what one cannot hold.
    return "/".join(re.sub(r"\*+", "*", _UNWRITABLE.sub("*", name)) for name in names)
