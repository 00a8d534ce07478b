"""The `@path` imports by which one instruction file pulls in another."""

import re

from bot.rules.markdown import Markdown
from bot.rules.model import Invalid
from bot.rules.text import with_lf

_IMPORT = re.compile(r"(?<![^\s(\[*_>\"'])@((?:\\ |[^\s\\\0#]){1,1000})")
_AFTER_A_PATH = ".,;:!?)]*_\"'"


def find_imports(data: bytes) -> tuple[str, ...]:
    """Everything that might be one. What names no file in the repository does no harm."""
    if b"@" not in data:
        return ()
    text = with_lf(data.decode("utf-8-sig", "replace"))
    try:
        prose = Markdown(text).without_code()
    except Invalid:
        prose = text
    written = (match[1].replace("\\ ", " ") for match in _IMPORT.finditer(prose))
    paths = (path for each in written for path in (each, each.rstrip(_AFTER_A_PATH)))
    return tuple(dict.fromkeys(path for path in paths if path and path[0] not in "/~"))
