"""Every operation. Importing a module declares its operations."""

from bot.web.operations import findings, learning  # noqa: F401
from bot.web.operations.registry import OPERATIONS

__all__ = ["OPERATIONS"]
