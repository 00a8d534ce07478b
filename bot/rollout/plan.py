"""What must change in a repository's files for them to hold a block. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass

from bot.rollout.agent_files import AGENTS, OVERRIDE, AgentFiles, Target
from bot.rollout.model import FileNote
from bot.rules.parse import MAX_FILE_BYTES
from bot.rules.splice import Block, SpliceError, find_block, splice

CODEX_BYTES = 32 * 1024


@dataclass(frozen=True)
class Change:
    target: Target
    content: bytes


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...] = ()
    faults: tuple[FileNote, ...] = ()
    hidden: tuple[FileNote, ...] = ()


def plan_changes(files: AgentFiles, block: str, wants_first_block: bool) -> Plan:
    if not wants_first_block and not any(target.block for target in files.targets):
        return Plan()
    changes, faults = [], list(files.faults)
    hidden: list[FileNote] = []
    for target in files.targets:
        try:
            content = _with_block(target, block)
        except SpliceError as error:
            faults.append(FileNote(path=target.name, message=str(error)))
            if target.name == AGENTS:
                return Plan(faults=tuple(faults))
            continue
        if content != target.content:
            changes.append(Change(target, content))
        if target.name == AGENTS:
            placed = target.block if content == target.content else find_block(content)
            hidden += hiding_places(files, placed)
    return Plan(tuple(changes), tuple(faults), tuple(hidden))


def _with_block(target: Target, block: str) -> bytes:
    if target.block and target.block.text == block:
        return target.content
    content = splice(target.content, block)
    if len(content) > MAX_FILE_BYTES:
        raise SpliceError(f"the block would make it {len(content):,} bytes; the limit is 1 MiB")
    return content


def hiding_places(files: AgentFiles, block: Block | None) -> Iterator[FileNote]:
    if block is None:
        return
    if files.is_overridden:
        message = "is read by Codex in place of `AGENTS.md`, so Codex will not see the block"
        yield FileNote(path=OVERRIDE, message=message)
    if block.end_byte > CODEX_BYTES:
        fits = block.end_byte - block.start_byte <= CODEX_BYTES
        advice = "Move the block up; it stays where you put it" if fits else "Shorten the rules"
        message = (
            f"holds the block up to byte {block.end_byte:,}, "
            f"and Codex reads only the first 32 KiB. {advice}"
        )
        yield FileNote(path=AGENTS, message=message)
