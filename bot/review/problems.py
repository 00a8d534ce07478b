"""What is wrong with our own rule files after merging, as far as the pull request causes it."""

from collections.abc import Iterator

from bot.review.model import Fault, Issue, Proposal
from bot.rules.layout import NUMBERED_FILE, SETTINGS_FILE
from bot.rules.merge import unmatched_locks
from bot.rules.model import Document
from bot.rules.text import quoted


def file_problems(proposal: Proposal) -> Iterator[Issue]:
    """At the lines of the merged files."""
    before = {file.path: file for file in proposal.layer_before.files}
    collides = any(reused_numbers(proposal))
    for file in proposal.layer_after.files:
        was = before.get(file.path)
        if was == file:
            continue
        error, known = file.document.error, (was.document if was else Document()).warnings
        if error and not (error.code == "repeated-number" and collides):
            message = f"invalid, so agents would get nothing from it: {error.message}"
            yield Issue(file.path, error.line, message, Fault.INVALID)
        for warning in file.document.warnings:
            is_new = all(warning.code != old.code for old in known)
            if is_new and not warning.code.startswith(("hidden", "more-warnings")):
                yield Issue(file.path, warning.line, warning.message)


def settings_problems(proposal: Proposal) -> Iterator[Issue]:
    before, after = proposal.settings_before, proposal.settings_after
    if after.error and after != before:
        message = f"invalid, so the present settings would stay in force: {after.error.message}"
        yield Issue(SETTINGS_FILE, after.error.line, message, Fault.INVALID)
    idle = unmatched_locks(proposal.layer_before, before.config.locked)
    for title in unmatched_locks(proposal.layer_after, after.config.locked):
        if title not in idle:
            message = f"{quoted(title)} is locked, but no rule would have that heading"
            yield Issue(SETTINGS_FILE, None, message)


def reused_numbers(proposal: Proposal) -> Iterator[Issue]:
    """At the lines of the pull request's own file."""
    numbers = proposal.numbers
    free = max([0, *numbers.ever_used, *numbers.base, *numbers.head]) + 1
    entry = proposal.reach_after.opened.get(NUMBERED_FILE)
    file = next((file for file in proposal.files if entry and file.path == entry.path), None)
    text = (file and file.at_head) or b""
    for number, summary in numbers.head.items():
        if number in numbers.ancestor or numbers.base.get(number) == summary:
            continue
        if number in numbers.base:
            cause = f"is taken by {quoted(numbers.base[number])} in the base branch"
        elif number in numbers.ever_used:
            cause = "belonged to a rule that was removed, and findings may still cite it"
        else:
            continue
        start = text.find(f"## R{number}:".encode())
        line = text.count(b"\n", 0, start) + 1 if start >= 0 else None
        message = f"R{number} {cause}; use R{free}"
        yield Issue(file.path if file else NUMBERED_FILE, line, message, Fault.REUSED_NUMBER)
        free += 1
