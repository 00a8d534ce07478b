"""The catalogue of features. Importing a feature's `jobs` or `api` registers what it offers."""

# ruff: noqa: F401
import bot.agents.api
import bot.agents.findings
import bot.findings.jobs
import bot.importing.jobs
import bot.installing.welcome
import bot.learning.api
import bot.learning.jobs
import bot.learning.suggestions
import bot.overview.jobs
import bot.queue.backlog
import bot.queue.syncing
import bot.report.jobs
import bot.review.api
import bot.review.jobs
import bot.rollout.jobs
import bot.warnings.default_branch
import bot.warnings.jobs
import bot.weekly.jobs
import bot.weekly.upkeep
from bot.operations import TOOLS
from bot.queue.wiring import wiring

__all__ = ["TOOLS", "wiring"]
