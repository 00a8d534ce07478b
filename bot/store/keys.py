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
repo = f"{REPO_PREFIX}{{}}".format  # Hash: its own rule files, parsed, and their version.
# Hash: which repository is `.rules`, and the times of the last sweep and delivery.
org = f"{ORG_PREFIX}{{}}".format
org_repos = f"{ORG_PREFIX}{{}}:repos".format  # Set: the ids of the cached repositories.

MODEL_TOKENS = f"{PREFIX}model-tokens"  # With a date after it: the tokens spent on that day.

# Jobs.
QUEUE = f"{PREFIX}queue"  # The prefix of pydocket's own keys.
STARTED_JOBS = f"{PREFIX}jobs:started"  # Hash: job to its runs that began and never ended.
STOPPED_JOBS = f"{PREFIX}jobs:stopped"  # Hash: job to why it used up its attempts.
# Sorted set, by the name of its first runner: the jobs of a long list that are not taken yet.
backlog = f"{PREFIX}jobs:backlog:{{}}".format
lock = f"{PREFIX}lock:{{}}".format
# By organisation. Held by the replica that queued the last sweep, until the next is due.
sweep_turn = f"{PREFIX}sweep-turn:{{}}".format
