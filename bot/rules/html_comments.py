"""HTML comments, which a model reads and the rendered page leaves out."""

from dataclasses import dataclass

from bot.rules.markdown import Markdown
from bot.rules.model import Invalid


@dataclass(frozen=True)
class HtmlComment:
    line: int
    end_line: int
    text: str  # Between the brackets, trimmed. An unclosed one runs to the end of the file.
    closed: bool


def find_html_comments(text: str) -> list[HtmlComment]:
    """The comments outside code. Lines end at LF, as in a diff."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        # A lone CR ends a line for Markdown; swapping it for LF keeps every offset.
        prose = Markdown(text.replace("\r", "\n")).without_code()
    except Invalid:
        prose = text  # Better to report a comment in code than to miss one.
    comments = []
    line, counted = 1, 0
    start = prose.find("<!--")
    while start >= 0:
        close = prose.find("-->", start + len("<!"))  # `<!-->` is a whole, empty comment.
        end = close if close >= 0 else len(text.rstrip())
        line += text.count("\n", counted, start)
        counted = start
        inside = text[start + len("<!--") : end]
        comments.append(HtmlComment(line, line + inside.count("\n"), inside.strip(), close >= 0))
        start = prose.find("<!--", end)
    return comments
