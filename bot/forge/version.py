"""Which forge this is, and what depends on its version."""

import re
from dataclasses import dataclass
from typing import Literal

from bot.forge.client import Forge
from bot.forge.models import Model

# Earlier ones do not count a pull request's reviews, so nothing would be learned from them.
OLDEST = {"Gitea": (1, 22), "Forgejo": (8, 0)}


@dataclass(frozen=True)
class ForgeVersion:
    name: Literal["Gitea", "Forgejo"]
    text: str
    release: tuple[int, int] | None  # None for a build that names no release.

    @classmethod
    def parse(cls, reported: str) -> "ForgeVersion":
        text, marked, _ = reported.removeprefix("v").partition("+gitea-")
        numbers = re.match(r"(\d{1,4})\.(\d{1,4})", text)
        release = (int(numbers[1]), int(numbers[2])) if numbers else None
        # Gitea's numbering went from 1.27 to 28.
        is_forgejo = marked or (release and 1 < release[0] < 28)
        return cls("Forgejo" if is_forgejo else "Gitea", text[:60], release)

    def __str__(self) -> str:
        return f"{self.name} {self.text}"

    @property
    def is_too_old(self) -> bool:
        return self.release is not None and self.release < OLDEST[self.name]

    def is_gitea_from(self, major: int, minor: int = 0) -> bool:
        return self.name == "Gitea" and (self.release is None or self.release >= (major, minor))


class _Reported(Model):
    version: str


async def forge_version(forge: Forge) -> ForgeVersion:
    return ForgeVersion.parse((await forge.get(_Reported, "/version")).version)
