"""Which paths a repository's `.gitignore` files keep out of git."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

from bot.base.decoding import to_text
from bot.forge.tree import Tree

MAX_IGNORE_BYTES = 256 * 1024
# A regular expression for many stars can take very long to fail, and no real pattern needs them.
MAX_STARS = 8


def git_patterns(lines: Iterable[str]) -> list[GitIgnoreSpec]:
    """Compile them one by one, since git skips a malformed pattern and keeps the others."""
    specs = []
    for line in lines:
        if line.count("*") <= MAX_STARS:
            # To git, `a/**` is what the folder holds, and not the folder itself.
            pattern = f"{line}/*" if line.endswith("/**") else line
            with suppress(ValueError):
                specs.append(GitIgnoreSpec.from_lines([pattern], backend="simple"))
    return specs


class Ignored:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._patterns: dict[str, list[GitIgnoreSpec]] = {}

    async def by(self, path: str) -> str | None:
        """Name the `.gitignore` that excludes this file, or a folder above it."""
        names = path.split("/")
        for depth in range(1, len(names) + 1):
            verdict = None
            for start in range(depth):
                folder = "/".join(names[:start])
                rest = "/".join(names[start:depth]) + ("/" if depth < len(names) else "")
                for spec in await self._read(folder):
                    if (excludes := spec.check_file(rest).include) is not None:
                        verdict = posixpath.join(folder, ".gitignore") if excludes else None
            if verdict:
                return verdict
        return None

    async def _read(self, folder: str) -> list[GitIgnoreSpec]:
        if folder not in self._patterns:
            data = await self._tree.bytes_at(posixpath.join(folder, ".gitignore"), MAX_IGNORE_BYTES)
            self._patterns[folder] = git_patterns(to_text(data).splitlines())
        return self._patterns[folder]
