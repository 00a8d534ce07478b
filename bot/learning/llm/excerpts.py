"""The part of a remark that a model is shown: its prose, and the edit that it proposes."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from bot.base.redaction import REDACTED, redact
from bot.evidence.model import Evidence

VERSION = 1
MAX_BODY = 4000  # The request comes early; a pasted log does not change it.
MAX_FILE, MAX_LINE, MAX_PROSE, MAX_CODE = 50, 100, 450, 260  # Characters.
AROUND_CHANGE = 24
MAX_EDIT_TOKENS = 300
MAX_REPLACED = 12  # Lines.

FORMAT = """\
[number, file, the commented line, the comment]. In a comment, "EDIT: a [-old-]{+new+} b" is a \
change that the reviewer suggested: it asks for that kind of change, even without words."""

# Logs, and tools' footers. A tag in a code span is what the remark is about.
_FOLDED = re.compile(r"(?<!`)<details\b.*?(?:</details>|\Z)", re.S | re.I)
_FENCE = re.compile(
    r"(`{3,9}+|~{3,9}+)[ \t]*+([\w+]*+)[^\n`]*+\n((?:[^`~]++|.)*?)(?:\1`{0,6}[ \t]*$|\Z)",
    re.S | re.M,
)
_QUOTE = re.compile(r"^[ \t]*>.*", re.M)
_HTML = re.compile(r"<!--.*?(?:-->|\Z)|</?(?:img|details|summary|br|sub|p|a)\b[^<>]*>", re.S)
_LINK = re.compile(r"(!?)\[([^\[\]\n]*)\]\([^()\s]*\)")
_URL = re.compile(r"<?https?://[^\s)>]+>?")
# A link to a guideline names it: #avoid-global-state.
_ANCHOR = re.compile(r"https?://[^\s#)]+#([A-Za-z]+(?:[-_][A-Za-z]+)+)(?![\w-])")
_MENTION = re.compile(r"(?<![\w`@])@[\w-]+(?:[./][\w-]+)*[:,]?")
_COMMIT = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,64}\b")
# Some teams start every comment with a label, as in "suggestion (non-blocking): ...".
_LABEL = re.compile(
    r"\A\W{0,3}(?:(?:suggestion|issue|question|thought|todo|chore|polish|(?:non-)?blocking)"
    r"(?: ?\([\w ,-]+\))?\**:\**|praise\b.*)",
    re.I,
)
_FOR_EXAMPLE = re.compile(r"\b[Ff]or (?:example|instance)\b")
_EMOJI = re.compile(r"(?<!\S):[\w+-]+:(?!\S)")
_HASH_HINT = re.compile(r"\d[0-9a-f]{3}")
_TOKEN = re.compile(r"\w+|::|->|=>|\+\+|[=!]==?|//+|[^\w\s]")
_PIECE = re.compile(r"\w+|\W")


class Excerpt(NamedTuple):
    file: str
    line: str
    text: str  # Empty if the remark says nothing.


def excerpt_of(remark: Evidence) -> Excerpt:
    body = _FOLDED.sub("", redact(remark.text[: 2 * MAX_BODY]))[:MAX_BODY]
    body = unicodedata.normalize("NFC", body.replace("\r", "").replace("\u2019", "'"))
    pieces = _FENCE.split(_QUOTE.sub("", body))  # Prose, fence, language, code, prose and so on.
    said, blocks = _prose("\n".join(pieces[::4])), pieces[3::4]
    hunk = redact(remark.diff_hunk[-2 * MAX_BODY :])
    line = hunk.rstrip("\n").rpartition("\n")[2]
    line = "" if line.startswith(("@@", "\\")) else line[1:]
    if edit := _proposed_edit(zip(pieces[2::4], blocks, strict=True), hunk):
        said.append(f"EDIT: {cut(_marked(*edit), MAX_CODE)}")
        line = ""
    elif blocks:
        said.append(f"CODE: {cut(blocks[0], MAX_CODE)}")
    file = "/".join(remark.path.split("/")[-2:])[-MAX_FILE:]
    return Excerpt(cut(file, MAX_FILE), cut(line, MAX_LINE), " ".join(filter(None, said)))


def _prose(text: str) -> list[str]:
    """Return the words without markup, and the name of the first guideline that they link to."""
    # What was redacted is mostly a commit's id, and never a shared subject.
    text = _HTML.sub("", _LABEL.sub("", text).replace(REDACTED, ""))
    names = [re.sub(r"[-_]", " ", name).replace("n t ", "n't ") for name in _ANCHOR.findall(text)]
    text = _URL.sub("", _LINK.sub(lambda link: "" if link[1] else link[2], text))
    text = _MENTION.sub("", _EMOJI.sub("", _FOR_EXAMPLE.sub("e.g.", text)))
    if _HASH_HINT.search(text):
        text = _COMMIT.sub("", text)
    return [cut(text, MAX_PROSE), *(f"(See: {cut(name, 60)})" for name in names[:1])]


def _proposed_edit(blocks: Iterable[tuple[str, str]], diff_hunk: str) -> tuple[str, str] | None:
    """Return the code before and after a suggested edit."""
    for language, content in blocks:
        if language == "suggestion" and diff_hunk:
            suggestion = content.removesuffix("\n")
            return _replaced(diff_hunk, suggestion), suggestion
        if language == "diff":
            return _side(content, "-"), _side(content, "+")
    return None


def _side(diff: str, sign: str) -> str:
    lines = diff.splitlines()
    return "\n".join(line[1:] for line in lines if line[:1] == sign and line[:3] != sign * 3)


def _replaced(diff_hunk: str, suggestion: str) -> str:
    """The forge gives only the last replaced line, so take the tail most like the suggestion."""
    wanted, seen = set(_TOKEN.findall(suggestion)), set[str]()
    lines: list[str] = []
    best, least = "", float("inf")
    for line in diff_hunk.splitlines()[: -MAX_REPLACED - 1 : -1]:
        if line[:1] in "-@\\":
            continue
        lines.insert(0, line[1:])
        seen.update(_TOKEN.findall(line[1:]))
        if (distance := len(seen ^ wanted)) < least:
            best, least = "\n".join(lines), distance
    return best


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
