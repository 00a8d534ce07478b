"""Takes a remark apart: its prose, its code, and the edit that it proposes."""

import re
import unicodedata
from collections import Counter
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

TOKEN = re.compile(r"\w+|::|->|=>|\+\+|[=!]==?|//+|[^\w\s]")
_SUBSTITUTION = re.compile(r"\bs/([^/\n]+)/([^/\n]*)/")
_ARROW = re.compile(r'["`]([^"`\n]+)["`] ?(?:-+>|=>|→) ?["`]([^"`\n]+)["`]')


class Parts(NamedTuple):
    prose: str
    anchors: list[str]  # A link to a guideline names it: #avoid-global-state.
    blocks: list[tuple[str, str]]  # The language and content of each fenced block.


def take_apart(body: str) -> Parts:
    # Each pattern runs only if its mark is there, since most comments have none of them.
    text = body[:MAX_BODY].replace("\r", "").replace("\u2019", "'")
    text = text if text.isascii() else unicodedata.normalize("NFC", text)
    blocks: list[tuple[str, str]] = []
    anchors: list[str] = []
    if ">" in text:
        text = _QUOTE.sub("", text)
    if "```" in text or "~~~" in text:
        pieces = _FENCE.split(text)
        blocks = list(zip(pieces[2::4], pieces[3::4], strict=True))
        text = "\n".join(pieces[::4])
    if ":" in text[:40]:
        text = _LABEL.sub("", text)
    text = text.replace(REDACTED, "")  # Mostly a commit's id, and never a shared subject.
    if "<" in text:
        text = _HTML.sub("", text)
    if "://" in text:
        anchors = [_spell(anchor) for anchor in _ANCHOR.findall(text)]
    if "](" in text:
        text = _LINK.sub(lambda link: "" if link[1] else link[2], text)
    if "://" in text:
        text = _URL.sub("", text)
    if "or example" in text or "or instance" in text:
        text = _FOR_EXAMPLE.sub("e.g.", text)
    if text.count(":") > 1:
        text = _EMOJI.sub("", text)
    if "@" in text:
        text = _MENTION.sub("", text)
    if _HASH_HINT.search(text):
        text = _COMMIT.sub("", text)
    return Parts(text.strip(), anchors, blocks)


def _spell(anchor: str) -> str:
    return re.sub(r"[-_]", " ", anchor).replace("n t ", "n't ")


class TokenEdit(NamedTuple):
    old: str
    new: str
    removed: tuple[str, ...]
    added: tuple[str, ...]


def proposed_edit(parts: Parts, diff_hunk: str) -> TokenEdit | None:
    for language, content in parts.blocks:
        if language == "suggestion" and diff_hunk:
            return _suggested(diff_hunk, content.removesuffix("\n"))
        if language == "diff":
            return _compare(_side(content, "-"), _side(content, "+"))
    found = "s/" in parts.prose and _SUBSTITUTION.search(parts.prose)
    if not found and (">" in parts.prose or "→" in parts.prose):
        found = _ARROW.search(parts.prose)
    return _compare(found[1], found[2]) if found else None


def _side(diff: str, sign: str) -> str:
    lines = diff.splitlines()
    return "\n".join(line[1:] for line in lines if line[:1] == sign and line[:3] != sign * 3)


def _suggested(diff_hunk: str, suggestion: str) -> TokenEdit:
    """The forge gives only the last replaced line, so take the tail most like the suggestion."""
    written = TOKEN.findall(" ".join(suggestion.split()))
    wanted = set(written)
    lines: list[str] = []
    tokens: list[str] = []
    best, least = ("", tokens), float("inf")
    for line in diff_hunk.splitlines()[: -MAX_REPLACED - 1 : -1]:
        if line[:1] in "-@\\":
            continue
        lines, tokens = [line[1:], *lines], TOKEN.findall(line[1:].lstrip()) + tokens
        if len((seen := set(tokens)) - wanted) >= least:
            break
        if (distance := len(seen ^ wanted)) < least:
            best, least = ("\n".join(lines), tokens), distance
    return TokenEdit(best[0], suggestion, *_changes(best[1], written))


def _compare(old: str, new: str) -> TokenEdit:
    return TokenEdit(old, new, *_changes(TOKEN.findall(old), TOKEN.findall(new)))


def _changes(old: list[str], new: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The tokens that became fewer, and those that became more."""
    surplus = Counter(new)
    for token in old:
        surplus[token] = surplus.get(token, 0) - 1
    changed = [(token, count) for token, count in surplus.items() if count]
    return (
        tuple([token for token, count in changed if count < 0]),
        tuple([token for token, count in changed if count > 0]),
    )
