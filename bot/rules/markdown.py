"""CommonMark structure from markdown-it-py, with a bound on the work that one text can cause."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from bot.rules.model import Invalid

# The parser is quadratic on some nestings. Steps are counted, not seconds, so that a file is
# valid or not on every machine alike. A mebibyte of real rule files takes well under half.
MAX_STEPS = 120_000
MAX_DEPTH = 60
CODE_MASK = "\0"

_ODD_SPACE = re.compile(r"^( {0,3}#+)[\xa0\u2000-\u200a\u202f\u3000]", re.MULTILINE)
_BACKTICKS = re.compile(r"`+")
_OPENS_INLINE = re.compile(r"\\[^\n]|`+|<!--|<[A-Za-z][^<>]*>")
# HTML that only formats. Any other tag is a word, as in `List<User>` or `Use <button>`.
_STYLE_TAG = re.compile(r"</?(a|b|i|u|s|em|strong|code|kbd|span|su[bp]|small|del|ins|font)\b", re.I)
_NO_WORD = re.compile(r"<!--|<(?:a|img|span)\s[^<>]*=", re.IGNORECASE)
# Stars and underscores that belong to a name, as in `__init__.py` or `src/*.py and lib/*.py`.
_NOT_EMPHASIS = re.compile(r"`[^`]*`|(__[a-z][a-z_]*__|(?<=/)\*+|(?<![\w*\\])\*+(?=[./_]\S))")


def _count_step(state: StateBlock | StateInline, line: int | None, cost: float = 1) -> bool:
    state.env["steps"] += cost
    if state.env["steps"] > MAX_STEPS or state.level > state.env["depth"]:
        raise Invalid(
            "too-complex", line, "the Markdown has too many blocks or nests them too deeply"
        )
    return False


def _count_block_step(state: StateBlock, line: int, _end: int, looking_ahead: bool) -> bool:
    # A further line of a plain paragraph is cheap, so a mebibyte of short lines stays valid.
    is_plain = looking_ahead and state.level == 0 and state.parentType == "paragraph"
    return _count_step(state, line + 1, 0.25 if is_plain else 1)


def _parser(*disabled: str) -> MarkdownIt:
    # At its own nesting limit the parser silently drops the rest of the file, so ours is lower.
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH, "inline_definitions": True})
    parser.block.ruler.before(
        "table",
        "count_step",
        _count_block_step,
        {"alt": ["paragraph", "reference", "blockquote", "list"]},
    )
    parser.inline.ruler.before("text", "count_step", lambda state, _: _count_step(state, None))
    if disabled:
        parser.core.ruler.disable("inline")
        parser.block.ruler.disable(list(disabled))
    return parser


_INLINE = _parser()
_BLOCKS = _parser("table")
_BLOCKS_WITHOUT_HTML = _parser("table", "html_block")


def span(token: Token) -> range:
    """The lines of a block, counted from 0."""
    return range(*token.map) if token.map else range(0)


def ticks_around(text: str, least: int = 1) -> str:
    """Give a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def code_span(text: str) -> str:
    ticks = ticks_around(text)
    is_padded = "`" in text or text[:1] == text[-1:] == " "
    return f"{ticks} {text} {ticks}" if is_padded else f"{ticks}{text}{ticks}"


class Markdown:
    """The blocks of a text with LF line ends. Raises `Invalid` when they are too intricate."""

    def __init__(self, text: str, *, html: bool = True, depth: int = MAX_DEPTH) -> None:
        self.lines = text.split("\n")
        self._env = {"steps": 0, "depth": depth}
        text = _ODD_SPACE.sub(r"\1 ", text)
        self.tokens = (_BLOCKS if html else _BLOCKS_WITHOUT_HTML).parse(text + "\n", self._env)

    def lines_in(self, *types: str) -> set[int]:
        return {line for token in self.tokens if token.type in types for line in span(token)}

    def headings(self) -> list[tuple[str, range, str]]:
        """List the top-level headings, each with its tag, its lines and its text as typed."""
        return [
            (token.tag, span(token), inline.content)
            for token, inline in pairwise(self.tokens)
            if token.type == "heading_open" and token.level == 0
        ]

    @cached_property
    def starts(self) -> list[int]:
        """The offset of each line in the text, and then that of its end."""
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def offsets(self, token: Token) -> tuple[int, int]:
        return self.starts[span(token).start], self.starts[span(token).stop]

    def definitions(self) -> list[Token]:
        """List the definitions of links, without footnotes."""
        return [t for t in self.tokens if t.type == "definition" and t.meta["label"][:1] != "^"]

    def unclosed_fences(self) -> list[Token]:
        return [
            token
            for token in self.tokens
            if token.type == "fence" and len(span(token)) < token.content.count("\n") + 2
        ]

    def plain_text(self, source: str, *, tags: bool = True) -> str:
        """Inline Markdown on one line, without its formatting but with all its words."""
        if tags:
            source = re.sub(r"\*\*([a-z]+)\*\*(?=\.py)", r"__\1__", source)  # Prettier's spelling.
            source = _NOT_EMPHASIS.sub(_escaped, source)
        (inline,) = _INLINE.parseInline(source, self._env)
        return re.sub("[\r\n]", " ", "".join(_plain_pieces(inline, tags))).strip()

    def without_code(self) -> str:
        """The text at the same offsets, with code blocks and code spans masked."""
        lines = list(self.lines)
        for token in self.tokens:
            where = slice(span(token).start, span(token).stop)
            if token.type in ("fence", "code_block"):
                lines[where] = [CODE_MASK * len(line) for line in lines[where]]
            elif token.type == "inline" and "`" in token.content:
                lines[where] = _mask_code_spans("\n".join(lines[where])).split("\n")
        return "\n".join(lines)


def _escaped(found: re.Match[str]) -> str:
    return re.sub("[*_]", r"\\\g<0>", found[0]) if found[1] else found[0]


def _plain_pieces(token: Token, tags: bool) -> Iterator[str]:
    html = "".join(c.content for c in token.children or () if c.type == "html_inline").lower()
    for child in token.children or ():
        if child.type in ("text", "text_special", "code_inline"):
            yield child.content
        elif child.type in ("softbreak", "hardbreak"):
            yield " "
        elif child.type == "html_inline":
            style = _STYLE_TAG.match(child.content)
            is_style = style and f"</{style[1].lower()}>" in html
            if tags and not is_style and not _NO_WORD.match(child.content):
                yield child.content
        else:
            yield from _plain_pieces(child, tags)


def _mask_code_spans(text: str) -> str:
    runs: defaultdict[int, deque[int]] = defaultdict(deque)
    for run in _BACKTICKS.finditer(text):
        runs[len(run[0])].append(run.start())
    last_comment_end = text.rfind("-->")
    pieces = []
    copied = position = 0
    # Whichever opens first wins: a backtick in a comment or a tag starts no code span.
    while opener := _OPENS_INLINE.search(text, position):
        position = opener.end()
        if opener[0] == "<!--" and opener.start() < last_comment_end:
            position = text.index("-->", opener.start()) + len("-->")
        elif opener[0].startswith("`"):
            closers = runs[len(opener[0])]
            while closers and closers[0] < position:
                closers.popleft()
            if closers:
                position = closers[0] + len(opener[0])
                code = text[opener.start() : position].split("\n")
                pieces.append(text[copied : opener.start()])
                pieces.append("\n".join(CODE_MASK * len(line) for line in code))
                copied = position
    return "".join(pieces) + text[copied:]
