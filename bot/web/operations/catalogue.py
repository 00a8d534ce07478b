"""Every operation. Importing a module declares its operations."""

from bot.web.operations import briefs, findings, learning, triggers  # noqa: F401
from bot.web.operations.registry import OPERATIONS
from bot.web.operations.team_rules import TEAM_RULES

TOOLS = {operation.tool: operation for operation in (TEAM_RULES, *OPERATIONS)}

__all__ = ["OPERATIONS", "TOOLS"]
