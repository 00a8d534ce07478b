"""Takes a remark apart: its prose, its code, and the edit that it proposes."""

import re
import unicodedata
from typing import NamedTuple

from bot.base.redaction import REDACTED

MAX_BODY = 4000  # The request comes early; a pasted log does not change it.

# Logs, and tools' footers. A tag in a code span is what the remark is about.
FOLDED = re.compile(r"(?<!`)<details\b.*?(?:</details>|\Z)", re.S | re.I)
_FENCE = re.compile(
    r"(`{3,9}+|~{3,9}+)[ \t]*+([\w+]*+)[^\n`]*+\n((?:[^`~]++|.)*?)(?:\1`{0,6}[ \t]*$|\Z)",
    re.S | re.M,
)
_QUOTE = re.compile(r"^[ \t]*>.*", re.M)
_HTML = re.compile(r"<!--.*?(?:-->|\Z)|</?(?:img|details|summary|br|sub|p|a)\b[^<>]*>", re.S)
_LINK = re.compile(r"(!?)\[([^\[\]\n]*)\]\([^()\s]*\)")
_URL = re.compile(r"<?https?://[^\s)>]+>?")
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

MAX_REPLACED = 12  # Lines.

_TOKEN = re.compile(r"\w+|::|->|=>|\+\+|[=!]==?|//+|[^\w\s]")


class Parts(NamedTuple):
    prose: str
    anchors: list[str]  # A link to a guideline names it: #avoid-global-state.
    blocks: list[tuple[str, str]]  # The language and content of each fenced block.


def take_apart(body: str) -> Parts:
    text = unicodedata.normalize("NFC", body[:MAX_BODY].replace("\r", "").replace("\u2019", "'"))
    pieces = _FENCE.split(_QUOTE.sub("", text))
    blocks = list(zip(pieces[2::4], pieces[3::4], strict=True))
    # What was redacted is mostly a commit's id, and never a shared subject.
    text = _HTML.sub("", _LABEL.sub("", "\n".join(pieces[::4])).replace(REDACTED, ""))
    anchors = [_spell(anchor) for anchor in _ANCHOR.findall(text)]
    text = _URL.sub("", _LINK.sub(lambda link: "" if link[1] else link[2], text))
    text = _EMOJI.sub("", _FOR_EXAMPLE.sub("e.g.", text))
    text = _MENTION.sub("", text)
    if _HASH_HINT.search(text):
        text = _COMMIT.sub("", text)
    return Parts(text.strip(), anchors, blocks)


def _spell(anchor: str) -> str:
    return re.sub(r"[-_]", " ", anchor).replace("n t ", "n't ")


def proposed_edit(parts: Parts, diff_hunk: str) -> tuple[str, str] | None:
    """Return the code before and after a suggested edit."""
    for language, content in parts.blocks:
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
