"""RULES.md and DECISIONS.md: a rule starts at each top-level level-2 heading."""

import re
from collections.abc import Iterator
from itertools import islice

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

_LIKE_A_HEADING = re.compile(r" {0,3}##(?!#)")
_SELECTOR = re.compile(
    r"[\s#>*_`+-]*+(?:<!--\s*)?(?P<key>repos?|repositor(?:y|ies)|topics?|except|applies[_-]to)"
    r"[*_`]*\s*[:=][*_`]*(?!//)(?P<value>.*?)(?:-->)?\s*",
    re.IGNORECASE,
)
_PATHS_LINE = re.compile(r"\s*[Pp]aths *:(?:\s*$|\s*\S*[*/])")
_NAMES = re.compile(r"[\s\[`'\"]*+[\w.*/\\-]++(?<!\.)[\s\]`'\"]*+")
_HEADING_WITHOUT_SPACE = re.compile(r"^##(?=[^\W\d_])")


def read_team(text: str, kind: Kind) -> Document:
    lines = text.split("\n")
    frontmatter = find_frontmatter(lines)
    # Here a title and a divider are likelier than frontmatter below a title.
    return read_rules(lines, Frontmatter() if frontmatter.above else frontmatter, kind, (), 0)


def read_rules(
    lines: list[str], frontmatter: Frontmatter, kind: Kind, paths: tuple[str, ...], understood: int
) -> Document:
    """Read what follows the frontmatter. A rule without a `paths:` line gets these paths.

    Past the first `understood` lines, one that tries to choose repositories draws a warning.
    """
    top = frontmatter.lines.stop
    # Blank lines stand in for the frontmatter, so that line numbers stay the file's own.
    spaced = (_HEADING_WITHOUT_SPACE.sub("## ", line, 1) for line in lines[top:])
    markdown = Markdown("\n" * top + "\n".join(spaced))
    headings = list(_headings(markdown))
    literal = markdown.lines_in("fence", "code_block", "html_block")
    starts = [where.start for where, _ in headings] + [len(lines)]
    ids = rule_ids(kind, [markdown.plain_text(source, tags=False) for _, source in headings])

    sections = []
    strays = _stray_selectors(lines, markdown, understood, starts[0])
    missed = _missed_headings(lines, markdown, set(starts))
    warnings = [*islice(strays, _MAX_NEAR_MISSES), *islice(missed, _MAX_NEAR_MISSES)]
    for (where, source), rule_id, end in zip(headings, ids, starts[1:], strict=True):
        title = markdown.plain_text(source)
        body = read_body(lines, range(where.stop, end), literal, strict=False)
        for check, line in body.checks.items():
            if error := check_error(check, body.paths or paths):
                message = f"{check.kind}: {quoted(check.pattern)} {error}"
                raise Invalid("invalid-check", line, message)
        warnings += body.warnings
        if len(where) > 2 or (len(where) == 2 and title.endswith(".")):
            message = "the --- makes this text a heading; for a divider, put a blank line above it"
            warnings.append(_warning("underlined-text", where.start, message))
        # A character reference such as &#x202E; is harmless in the file and hidden in the title.
        if "&" in source and not find_hidden(source):
            warnings += [_warning(h.code, where.start, h.message) for h in find_hidden(title)]
        sections.append(
            Section(
                id=rule_id,
                title=title,
                key=heading_key(title),
                body=body.text,
                paths=body.paths or paths,
                sources=body.sources,
                checks=tuple(body.checks),
                line=where.start + 1,
            )
        )
    preamble = "\n".join([frontmatter.above, *lines[top : starts[0]]]).strip()
    return Document(preamble=preamble, sections=tuple(sections), warnings=tuple(warnings))


def _headings(markdown: Markdown) -> Iterator[tuple[range, str]]:
    found = ((where, source) for tag, where, source in markdown.headings() if tag == "h2")
    for number, (where, source) in enumerate(found):
        if number == MAX_RULES:
            raise Invalid("too-many-rules", where.start + 1, f"the limit is {MAX_RULES:,} rules")
        if len(source) > MAX_HEADING_LENGTH:
            message = f"this heading or underlined text has over {MAX_HEADING_LENGTH:,} characters"
            raise Invalid("heading-too-long", where.start + 1, message)
        yield where, source


def _warning(code: str, index: int, message: str) -> Problem:
    return Problem(code=code, line=index + 1, message=message)


def _stray_selectors(
    lines: list[str], markdown: Markdown, start: int, first_rule: int
) -> Iterator[Problem]:
    """Find the lines that were meant to choose repositories or files, and do not."""
    # Code is an example, unless it opens the file.
    blocks = [token for token in markdown.tokens if token.type != "inline" and token.tag != "h1"]
    examples = {n for t in blocks[1:] if t.type in ("fence", "code_block") for n in span(t)}
    above = "#"  # The last line with text.
    for index, line in enumerate(lines[start:], start):
        is_on_top = index < first_rule or above.startswith(("#", "paths:"))
        above = line.strip() or above
        found = _SELECTOR.fullmatch(line)
        is_paths = index < first_rule and _PATHS_LINE.match(line)
        if index not in examples and (is_paths or (found and _selects(found, is_on_top))):
            key = found["key"].lower() if found else "paths"
            message = f"{key}: has no effect here; it belongs in the frontmatter of a rule set"
            yield _warning("misplaced-selector", index, message)


def _selects(line: re.Match[str], is_on_top: bool) -> bool:
    """Tell `repos: web` from prose such as "Except: in tests." or "- Repository: `Users`"."""
    key, value = line["key"], line["value"].rstrip(",")
    is_ours = key.islower() or key == "Repos"
    if not value or not all(map(_NAMES.fullmatch, value.split(","))):
        return is_ours and (is_on_top or not value) and line.start("key") == 0
    return is_ours or (is_on_top and not re.match(r"\s*(?:#|[-*+] )", line[0]))


def _missed_headings(lines: list[str], markdown: Markdown, starts: set[int]) -> Iterator[Problem]:
    """Find the lines that were meant to start a rule, and do not."""
    meant = set(starts)  # Examples are, and so are rules that were commented out.
    unclosed = markdown.unclosed_fences()
    for token in markdown.tokens:
        is_comment = token.content.lstrip().startswith("<!--") and "-->" in token.content
        is_example = token.type == "fence" and token not in unclosed[-1:]
        if is_example or token.level > 0 or (token.type == "html_block" and is_comment):
            meant.update(span(token) if token.type != "inline" else ())
    for index, line in enumerate(lines):
        if index not in meant and _LIKE_A_HEADING.match(line):
            message = (
                f'{quoted(line)} starts no rule; write "## Title", and close any code fence, HTML '
                "or frontmatter above it"
            )
            yield _warning("near-miss-heading", index, message)
    levels = [tag for tag, _, _ in markdown.headings()]
    if "h2" not in levels and levels not in ([], ["h1"]):
        message = "no heading here is level 2 (##), so the file has no rules"
        yield _warning("no-rules", 0, message)
