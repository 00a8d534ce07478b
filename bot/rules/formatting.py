"""Tells a formatter's changes to Markdown from changes to what it says."""

import re
import unicodedata

from bot.rules.markdown import CODE_MASK, Markdown, span
from bot.rules.model import Invalid
from bot.rules.text import frontmatter_length, with_lf

# Prettier also rewrites the code in fences of these languages.
_REFORMATTED = re.compile(
    r"(?:[cm]?[jt]sx?|javascript|typescript|json[c5]?|ya?ml|s?css|less|graphql|html|vue"
    r"|md|markdown)\b",
    re.IGNORECASE,
)
_CODE_STYLE = re.compile(r"""[\s;,'"()*_-]""")
_LINE_MARKS = re.compile(r"^(?:[ \t]*(?:>|(?:[0-9]{1,9}[.)]|[-+*]|#+)(?=\s|$)))+", re.MULTILINE)
# A divider, or the line under a table's head.
_RULING = re.compile(r"^[-=:|*_ \t]+$", re.MULTILINE)
_PROSE_STYLE = re.compile(r"[\s*_|]+")
_CODE = re.compile(f"{CODE_MASK}+")
_CODE_OR_LAYOUT = re.compile(
    r"(?P<code>(?P<ticks>`+|~{3,}).*?(?:(?P=ticks)|\Z)|^(?: {4}|\t)[^\n]*)"
    r"|(?P<bullet>^[-+*](?= ))|\s*\n(?: {1,3}(?! ))?|\s+",
    re.MULTILINE | re.DOTALL,
)


def text_key(text: str) -> str:
    """Give two rule texts one key if they differ only in wrapping, bullets or a last full stop.

    Letter case, punctuation and all code count, so `git branch -d` is not `git branch -D`.
    """

    def plain(found: re.Match[str]) -> str:
        return found["code"] or ("-" if found["bullet"] else " ")

    composed = unicodedata.normalize("NFC", with_lf(text).strip())
    return re.sub(r"(?<=[\w`)])\.\Z", "", _CODE_OR_LAYOUT.sub(plain, composed))


def essence(text: str) -> str:
    """Keep the words and the code, without bullets, emphasis, padding and wrapping.

    Texts with one essence differ by no word, so nothing can be slipped in as formatting.
    """
    lines = with_lf(text).removeprefix("\ufeff").split("\n")
    length = frontmatter_length(lines)
    fields = re.sub(r"""[\s'"]""", "", "".join(lines[:length]))
    try:
        markdown = Markdown("\n".join(lines[length:]))
    except Invalid:
        return text
    prose = markdown.without_code()
    masked = prose.split("\n")
    blocks = []
    for token in markdown.tokens:
        if token.type in ("fence", "code_block"):
            is_loose = _REFORMATTED.match(token.info.strip())
            code = _CODE_STYLE.sub("", token.content) if is_loose else token.content
            blocks.append(" ".join(f"{token.info} {code}".split()))
            for line in span(token):
                masked[line : line + 1] = [" " * len(each) for each in masked[line : line + 1]]
    source = "\n".join(markdown.lines)
    spans = " ".join(source[slice(*found.span())] for found in _CODE.finditer("\n".join(masked)))
    plain = _LINE_MARKS.sub("", _RULING.sub("", prose)).replace("\\", "")
    words = re.sub(f"{CODE_MASK}[{CODE_MASK} ]*", CODE_MASK, _PROSE_STYLE.sub(" ", plain)).split()
    spaced = " ".join(spans.replace("`", " ").split())
    return "\n".join([fields, " ".join(words), spaced, *blocks])


def says_the_same(first: str, second: str) -> bool:
    return first == second or essence(first) == essence(second)
