"""What `install`, `uninstall` and `doctor` say, line by line."""

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass
class Report:
    show: Callable[[str], None] = lambda _: None  # Gets each line at once, as some steps take long.
    lines: list[Line] = field(default_factory=list)

    def add(self, line: Line) -> None:
        self.lines.append(line)
        self.show(str(line))

    def ok(self, text: str, fix: str = "") -> None:
        self.add(Line("ok", text, fix))

    def done(self, text: str, fix: str = "") -> None:
        self.add(Line("done", text, fix))

    def would(self, text: str) -> None:
        self.add(Line("would", text))

    def note(self, text: str, fix: str = "") -> None:
        self.add(Line("note", text, fix))

    def fail(self, text: str, fix: str = "") -> None:
        self.add(Line("FAIL", text, fix))

    @property
    def failures(self) -> list[Line]:
        return [line for line in self.lines if line.mark == "FAIL"]

    def __str__(self) -> str:
        return "\n".join(map(str, self.lines))
