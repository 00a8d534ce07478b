"""The files that a rule refers to, and which of them a list of files lacks. No I/O."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.base.fingerprints import fingerprint
from bot.rulebook.in_force import RuleInForce
from bot.rules.doubts import pattern_hint
from bot.rules.globs import matches_any

MAX_NAMES = 20  # Of one rule.
MAX_LENGTH = 20_000  # Characters of a rule that are searched.

_SAMPLE_OR_ADDRESS = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|\w{1,20}://\S+", re.M | re.S)
_PATH = re.compile(
    r"(?<![\w./~$@*}>\\-])(?:\./)?((?:[\w.-]{1,100}/){0,20}[\w.-]{0,100})(?![\w*{<])"
)
_FILE_NAME = re.compile(r"[\w.-]*\w\w\.[a-z][a-z0-9]{0,5}|Makefile|Dockerfile")


@dataclass(frozen=True, order=True)
class Reference:
    """Either a rule's `paths`, or a file or folder that its text names."""

    paths: tuple[str, ...] = ()
    name: str = ""  # It may lack the folders above it.

    @cached_property
    def key(self) -> str:
        return fingerprint(self.paths, self.name)


def references_of(each: RuleInForce) -> list[Reference]:
    if each.is_instruction:  # Nearly every repository has some, and each would need a clone.
        return []
    rule = each.rule
    # A decision records the past, and may well name what is gone.
    names = list(dict.fromkeys(names_in(rule.body))) if rule.kind == "rules" else []
    found = [Reference(name=name) for name in names[:MAX_NAMES]]
    return [Reference(paths=rule.paths), *found] if rule.paths else found


def names_in(text: str) -> Iterator[str]:
    """Find what is spelled like a path. Only a repository's history can tell that it was one."""
    if "`" not in text and "/" not in text:
        return
    for index, piece in enumerate(_SAMPLE_OR_ADDRESS.sub("", text[:MAX_LENGTH]).split("`")):
        for found in _PATH.finditer(piece):
            path = found[1].rstrip(".")
            is_file, has_folder = bool(_FILE_NAME.fullmatch(path.split("/")[-1])), "/" in found[0]
            # Outside backticks, "and/or" and "Node.js" are no paths.
            is_path = (is_file or has_folder) if index % 2 else (is_file and has_folder)
            if is_path and {"", ".", ".."}.isdisjoint(path.removesuffix("/").split("/")):
                yield path.removesuffix("/")


def is_named(name: str, path: str) -> bool:
    return f"/{name}/" in f"/{path}/"


def missing_from(
    asked: Iterable[Reference], files: list[str], opaque: Sequence[str]
) -> dict[Reference, str]:
    """Find the references that no file meets, each with a hint at what may be meant.

    `opaque` are links and submodules, behind which anything may be.
    """
    listing = "".join(f"/{path}/\n" for path in files).lower()
    missing = {}
    for reference in asked:
        paths, name = reference.paths, reference.name
        if any(f"{each}/".startswith(f"{path}/") for each in paths or [name] for path in opaque):
            continue
        if paths and not matches_any(paths, files):
            missing[reference] = next(filter(None, (pattern_hint(p, files) for p in paths)), "")
        elif name and f"/{name.lower()}/" not in listing:
            ending = f"/{posixpath.basename(name)}"
            namesakes = [path for path in files if f"/{path}".endswith(ending)]
            hint = f'it may have moved to "{namesakes[0]}"' if len(namesakes) == 1 else ""
            missing[reference] = hint
    return missing
