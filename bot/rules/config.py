"""rulekeeper.toml: an organisation's settings, and their exceptions for single repositories."""

import re
import tomllib
from difflib import get_close_matches
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from bot.rules.model import Invalid, Problem, Value
from bot.rules.selectors import names_any
from bot.rules.skills import skill_name
from bot.rules.text import quoted, read_text
from bot.rules.typed_paths import meant_patterns

MAX_SETTINGS_BYTES = 256 * 1024

Target = Literal["claude", "codex", "copilot", "cursor", "gemini", "opencode"]
TARGETS: tuple[Target, ...] = get_args(Target)

_EXPECTED = {
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "tuple_type": 'must be a list, such as ["one", "two"]',
    "dict_type": "must be a table, such as [repos.web]",
    "model_type": "must be a table, such as [repos.web]",
}
_EXAMPLE = 'settings look like warn = "all" or proposals = false, and tables like [repos."web-*"]'
_BOOLEAN = re.compile(r"=[ \t]*+(?:true|false)(?=[ \t]*+(?:#|$))", re.IGNORECASE | re.MULTILINE)
# tomllib takes time and memory in the square of a dotted key's length.
_ENDLESS_KEY = re.compile(
    r"""\.(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){30}"""
)


def _watched(typed: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return meant_patterns(list(typed), 0)[0] if typed else ()
    except Invalid as invalid:
        raise ValueError(invalid.problem.message) from None


def _lower(typed: object) -> object:
    return typed.strip().lower() if isinstance(typed, str) else typed


def _key(typed: str) -> str:
    return typed.lower().replace("-", "_")


def known_target(typed: object) -> Target:
    """Read an agent's name, in any letter case. Raises `ValueError`."""
    name = str(typed).strip().lower()
    if name in TARGETS:
        return name
    raise ValueError(f"{quoted(name)} is not a target; there are {', '.join(TARGETS)}")


def _null_is_false(value: object) -> object:
    """Earlier releases stored null for a key that was not set."""
    return False if value is None else value


class RepoConfig(Value):
    model_config = ConfigDict(extra="forbid")

    warn: Annotated[Literal["public", "all"], BeforeValidator(_lower)] = "public"
    watch: Annotated[tuple[str, ...], AfterValidator(_watched)] = ()
    proposals: StrictBool = True
    model: Annotated[StrictBool, BeforeValidator(_null_is_false)] = False
    model_review: StrictBool = False
    share_reviews: StrictBool = False
    reviewers: tuple[str, ...] = ()
    ignore_users: tuple[str, ...] = ()
    agents_md: StrictBool = False
    targets: tuple[Annotated[Target, BeforeValidator(known_target)], ...] = ()
    automerge: StrictBool = False
    connect: StrictBool = False
    skills: tuple[Annotated[str, AfterValidator(skill_name)], ...] = ()
    disabled_triggers: tuple[str, ...] = ()
    disabled_rules: tuple[str, ...] = ()
    test_first_guard: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, typed: object) -> object:
        if not isinstance(typed, dict):
            return typed
        table = {_key(k) if _key(k) in cls.model_fields else k: v for k, v in typed.items()}
        return table if len(table) == len(typed) else typed  # Of two spellings, one is unknown.


class OrgConfig(RepoConfig):
    locked: tuple[str, ...] = ()
    share_private: StrictBool = False
    agents_md_per_day: Annotated[StrictInt, Field(ge=0, lt=2**63)] = 25
    repos: dict[str, RepoConfig] = Field(default_factory=dict)

    def for_repo(self, name: str) -> RepoConfig:
        values = {key: getattr(self, key) for key in RepoConfig.model_fields}
        return RepoConfig.model_construct(**values | self.exceptions_for(name))

    def exceptions_for(self, name: str) -> dict[str, Any]:
        """Collect what the repository's tables set. Key by key, the most exact table wins."""
        matching = [
            key
            for key in self.repos
            if (names_any((key,), [name]) if "*" in key else key.lower() == name.lower())
        ]
        matching.sort(key=lambda key: ("*" not in key, len(key.replace("*", ""))))
        tables = [self.repos[key] for key in matching]
        return {key: getattr(table, key) for table in tables for key in table.model_fields_set}

    @field_validator("repos")
    @classmethod
    def _plain_names(cls, repos: dict[str, RepoConfig]) -> dict[str, RepoConfig]:
        if len({name.lower() for name in repos if "/" not in name}) < len(repos):
            raise ValueError("give each repository one table, and leave out its owner")
        return repos

    @field_serializer("repos")
    def _only_keys_that_were_set(self, repos: dict[str, RepoConfig]) -> dict[str, dict[str, Any]]:
        # A stored default would come back as an exception to the organisation's value.
        return {name: table.model_dump(exclude_unset=True) for name, table in repos.items()}


def parse_config(data: bytes) -> OrgConfig | Problem:
    try:
        text = read_text(data, MAX_SETTINGS_BYTES)
        return OrgConfig.model_validate(_load_toml(text))
    except Invalid as invalid:
        return invalid.problem
    except ValidationError as errors:
        return _explain(errors.errors()[0], text)


def _load_toml(text: str) -> dict[str, Any]:
    if endless := _ENDLESS_KEY.search(text):
        message = "this name has over 30 dots; no setting is nested so deeply"
        raise Invalid("invalid-toml", text.count("\n", 0, endless.start()) + 1, message)
    try:
        return tomllib.loads(
            _BOOLEAN.sub(lambda found: found[0].lower(), text.replace("\xa0", " "))
        )
    except (ValueError, RecursionError) as error:
        reason, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = int(found[1]) if found else None
        # Quoting the line shows a curly quote or an invisible character for what it is.
        subject = quoted(text.split("\n")[line - 1]) if line else "the file"
        message = f"{subject} is not valid TOML ({reason[:100]}); {_EXAMPLE}"
        raise Invalid("invalid-toml", line, message) from None


def _explain(error: ErrorDetails, text: str) -> Problem:
    path = [part for part in error["loc"] if isinstance(part, str)]
    name, line = quoted(".".join(path)), _line_of(path, text)
    if error["type"] == "extra_forbidden":
        keys = list((RepoConfig if path[1:] else OrgConfig).model_fields)
        table = ' under a table such as [repos."my.site"]' if path[1:] else ""
        message = f"unknown key {name}; the keys{table} are {', '.join(keys)}"
        if close := get_close_matches(path[-1][:100].lower(), keys, 1, 0.75):
            message = f"unknown key {name}; did you mean {close[0]}?"
        return Problem(code="unknown-setting", line=line, message=message)
    cause = _EXPECTED.get(error["type"], error["msg"].removeprefix("Value error, "))
    return Problem(code="invalid-setting", line=line, message=f"{name}: {cause}")


def _line_of(path: list[str], text: str) -> int:
    """tomllib keeps no positions, so look for each part of the key below the part before it."""
    heads = [_key(re.split("[#=]", line, maxsplit=1)[0]) for line in text.split("\n")]
    index = 0
    for part in path:
        word = re.compile(rf"(?<!\w){re.escape(_key(part))}(?!\w)")
        index = next((n for n in range(index, len(heads)) if word.search(heads[n])), index)
    return index + 1
