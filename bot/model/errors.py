"""The ways in which asking a model fails."""

from bot.base.errors import Failure


class ModelFailure(Failure):
    """The model gave no usable answer."""


class ModelUnavailable(ModelFailure):
    """No prompt would get an answer now, because of the endpoint, the budget or a setting."""


class BadReply(ModelFailure):
    """This prompt got no usable answer, but another may. The message never repeats the reply."""


class TooLarge(BadReply):
    """The model ran out of time or of context, so a shorter prompt may pass."""
