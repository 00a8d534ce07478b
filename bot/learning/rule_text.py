"""Makes a title from a rule's text, and finds the paths that evidence supports."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from posixpath import normpath, splitext

from bot.rules.globs import glob_error, matches_any
from bot.rules.inert import MAX_TITLE, as_text, shortened

MAX_REQUEST = 2000  # A person's own words, up to what a numbered rule can hold.

_CODE_OR_BREAK = re.compile(r"`[^`]*`|(?P<stop>(?<!\.[a-z])[.!?;:] | [-\u2013\u2014]+ | \()")

MAX_GLOBS = 3  # For one folder.
MAX_SCOPE = 5  # Globs in all.
COVERED = 0.6  # Of the commented files, since some are strays or have moved.
_UNWRITABLE = re.compile(r"[,*\x00-\x1f\x7f-\x9f\u2028\u2029]+|^\s+|\s+$")
_UNSAFE = re.compile(r"[^\w*./@+()\[\]-]")


def as_title(text: str) -> str:
    """Make a heading of what stands before the first full stop, colon, dash or bracket."""
    text = as_text(text)
    heads = (text[: found.start()] for found in _CODE_OR_BREAK.finditer(text) if found["stop"])
    title = next((head for head in heads if " " in head), text).rstrip(" .!:;,#") or text
    if title.partition(" ")[0].isalpha():  # A name from the code keeps its case.
        title = title[0].upper() + title[1:]
    return shortened(title, MAX_TITLE)


def scope_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return narrow globs that cover every path, or none if the paths are all over the place."""
    files = {tuple(normpath(path.lstrip("/")).split("/")) for path in set(paths)}
    if any(file[0] in (".", "..") for file in files):
        return ()
    if len(files) == 1:
        return (_glob(files.pop()),)
    # A file at the top stands for itself, and each top folder gets globs of its own.
    parts = [list(part) for _, part in groupby(sorted(files), lambda file: file[0])]
    globs = [glob for part in parts for glob in _globs_in_folder(part)]
    return tuple(globs) if len(globs) <= MAX_SCOPE else kinds_of(file[-1] for file in files)


def _globs_in_folder(files: Sequence[tuple[str, ...]]) -> list[str]:
    if len(files[0]) == 1:
        return [_glob(files[0])]
    levels = zip(*(file[:-1] for file in files), strict=False)
    folder = _glob(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    suffixes = sorted({splitext(file[-1])[1] for file in files})
    if all(suffixes) and len(suffixes) <= MAX_GLOBS:
        return [f"{folder}/**/*{_glob([end])}" for end in suffixes]
    return [f"{folder}/**"]


def borne_out(
    offered: Sequence[str], commented: Sequence[str], files: Sequence[str]
) -> tuple[str, ...]:
    """Return a model's globs if they fit the commented files, or else the narrowest that do.

    `files` are the repository's, if known. A glob must match one of them.
    """
    homes = {path.partition("/")[0] if "/" in path else "" for path in commented}
    # A whole language is too much for what came up in one top folder.
    home = f"{_glob(homes)}/" if len(homes) == 1 and all(homes) else ""
    globs = [home + glob if glob.startswith("**") else glob for glob in offered[:MAX_SCOPE]]
    globs = [g for g in globs if not (glob_error(g) or _UNSAFE.search(g) or g in ("**", "**/*"))]

    def in_tree(globs: Iterable[str]) -> tuple[str, ...]:
        return tuple(g for g in dict.fromkeys(globs) if not files or matches_any([g], files))

    fitting, narrowest = in_tree(globs), scope_of(commented)
    if sum(matches_any(fitting, [path]) for path in commented) > COVERED * len(commented):
        return fitting
    return in_tree(narrowest) or in_tree(kinds_of(commented)) or narrowest


def kinds_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return a glob for the paths' one file type in any folder, or none if they have several."""
    suffixes = {splitext(path)[1] for path in paths}
    return (f"**/*{_glob(suffixes)}",) if len(suffixes) == 1 and all(suffixes) else ()


def _glob(names: Iterable[str]) -> str:
    # Globs have no escapes, so `*` stands in for what one cannot hold.
    return "/".join(re.sub(r"\*+", "*", _UNWRITABLE.sub("*", name)) for name in names)
