"""Tells a regenerated AGENTS.md block from one that was edited by hand."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from bot.review.lines import added_lines, text_of
from bot.review.model import FileChange, Issue
from bot.rules.block import END, START
from bot.rules.splice import Block, SpliceError, find_block, splice


@dataclass(frozen=True)
class BlockChange:
    correct: Block | None = None  # The new block, at the pull request's own lines.
    is_all: bool = False  # Nothing else in the file changed.
    issue: Issue | None = None


def fingerprint(block: str) -> str:
    return hashlib.sha256(block.encode()).hexdigest()


def block_change(file: FileChange, correct: Collection[str]) -> BlockChange:
    """`correct` holds the fingerprints of the blocks that the bot would generate."""
    before, after = file.before or b"", file.at_head or b""
    if file.after is None or not any(m.encode() in before + after for m in (START, END)):
        return BlockChange()
    (old, was_broken), (new, broken) = _find(before), _find(after)
    if broken:
        issue = Issue(file.path, None, f"the generated block can no longer be updated: {broken}")
        return BlockChange(issue=None if was_broken else issue)
    merged, _ = _find(file.after)
    if new is None or merged is None or (old and old.text == merged.text):
        removed = Issue(file.path, None, "the generated block of team rules is removed")
        return BlockChange(issue=removed if old and not merged else None)
    if fingerprint(new.text) in correct:
        return BlockChange(new, _is_only_change(before, file.after, merged))
    inside = range(new.start_line, new.end_line + 1)
    edited = added_lines(text_of(before), text_of(after)).intersection(inside)
    message = (
        "the generated block is edited, and differs from the team's rules; "
        'change the rule file instead, then run "rulekeeper agents-md"'
    )
    return BlockChange(issue=Issue(file.path, min(edited, default=new.start_line), message))


def _find(data: bytes) -> tuple[Block | None, str | None]:
    try:
        return find_block(data), None
    except SpliceError as error:
        return None, str(error)


def _is_only_change(before: bytes, after: bytes, block: Block) -> bool:
    try:
        return text_of(splice(before, block.text)).strip() == text_of(after).strip()
    except SpliceError:
        return False
