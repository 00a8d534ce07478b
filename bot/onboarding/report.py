"""The lines that `install`, `uninstall` and `doctor` print."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal["ok", "done", "would", "note", "FAIL"]


@dataclass(frozen=True)
class Line:
    mark: Mark
    text: str
    fix: str = ""

    def __str__(self) -> str:
        advice = [f"{'':7}{line}" for line in self.fix.splitlines()]
        return "\n".join([f"{self.mark:<6} {self.text}", *advice])
