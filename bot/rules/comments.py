"""Comments in Markdown, which a model reads and the rendered page leaves out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# A link definition that leads nowhere: `[//]: # (text)` or `[text]: #`.
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]{1,999}\]:[ \t]*(?:#|<>)(?:[ \t].*)?$", re.MULTILINE)


@dataclass(frozen=True)
class Comment:
    line: int
    text: str  # An unclosed one runs to the end of the file.
    closed: bool = True
    is_html: bool = True


def find_comments(text: str, prose: str) -> list[Comment]:
    """List the comments outside code. `prose` is the text with its code masked."""
    found = [*_html_comments(text, prose), *_definitions(text, prose)]
    return sorted(found, key=lambda comment: comment.line)


def _html_comments(text: str, prose: str) -> Iterator[Comment]:
    line, counted = 1, 0
    start = prose.find("<!--")
    while start >= 0:
        close = prose.find("-->", start + len("<!"))  # `<!-->` is a whole, empty comment.
        end = close if close >= 0 else len(text.rstrip())
        line += text.count("\n", counted, start)
        counted = start
        yield Comment(line, text[start + len("<!--") : end].strip(), closed=close >= 0)
        start = prose.find("<!--", end)


def _definitions(text: str, prose: str) -> Iterator[Comment]:
    line, counted = 1, 0
    for found in _DEFINITION.finditer(prose):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        yield Comment(line, text[found.start() : found.end()].strip(), is_html=False)
