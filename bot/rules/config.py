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

_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "int_type": "a whole number, without quotes",
    "greater_than_equal": "0 or more",
    "less_than": "a smaller number",
    "tuple_type": 'a list, such as ["one", "two"]',
    "string_type": "a list of texts in quotes",
    "literal_error": '"public" or "all"',
    "dict_type": "a table, such as [repos.web]",
    "model_type": "a table, such as [repos.web]",
}
_SETTING_ADVICE = 'settings look like warn = "all" and proposals = false'
_PATTERN_ADVICE = 'a pattern needs quotes, as in [repos."dotnet-*"]'
_BARE_PATTERN = re.compile(r'"\s*\[repos\.[\w-]*\*')
_BOOLEAN = re.compile(r"=[ \t]*+(?:true|false)(?=[ \t]*+(?:#|$))", re.IGNORECASE | re.MULTILINE)
_KEY_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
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
    targets: tuple[Target, ...] = get_args(Target)
    if name in targets:
        return targets[targets.index(name)]
    near = get_close_matches(name[:100], targets, 1)
    advice = f"did you mean {near[0]}?" if near else f"there are {', '.join(targets)}"
    raise ValueError(f"{quoted(name)} is not a target; {advice}")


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

    @field_serializer("repos")
    def _only_keys_that_were_set(self, repos: dict[str, RepoConfig]) -> dict[str, dict[str, Any]]:
        # A stored default would come back as an exception to the organisation's value.
        return {name: table.model_dump(exclude_unset=True) for name, table in repos.items()}


def settings_too_large(size: int) -> Problem:
    message = f"the file has {size:,} bytes; the limit is {MAX_SETTINGS_BYTES:,}"
    return Problem(code="too-large", line=None, message=message)


def parse_config(data: bytes) -> OrgConfig | Problem:
    if len(data) > MAX_SETTINGS_BYTES:
        return settings_too_large(len(data))
    try:
        text = read_text(data)
        config = OrgConfig.model_validate(_load_toml(text))
    except Invalid as invalid:
        return invalid.problem
    except ValidationError as errors:
        return _explain(errors.errors()[0], text)
    seen = set()
    for name in config.repos:
        if name.lower() in seen or "/" in name:
            line = _line_of(("repos", name), text)
            cause = "leave out the owner" if "/" in name else "it has a table already"
            message = f"the repository {quoted(name)}: {cause}"
            return Problem(code="invalid-setting", line=line, message=message)
        seen.add(name.lower())
    return config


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
        raise Invalid(
            "invalid-toml",
            line,
            f"{subject} is not valid TOML ({reason[:100]}); "
            + (_PATTERN_ADVICE if _BARE_PATTERN.match(subject) else _SETTING_ADVICE),
        ) from None


def _explain(error: ErrorDetails, text: str) -> Problem:
    path = tuple(part for part in error["loc"] if isinstance(part, str))
    key, line = path[-1], _line_of(path, text)
    if error["type"] == "extra_forbidden":
        return Problem(code="unknown-setting", line=line, message=_unknown(path, error["input"]))
    if expected := _EXPECTED.get(error["type"]):
        message = f"{quoted(key)} must be {expected}"
    else:
        message = f"{quoted(key)}: {error['msg'].removeprefix('Value error, ')}"
    return Problem(code="invalid-setting", line=line, message=message)


def _unknown(path: tuple[str, ...], value: object) -> str:
    key, in_repo = path[-1], len(path) > 1
    if in_repo and key in OrgConfig.model_fields:
        return f"{key} is for the whole organisation; move it above the first [repos...] table"
    if in_repo and isinstance(value, dict):
        return f"a repository name with a dot needs quotes: [repos.{quoted('.'.join(path[1:]))}]"
    known = list((RepoConfig if in_repo else OrgConfig).model_fields)
    close = get_close_matches(key[:100].lower(), known, 1, 0.55)
    advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
    return f"unknown key {quoted(key)}; {advice}"


def _line_of(path: tuple[str, ...], text: str) -> int | None:
    """tomllib keeps no positions, so look for the line that names most of the key's path."""
    table: tuple[str, ...] = ()
    best, best_length = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        head, equals, _ = line.partition("#")[0].strip().partition("=")
        parts = tuple("".join(part) for part in _KEY_PART.findall(head))
        if head.startswith("["):
            table, parts = parts, ()
        elif not equals:
            continue
        named = (table + parts)[: len(path)]
        is_same = named == path[: len(named)] or tuple(map(_key, named)) == path[: len(named)]
        if is_same and len(named) > best_length:
            best, best_length = number, len(named)
    return best
