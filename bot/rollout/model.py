"""What is remembered about each repository. All of it can be read again from the forge."""

from typing import Literal

from pydantic import Field

from bot.rules.model import Value

Status = Literal[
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
    status: Status
    pull: int | None = None
    error: str = ""
    faults: tuple[FileNote, ...] = ()  # Files that cannot be changed safely.
    hidden: tuple[FileNote, ...] = ()  # Blocks that some agents will not read.
    exposed: tuple[int, ...] = ()  # Pull requests that show private rules to the public.
    # The two below are empty while a job is at work, so that a crash cannot pass for a result.
    seen: str = ""  # The commit and the rules that this was found for.
    basis: str = ""  # The same, with only the `watched` entries in place of the commit.
    watched: tuple[str, ...] = ()  # The entries of the root that lead to the agents' files.


class Inspection(Value):
    """What one commit holds. `matched` and `missed` are fingerprints of rules' `paths`."""

    commit: str
    matched: frozenset[str] = frozenset()
    missed: frozenset[str] = frozenset()
    digests: tuple[tuple[str, str], ...] = ()  # Each file that has a block, with its digest.
    faults: tuple[FileNote, ...] = ()
    hidden: tuple[FileNote, ...] = ()


class OverviewState(Value):
    repo_id: int
    number: int | None  # None where no issue could be opened.
    content: str  # The fingerprint of the text that was last due; empty while it is closed.
    problems: dict[int, str] = Field(default_factory=dict)  # `Report.problems` at that time.
