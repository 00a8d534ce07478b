"""RULES.md and DECISIONS.md: a rule starts at each top-level level-2 heading."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from bot.rules.checks import check_error
from bot.rules.frontmatter import Frontmatter, find_frontmatter
from bot.rules.headings import heading_key, rule_ids
from bot.rules.hidden import find_hidden
from bot.rules.markdown import Markdown, span
from bot.rules.model import Document, Invalid, Kind, Problem, Section
from bot.rules.rule_body import read_body
from bot.rules.text import quoted

MAX_RULES = 1000
MAX_HEADING_LENGTH = 2000
_MAX_NEAR_MISSES = 100

_HEADING_LINE = re.compile(r" {0,3}##[ \t]")
_NEARLY_A_HEADING = re.compile(r" {0,3}##[^#\s]")
_SET_KEY = re.compile(r"(repos|topics|except|paths) *:")
_SELECTOR = re.compile(
    r"[\s#>*_`+-]*+(?:<!--\s*)?(?P<key>repos?|repositor(?:y|ies)|topics?|except|applies[_-]to)"
    r"[*_`]*\s*[:=][*_`]*(?!//)(?P<value>.*?)(?:-->)?\s*",
    re.IGNORECASE,
)
_PATHS_LINE = re.compile(r"\s*[Pp]aths *:(?:\s*$|\s*\S*[*/])")
_NAMES = re.compile(r"[\s\[`'\"]*+[\w.*/\\-]++(?<!\.)[\s\]`'\"]*+")
_HEADING_WITHOUT_SPACE = re.compile(r"^##(?=[^\W\d_])")


class _Heading(NamedTuple):
    title: str
    without_tags: str  # The id comes from this.
    source: str
    lines: range


def read_team(text: str, kind: Kind) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines)
    if frontmatter.above:  # Here a title and a divider are likelier than frontmatter.
        frontmatter = Frontmatter("", range(0))
    document = read_rules(lines, frontmatter, kind)
    skipped = (
        _misplaced_selector(index, key[1])
        for index in frontmatter.lines
        if (key := _SET_KEY.match(lines[index].lower()))
    )
    warnings = (*islice(skipped, _MAX_NEAR_MISSES), *document.warnings)
    return document.model_copy(update={"warnings": warnings})


def read_rules(
    lines: list[str], frontmatter: Frontmatter, kind: Kind, paths: tuple[str, ...] = ()
) -> Document:
    """Read what follows the frontmatter. A rule without a `paths:` line gets these paths."""
    top = frontmatter.lines.stop
    # Blank lines stand in for the frontmatter, so that line numbers stay the file's own.
    spaced = (_HEADING_WITHOUT_SPACE.sub("## ", line, 1) for line in lines[top:])
    markdown = Markdown("\n" * top + "\n".join(spaced))
    headings = _headings(markdown)
    literal = markdown.lines_in("fence", "code_block", "html_block")
    starts = [heading.lines.start for heading in headings] + [len(lines)]
    ids = rule_ids(kind, [heading.without_tags for heading in headings])

    sections = []
    warnings = [
        *islice(_stray_selectors(markdown, starts[0]), _MAX_NEAR_MISSES),
        *islice(_near_misses(lines, frontmatter.lines, markdown), _MAX_NEAR_MISSES),
    ]
    for heading, rule_id, end in zip(headings, ids, starts[1:], strict=True):
        body = read_body(lines, range(heading.lines.stop, end), literal, strict=False)
        for check, line in body.checks.items():
            if error := check_error(check, body.paths or paths):
                message = f"{check.kind}: {quoted(check.pattern)} {error}"
                raise Invalid("invalid-check", line, message)
        warnings += [*_heading_warnings(heading), *body.warnings, *body.late_fields[:5]]
        sections.append(
            Section(
                id=rule_id,
                title=heading.title,
                key=heading_key(heading.title),
                body=body.text,
                paths=body.paths or paths,
                sources=body.sources,
                checks=tuple(body.checks),
                line=heading.lines.start + 1,
            )
        )
    return Document(
        preamble="\n".join([frontmatter.above, *lines[top : starts[0]]]).strip(),
        sections=tuple(sections),
        warnings=(*warnings, *_repeats(sections)),
    )


def _headings(markdown: Markdown) -> list[_Heading]:
    headings: list[_Heading] = []
    for token, inline in pairwise(markdown.tokens):
        if (token.type, token.tag, token.level) != ("heading_open", "h2", 0):
            continue
        line = span(token).start + 1
        if len(headings) == MAX_RULES:
            raise Invalid("too-many-rules", line, f"a file holds at most {MAX_RULES:,} rules")
        if len(inline.content) > MAX_HEADING_LENGTH:
            raise Invalid(
                "heading-too-long",
                line,
                f"the heading is longer than {MAX_HEADING_LENGTH:,} characters "
                "(a paragraph with --- right under it is a heading too)",
            )
        title, short = (markdown.plain_text(inline.content, tags=each) for each in (True, False))
        headings.append(_Heading(title, short, inline.content, span(token)))
    return headings


def _warning(code: str, index: int, message: str) -> Problem:
    return Problem(code=code, line=index + 1, message=message)


def _stray_selectors(markdown: Markdown, first_rule: int) -> Iterator[Problem]:
    """Find the lines outside the frontmatter that were meant to choose repositories."""
    # Code is an example, unless it opens the file.
    blocks = [token for token in markdown.tokens if token.type != "inline" and token.tag != "h1"]
    examples = {n for t in blocks[1:] if t.type in ("fence", "code_block") for n in span(t)}
    above = "#"  # The last line with text.
    for index, line in enumerate(markdown.lines):
        is_on_top = index < first_rule or above.startswith(("#", "paths:"))
        above = line.strip() or above
        if index in examples:
            continue
        if (found := _SELECTOR.fullmatch(line)) and _selects(found, is_on_top):
            yield _misplaced_selector(index, found["key"].lower())
        elif index < first_rule and _PATHS_LINE.match(line):
            yield _misplaced_selector(index, "paths")


def _selects(line: re.Match[str], is_on_top: bool) -> bool:
    """Tell `repos: web` from prose such as "Except: in tests." or "- Repository: `Users`"."""
    key, value = line["key"], line["value"].rstrip(",")
    is_ours = key.islower() or key == "Repos"
    if not value or not all(map(_NAMES.fullmatch, value.split(","))):
        return is_ours and (is_on_top or not value) and line.start("key") == 0
    return is_ours or (is_on_top and not re.match(r"\s*(?:#|[-*+] )", line[0]))


def _misplaced_selector(index: int, key: str) -> Problem:
    place = "the frontmatter of a rule set, such as rules/python.md in .rules"
    if key == "paths":
        place = "the line under a rule's heading, or the frontmatter of a rule set"
    message = f"{key}: has no effect here; it belongs in {place}"
    return _warning("misplaced-selector", index, message)


def _heading_warnings(heading: _Heading) -> Iterator[Problem]:
    start = heading.lines.start
    if not heading.title:
        yield _warning("empty-heading", start, "this rule's heading has no text")
    if len(heading.lines) > 2 or (len(heading.lines) == 2 and heading.title.endswith(".")):
        yield _warning(
            "underlined-text",
            start,
            "the --- under this text makes it a rule's heading; "
            "for a divider, put a blank line before the ---",
        )
    # A character reference such as &#x202E; is harmless in the file and hidden in the title.
    if "&" in heading.source and not find_hidden(heading.source):
        for hidden in find_hidden(heading.title):
            yield _warning(hidden.code, start, hidden.message)


def _near_misses(lines: list[str], frontmatter: range, markdown: Markdown) -> Iterator[Problem]:
    """Find lines that were meant to start a rule, and don't."""
    for fence in markdown.unclosed_fences():
        if fence.level == 0:
            message = "this code fence is never closed, so no rule starts after it"
            yield _warning("unclosed-fence", span(fence).start, message)
    literal = markdown.lines_in("fence", "code_block", "html_block")
    for index, line in enumerate(lines):
        if index in frontmatter and _HEADING_LINE.match(line):
            message = "this heading starts no rule: it is in the frontmatter, between the --- lines"
            yield _warning("near-miss-heading", index, message)
        elif index >= frontmatter.stop and index not in literal and _NEARLY_A_HEADING.match(line):
            effect = "is read as a heading" if line != markdown.lines[index] else "starts no rule"
            message = f"{quoted(line)} {effect}; put a space after ##"
            yield _warning("near-miss-heading", index, message)
    for token in markdown.tokens:
        swallowed = token.type == "html_block" and token.level == 0
        # Commenting a rule out is deliberate; a comment that never ends is not.
        if swallowed and not (token.content.lstrip().startswith("<!--") and "-->" in token.content):
            for index in span(token):
                if index < len(lines) and _HEADING_LINE.match(lines[index]):
                    message = (
                        "this heading starts no rule: it is inside the HTML that opens on line "
                        f"{span(token).start + 1}; close that and leave a blank line"
                    )
                    yield _warning("near-miss-heading", index, message)
    levels = [t for t in markdown.tokens if t.type == "heading_open" and t.level == 0]
    if levels and all(t.tag != "h2" for t in levels) and (levels[1:] or levels[0].tag != "h1"):
        message = "no heading here is level 2 (##), so the whole file is preamble"
        yield _warning("no-rules", span(levels[0]).start, message)


def _repeats(sections: list[Section]) -> Iterator[Problem]:
    first_lines: dict[str, int] = {}
    for section in sections:
        first = first_lines.setdefault(section.key, section.line)
        if first != section.line:
            message = f"{quoted(section.title)} repeats the heading on line {first}; both are kept"
            yield Problem(code="repeated-heading", line=section.line, message=message)
