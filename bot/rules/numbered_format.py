""".provefab/rules.md: rules headed `## R3: summary`. One mistake makes the whole file invalid."""

import re
from itertools import islice

from bot.rules.headings import heading_key
from bot.rules.markdown import Markdown, span
from bot.rules.model import Document, Invalid, Problem, Section
from bot.rules.rule_body import read_body

MAX_RULES = 100
MAX_SUMMARY_LENGTH = 120
MAX_TEXT_LENGTH = 2000

_ADVICE = 'write a heading as "## R3: Summary"'
_FIRST_HEADING = re.compile(r"##[ \xa0]R[0-9]")
_LATER_HEADING = re.compile(r"##(?!#)")
_HEADING = re.compile(r"##[ \xa0]R([1-9][0-9]{0,14}):[ \t\xa0]+(\S.*)")
_NEARLY_A_HEADING = re.compile(r"\s*#+\s*R(?:ule)?[ -]?[0-9]+\b", re.IGNORECASE)
_NUMBER_IN_USE = re.compile(r" {0,3}##\s*R0{0,9}([1-9][0-9]{0,14})\b[\s:.-]*(.*)", re.IGNORECASE)


def read_numbered(text: str) -> Document:
    # In this format only a fence shelters a line; HTML does not.
    markdown = Markdown(text, html=False)
    for fence in markdown.unclosed_fences():
        raise Invalid("unclosed-fence", span(fence).start + 1, "this code fence is never closed")
    lines, fenced = markdown.lines, markdown.lines_in("fence")
    starts = _heading_lines(lines, fenced)

    sections: dict[int, Section] = {}
    understood = fenced | set(starts)
    missed = (n for n, line in enumerate(lines) if _NEARLY_A_HEADING.match(line))
    warnings = [
        Problem(code="near-miss-heading", line=n + 1, message=f"this starts no rule; {_ADVICE}")
        for n in islice((n for n in missed if n not in understood), MAX_RULES)
    ]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        line = start + 1
        number, summary = _read_heading(lines[start], line)
        if number in sections:
            message = f"R{number} is already used on line {sections[number].line}"
            raise Invalid("repeated-number", line, message)
        body = read_body(lines, range(start + 1, end), fenced, strict=True)
        if len(body.text) > MAX_TEXT_LENGTH:
            message = f"R{number} has {len(body.text)} characters; the limit is {MAX_TEXT_LENGTH}"
            raise Invalid("text-too-long", line, message)
        warnings += body.warnings
        sections[number] = Section(
            id=f"R{number}",
            title=summary,
            key=heading_key(summary),
            body=body.text,
            paths=body.paths,
            sources=body.sources,
            number=number,
            line=line,
        )
    return Document(sections=tuple(sections.values()), warnings=tuple(warnings))


def _heading_lines(lines: list[str], fenced: set[int]) -> list[int]:
    starts: list[int] = []
    for index, line in enumerate(lines):
        if index not in fenced and (_LATER_HEADING if starts else _FIRST_HEADING).match(line):
            if len(starts) == MAX_RULES:
                raise Invalid("too-many-rules", index + 1, f"the limit is {MAX_RULES} rules")
            starts.append(index)
    return starts


def _read_heading(text: str, line: int) -> tuple[int, str]:
    heading = _HEADING.fullmatch(text.rstrip())
    if heading is None:
        message = f"{_ADVICE}, with no leading zero, and use ### for a heading inside a rule"
        raise Invalid("malformed-heading", line, message)
    number, summary = int(heading[1]), heading[2]
    if len(summary) > MAX_SUMMARY_LENGTH:
        message = f"the summary has {len(summary)} characters; the limit is {MAX_SUMMARY_LENGTH}"
        raise Invalid("summary-too-long", line, message)
    return number, summary


def numbers_in(text: str) -> dict[int, str]:
    """Every number that heads something like a rule, however broken the file is."""
    try:
        markdown = Markdown(text, html=False)
        # What follows a fence that is never closed was most likely meant as rules.
        unclosed = {line for fence in markdown.unclosed_fences() for line in span(fence)}
        examples = markdown.lines_in("fence") - unclosed
    except Invalid:
        examples = set()
    numbers: dict[int, str] = {}
    for index, line in enumerate(text.split("\n")):
        if index not in examples and (heading := _NUMBER_IN_USE.match(line)):
            exact = _HEADING.fullmatch(line)
            numbers.setdefault(int(heading[1]), (exact or heading)[2].strip())
    return numbers
