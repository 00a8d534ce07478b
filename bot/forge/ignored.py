"""Which paths a repository's `.gitignore` files keep out of git."""

import posixpath
from contextlib import suppress

from pathspec import GitIgnoreSpec

from bot.base.decoding import to_text
from bot.forge.tree import Found, Tree

MAX_IGNORE_BYTES = 256 * 1024
# A regular expression for many stars can take very long to fail, and no real pattern needs them.
MAX_STARS = 8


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
            specs = self._patterns[folder] = []
            path = posixpath.join(folder, ".gitignore")
            file = await self._tree.read_file(path, MAX_IGNORE_BYTES)
            text = to_text(file.data) if isinstance(file, Found) else ""
            # Line by line, since git skips a malformed pattern and keeps the others.
            for line in text.splitlines():
                if line.count("*") <= MAX_STARS:
                    # To git, `a/**` is what the folder holds, and not the folder itself.
                    pattern = f"{line}/*" if line.endswith("/**") else line
                    with suppress(ValueError):
                        specs.append(GitIgnoreSpec.from_lines([pattern], backend="simple"))
        return self._patterns[folder]
