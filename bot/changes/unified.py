"""Reads a unified diff into files, hunks and the numbers of new lines. No I/O."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from bot.base.errors import WrongUse

_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*)"')
_PREFIX = re.compile(r"\A[abciow]/")  # The other letters come from `diff.mnemonicPrefix`.
# What `diff -r` prints in place of a file's lines.
_LEFT_OUT = re.compile(r"(?m)^(?:Only in .{1,200}: .{1,200}|Binary files .{1,400} differ)")


class DiffLine(NamedTuple):
    sign: str  # "+", "-" or " ".
    number: int  # In the new file. A removed line has that of the next line there.
    text: str  # Without its line end.


class Hunk(NamedTuple):
    heading: str  # Such as the function that the lines are in.
    lines: tuple[DiffLine, ...]


@dataclass
class FileDiff:
    path: str
    old_path: str | None = None  # Only if it was renamed or copied. Then only edits are hunks.
    is_deleted: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    unread: bool = False  # Its lines are missing, since it is binary or too large.

    @property
    def added(self) -> list[DiffLine]:
        return [line for hunk in self.hunks for line in hunk.lines if line.sign == "+"]

    @property
    def is_binary(self) -> bool:
        """Whether it is no use to a reader. Its lines can be searched all the same."""
        return self.unread or any("\0" in line.text for line in self.added)

    @property
    def is_utf8(self) -> bool:
        return not (self.is_binary or any("\ufffd" in line.text for line in self.added))


def parse_diff(text: str) -> list[FileDiff]:
    """Read what `git diff`, `git format-patch` or `diff -u` prints. Raises `WrongUse`."""
    if "diff --git " not in text and (left_out := _LEFT_OUT.search(text)):
        raise WrongUse(f"The diff leaves a file out: {left_out[0]!r}. Make it with `diff -ruNa`.")
    # Only a line feed ends a line for git.
    lines = (line.removesuffix("\r") for line in text.removesuffix("\n").split("\n"))
    files: list[FileDiff] = []
    in_header, is_past_hunk, previous = False, False, ""
    compares_folders = "\ndiff " in text or text.startswith("diff ")
    for line in lines:
        if line.startswith("diff --git "):
            files.append(FileDiff(_name_in_header(line.removeprefix("diff --git "))))
            in_header = True
        elif line.startswith("+++ ") and previous.startswith("--- "):
            old, new = _name(previous[4:]), _name(line[4:])
            if not in_header:
                named = old if new == "/dev/null" else new
                files.append(FileDiff(_PREFIX.sub("", named) if old != new else new))
            if compares_folders and not files[-1].old_path and "/dev/null" not in (old, new):
                files[-1].path = _below_both(old, new) or files[-1].path
            files[-1].is_deleted, in_header = new == "/dev/null", False
        elif line.startswith("@@"):
            if not (files and (header := _HUNK.fullmatch(line))):
                raise WrongUse(f"This is not the start of a hunk of a unified diff: {line[:80]!r}")
            files[-1].hunks.append(Hunk(header[4], tuple(_hunk(header, lines, files[-1].path))))
        elif in_header:
            _note(files[-1], line)
        elif line.startswith("+") and is_past_hunk:
            raise WrongUse(f"A hunk of {files[-1].path!r} has more lines than its first line says.")
        is_past_hunk = line.startswith("@@") or (
            is_past_hunk and line[:1] in " -\\" and line != "-- "
        )
        previous = line
    if text.strip() and not files:
        raise WrongUse("This is not a unified diff. Make one with `git diff`.")
    return files


def _note(file: FileDiff, line: str) -> None:
    match line.split(" ", 2):
        case ["rename" | "copy", "from", name]:
            file.old_path = _name(name)
        case ["rename" | "copy", "to", name]:
            file.path = _name(name)
        case ["deleted", "file", _]:
            file.is_deleted = True
        case ["Binary", "files", _] | ["GIT", "binary", "patch"]:
            file.unread = True


def _hunk(header: re.Match[str], lines: Iterator[str], path: str) -> Iterator[DiffLine]:
    """Take as many lines as the header counts, so that no content can pass for a header."""
    old, number, new = (int(digits or 1) for digits in header.groups()[:3])
    while old or new:
        line = next(lines, "?") or " "  # Editors strip the blank of an empty line.
        if (sign := line[0]) == "\\":
            continue
        old, new = old - (sign != "+"), new - (sign != "-")
        if sign not in "+- " or old < 0 or new < 0:
            raise WrongUse(f"A hunk of {path!r} has other lines than its first line says.")
        yield DiffLine(sign, number, line[1:])
        number += sign != "-"


def _name_in_header(names: str) -> str:
    """Take the name that stands there twice. Where the two differ, `rename to` follows."""
    old, new = _name(names[: len(names) // 2]), _name(names[len(names) // 2 + 1 :])
    return new if old == new else _PREFIX.sub("", new)


def _below_both(old: str, new: str) -> str:
    """Take off the two folders that were compared: `old/src/a` and `new/src/a` give `src/a`."""
    ends = zip(reversed(old.split("/")), reversed(new.split("/")), strict=False)
    shared = [name for name, _ in takewhile(lambda pair: pair[0] == pair[1], ends)]
    return "/".join(reversed(shared))


def _name(text: str) -> str:
    if quoted := _QUOTED.match(text):
        return codecs.escape_decode(quoted[1].encode())[0].decode(errors="replace")
    return text.partition("\t")[0]
