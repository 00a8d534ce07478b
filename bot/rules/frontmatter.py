"""Finds and reads the YAML frontmatter of Rulekeeper's own files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from bot.base.decoding import whole_characters
from bot.rules.model import Invalid
from bot.rules.text import frontmatter_length

MAX_LENGTH = 16_000

_ABOVE = re.compile(r"(?:[^\S\n]*+(?:(?><!--(?s:.*?)-->)[^\S\n]*+|# .*)?\n)*+")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_KEY = re.compile(r"\s*[\w-]+\s*:")


class Frontmatter(NamedTuple):
    above: str  # The title that stands above it, if any.
    lines: range  # With both `---` lines. Empty if there is none.


class Field(NamedTuple):
    key: str  # In lower case.
    line: int
    value: str | list[str] | None  # None if it is nested more deeply.


def find_frontmatter(lines: list[str]) -> Frontmatter:
    """Find it at the top, or below blank lines, comments and a title."""
    above = _ABOVE.match("\n".join(lines))[0]  # type: ignore[index]
    start = above.count("\n")
    found = range(start, start + frontmatter_length(lines[start:]))
    inside = [lines[n] for n in found[1:-1] if lines[n].strip() and lines[n][:2] != "# "]
    has_fields = bool(inside and _KEY.match(inside[0]))
    is_divider = start > 0 and (not has_fields or any(line.startswith("## ") for line in inside))
    if is_divider or not found:
        return Frontmatter("", range(0))
    return Frontmatter(_COMMENT.sub("", above).strip(), found)


def read_fields(lines: list[str], frontmatter: range) -> Iterator[Field]:
    """Read values as they are typed: `no` stays text, and no alias is expanded."""
    first_line = frontmatter.start + 2
    mapping = _compose("\n".join(lines[n] for n in frontmatter[1:-1]), first_line)
    if mapping and not isinstance(mapping, yaml.MappingNode):
        message = 'the frontmatter must be "key: value" lines'
        raise Invalid("invalid-frontmatter", first_line, message)
    seen: dict[str, int] = {}
    for key_node, node in mapping.value if mapping else ():
        key = key_node.value.lower() if isinstance(key_node, yaml.ScalarNode) else "?"
        line = first_line + key_node.start_mark.line
        if seen.setdefault(key, line) != line:
            raise Invalid("repeated-field", line, f"{key[:60]}: is already on line {seen[key]}")
        yield Field(whole_characters(key), line, _value(node))


def _value(node: yaml.Node) -> str | list[str] | None:
    if isinstance(node, yaml.ScalarNode):
        return whole_characters(node.value)
    if all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [whole_characters(item.value) for item in node.value]
    return None


def _compose(source: str, first_line: int) -> yaml.Node | None:
    if len(source) > MAX_LENGTH:
        message = f"the frontmatter is longer than {MAX_LENGTH:,} characters"
        raise Invalid("invalid-frontmatter", 1, message)
    # YAML takes neither a tab nor a no-break space for the space after a key.
    source = re.sub(r"(?m)^([\w-]+)[^\S\n]*:[^\S\n]*", r"\1: ", source)
    try:
        node: yaml.Node | None = yaml.compose(source, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise Invalid(
            "invalid-frontmatter",
            first_line + (error.problem_mark.line if error.problem_mark else 0),
            f"the frontmatter is not valid YAML ({error.problem}); "
            "put a value that holds backslashes, colons or brackets in single quotes",
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        message = "the frontmatter is not valid YAML: it has a forbidden character or deep nesting"
        raise Invalid("invalid-frontmatter", 1, message) from None
    return node
