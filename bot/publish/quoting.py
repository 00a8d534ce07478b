"""Shows other people's text so that it cannot mention, close, load an image or forge a marker.

Nothing from here is safe in a title or a commit message: the forge reads those as plain text.
"""

import re
from urllib.parse import quote

from bot.forge.models import Repo
from bot.rules.hidden import make_visible

_BACKTICKS = re.compile(r"`+")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1].rstrip()}…"


def _inert(text: str) -> str:
    # A marker inside code is harmless when rendered, but not to a program that searches the body.
    return re.sub(r"<!--(?=\s*(?:rulekeeper|fremforge):)", "<!- -", make_visible(text))


def _longer_than_any_run(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def span(text: str, limit: int = 120) -> str:
    """One line as a code span."""
    line = shorten(_inert(re.sub(r"[ \t\r\n]+", " ", text).strip()), limit) or " "
    ticks = _longer_than_any_run(line, 1)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def cell(text: str, limit: int = 120) -> str:
    """A code span for a table, where a `|` would end the cell even inside the span."""
    return span(text.replace("|", "\N{BROKEN BAR}"), limit)


def fenced(text: str, limit: int = 2000, language: str = "text") -> str:
    """Many lines as a fenced block, which must stand at the start of a line."""
    lines = shorten(_inert(text.replace("\r\n", "\n")), limit)
    fence = _longer_than_any_run(lines, 3)
    return f"{fence}{language}\n{lines}\n{fence}"


def file_url(repo: Repo, commit: str, path: str, line: int | None = None) -> str:
    """A link's target; Markdown files are shown as source, so that the line can be marked."""
    url = f"{repo.html_url}/src/commit/{commit}/{quote(path)}"
    return f"{url}?display=source#L{line}" if line else url
