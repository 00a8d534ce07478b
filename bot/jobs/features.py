"""The wiring with every feature in it. Importing a feature's module registers its jobs."""

from bot.jobs import backlog, cache, findings, learning, proposals, review, rollout, sweep  # noqa: F401
from bot.jobs.wiring import wiring

__all__ = ["wiring"]
