"""Separates what a reviewer wrote from the quotes, code, links and mentions around it."""

import re
import unicodedata
from typing import NamedTuple

from bot.learning.redaction import REDACTED

MAX_BODY = 4000  # The request comes early; a pasted log does not change it.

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
_SENTENCE_END = re.compile(r"([.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.) ")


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


def sentences(prose: str) -> list[str]:
    if not prose:
        return []
    lines = _SENTENCE_END.sub(lambda end: f"{end[1]}\n", prose).replace("。", "。\n").splitlines()
    return list(filter(None, map(str.strip, lines)))


def _spell(anchor: str) -> str:
    return re.sub(r"[-_]", " ", anchor).replace("n t ", "n't ")
