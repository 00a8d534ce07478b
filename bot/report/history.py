"""When each rule came into force, read from the default branch so that it outlives Redis."""

from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from bot.base.fingerprints import stamp
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.rulebook.layers import read_rule_files
from bot.rulebook.model import CachedRepo
from bot.rules.headings import heading_key
from bot.rules.layout import SET_FOLDERS, SLOTS
from bot.rules.model import Layer, Value
from bot.services import Services
from bot.store.records import repo_key

MAX_VERSIONS = 200
KEPT_SECONDS = 400 * 86_400
LONG_AGO = datetime.fromtimestamp(0, UTC)  # Before the part of the history that is read.

history_key = repo_key("report:{}:history")


class RuleHistory(Value):
    files: str = ""  # A stamp of the rule files that it leads up to.
    dates: dict[str, datetime] = Field(default_factory=dict)


async def adoptions_in(services: Services, cached: CachedRepo) -> dict[str, datetime]:
    """Tell when each heading first stood in a repository's rule files, by its `heading_key`."""
    repo, layer = cached.repo, cached.layer
    stored: Any = await services.redis.getex(history_key(repo.id), ex=KEPT_SECONDS)
    history = RuleHistory.model_validate_json(stored or "{}")
    files = stamp({file.path: file.blob for file in layer.files})
    if history.files != files and layer.commit and layer.headings:
        dates = await on_clone(services, repo, [layer.commit], lambda clone: _read(clone, layer))
        history = RuleHistory(files=files, dates=dates)
        await services.redis.set(history_key(repo.id), history.model_dump_json(), ex=KEPT_SECONDS)
    return history.dates


async def _read(clone: Clone, today: Layer) -> dict[str, datetime]:
    """Replay the changes to the rule files. Rules from before those count from `LONG_AGO`."""
    places = [path for slot in SLOTS[today.scope] for path in slot.paths]
    changes = await clone.history(str(today.commit), [*places, *SET_FOLDERS[today.scope]])
    dates, layer = dict[str, datetime](), today
    for age, change in reversed(list(enumerate(changes[: MAX_VERSIONS + 1]))):
        at = change.committed if age < MAX_VERSIONS else LONG_AGO
        layer = await read_rule_files(clone.tree(change.sha), today.scope, layer)
        for section in (each for file in layer.files for each in file.document.sections):
            dates.setdefault(heading_key(section.title), at)
    return dates
