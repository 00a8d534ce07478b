"""Makes any text safe to write into a rule file."""

import re
import unicodedata

from bot.rules.rule_body import without_field

MAX_TITLE = 80
MAX_TEXT = 600

_CODE_OR_MENTION = re.compile(r"`[^`]+`|(?<![\w@])@([\w-]+(?:[./@][\w-]+)*)")
_CODE_OR_TAG = re.compile(r"`[^`]+`|(<[A-Za-z/!?][^<>`\s]*>?)")
_FENCED = re.compile(r"(`{3,9}+|~{3,9}+)(?:[\w+]*\n)?(.*?)(?:\1|\Z)", re.S)
_BLOCK_MARK = re.compile(r"^(?:[#>=*+_-]+(?:\s+|$)|#{2,}|>)+")


def as_text(text: str, limit: int = MAX_TEXT) -> str:
    """One paragraph, so that no line of it can be a heading, a fence or a rule's field."""
    text = _FENCED.sub(lambda block: f" `{code}` " if (code := block[2].strip()) else " ", text)
    text = " ".join(text.split())
    if not text.isprintable():
        text = "".join(c for c in text if unicodedata.category(c)[0] != "C")
    text = re.sub(r"`{2,}", "`", re.sub(r"~{3,}", "~", text))
    if text.count("`") % 2:  # A stray one would pair with those added below.
        text = "".join(text.rsplit("`", 1))
    for pattern in (_CODE_OR_MENTION, _CODE_OR_TAG):
        text = pattern.sub(lambda found: f"`{found[0]}`" if found[1] else found[0], text)
    text = _BLOCK_MARK.sub("", text.replace("![", "[").strip())
    return shortened(without_field(re.sub(r"`{2,}", "", text)), limit)


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[: limit - 2].rsplit(" ", 1)[0]
    return head + "`" * (head.count("`") % 2) + "…"
