"""What the overview remembers. All of it can be read again from the forge."""

from pydantic import Field
from redis.asyncio import Redis

from bot.agentfiles.store import FileNote
from bot.rules.model import Value
from bot.store.keys import PREFIX
from bot.store.records import Records


def inspections_key(org: str) -> str:
    """Hash: repository id to what was last found in its files. Pruned like `blocks`."""
    return f"{PREFIX}rollout:{org}:inspections"


def overview_key(org: str) -> str:
    """Which issue is the overview, and a hash of what it says."""
    return f"{PREFIX}rollout:{org}:overview"


class Inspection(Value):
    """What one commit holds."""

    commit: str
    version: int = 1  # Of the code that looked.
    digests: tuple[tuple[str, str], ...] = ()  # Each file that has a block, with its digest.
    faults: tuple[FileNote, ...] = ()
    hidden: tuple[FileNote, ...] = ()


class OverviewState(Value):
    repo_id: int
    number: int | None = None  # None where no issue could be opened.
    is_closed: bool = False
    inputs: str = ""  # A stamp of all that it was last worked out from.
    content: str = ""  # A fingerprint of what it then said, without the counters.
    problems: dict[int, str] = Field(default_factory=dict)  # `problems_in` at that time.


inspections = Records(inspections_key, Inspection)


async def load_overview(redis: Redis, org: str, repo_id: int) -> OverviewState | None:
    """None also when it is about an earlier repository that was called `.rules`."""
    stored = await redis.get(overview_key(org))
    state = OverviewState.model_validate_json(stored) if stored else None
    return state if state and state.repo_id == repo_id else None


async def save_overview(redis: Redis, org: str, state: OverviewState) -> None:
    await redis.set(overview_key(org), state.model_dump_json())
