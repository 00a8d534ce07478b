"""Makes any text safe to write into a rule file, as a title or as a rule's text."""

import re
import unicodedata

from bot.learning.mining.model import MAX_TEXT, MAX_TITLE

_CODE_OR_MENTION = re.compile(r"`[^`]+`|(?<![\w@])@([\w-]+(?:[./@][\w-]+)*)")
_CODE_OR_TAG = re.compile(r"`[^`]+`|(<[A-Za-z/!?][^<>`\s]*>?)")
_FENCED = re.compile(r"(`{3,9}+|~{3,9}+)(?:[\w+]*\n)?(.*?)(?:\1|\Z)", re.S)
_BLOCK_MARK = re.compile(r"^(?:[#>=*+_-]+(?:\s+|$)|#{2,}|>)+")
_FIELD = re.compile(r"^(paths|sources)\s*:", re.I)
_ASIDE = re.compile(
    r"[.!?;:] (?<!e\.g\. )(?<!i\.e\. )| [-\u2013\u2014]+ | \("
    r"|,? (?:because|since|so that|so|as it|otherwise) |, (?:it|it's|they|see|as|per|we|the|this) "
)
_JOINT = re.compile(r",? (?:when|if|unless|instead of|rather than|and|but) |, ")


def as_text(text: str, limit: int = MAX_TEXT) -> str:
    """One paragraph, so that no line of it can be a heading, a fence or a `paths:` line."""
    text = _FENCED.sub(lambda block: f" `{code}` " if (code := block[2].strip()) else " ", text)
    text = " ".join(text.split())
    if not text.isprintable():
        text = "".join(c for c in text if unicodedata.category(c)[0] != "C")
    text = re.sub(r"`{2,}", "`", re.sub(r"~{3,}", "~", text))
    if text.count("`") % 2:  # A stray one would pair with those added below.
        text = "".join(text.rsplit("`", 1))
    for pattern in (_CODE_OR_MENTION, _CODE_OR_TAG):
        text = pattern.sub(lambda found: f"`{found[0]}`" if found[1] else found[0], text)
    text = _FIELD.sub(r"`\1`:", _BLOCK_MARK.sub("", text.replace("![", "[").strip()))
    return _shorten(re.sub(r"`{2,}", "", text), limit)


def main_clause(text: str) -> str:
    """What stands before the first reason, aside or further sentence."""
    return next((head for head in _heads(text, _ASIDE) if " " in head), text).rstrip(" .!:;,#")


def as_title(text: str, lead: str = "") -> str:
    """The main clause of the text, cut at a joint if it is too long."""
    text = as_text(text)
    title = main_clause(text)
    if len(lead + title) <= MAX_TITLE:
        title = lead + title
    if len(title) > MAX_TITLE:
        fitting = [head for head in _heads(title, _JOINT) if 30 <= len(head) <= MAX_TITLE]
        title = fitting[-1] if fitting else title
    return _shorten(title or text, MAX_TITLE)


def _heads(text: str, joint: re.Pattern[str]) -> list[str]:
    heads = (text[: found.start()] for found in joint.finditer(text))
    return [head for head in heads if head.count("`") % 2 == 0]


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[: limit - 2].rsplit(" ", 1)[0]
    return head + "`" * (head.count("`") % 2) + "…"
