"""`rulekeeper rollout`: what the bot would change in each repository, for a terminal."""

import difflib

from bot.agentfiles.workspace import PlannedChange
from bot.base.decoding import to_text
from bot.base.wording import count
from bot.publish.text import as_plain
from bot.rollout.situation import Situation


class Preview:
    """Describes one repository after another, and counts them."""

    def __init__(self) -> None:
        self._stale = self._current = self._left_out = 0

    async def lines(self, found: Situation) -> list[str]:
        plan = found.plan
        lines = [f"{found.repo.full_name}: {await self._standing(found)}"]
        lines += [f"  {note.path} is not changed: {note.message}" for note in plan.faults]
        lines += [f"  warning: {note.path} {note.message}" for note in plan.warnings]
        lines += [
            f"  warning: this may undo somebody's edit to {edit.path}" for edit in plan.undone
        ]
        lines += [f"  {folder} {what}" for folder, what in plan.skill_notes.items()]
        for change in plan.other_changes:
            lines += [f"  {line}".rstrip() for line in _diff(change)]
        return lines

    def summary(self) -> str:
        stale = count(self._stale, "repository", "repositories")
        return f"{stale} to update, {self._current:,} current, {self._left_out:,} left out."

    async def _standing(self, found: Situation) -> str:
        if reason := _why_left_out(found):
            self._left_out += 1
            return reason
        if not found.plan.changes:
            self._current += 1
            return "current" if found.policy.wants_first_block(found.cached) else "has no rules"
        self._stale += 1
        if not found.policy.is_on(found.repo):
            return "outdated; with `agents_md = true` it would get a pull request"
        if found.open_pulls:
            return f"outdated; see {found.open_pulls[0].html_url}"
        if refusal := await found.standing_refusal():
            return f"outdated; a person declined {refusal.html_url}"
        return "outdated; gets a pull request"


def _diff(change: PlannedChange) -> list[str]:
    if change.after is None:
        return [f"{change.path} {change.why}"]
    before, after = (to_text(c or b"").splitlines() for c in (change.before, change.after))
    diff = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
    name = f"{change.path} (a new file):" if change.before is None else f"{change.path}:"
    return [name, *(f"  {line}" for line in diff)]


def _why_left_out(found: Situation) -> str:
    if found.skip:
        return f"skipped. {as_plain((found.skip.value,))}"
    if found.is_held:
        return "held back until its invalid rule file is fixed; see `rulekeeper doctor`"
    return "cannot be changed safely" if found.plan.faults and not found.plan.changes else ""
