"""A repository's own agent files, such as AGENTS.md, read as rules. Each `##` section is one."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

from bot.rules.agent_files import kind_of
from bot.rules.headings import heading_key, rule_ids
from bot.rules.markdown import Markdown
from bot.rules.model import Value
from bot.rules.splice import block_lines
from bot.rules.text import frontmatter_length

# The line with which the bot leads from AGENTS.md to a file that AGENTS.md hides.
LEAD = "Also follow `{}`, unless it is already loaded."

_LEAD_LINE = re.compile(LEAD.format(r"[\w./-]+"))
_IMPORT_LINE = re.compile(r"@([\w./-]+)\s*")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_COMMENT_LINE = re.compile(r"\s*<!--(.{1,200})-->\s*")
_FORMATTERS = re.compile(r"prettier|markdownlint|dprint|spell", re.IGNORECASE)
_TAG_LINE = re.compile(r" {0,3}<(/?)([A-Za-z][\w-]*)(?:\s[^<>]*)?(?<!/)>\s*")
# A heading inside one of these is shown, not meant: a component such as <Update>, or an example.
_EXAMPLE_TAG = re.compile(r"(?:[A-Z][a-z]+)+|(?i:.*(?:example|snippet|template|format|output).*)")


class Instruction(Value):
    id: str  # PATH#slug
    title: str
    body: str
    paths: tuple[str, ...] = ()  # Empty for all files.
    path: str  # The file that holds it.
    line: int
    heading: str = ""  # As typed. Empty for what stands before the first `##`.
    is_generated: bool = False  # Another tool writes it, so people should not edit it here.

    @property
    def wording(self) -> tuple[str, str]:
        """What two word-for-word copies have in common."""
        lines = (line.rstrip() for line in self.body.split("\n"))
        return heading_key(self.title) if self.heading else "", "\n".join(lines)


def read_sections(path: str, text: str, first_line: int = 1) -> tuple[Instruction, ...]:
    """Cut a file's text into rules, less the bot's block. Raises `Invalid`.

    `text` is what follows the frontmatter, from `first_line` on. The rules have no scope yet.
    """
    typed, whole = text.split("\n"), Markdown(_with_frontmatter_as_text(text))
    code = whole.lines_in("fence", "code_block")
    lines = {n: line for n, line in enumerate(whole.lines) if n not in code}
    ours = {*block_lines(whole, first_line), *(n for n in lines if _leads_on(lines[n]))}
    lines = {n: line for n, line in lines.items() if n not in ours}
    blocks, examples = [block for _, block in _pairs(lines, _comment_mark)], set[int]()
    for tag, element in _pairs(lines, _tag_mark):
        if _is_tools_tag(tag, [lines.get(n, "") for n in element]):
            blocks.append(element)
        elif _EXAMPLE_TAG.fullmatch(tag):
            examples.update(element)

    # A tool's block is read apart, so that its text never joins the person's section above it.
    parts, taken = [], set(ours)
    for block in sorted(blocks, key=lambda block: block.start):
        parts.append(([n for n in block[1:-1] if n not in taken], True))
        taken.update(block)
    parts.insert(0, ([n for n in range(len(whole.lines)) if n not in taken], False))

    found = []
    for numbers, is_generated in parts:
        is_all = len(numbers) == len(whole.lines)
        markdown = whole if is_all else Markdown("\n".join(whole.lines[n] for n in numbers))
        quoted = {index for index, n in enumerate(numbers) if n in examples}
        for index, heading, title, body in _sections(markdown, [typed[n] for n in numbers], quoted):
            rule = Instruction(
                id="",
                title=title or posixpath.basename(path),
                body=body,
                path=path,
                line=first_line + numbers[index],
                heading=heading.replace("\n", " "),
                is_generated=is_generated,
            )
            found.append(rule)
    # People's sections choose their ids first, so that no title or tool can shift those.
    found.sort(key=lambda rule: (rule.is_generated, not rule.heading))
    slugs = rule_ids("rules", [rule.title for rule in found])
    named = (r.model_copy(update={"id": f"{path}#{s}"}) for r, s in zip(found, slugs, strict=True))
    return tuple(sorted(named, key=lambda rule: rule.line))


@lru_cache(64)
def later_parts(body: str) -> tuple[tuple[str, str], ...]:
    """Give the title and text of each `# Heading` in a rule's body, where it starts no rule."""
    markdown = Markdown(body)
    tops = [(lines.start, typed) for tag, lines, typed in markdown.headings() if tag == "h1"]
    return tuple(
        (markdown.plain_text(typed), "\n".join(markdown.lines[start:end]))
        for (start, typed), (end, _) in pairwise([*tops, (len(markdown.lines), "")])
    )


def _sections(
    markdown: Markdown, typed: list[str], quoted: set[int]
) -> Iterator[tuple[int, str, str, str]]:
    """Give each section's first line, its heading as typed, its title and its text."""

    def text(start: int, stop: int) -> str:
        return "\n".join(typed[start:stop]).strip()

    headings = [each for each in markdown.headings() if each[1].start not in quoted]
    sections = [(lines, heading) for tag, lines, heading in headings if tag == "h2"]
    starts = [lines.start for lines, _ in sections] + [len(markdown.lines)]
    top = next((n for n, line in enumerate(markdown.lines) if line.strip()), 0)
    title, opening = "", text(top, starts[0])
    if headings and headings[0][0] == "h1" and headings[0][1].start == top:
        title, opening = markdown.plain_text(headings[0][2]), text(headings[0][1].stop, starts[0])
    words = _COMMENT.sub("", opening).split()
    if not all(word == "---" or _IMPORT_LINE.fullmatch(word) for word in words):
        yield top, "", title, opening
    for (lines, heading), end in zip(sections, starts[1:], strict=True):
        yield lines.start, heading, markdown.plain_text(heading), text(lines.stop, end)


def _with_frontmatter_as_text(text: str) -> str:
    """Where a format has no frontmatter, agents read one as text. It must not become a heading."""
    lines = text.split("\n")
    top = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if length := frontmatter_length(lines[top:]):
        lines[top + length - 1] = "***"  # The same divider, but it underlines nothing.
    return "\n".join(lines)


def _leads_on(line: str) -> bool:
    """Whether the line only leads an agent on to another instruction file."""
    if imported := _IMPORT_LINE.fullmatch(line):
        return kind_of(posixpath.normpath(imported[1])) is not None
    return _LEAD_LINE.fullmatch(line) is not None


def _pairs(
    lines: dict[int, str], mark_in: Callable[[str], tuple[str, bool] | None]
) -> Iterator[tuple[str, range]]:
    """Find the lines from a mark that opens something to the mark of that name that closes it."""
    opened: dict[str, int] = {}
    for number, line in lines.items():
        match mark_in(line):
            case (name, True):
                opened.setdefault(name, number)
            case (name, False) if name in opened:
                yield name, range(opened.pop(name), number + 1)


def _tag_mark(line: str) -> tuple[str, bool] | None:
    return (tag[2], not tag[1]) if (tag := _TAG_LINE.fullmatch(line)) else None


def _comment_mark(line: str) -> tuple[str, bool] | None:
    """Read a comment such as `<!-- TOOL:START -->` or `<!-- END tool -->`."""
    comment = _COMMENT_LINE.fullmatch(line)
    words = re.findall(r"\w+", comment[1].lower()) if comment else []
    names = [word for word in words if word not in ("start", "begin", "end")]
    if not names or names == words or _FORMATTERS.search(line):
        return None
    return names[0], "start" in words or "begin" in words


def _is_tools_tag(tag: str, inside: list[str]) -> bool:
    """Tools mark a whole document with their own name, as in `<laravel-boost-guidelines>`."""
    has_headings = any(line.startswith(("# ", "## ")) for line in inside)
    return "-" in tag and has_headings and not _EXAMPLE_TAG.fullmatch(tag)
