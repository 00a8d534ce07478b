"""When each rule came into force, read from the default branch so that it outlives Redis."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from bot.base.fingerprints import fingerprint, stamp
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.evidence.model import REVIEWS_KEPT
from bot.rulebook.layers import read_rule_files
from bot.rulebook.model import CachedRepo
from bot.rules.formatting import text_key
from bot.rules.headings import heading_key
from bot.rules.layout import SET_FOLDERS, SLOTS
from bot.rules.model import Layer, Rule, Section, Value
from bot.services import Services
from bot.store.records import repo_key

MAX_VERSIONS = 200
KEPT_SECONDS = 400 * 86_400
LONG_AGO = datetime.fromtimestamp(0, UTC)  # Before the part of the history that is read.

history_key = repo_key("report:{}:history")

Dates = Mapping[str, datetime]  # For each of `marks_of`, when its rule came into force.

_LEARNED_ID = re.compile(r"\bL[0-9a-f]{8}\b")


class RuleHistory(Value):
    files: str = ""  # The `files_stamp` of the rule files that it leads up to.
    dates: dict[str, datetime] = Field(default_factory=dict)


def files_stamp(layer: Layer) -> str:
    return stamp([(file.path, file.blob) for file in layer.files if file.blob])


def marks_of(rule: Section | Rule) -> list[str]:
    """List what a rule is known by through its edits and moves, the surest first.

    These are the id that a proposal wrote into its `sources:` line, its text and its heading.
    """
    text = [fingerprint(text_key(rule.body))] if rule.body else []
    return [*_LEARNED_ID.findall(rule.sources)[:1], *text, f"## {heading_key(rule.title)}"]


def advance(dates: Dates, layer: Layer, at: datetime) -> dict[str, datetime]:
    """Add the rules that the branch got at `at`. Old marks stay: a move can take two commits."""
    marked = [marks_of(rule) for file in layer.files for rule in file.document.sections]
    after = dict(dates)
    for marks in marked:
        after |= dict.fromkeys(marks, next((dates[mark] for mark in marks if mark in dates), at))
    return after


def adopted(rule: Rule, here: Dates, elsewhere: Dates) -> datetime:
    """Tell when a rule came into force, also if it moved between a repository and `.rules`."""
    *own_marks, heading = marks_of(rule)  # In the other place, the heading marks an override.
    since = next((here[mark] for mark in (*own_marks, heading) if mark in here), LONG_AGO)
    return min([since, *(elsewhere[mark] for mark in own_marks if mark in elsewhere)])


async def dates_in(services: Services, cached: CachedRepo) -> Dates:
    """Load when a repository's rules came. Git is asked again only when its rule files change."""
    repo, layer = cached.repo, cached.layer
    stored: Any = await services.redis.getex(history_key(repo.id), ex=KEPT_SECONDS)
    known = RuleHistory.model_validate_json(stored or "{}")
    if known.files == files_stamp(layer) or not (layer.commit and layer.headings):
        return known.dates
    dates = await on_clone(services, repo, [layer.commit], lambda clone: _read(clone, layer))
    history = RuleHistory(files=files_stamp(layer), dates=dates)
    await services.redis.set(history_key(repo.id), history.model_dump_json(), ex=KEPT_SECONDS)
    return dates


async def _read(clone: Clone, today: Layer) -> dict[str, datetime]:
    """Replay the changes to the rule files, for as long back as reviews count."""
    places = [path for slot in SLOTS[today.scope] for path in slot.paths]
    changes = await clone.history(str(today.commit), [*places, *SET_FOLDERS[today.scope]])
    horizon = datetime.now(UTC) - REVIEWS_KEPT
    recent = [change for change in changes[:MAX_VERSIONS] if change.committed > horizon]
    versions = [(change.sha, change.committed) for change in reversed(recent)]
    if older := changes[len(recent) :]:
        versions.insert(0, (older[0].sha, LONG_AGO))
    dates, layer = dict[str, datetime](), today
    for sha, at in versions:
        files = (await read_rule_files(clone.tree(sha), today.scope, layer)).files
        layer = today.model_copy(update={"files": tuple(files)})
        dates = advance(dates, layer, at)
    return dates
