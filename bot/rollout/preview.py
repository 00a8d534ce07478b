"""`rulekeeper rollout`: what the bot would change in each repository, for a terminal."""

import difflib
from collections.abc import Iterator

from bot.agentfiles.workspace import FilePlan, PlannedChange
from bot.base.decoding import to_text
from bot.publish.pull_branch import was_refused
from bot.publish.text import as_plain
from bot.rollout.situation import Situation


async def standing(found: Situation) -> tuple[str, str]:
    """Say whether the repository is "left out", "current" or "outdated", and then what follows."""
    if found.skip:
        return "left out", f"skipped. {as_plain((found.skip.value,))}"
    if found.is_held:
        return "left out", "held back until its invalid rule file is fixed; see `rulekeeper doctor`"
    if found.plan.changes:
        return "outdated", f"outdated; {await _next_step(found)}"
    if found.plan.faults:
        return "left out", "cannot be changed safely"
    return "current", "current" if found.policy.wants_first_block(found.cached) else "has no rules"


async def _next_step(found: Situation) -> str:
    if not found.policy.is_on(found.repo):
        return "with `agents_md = true` it would get a pull request"
    if found.open_pulls:
        return f"see {found.open_pulls[0].html_url}"
    for last in found.pulls[:1]:
        is_refused = await was_refused(found.base.forge, found.repo, last)
        if is_refused and await found.was_offered_in(last):
            return f"a person declined {last.html_url}"
    return "gets a pull request"


def details(plan: FilePlan) -> Iterator[str]:
    yield from (f"{note.path} is not changed: {note.message}" for note in plan.faults)
    yield from (f"warning: {note.path} {note.message}" for note in plan.warnings)
    yield from (f"warning: this may undo somebody's edit to {edit.path}" for edit in plan.undone)
    yield from (f"{folder} {what}" for folder, what in plan.skill_notes.items())
    for change in plan.other_changes:
        yield from _diff(change)


def _diff(change: PlannedChange) -> list[str]:
    if change.after is None:
        return [f"{change.path} {change.why}"]
    before, after = (to_text(c or b"").splitlines() for c in (change.before, change.after))
    diff = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
    name = f"{change.path} (a new file):" if change.before is None else f"{change.path}:"
    return [name, *(f"  {line}" for line in diff)]
