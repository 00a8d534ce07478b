"""What can be wrong with a rule."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field, SkipValidation

from bot.publish.text import Pieces
from bot.rulebook.in_force import RuleKey
from bot.rules.model import Value


class RuleProblem(Value):
    kind: Literal["duplicate", "conflict", "dead"]
    detail: str  # Plain text that quotes people's words.
    line: SkipValidation[Pieces] = Field((), exclude=True)  # The same, for a page of the forge.
    other: RuleKey | None = Field(None, exclude=True)  # The rule that it repeats or contradicts.


Problems = Mapping[RuleKey, Sequence[RuleProblem]]
