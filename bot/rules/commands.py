"""Finds the `/rulekeeper` commands that a comment's writer gave, and not those that they quote."""

import re
from dataclasses import dataclass
from itertools import takewhile

from bot.rules.markdown import Markdown, span
from bot.rules.model import Invalid
from bot.rules.text import with_lf

MAX_COMMENT_CHARACTERS = 65_536

_FLAGS = re.IGNORECASE | re.ASCII
_MENTION = re.compile(r"/rulekeeper(?:[ \t\xa0]+|$)", _FLAGS | re.MULTILINE)
_START = re.compile(rf"[ \t]*(?P<item>(?:[-*+]|[0-9]+[.)])[ \t]+)?{_MENTION.pattern}", _FLAGS)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", _FLAGS)
_HTML_PIECE = re.compile(r"(<!--(?s:.*?)-->|</?(?:blockquote|pre|code)(?=[\s>]))", _FLAGS)
_HTML_MASK = "\1"
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


@dataclass(frozen=True)
class TypedCommand:
    words: str  # The rest of its line, after `/rulekeeper`.
    below: tuple[str, ...] = ()  # The lines that follow, up to the next command, quote or code.
    under_quote: bool = False  # Typed right below a quote, which Markdown makes it a part of.

    @property
    def verb(self) -> str:
        return re.split(r"[\s:]", self.words, maxsplit=1)[0].lower()

    @property
    def text(self) -> str:
        """What follows the verb, to the end of the first paragraph that holds any of it."""
        lines = (self.words[len(self.verb) :].removeprefix(":"), *self.below)
        visible = _HTML_COMMENT.sub("", "\n".join(lines)).strip()
        return " ".join(re.split(r"\n\s*\n", visible, maxsplit=1)[0].split())


def commands_in(comment: str) -> list[TypedCommand]:
    """Return the commands that start a line or a list item outside quotes and code, in order."""
    text = with_lf(comment[:MAX_COMMENT_CHARACTERS])
    if not _MENTION.search(text):
        return []
    try:
        markdown = Markdown(text)
    except Invalid:
        return []
    lines, prose = markdown.lines, _without_html_quotes(markdown.without_code()).split("\n")
    paragraphs = {n: span(t) for t in markdown.tokens if t.type == "inline" for n in span(t)}
    quoted = markdown.lines_in("blockquote_open")
    starts = {n: start for n in paragraphs if (start := _START.match(prose[n]))}
    own = {n for n in paragraphs if prose[n].strip(_HTML_MASK)} - quoted - starts.keys()
    own.update(n for n, line in enumerate(lines) if not line.strip())
    commands = []
    for n, start in starts.items():
        end = paragraphs[n].stop if start["item"] else len(lines)
        below = tuple(lines[m] for m in takewhile(own.__contains__, range(n + 1, end)))
        commands.append(TypedCommand(" ".join(lines[n][start.end() :].split()), below, n in quoted))
    return commands


def _without_html_quotes(prose: str) -> str:
    """Mask comments, and all that stands in `<blockquote>`, `<pre>` or `<code>`."""
    depth, pieces = 0, []
    for piece in _HTML_PIECE.split(prose):
        is_tag = _QUOTING_TAG.match(piece)
        depth = max(0, depth + (-1 if is_tag[1] else 1)) if is_tag else depth
        pieces.append(re.sub(".", _HTML_MASK, piece) if depth or piece[:4] == "<!--" else piece)
    return "".join(pieces)
