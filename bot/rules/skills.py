"""A skill's SKILL.md, as https://agentskills.io/specification describes it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bot.rules.frontmatter import Field, read_fields
from bot.rules.layout import AGENT_FOLDERS
from bot.rules.model import Invalid, Problem
from bot.rules.text import frontmatter_length, quoted, read_text

SKILLS_FOLDER = "skills"  # In `.rules`.
SKILL_FILE = "SKILL.md"
RECORD_FILE = "rulekeeper.json"  # Marks a folder as the bot's copy.
# Where any agent looks for a repository's skills.
LOADED_FROM = tuple(f"{folder}/skills" for folder in (".agents", *AGENT_FOLDERS))
ADVISED_LINES = 500

_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_KNOWN = {*_LONGEST, "license", "metadata", "allowed-tools"}


def skill_name(typed: str) -> str:
    """Read a name in `skills`. Raises `ValueError`."""
    name = typed.strip().lower().removeprefix(f"{SKILLS_FOLDER}/").removesuffix("/")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST["name"]:
        raise ValueError(
            f"{quoted(typed)} is no skill's name, which has up to 64 lower-case letters, "
            "digits and single hyphens between them"
        )
    return name


def clean_skill(data: bytes) -> str:
    """Give the text as agents need it: the frontmatter first, with no BOM. Raises `Invalid`."""
    return read_text(data).lstrip()


def check_skill(folder: str, text: str) -> Iterator[Problem]:
    """Yield warnings about the SKILL.md of the folder with this name. Raises `Invalid`."""
    lines = text.split("\n")
    fields = _fields(lines)
    for key in ("name", "description"):
        # Agents are stricter than our reader, which forgives `Name:deploy`.
        if key not in fields or not re.match(rf"\W*{key}\W*:(\s|$)", lines[fields[key].line - 1]):
            raise Invalid("invalid-skill", 1, f'the frontmatter needs a line "{key}: ..."')
    for key, field in fields.items():
        line, value, longest = field.line, field.text, _LONGEST.get(key)
        if field.node is None:
            message = f"{quoted(key)} is not valid YAML; put a text that holds a colon in quotes"
            raise Invalid("invalid-frontmatter", line, message)
        if longest and not 0 < len(value.strip()) <= longest:
            message = f"{key} must be a text of 1 to {longest:,} characters"
            raise Invalid("invalid-skill", line, message)
        if key == "name" and value != folder:
            raise Invalid("invalid-skill", line, f"name must be the folder's, {quoted(folder)}")
        if key == "name" and not _NAME.fullmatch(folder):
            message = "name may have only lower-case letters, digits and single inner hyphens"
            raise Invalid("invalid-skill", line, message)
        if key not in _KNOWN:
            message = f"{quoted(key)} is not in the specification, so most agents ignore it"
            yield Problem(code="unknown-skill-field", line=line, message=message)
    if len(lines) > ADVISED_LINES:
        message = f"over {ADVISED_LINES} lines are loaded at once; move details to other files"
        yield Problem(code="long-skill", line=None, message=message)


def listed_text(data: bytes) -> str:
    """Give the name and description, which an agent has in its context in every session."""
    with suppress(Invalid):
        fields = _fields(clean_skill(data).split("\n"))
        return ": ".join(str(fields[key].value) for key in ("name", "description") if key in fields)
    # Some agents load a skill whose frontmatter is not valid YAML.
    return " ".join(re.findall(r"(?m)^(?:name|description):(.*)", data.decode(errors="replace")))


def _fields(lines: list[str]) -> dict[str, Field]:
    if not (length := frontmatter_length(lines)):
        message = "the file must start with frontmatter between two --- lines, with nothing above"
        raise Invalid("invalid-skill", 1, message)
    return read_fields(lines, range(length))
