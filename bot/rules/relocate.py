"""Makes Markdown from a rule file mean the same, and no more, when it is copied elsewhere."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from urllib.parse import quote

from markdown_it.common.utils import normalizeReference

from bot.rules.markdown import CODE_MASK, Markdown, span
from bot.rules.model import Invalid

_NEEDS_CARE = re.compile(r"[<@\[]|```|~~~")
_DESTINATION = r"(?:<(?P<bracketed>[^<>\n]*)>|(?P<bare>(?:[^\s()\\]|\\.|\([^\s()]*+\))++))"
_LINK_TEXT = r"(?:[^\[\]\\]|\\.|\[[^\[\]]{0,999}+\]){0,999}+"
# As a lookahead, it also finds an image inside a link.
_LINK = re.compile(rf"""(?<!\\)(?=\[{_LINK_TEXT}\]\(\s*+{_DESTINATION}(?:\s*+\)|\s++["'(]))""")
_DEFINITION_TARGET = re.compile(rf"\]:\s*+{_DESTINATION}")
_TAG = re.compile(r"<[A-Za-z][^<>]*+>")
_ATTRIBUTE = re.compile(r"""\s(?:href|src)\s*=\s*["']?(?P<bare>[^\s"'>]+)""", re.IGNORECASE)
_NOT_RELATIVE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//|[#?]|$")
_IMAGE_FILE = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif)$", re.IGNORECASE)
# Narrower than what the warning follows: an agent skips `"@path"`, and committed blocks keep it so.
_IMPORT = re.compile(r"(?<![^\s*_~\[(>])@[\w~./\\-]*[^\W_]")
# HTML blocks that a blank line does not end.
_HTML_CLOSERS = {
    "<script": "</script>",
    "<pre": "</pre>",
    "<style": "</style>",
    "<textarea": "</textarea>",
    "<!--": "-->",
    "<?": "?>",
    "<![cdata[": "]]>",
    "<!": ">",
}

_LABEL = r"(?:[^\[\]\\]|\\.){0,999}+"
_REFERENCE = re.compile(rf"\\.|\[(?P<text>{_LABEL})\](?:\[(?P<label>{_LABEL})\]|(?!\())")


@dataclass(frozen=True)
class Origin:
    """Where a text comes from, seen from the root of the repository that it is copied to."""

    folder: str = ""
    repository_url: str | None = None  # Set when that is another repository.
    branch: str = ""

    def resolve(self, target: str) -> str:
        if _NOT_RELATIVE.match(target) or (target.startswith("/") and not self.repository_url):
            return target
        path = re.split(r"[?#]", target, maxsplit=1)[0]
        moved = posixpath.normpath(posixpath.join(self.folder, path)).lstrip("/")
        moved += ("/" if path.endswith("/") else "") + target[len(path) :]
        if not self.repository_url:
            return moved
        # An image needs the file itself; under /src/ the forge serves a page about it.
        view = "raw" if _IMAGE_FILE.search(path) else "src"
        return f"{self.repository_url}/{view}/branch/{quote(self.branch)}/{moved}"


def relocate(text: str, origin: Origin) -> str:
    """Links still lead somewhere, `@path` imports nothing, and nothing is left open."""
    if not _NEEDS_CARE.search(text):
        return text
    try:
        return _close(_quote_imports(_move_links(text, origin)))
    except Invalid:
        # Too intricate to analyse, but an indented block is inert whatever it holds.
        return "\n".join(f"    {line}" for line in text.split("\n"))


def _replaced(text: str, edits: dict[tuple[int, int], str]) -> str:
    pieces, copied = [], 0
    for (start, end), new in sorted(edits.items()):
        if start >= copied:
            pieces += [text[copied:start], new]
            copied = end
    return "".join(pieces) + text[copied:]


def _move_links(text: str, origin: Origin) -> str:
    markdown = Markdown(text)
    prose = markdown.without_code()
    found = list(_LINK.finditer(prose))
    for tag in _TAG.finditer(prose):
        found += _ATTRIBUTE.finditer(prose, *tag.span())
    for token in markdown.definitions():
        found += islice(_DEFINITION_TARGET.finditer(prose, *markdown.offsets(token)), 1)
    spans = (each.span("bare" if each["bare"] else "bracketed") for each in found)
    targets = {at: prose[slice(*at)] for at in spans if CODE_MASK not in prose[slice(*at)]}
    return _replaced(text, {at: origin.resolve(target) for at, target in targets.items()})


def _quote_imports(text: str) -> str:
    """In AGENTS.md or CLAUDE.md an agent replaces `@path` with that file, except in code."""
    if not _IMPORT.search(text):
        return text
    prose = Markdown(text).without_code()
    # A run of a length that the prose lacks can't pair with a stray backtick there.
    lengths = {len(run) for run in re.findall(r"`+", prose)}
    ticks = "`" * min(set(range(1, len(lengths) + 2)) - lengths)
    edits = {
        found.span(): ticks + found[0] + ticks + (" " if text.startswith("`", found.end()) else "")
        for found in _IMPORT.finditer(prose)
    }
    return _replaced(text, edits)


def _close(text: str) -> str:
    """Ends a fence or HTML block that would otherwise swallow whatever is put after the text."""
    probe = Markdown(f"{text}\n\n# next")
    last = probe.tokens[-1]
    if last.type == "fence":
        return _close(f"{text}\n{last.markup}")
    if last.type == "html_block":
        opening = last.content.lstrip().lower()
        closer = next(end for start, end in _HTML_CLOSERS.items() if opening.startswith(start))
        return _close(f"{text}\n{closer}")
    # A comment opened inside other HTML ends for Markdown, but not for a browser.
    prose = probe.without_code()
    return f"{text}\n\n<!-- -->" if prose.rfind("<!--") > prose.rfind("-->") else text


def with_distinct_labels(parts: Sequence[tuple[str, str]]) -> list[str]:
    """Rename each `[label]` that an earlier file defines, since the first definition would win.

    Each part is its file's name and a text. The texts come from `relocate`, which leaves none
    with brackets that is too intricate to parse.
    """
    definers: dict[str, dict[str, None]] = {}
    for file, text in parts:
        for label in _definitions(text).values():
            definers.setdefault(label, {})[file] = None
    renames: dict[str, dict[str, str]] = {}
    for label, (_, *later) in definers.items():
        free = (f"-{n}" for n in count(2) if f"{label}-{n}" not in definers)
        for file, suffix in zip(later, free, strict=False):
            renames.setdefault(file, {})[label] = suffix
    return [_renamed(text, renames.get(file, {})) for file, text in parts]


def _definitions(text: str) -> dict[int, str]:
    """Give the labels that a text defines, by line."""
    tokens = Markdown(text).definitions() if "]:" in text else []
    return {span(token).start: token.meta["id"] for token in tokens}


def _renamed(text: str, suffixes: dict[str, str]) -> str:
    if not suffixes or "[" not in text:
        return text
    prose, definitions, edits = Markdown(text).without_code(), _definitions(text), {}
    for found in _REFERENCE.finditer(prose):
        label = text[slice(*found.span("label" if found["label"] else "text"))].strip()
        if suffix := suffixes.get(normalizeReference(label)):
            # `[label]` is also the link's text, but not in `[label]:` or `[![a](b)][label]`.
            before = prose[: found.start()]
            is_bare = before.count("\n") in definitions or before.endswith("]")
            shown = "" if is_bare else text[found.start() : found.end("text") + 1]
            edits[found.span()] = f"{shown}[{label}{suffix}]"
    return _replaced(text, edits)
