"""Turns `agents_md` on in rulekeeper.toml, and keeps all that people wrote there."""

import tomlkit

from bot.base.decoding import decoded
from bot.rules.config import OrgConfig, parse_config
from bot.rules.text import read_text

_LINE = "agents_md = true\n"


def with_agents_md(current: bytes, repo: str = "") -> bytes | None:
    """Turn it on for the organisation or one repository. None if it is set, or cannot be."""
    config = parse_config(current)
    if not isinstance(config, OrgConfig) or (current and decoded(current).encoding != "utf-8"):
        return None
    if "agents_md" in {*config.model_fields_set, *(config.exceptions_for(repo) if repo else ())}:
        return None
    text = read_text(current)
    if repo:
        table = next((name for name in config.repos if name.lower() == repo.lower()), repo)
        document = tomlkit.parse(text)
        tables = document.setdefault("repos", tomlkit.table(is_super_table=True))
        tables.setdefault(table, {})["agents_md"] = True
        text = tomlkit.dumps(document)
    else:
        text = _LINE + text
    content = text.replace("\n", "\r\n" if b"\r\n" in current else "\n").encode()
    return content if isinstance(parse_config(content), OrgConfig) else None
