"""Tells what people changed in generated text, which carries a checksum of what the bot wrote."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from bot.base.fingerprints import fingerprint
from bot.rules.formatting import essence, says_the_same

_CHECKSUM = re.compile(r"^checksum: ([0-9a-f]{8})[ \t]*$", re.MULTILINE)
# What releases before the checksum wrote around the rules.
_OLD_FRAME = re.compile(
    r"\A---\n.*?\n---\n|^(?:<!-- fremforge:team-rules:|Rulekeeper generates this |digest: "
    r"|Before you begin a task, call |The repository is `|targets: |connect: true"
    r"|# Team rules for some paths|(?:- )?Before you change a file that matches ).*?(?:\n\n|\Z)",
    re.MULTILINE | re.DOTALL,
)


class Edits(NamedTuple):
    added: str = ""  # Whole lines, which can be kept elsewhere.
    undone: tuple[str, ...] = ()  # Other edits, as lines of a diff from the bot's text.
    is_certain: bool = True  # If not, `undone` has all lines that go, whoever wrote them.


def with_checksum(head: str, rest: str) -> str:
    """Join two parts of a generated text with a checksum that no formatter breaks."""
    return f"{head}\n\nchecksum: {_checksum(head, rest)}\n\n{rest}"


def _checksum(head: str, rest: str) -> str:
    return fingerprint(essence(f"{head}\n\n{rest}"))[:8]


def checksum_in(text: str) -> str | None:
    found = _CHECKSUM.search(text)
    return found[1] if found else None


def is_as_written(text: str) -> bool:
    found = _CHECKSUM.search(text)
    return bool(found and found[1] == _checksum(text[: found.start()], text[found.end() :]))


def without_old_frame(text: str) -> str:
    """Leave only the rules of a text that has no checksum, with any lines that people added."""
    return _OLD_FRAME.sub(_lines_after_the_first, text)


def _lines_after_the_first(found: re.Match[str]) -> str:
    lines = [] if found[0].startswith("---") else found[0].splitlines(keepends=True)[1:]
    return "".join(line for line in lines if not _OLD_FRAME.match(line))


def find_edits(written: str | None, current: str, new: str) -> Edits:
    """Compare the current text with what the bot wrote, if that is known.

    An edit that the new text has too is none: somebody has also made it in the rule file.
    """
    now, staying = current.split("\n"), {line.strip() for line in new.split("\n")} | {""}
    if written is None:
        going = [line for line in now if line.strip() not in staying and not checksum_in(line)]
        return Edits(undone=tuple(f"- {line}" for line in going), is_certain=False)
    if says_the_same(written, current):
        return Edits()
    was, added, undone = written.split("\n"), [], []
    was_rows, now_rows = ([n for n, line in enumerate(t) if line.strip()] for t in (was, now))
    matcher = SequenceMatcher(
        None, [was[n].rstrip() for n in was_rows], [now[n].rstrip() for n in now_rows]
    )
    for kind, start, stop, now_start, now_stop in matcher.get_opcodes():
        gone, come = [was[n] for n in was_rows[start:stop]], now_rows[now_start:now_stop]
        is_new = any(now[n].strip() not in staying for n in come)
        # Half of a comment switches the bot's lines off, and means nothing elsewhere.
        is_whole = sum(now[n].count("<!--") - now[n].count("-->") for n in come) == 0
        if kind == "insert" and is_new and is_whole:
            added.append("\n".join(now[come[0] : come[-1] + 1]))
        elif kind != "equal" and (is_new or any(line.strip() in staying for line in gone)):
            undone += [*(f"- {line}" for line in gone), *(f"+ {now[n]}" for n in come)]
        elif kind == "insert" and not says_the_same(current, new):
            undone += [f"+ {now[n]}" for n in come if now.count(now[n]) > new.count(now[n])]
    return Edits("\n\n".join(added), tuple(undone))
