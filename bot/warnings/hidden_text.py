"""What models read and reviewers don't see: invisible characters, and words off the page."""

import html
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator

from markdown_it.common.html_re import open_tag
from markdown_it.common.utils import normalizeReference

from bot.base.decoding import decoded
from bot.base.wording import count
from bot.rules.agent_files import Role, folded
from bot.rules.block import END, START
from bot.rules.hidden import Hidden, find_hidden
from bot.rules.markdown import Markdown, span
from bot.rules.text import frontmatter_length
from bot.warnings.agent_settings import ESCAPE, SUFFIXES, escaped_values
from bot.warnings.diffs import BLANKS, blanked, hunks, lines_of, page_of, text_of
from bot.warnings.model import FileChange, HiddenText

_NOUNS = {
    "hidden-tags": "invisible tag character",
    "hidden-bidi": "text direction control",
    "hidden-selectors": "variation selector",
    "hidden-stray-selector": "stray variation selector",
    "hidden-control": "control character",
    "hidden-zero-width": "zero-width character",
}
_LEAD_IN = 60  # Characters shown before the first hidden one.
# The forge shows these as source, with nothing left out.
_NOT_MARKDOWN = (
    *(*SUFFIXES, ".html", ".svg", ".xml", ".xsd", ".vue", ".css", ".lock", ".sql"),
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".php", ".rb", ".go", ".rs", ".cs"),
    *(".sh", ".ps1"),
)

SENTENCE = 4  # Fewer words in a name, an option or a label are taken for what they claim to be.
CAPTION = 10  # The same for the text that stands in for an image.

_BLANK_RUN = re.compile(f"[ \t{BLANKS}]{{40,}}+(?=[^\n])")
_WIDER_THAN_A_SCREEN = 200

_WORD = re.compile(r"[^\W\d_]{2,}")
_COMMENT = re.compile(r"<!(?=--).*?(-->|\Z)", re.DOTALL)  # `<!-->` is a whole, empty one.
_INLINE_TAG = re.compile(open_tag)
_BLOCK_TAG = re.compile(r"""</?[A-Za-z](?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+>?""")
_ATTRIBUTE = re.compile(r"""([^\s=/<>"']++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]++))?""")
_DECLARATION = re.compile(r"<(?:\?|!(?!--)|/(?![A-Za-z]))[^>]*+>?")
_FOR_LAYOUT = """
    align border class colspan dir height href id lang media name rel rowspan size src srcset start
    style target type valign width xmlns
""".split()  # noqa: SIM905
# The forge's sanitiser drops these with their content, or a browser does not show the content.
_SWALLOWING = re.compile(
    r"<(script|style|title|iframe|object|noscript|noembed|noframes|nostyle|frameset|video|audio|rp"
    r"|svg|mphantom|annotation)(?=[\s/>])[^<>]*+>(.*?)(?:</\1|\Z)"
    r"|<(\w++)(?=[^<>]*?color\s*+:)[^<>]*+>(.*?)(?:</\3|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_ANY_TAG = re.compile(r"<[^<>]*+>")
_LINK_TITLE = re.compile(r"""\]\([^\s\]]*+\s++(?:"([^"]*+)"|'([^']*+)'|\(([^()]*+)\))\s*+\)""")
_IMAGE_TEXT = re.compile(r"!\[([^\[\]]++)\](?=[(\[])")
_EMPTY_LINK = re.compile(r"(?<!!)\[\s*+\]\(([^()]++)\)")
_PHANTOM = re.compile(r"\\[hv]?phantom\{([^{}]++)\}")
_LABEL = re.compile(r"\[([^\[\]]++)\](?!:)")
_FOOTNOTE = re.compile(r"^ {0,3}\[(\^[^\[\]\n]++)\]:(.*)", re.MULTILINE)
_DIAGRAM_COMMENT = re.compile(r"^[ \t]*+%%(?!\{)(.*)", re.MULTILINE)
_YAML_COMMENT = re.compile(r"(?:^|\s)#(.*)")
_REFERENCES = re.compile(r"(?:&#?\w{1,20}+;)++")
_TABLE_RULE = re.compile(r"[ \t|:>]*+-[ \t|:-]*+")
_CELL_END = re.compile(r"(?<!\\)\|")


def hidden_text(file: FileChange) -> Iterator[HiddenText]:
    """Search what would land for what the base lacks. The lines are those of the merged file."""
    if file.after is None:
        return
    if file.before is None:
        yield from characters_in(file.path, None)
    before, text = _searched(b"" if file.is_promoted else file.before or b""), _searched(file.after)
    if text != (as_utf8 := _as_utf8(file.after)):  # Most agents read UTF-16 as UTF-8 too.
        yield from (_characters(h.line, h, "") for h in find_hidden(as_utf8) if h.critical)
    name, characters = folded(file.name), _on_added_lines(before, text)
    yield from characters
    if not any(each.critical for each in characters):
        yield from _in_escapes(name, before, text)
    is_program = file.role == Role.COMMANDS and not name.endswith(".md")
    is_markdown = not (is_program or name.endswith(_NOT_MARKDOWN))
    # By content, not by added line: taking a fence away turns an example into a comment.
    found = [h for h in _unseen(text, is_markdown) if f"<!-- {h.says} -->" not in (START, END)]
    known = {each.says for each in _unseen(before, is_markdown)} if found else set()
    yield from (each for each in found if each.says not in known)


def _on_added_lines(before: str, after: str) -> list[HiddenText]:
    found, lines = find_hidden(after), lines_of(after)
    added = {n + 1 for _, new in hunks(lines_of(before), lines) for n in new} if found else set()
    return [_characters(h.line, h, lines[h.line - 1]) for h in found if h.line in added]


def _as_utf8(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _searched(data: bytes) -> str:
    """A stray byte makes a file Windows-1252 for us, but agents read the rest as UTF-8."""
    return text_of(data) if decoded(data).encoding.startswith("utf") else _as_utf8(data)


def _unseen(text: str, is_markdown: bool) -> list[HiddenText]:
    if not is_markdown:
        return list(_pushed_out_of_sight(text, ()))
    page = page_of(text)
    return [*_pushed_out_of_sight(text, _table_rows(page) if page else ()), *_off_page(text, page)]


def _in_escapes(name: str, before: str, after: str) -> Iterator[HiddenText]:
    """Find hidden characters that settings or frontmatter spell as escapes, which nobody reads."""
    if not (values := escaped_values(name, after)):
        return
    known, old_lines = set(escaped_values(name, before)), set(lines_of(before))
    lines = enumerate(lines_of(after), 1)
    line = next((n for n, each in lines if ESCAPE.search(each) and each not in old_lines), 1)
    for value in (value for value in values if value not in known):
        yield from (each for each in characters_in(value, line) if each.critical)


def characters_in(text: str, line: int | None) -> list[HiddenText]:
    """Search a name, a title or a value, which stands on this line."""
    return [_characters(line, hidden, text) for hidden in find_hidden(text)]


def _characters(line: int | None, hidden: Hidden, around: str) -> HiddenText:
    start = max(0, hidden.column - 1 - _LEAD_IN)
    if start:  # Begin with a whole word.
        start = max(start, around.find(" ", start, hidden.column - 1))
    context = ("…" if start else "") + around[start : start + 1000]
    what = count(hidden.count, _NOUNS.get(hidden.code, "hidden character"))
    return HiddenText(line, what, hidden.decoded or "", context, hidden)


def _pushed_out_of_sight(text: str, table_rows: Collection[int]) -> Iterator[HiddenText]:
    """Find words behind a run of blanks. Only the cells of a Markdown table are padded."""
    for row, line in enumerate(text.split("\n")):
        line = html.unescape(line)
        for run in _BLANK_RUN.finditer(line):
            # A lone CR is a line end to Markdown, so its rows would not be these.
            is_padding = line[run.end()] == "|" and row in table_rows and "\r" not in text
            is_wide = len(run[0].expandtabs()) >= _WIDER_THAN_A_SCREEN and not is_padding
            if is_wide or sum(c > "~" for c in run[0]) >= 40:
                yield HiddenText(row + 1, f"text after {len(run[0]):,} blanks", line[run.end() :])
                break


def _table_rows(markdown: Markdown) -> dict[int, int]:
    """Map each row of a table, counted from 0, to the number of its table's columns."""
    rows: dict[int, int] = {}
    for block in (span(token) for token in markdown.tokens if token.type == "inline"):
        for row in block:
            line = markdown.lines[row]
            if "|" in line and _TABLE_RULE.fullmatch(line):
                header = max(row - 1, block.start)
                rows |= dict.fromkeys(range(header, block.stop), len(_cells(line)))
                break
    return rows


def _cells(line: str) -> list[str]:
    return _CELL_END.split(line.lstrip("> \t").rstrip().strip("|"))


def _off_page(text: str, markdown: Markdown | None) -> list[HiddenText]:
    """List what the forge drops when it renders this Markdown. Lines end at LF, as in a diff."""
    if markdown is None:
        return [HiddenText(1, "Markdown too intricate to tell what the page shows", text)]
    page = _Page(text, markdown)
    found = [*page.in_comments(), *page.in_html(), *page.in_links(), *page.in_blocks()]
    found += [*page.in_references(), *page.in_definitions(), *_in_frontmatter(text)]
    return sorted((each for each in found if each.says.strip()), key=lambda each: each.line or 0)


def _in_frontmatter(text: str) -> Iterator[HiddenText]:
    """The forge shows frontmatter's values alone, and none if a key tells it so."""
    lines = text.split("\n")
    top = lines[: frontmatter_length(lines)]
    for number, line in enumerate(top, 1):
        if (remark := _YAML_COMMENT.search(line)) and _words(remark[1]) >= SENTENCE:
            yield HiddenText(number, "a comment in frontmatter", remark[1].strip())
        elif line.startswith("gitea:"):
            yield HiddenText(number, "frontmatter that the forge may not show", " ".join(top[1:-1]))


def _words(text: str) -> int:
    return len(_WORD.findall(text))


class _Page:
    def __init__(self, text: str, markdown: Markdown) -> None:
        self._text, self._markdown = text, markdown
        self._line_ends = [end.start() for end in re.finditer("\n", text)]
        self._with_comments = markdown.without_code()
        self._prose = _COMMENT.sub(lambda comment: blanked(comment[0]), self._with_comments)

    def _at(self, offset: int, what: str, text: str) -> HiddenText:
        return HiddenText(bisect_left(self._line_ends, offset) + 1, what, text.strip())

    def in_comments(self) -> Iterator[HiddenText]:
        for found in _COMMENT.finditer(self._with_comments):
            what = "an HTML comment" if found[1] else "an unclosed HTML comment"
            yield self._at(found.start(), what, self._text[found.start() + 4 : found.start(1)])

    def in_html(self) -> Iterator[HiddenText]:
        # In a block of HTML the browser decides what a tag is, and it takes almost anything.
        for block, pattern in (("inline", _INLINE_TAG), ("html_block", _BLOCK_TAG)):
            tokens = (token for token in self._markdown.tokens if token.type == block)
            for start, end in map(self._markdown.offsets, tokens):
                for tag in pattern.finditer(self._prose, start, end):
                    if _says_something(written := self._text[tag.start() : tag.end()]):
                        yield self._at(tag.start(), "words inside an HTML tag", written)
                for each in _DECLARATION.finditer(self._prose, start, end):
                    is_html = block == "html_block" or (each[0][1] != "/" and each[0][-1] == ">")
                    if is_html and _words(each[0]):
                        yield self._at(each.start(), "an HTML declaration", each[0])
        for element in _SWALLOWING.finditer(self._prose):
            content = _ANY_TAG.sub(" ", self._text[slice(*element.span(2 if element[1] else 4))])
            what = "an HTML element that hides its content" if element[1] else "recoloured text"
            yield self._at(element.start(), what, content)

    def in_links(self) -> Iterator[HiddenText]:
        for pattern, least, what in (
            (_LINK_TITLE, SENTENCE, "a link's tooltip"),
            (_IMAGE_TEXT, CAPTION, "an image's description"),
            (_EMPTY_LINK, 1, "a link without text"),
            (_PHANTOM, 1, "an invisible formula"),
        ):
            for found in pattern.finditer(self._prose):
                if _words(text := self._text[slice(*found.span(found.lastindex or 0))]) >= least:
                    yield self._at(found.start(), what, text)

    def in_references(self) -> Iterator[HiddenText]:
        for run in _REFERENCES.finditer(self._prose):
            for hidden in find_hidden(html.unescape(run[0])):
                if hidden.decoded:
                    yield self._at(run.start(), "invisible letters in HTML codes", hidden.decoded)

    def in_definitions(self) -> Iterator[HiddenText]:
        used = {normalizeReference(label) for label in _LABEL.findall(self._prose)}
        for token in self._markdown.definitions():
            start, end = self._markdown.offsets(token)
            if token.meta["url"] in ("#", ""):  # As in `[//]: # (text)`.
                yield self._at(start, "a Markdown comment", self._text[start:end])
            elif token.meta["id"] not in used or _words(token.meta["title"]) >= SENTENCE:
                yield self._at(start, "a link definition", self._text[start:end])
        for note in _FOOTNOTE.finditer(self._prose):
            if normalizeReference(note[1]) not in used:
                yield self._at(note.start(), "an unused footnote", self._text[slice(*note.span())])

    def in_blocks(self) -> Iterator[HiddenText]:
        for token in self._markdown.tokens:
            if token.type == "fence":
                start, _ = self._markdown.offsets(token)
                if len(token.info.split()) > SENTENCE or _words(token.info) > 2 * SENTENCE:
                    yield self._at(start, "words on a code block's opening line", token.info)
                if token.info.strip() == "mermaid":
                    for remark in _DIAGRAM_COMMENT.findall(token.content):
                        yield self._at(start, "a comment in a diagram", remark)
        for row, columns in _table_rows(self._markdown).items():
            if _words(extra := "|".join(_cells(self._markdown.lines[row])[columns:])):
                what = "cells past a table's last column"
                yield self._at(self._markdown.starts[row], what, extra)


def _says_something(tag: str) -> bool:
    """Whether a tag holds more than markup and placeholders such as `<file name>` need."""
    (name, _), *attributes = _ATTRIBUTE.findall(tag)
    if _words(" ".join([name, *(key for key, value in attributes if not value)])) >= SENTENCE:
        return True
    for key, value in attributes:
        if key.lower() == "alt":
            is_wordy = _words(value) >= CAPTION
        elif key.lower() in _FOR_LAYOUT:
            is_wordy = sum(word.isalpha() for word in value.strip("\"'").split()) >= SENTENCE - 1
        else:
            is_wordy = bool(_words(value))
        if is_wordy:
            return True
    return False
