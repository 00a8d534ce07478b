"""The part of a remark that a model is shown."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from bot.base.redaction import redact
from bot.evidence.model import Evidence
from bot.learning.llm.markup import FOLDED, MAX_BODY, proposed_edit, take_apart
from bot.proposals.model import Cited

VERSION = 1
MAX_FILE, MAX_LINE, MAX_PROSE, MAX_CODE = 50, 100, 450, 260  # Characters.
AROUND_CHANGE = 24
MAX_EDIT_TOKENS = 300

FORMAT = """\
[number, file, the commented line, the comment]. In a comment, "EDIT: a [-old-]{+new+} b" is a \
change that the reviewer suggested: it asks for that kind of change, even without words."""

_PIECE = re.compile(r"\w+|\W")


class Excerpt(NamedTuple):
    file: str
    line: str
    text: str  # Empty if the remark says nothing.


def excerpt_of(remark: Evidence | Cited) -> Excerpt:
    parts = take_apart(FOLDED.sub("", redact(remark.text[: 2 * MAX_BODY])))
    hunk = redact(remark.diff_hunk[-2 * MAX_BODY :])
    said = [cut(parts.prose, MAX_PROSE), *(f"(See: {cut(a, 60)})" for a in parts.anchors[:1])]
    line = hunk.rstrip("\n").rpartition("\n")[2]
    line = "" if line.startswith(("@@", "\\")) else line[1:]
    if parts.blocks:
        if edit := proposed_edit(parts, hunk):
            said.append(f"EDIT: {cut(_marked(*edit), MAX_CODE)}")
            line = ""
        else:
            said.append(f"CODE: {cut(parts.blocks[0][1], MAX_CODE)}")
    file = "/".join(remark.path.split("/")[-2:])[-MAX_FILE:]
    return Excerpt(cut(file, MAX_FILE), cut(line, MAX_LINE), " ".join(filter(None, said)))


def _marked(old: str, new: str) -> str:
    """Mark what an edit removes and adds, with a little of what it keeps."""
    before, after = (_PIECE.findall(" ".join(t.split()))[:MAX_EDIT_TOKENS] for t in (old, new))
    if before == after:
        return f"(only white space changes) {new}"
    matcher = SequenceMatcher(str.isspace, before, after, autojunk=False)
    if matcher.ratio() < 0.6:  # Marks within a rewrite would be harder to read than both texts.
        return f"[-{cut(old, MAX_CODE // 2)}-]" + (f"{{+{new.strip()}+}}" if after else "")
    marked = ""
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        gone, added = "".join(before[start:end]), "".join(after[new_start:new_end])
        if change != "equal":
            marked += (gone and f"[-{gone}-]") + (added and f"{{+{added}+}}")
        elif len(gone) > 2 * AROUND_CHANGE + 8:
            marked += f"{gone[:AROUND_CHANGE]}…{gone[-AROUND_CHANGE:]}"
        else:
            marked += gone
    return marked


def cut(text: str, limit: int) -> str:
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
