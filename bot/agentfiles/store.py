"""Where each repository's block stands. All of it can be read again from the forge."""

from typing import Literal

from bot.rules.model import Value
from bot.store.records import org_records

BlockStatus = Literal[
    "current",
    "open",  # A pull request brings the block up to date.
    "waiting",  # For the daily limit.
    "refused",  # A person closed the pull request for these very rules.
    "edited",  # The pull request is out of date, and a person has taken it over.
    "blocked",  # AGENTS.md cannot be changed safely.
    "held",  # A rule file is invalid, so the block would lose its rules.
    "failed",
    "off",
]


class FileNote(Value):
    path: str
    message: str  # May hold other people's text.


class BlockState(Value):
    status: BlockStatus
    pull: int | None = None
    error: str = ""
    faults: tuple[FileNote, ...] = ()  # Files that cannot be changed safely.
    hidden: tuple[FileNote, ...] = ()  # Blocks that some agents will not read.
    exposed: tuple[int, ...] = ()  # Pull requests that show private rules to the public.
    codex_bytes: int = 0  # What Codex reads beside the rules; 0 where that is not known.
    codex_limit: int = 0  # 0 where Codex is not in use.
    awaits_automerge: bool = False
    commit: str | None = None
    unmatched: tuple[str, ...] = ()  # As in the plan.
    watched: tuple[str, ...] = ()
    # Two stamps, both empty while a job is at work, so that a crash cannot pass for a result.
    seen: str = ""  # Changes with any push. The bot then looks at the next one.
    basis: str = ""  # Changes only with what the plan depends on.


block_states = org_records("rollout:{}:blocks", BlockState)
