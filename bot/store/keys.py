"""The names of the keys that several modules use. `org` is always in lower case."""

PREFIX = "rulekeeper:"
SCHEMA = f"{PREFIX}schema"
OWNER = f"{PREFIX}owner"  # Hash: the forge and the organisations that this Redis belongs to.
ACCOUNTS = f"{PREFIX}accounts"  # Hash: id to login, of each account that the bot has had.
REPLICAS = f"{PREFIX}replicas"  # Hash: each running process's last report.
READY = f"{PREFIX}ready"  # Written to see whether Redis takes writes.

# The cache.
ORG_PREFIX = f"{PREFIX}org:"
REPO_PREFIX = f"{PREFIX}repo:"


def repo(repo_id: int) -> str:
    """Hash: a repository's own rule files, parsed, and their version."""
    return f"{REPO_PREFIX}{repo_id}"


def org(org: str) -> str:
    """Hash: which repository is `.rules`, and the times of the last sweep and delivery."""
    return f"{ORG_PREFIX}{org}"


def org_repos(org: str) -> str:
    """Set: the ids of the cached repositories."""
    return f"{ORG_PREFIX}{org}:repos"


MODEL_TOKENS = f"{PREFIX}model-tokens"  # With a date after it: the tokens spent on that day.

# Jobs.
QUEUE = f"{PREFIX}queue"  # The prefix of pydocket's own keys.
STARTED_JOBS = f"{PREFIX}jobs:started"  # Hash: job to its runs that began and never ended.
STOPPED_JOBS = f"{PREFIX}jobs:stopped"  # Hash: job to why it used up its attempts.


def backlog(first_runner: str) -> str:
    """Sorted set: the jobs of a long list that have not been taken yet."""
    return f"{PREFIX}jobs:backlog:{first_runner}"


def lock(name: str) -> str:
    return f"{PREFIX}lock:{name}"


def sweep_turn(org: str) -> str:
    """Held by the replica that queued the last sweep, until the next is due."""
    return f"{PREFIX}sweep-turn:{org}"
