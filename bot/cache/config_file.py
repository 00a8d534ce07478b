"""Reads `rulekeeper.toml`, and finds the last valid one when it is broken."""

import asyncio

from bot.cache.model import ConfigFile
from bot.forge.repos import file_history
from bot.forge.snapshot import BrokenLink, Snapshot
from bot.rules.config import MAX_SETTINGS_BYTES, OrgConfig, parse_config, settings_too_large
from bot.rules.layout import SETTINGS_FILE
from bot.rules.model import Problem


async def read_config_file(snapshot: Snapshot, previous: ConfigFile | None = None) -> ConfigFile:
    file = await config_at(snapshot, previous)
    if file.error is None or file is previous:
        return file
    # From the history, not from the cache: the answer must be the same after Redis is wiped.
    forge, repo = snapshot.forge, snapshot.repo
    async for commit in file_history(forge, repo, snapshot.sha, SETTINGS_FILE):
        earlier = await config_at(Snapshot(forge, repo, commit.sha))
        if earlier.error is None:
            return file.model_copy(update={"config": earlier.config})
    return file


async def config_at(snapshot: Snapshot, previous: ConfigFile | None = None) -> ConfigFile:
    """The file as it stands at this commit; an invalid one comes with the defaults."""
    try:
        entry = (await snapshot.resolve(SETTINGS_FILE)).entry
    except BrokenLink as error:
        return ConfigFile(error=Problem(code="broken-link", line=None, message=str(error)))
    if entry is None or not entry.is_file:
        return ConfigFile()
    if previous and previous.blob == entry.sha:
        return previous
    if entry.size > MAX_SETTINGS_BYTES:
        return ConfigFile(blob=entry.sha, error=settings_too_large(entry.size))
    parsed = await asyncio.to_thread(parse_config, await snapshot.read(entry))
    if isinstance(parsed, OrgConfig):
        return ConfigFile(blob=entry.sha, config=parsed)
    return ConfigFile(blob=entry.sha, error=parsed)
