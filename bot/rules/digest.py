"""The digest of merged rules. docs/api.md specifies the encoding; clients rely on it.

SHA-256 over UTF-8 lines: a version line, then one compact JSON array for each preamble and each
rule, in the order they are served.
"""

import hashlib
import json
from collections.abc import Iterable

from bot.rules.model import Preamble, Rule

_VERSION_LINE = b"rulekeeper-digest-1\n"
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(item: Preamble | Rule) -> bytes:
    fields: list[object]
    if isinstance(item, Preamble):
        fields = ["preamble", item.kind, item.scope, item.text]
    else:
        fields = ["rule", item.kind, item.id, item.title, item.body, item.paths]
        fields += [item.locked, item.scope, item.overrides_org]
    return f"{_to_json(fields)}\n".encode()


def digest_of_lines(lines: Iterable[bytes]) -> str:
    return "sha256:" + hashlib.sha256(_VERSION_LINE + b"".join(lines)).hexdigest()
