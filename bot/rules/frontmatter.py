"""Finds frontmatter and reads it key by key, since much of what people type is not valid YAML."""

import re
from typing import Any, NamedTuple, cast

import yaml

from bot.base.decoding import whole_characters
from bot.rules.model import Invalid
from bot.rules.text import frontmatter_length

MAX_LENGTH = 16_000

_ABOVE = re.compile(r"(?:[^\S\n]*+(?:(?><!--(?s:.*?)-->)[^\S\n]*+|# .*)?\n)*+")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_KEY = re.compile(r"""(\s*+)["']?(\w[\w -]*+)["']?\s*:\s*(.*)""")


class Frontmatter(NamedTuple):
    above: str = ""  # The title that stands above it, if any.
    lines: range = range(0)  # With both `---` lines. Empty if there is none.


class Field(NamedTuple):
    key: str  # In lower case.
    line: int
    typed: str  # All that follows the colon, up to the next key.

    @property
    def node(self) -> yaml.Node | None:
        """The value as YAML, in which `no` stays text. None if YAML refuses it."""
        try:
            mapping: Any = yaml.compose(f"key: {self.typed}", yaml.BaseLoader)
            ((_, node),) = mapping.value
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
            return None
        return cast(yaml.Node, node)

    @property
    def text(self) -> str:
        """The value if it is one text in valid YAML, and else an empty one."""
        node = self.node
        return whole_characters(node.value) if isinstance(node, yaml.ScalarNode) else ""

    @property
    def value(self) -> str | list[str]:
        """One text or a list, also in a bare form that YAML refuses, such as `*.py, *.md`."""
        node = self.node
        if not re.search(r"(?:^|[\s\[,])!", self.typed):  # To YAML, `!old/**` is a type's name.
            if isinstance(node, yaml.ScalarNode):
                return self.text.strip()
            if node and all(isinstance(item, yaml.ScalarNode) for item in node.value):
                return [whole_characters(item.value).strip() for item in node.value]
        bare = re.sub(r"(?m)(?:^|\s)#.*", "", self.typed).strip()
        if bare.startswith("- "):
            return [item.strip() for item in re.split(r"(?m)^\s*- ", bare)[1:]]
        return " ".join(bare.split())


def find_frontmatter(lines: list[str]) -> Frontmatter:
    """Find it at the top, or below blank lines, comments and a title."""
    above = _ABOVE.match("\n".join(lines))[0]  # type: ignore[index]
    start = above.count("\n")
    found = range(start, start + frontmatter_length(lines[start:]))
    inside = [lines[n] for n in found[1:-1] if lines[n].strip() and lines[n][:2] != "# "]
    has_fields = bool(inside and re.match(r"\s*[\w-]+\s*:", inside[0]))
    is_divider = start > 0 and (not has_fields or any(line.startswith("## ") for line in inside))
    if is_divider or not found:
        return Frontmatter()
    return Frontmatter(_COMMENT.sub("", above).strip(), found)


def read_fields(lines: list[str], frontmatter: range) -> dict[str, Field]:
    """Raises `Invalid`."""
    if sum(len(lines[n]) + 1 for n in frontmatter[1:-1]) > MAX_LENGTH + 1:
        message = f"the frontmatter is longer than {MAX_LENGTH:,} characters"
        raise Invalid("invalid-frontmatter", 1, message)
    fields: dict[str, Field] = {}
    key, margin = "", MAX_LENGTH
    for index in frontmatter[1:-1]:
        line, found = lines[index], _KEY.match(lines[index])
        if found and len(found[1]) <= margin:
            key, margin = found[2].strip().lower(), len(found[1])
            if key in fields:
                message = f"{key[:60]}: is already on line {fields[key].line}"
                raise Invalid("repeated-field", index + 1, message)
            fields[key] = Field(key, index + 1, found[3].rstrip())
        elif key:
            fields[key] = fields[key]._replace(typed=f"{fields[key].typed}\n{line}")
        elif line.strip() and not line.lstrip().startswith("#"):
            message = 'the frontmatter must be "key: value" lines'
            raise Invalid("invalid-frontmatter", index + 1, message)
    return fields
