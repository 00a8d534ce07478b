"""What goes into the miner and what comes out. Light enough for the web process to import."""

from dataclasses import dataclass
from datetime import datetime

PENDING_AT = 3
ACTIVE_AT = 4
MAX_REMARKS = 30_000  # Past it, the newest count.
MAX_TITLE = 80
MAX_TEXT = 600
MAX_REQUEST = 2000  # A person's own words, up to what a numbered rule can hold.


@dataclass(frozen=True)
class Remark:
    """A review comment that opens a thread, a finding, or an agent's observation."""

    id: str
    unit: str  # What must recur: a pull request or an agent's session.
    body: str
    path: str
    created_at: datetime
    diff_hunk: str = ""  # Ends at the commented line.
    observed: bool = False  # By an agent, which tells how things are and does not complain.


@dataclass(frozen=True)
class Convention:
    """One piece of advice that recurs."""

    evidence: tuple[str, ...]  # Ids of remarks, best first.
    units: int
    paths: tuple[str, ...]  # Empty for the whole repository.
    title: str
    text: str
    worded: bool  # When false, the title and text are a label and not a rule.
    score: float
