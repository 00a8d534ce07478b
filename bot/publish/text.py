"""Text for the forge: other people's words kept inert, and lists that stay within a size.

Quoted words cannot mention, close an issue, load an image or forge a marker. Nothing from here is
safe in a title or a commit message, which the forge reads as plain text.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from bot.base.wording import count
from bot.forge.models import Repo
from bot.rules.hidden import make_visible
from bot.rules.markdown import code_span, ticks_around

T = TypeVar("T")
QUOTE_LIMIT = 200

# A word, with any code span in it taken whole.
_WORD = re.compile(r"(?:(`++)[^`\n]{1,200}\1|\S)+")
_PIECE = re.compile(r"(?P<open>[(\"]?)`(?P<code>[^`]+)`(?P<close>[,.;:!?)\"…]*)|[^\s`]+|`+")
_PLAIN = re.compile(
    r"[(\"']?(?:e\.g|i\.e|\w+(?:['\u2019/-]\w+|,[0-9]{3}"
    r"|[\u3001\u3002\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]++\w*+)*)"  # As in Chinese.
    r"[,.;:!?)\"'…]*|[\u2013\u2014&+=/→·…-]"
)


def shorten(text: str, limit: int) -> str:
    """Cut between words and outside code spans, unless one word takes most of the room."""
    if len(text) <= limit:
        return text
    ends = (word.end() for word in _WORD.finditer(text, 0, limit + 250) if word.end() < limit)
    end = max(ends, default=0)
    return f"{text[: end if end > limit // 4 else limit - 1].rstrip()}…"


def _inert(text: str) -> str:
    # A marker inside code is harmless when rendered, but not to a program that searches the body.
    return re.sub(r"<!--(?=\s*(?:rulekeeper|fremforge):)", "<!- -", make_visible(text))


def span(text: str, limit: int = 120) -> str:
    """Show a text on one line as a code span."""
    line = shorten(_inert(re.sub(r"[ \t\r\n]+", " ", text).strip()), limit)
    return code_span(line) if line else "` `"


def cell(text: str, limit: int = 120) -> str:
    """Make a code span for a table, where a `|` would end the cell even inside the span."""
    return span(text.replace("|", "\N{BROKEN BAR}"), limit)


def fenced(text: str, limit: int = 2000, language: str = "text") -> str:
    """Show many lines as a fenced block, which must stand at the start of a line."""
    lines = shorten(_inert(text.replace("\r\n", "\n")), limit)
    fence = ticks_around(lines, least=3)
    return f"{fence}{language}\n{lines}\n{fence}"


def prose(text: str, limit: int) -> str:
    """Show a sentence on one line. All but plain words become code, such as `@name` or `#1`."""

    def shown(piece: re.Match[str]) -> str:
        if piece["code"]:
            return f"{piece['open']}{cell(piece['code'], limit)}{piece['close']}"
        word = piece[0]
        # A letter can be invisible too, and then the span shows its code point.
        is_plain = _PLAIN.fullmatch(word) and "_" not in word and cell(word, limit) == f"`{word}`"
        code = word.rstrip(",.;") or word  # The sentence's punctuation stays outside the span.
        return word if is_plain else cell(code, limit) + word[len(code) :]

    return " ".join(map(shown, _PIECE.finditer(shorten(" ".join(text.split()), limit))))


def alert(kind: str, *lines: str) -> str:
    """Put lines into a coloured box. The kind is NOTE, WARNING or CAUTION."""
    body = "\n".join([f"[!{kind}]", *lines]).split("\n")
    return "\n".join(f"> {line}".rstrip() for line in body)


def details(summary: str, body: str) -> str:
    """Fold Markdown away behind our own words. An empty body gives nothing."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>" if body else ""


def listed(words: Sequence[str], most: int | None = None) -> str:
    """Join words as "a, b and c", or past `most` of them as "a, b and 7 more"."""
    if most is not None and len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def fitting(room: int, texts: Iterable[str]) -> list[str]:
    """Take texts from the start for as long as they fit, with a blank line after each."""
    taken = []
    for text in texts:
        room -= len(text) + 2
        if room < 0:
            break
        taken.append(text)
    return taken


def within(room: int, items: Sequence[T], show: Callable[[T], str], noun: str) -> list[str]:
    """Show the items that fit, and always the first. A last line counts the others."""
    shown = fitting(room, map(show, items)) or [show(item) for item in items[:1]]
    rest = len(items) - len(shown)
    return [*shown, f"\n… and {count(rest, f'more {noun}')}, left out."] if rest else shown


def first_fitting(room: int, versions: Iterable[str]) -> str:
    """Pick the first of ever shorter versions that fits into `room` bytes, or else the last."""
    version = ""
    for version in versions:
        if len(version.encode()) <= room:
            break
    return version


def file_url(repo: Repo, commit: str, path: str, line: int | None = None) -> str:
    """Link to a file. Markdown is shown as source, so that the line can be marked."""
    url = f"{repo.html_url}/src/commit/{commit}/{quote(path)}"
    return f"{url}?display=source#L{line}" if line else url


class Quote(NamedTuple):
    """Someone else's words, in a line that is shown as Markdown or in a terminal."""

    text: str
    url: str = ""


class Link(NamedTuple):
    """Our own words, leading to a page of the forge."""

    text: str
    url: str


Pieces = tuple[str | Quote | Link, ...]


def repo_link(repo: Repo) -> Quote:
    return Quote(repo.name, repo.html_url)


def pull_link(repo: Repo, number: int) -> Link:
    return Link(f"pull request {number}", f"{repo.html_url}/pulls/{number}")


def file_link(repo: Repo, path: str) -> Quote:
    # By branch: a link to the commit would change the overview with every push.
    return Quote(path, f"{repo.html_url}/src/branch/{quote(repo.default_branch)}/{quote(path)}")


def joined(parts: list[Quote]) -> Pieces:
    return tuple(piece for part in parts for piece in (", ", part))[1:]


def as_markdown(line: Pieces) -> str:
    def shown(part: str | Quote | Link) -> str:
        if isinstance(part, str):
            return part
        text = span(part.text, QUOTE_LIMIT) if isinstance(part, Quote) else part.text
        return f"[{text}]({part.url})" if part.url else text

    return "".join(map(shown, line))


def as_plain(line: Pieces) -> str:
    def shown(part: str | Quote | Link) -> str:
        if isinstance(part, Quote):
            return shorten(" ".join(part.text.split()), QUOTE_LIMIT)
        return part.url if isinstance(part, Link) else part.replace("*", "")

    return "".join(map(shown, line))
