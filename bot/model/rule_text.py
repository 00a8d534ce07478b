"""Checks a rule that a model wrote, before it is proposed."""

import re

from bot.base.redaction import redact
from bot.model.errors import BadReply
from bot.rules.hidden import find_hidden
from bot.rules.inert import MAX_TEXT, MAX_TITLE, as_text

_ADDRESS = re.compile(r"(?:\w{1,20}://|\bwww\.)[\w\[][^\s)`]*")
_LINK = re.compile(r"`[^`]*`|(\]\()")


def fit_for_a_file(title: str, text: str, evidence: str) -> tuple[str, str]:
    """Return a model's title and text as inert lines, or raise `BadReply`."""
    said = f"{title}\n{text}"
    if len(title) > MAX_TITLE or len(text) > MAX_TEXT:
        raise BadReply("The model's rule is too long.")
    if find_hidden(said) or redact(said) != said:
        raise BadReply("The model's rule holds hidden text or a credential.")
    if any(_LINK.findall(said)) or any(url not in evidence for url in _ADDRESS.findall(said)):
        raise BadReply("The model's rule holds a link that is not in the evidence.")
    title, text = as_text(title, MAX_TITLE).rstrip(" ."), as_text(text)
    if not title or not text:
        raise BadReply("The model's rule is empty.")
    return title, text
