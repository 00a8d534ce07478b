"""Path patterns: `*` within a name, `**` for any number of folders, all else literal."""

from collections.abc import Iterable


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
