"""From a rule file's bytes to a `Document`. A bad file gives an invalid one; nothing raises."""

import re

from bot.base.decoding import decoded, to_text
from bot.rules.hidden import CRITICAL_CODES, find_hidden
from bot.rules.model import Document, Format, Invalid, Kind, Problem, Scope
from bot.rules.numbered_format import numbers_in, read_numbered
from bot.rules.set_format import read_set
from bot.rules.team_format import read_team
from bot.rules.text import read_text, with_lf
from bot.rules.trigger_format import read_trigger

# Raise it when a rule file or `rulekeeper.toml` would be found or read differently. What an
# earlier version parsed is then read again at the next sweep.
PARSER_VERSION = 4

MAX_FILE_BYTES = 1024 * 1024
MAX_WARNINGS = 50

_CHECK_LINE = re.compile(r"(?im)^[^\w\n]*+forbid(?:[ _-]code)?[*_` ]*+:")


def parse(data: bytes, format: Format, kind: Kind = "rules", scope: Scope = "org") -> Document:
    text = ""
    try:
        text = read_text(data, MAX_FILE_BYTES)
        document = _read(text, format, kind, scope)
    except Invalid as invalid:
        has_checks = _CHECK_LINE.search(text) is not None
        document = Document(error=invalid.problem, has_check_lines=has_checks)
    found = find_hidden(text, enough=MAX_WARNINGS + 1)
    # Agents are served these warnings, so what the hidden text spells stays out of them.
    hidden = [Problem(code=h.code, line=h.line, message=h.message) for h in found]
    warnings = [*hidden, *document.warnings]
    if text and decoded(data).encoding == "windows-1252":
        message = "the file is read as Windows-1252; if its letters look wrong, save it as UTF-8"
        warnings.append(Problem(code="not-utf8", line=None, message=message))
    return document.model_copy(update={"warnings": _capped(warnings)})


def used_numbers(data: bytes) -> dict[int, str]:
    """Number to summary for each rule of a numbered file, valid or not."""
    return numbers_in(with_lf(to_text(data[:MAX_FILE_BYTES])))


def _read(text: str, format: Format, kind: Kind, scope: Scope) -> Document:
    match format:
        case "team":
            return read_team(text, kind)
        case "set":
            return read_set(text, scope)
        case "numbered":
            return read_numbered(text)
        case "trigger":
            return read_trigger(text)


def _capped(warnings: list[Problem]) -> tuple[Problem, ...]:
    # Critical ones go first, so that a flood of harmless ones can't push them out.
    kept = sorted(warnings, key=lambda warning: warning.code not in CRITICAL_CODES)[:MAX_WARNINGS]
    kept.sort(key=lambda warning: warning.line or 0)
    if len(warnings) > len(kept):
        message = f"only the first {MAX_WARNINGS} warnings are listed"
        kept.append(Problem(code="more-warnings", line=None, message=message))
    return tuple(kept)
