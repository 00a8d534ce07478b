"""Path patterns: `*` within a name, `**` for any number of folders, all else literal."""

from collections.abc import Iterable, Sequence

MAX_COMPARED = 2000  # Characters in a list of patterns that is compared with another.


def glob_error(pattern: str) -> str | None:
    """Why the pattern is not valid, worded to follow the pattern in a sentence."""
    segments = pattern.split("/")
    if not pattern.strip():
        return "is empty"
    if pattern.startswith(("/", "./")):
        return "starts with / or ./; patterns begin at the repository root without either"
    if pattern.endswith("/"):
        return "ends with /; end it with /** for everything in that folder"
    if "" in segments:
        return "holds //"
    if any("**" in segment and segment != "**" for segment in segments):
        return "has ** inside a name; it must be a whole segment, as in src/**/*.py"
    return None


def _name_matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(name) - len(last)
    if position > end or not name.startswith(first) or not name.endswith(last):
        return False
    # The leftmost place for each piece leaves the most room for the rest: no need to go back.
    for piece in middle:
        found = name.find(piece, position, end)
        if found < 0:
            return False
        position = found + len(piece)
    return True


def matches(pattern: str, path: str) -> bool:
    """One pass over the pattern, keeping every depth of the path that it can have reached."""
    names = path.split("/")
    depths = [0]
    for segment in pattern.split("/"):
        if segment == "**":
            depths = list(range(depths[0], len(names) + 1))
        else:
            depths = [d + 1 for d in depths if d < len(names) and _name_matches(segment, names[d])]
            if not depths:
                return False
    return depths[-1] == len(names)


def matches_any(patterns: Iterable[str], paths: Iterable[str]) -> bool:
    wanted = tuple(patterns)
    return any(matches(pattern, path) for path in paths for pattern in wanted)


def may_overlap(paths: Sequence[str], others: Sequence[str]) -> bool:
    """Could one file match both lists? An empty list stands for every file."""
    if not (paths and others) or _too_long(paths) or _too_long(others):
        return True
    return any(_patterns_meet(one, other) for one in paths for other in others)


def covers(paths: Sequence[str], others: Sequence[str]) -> bool:
    """Do the first patterns surely match every file that the others match?"""
    rest = list(set(others or ["**"]) - set(paths))
    if not (paths and rest):
        return True
    if _too_long(paths) or _too_long(rest):
        return False
    return all(any(_includes(one, other) for one in paths) for other in rest)


def _too_long(patterns: Sequence[str]) -> bool:
    return sum(map(len, patterns)) > MAX_COMPARED


def _includes(pattern: str, other: str) -> bool:
    # No pattern spells NUL, so only a wildcard can match it.
    ending_in_a_file = f"{other}/*" if other.endswith("**") else other
    examples = (ending_in_a_file.replace("**/", "*/" * depth) for depth in (0, 1, 9))
    return all(matches(pattern, example.replace("*", "\0")) for example in examples)


def _patterns_meet(one: str, other: str) -> bool:
    """Where both have a wildcard, it may take in the other's middle, so only the ends count."""
    if "*" not in one or "*" not in other:
        return matches(one, other) or matches(other, one)
    starts = sorted((each.partition("*")[0] for each in (one, other)), key=len)
    ends = sorted((each.rpartition("*")[2].lstrip("/") for each in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
