"""A developer's clone, in which git may have written symbolic links as small text files."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bot.base.decoding import to_text
from bot.forge.tree import FILE, LINK, DiskTree, Entry, TreeTooLarge
from bot.rules.agent_files import kind_of

MAX_LINK_BYTES = 300


class DeveloperClone(DiskTree):
    async def listing(self, sha: str, deep: bool = False) -> dict[str, Entry]:
        entries = await super().listing(sha, deep)
        for name, entry in entries.items():
            if entry.is_file and kind_of(entry.sha) and _link_as_text(Path(entry.sha)):
                entries[name] = entry.model_copy(update={"mode": LINK})
        return entries

    async def files(self, folder: str = "") -> dict[str, Entry]:
        """List what git has or would add, so that a developer's own files decide nothing."""
        if folder:
            return await super().files(folder)
        names = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if not names:
            raise TreeTooLarge("a folder that git does not list")
        found = {}
        for path in filter(None, to_text(names).split("\0")):
            file, size = Path(self.sha, path), 0  # A sparse checkout lacks the file.
            with suppress(OSError):
                size = file.stat().st_size
            found[path] = Entry(path=path, mode=FILE, type="blob", sha=str(file), size=size)
        return found

    def committed_versions(self, path: str, most: int) -> Iterator[bytes]:
        for commit in self._git("log", f"-{most}", "--format=%H", "--", path).decode().split():
            yield self._git("show", f"{commit}:./{path}")

    def _git(self, *arguments: str) -> bytes:
        with suppress(OSError):
            return subprocess.run(["git", "-C", self.sha, *arguments], capture_output=True).stdout
        return b""


def _link_as_text(file: Path) -> Path | None:
    """With `core.symlinks=false`, a link is a file with just its target, and no line end."""
    if file.is_symlink() or not file.is_file() or not 0 < file.stat().st_size < MAX_LINK_BYTES:
        return None
    text = to_text(file.read_bytes())
    is_path = text.isprintable() and all(len(name.encode()) < 256 for name in text.split("/"))
    return file.parent / text if is_path and (file.parent / text).is_file() else None


def real_file(file: Path) -> Path:
    """Follow a symbolic link. One that a clone brought along may not lead out of it."""
    target = _link_as_text(file)
    if target is None and not file.is_symlink():
        return file.resolve()
    if not file.exists():
        raise OSError("it is a symbolic link that dangles or loops")
    folder, real = file.parent.resolve(), (target or file).resolve()
    checkout = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)
    if checkout and (not real.is_relative_to(checkout) or real.is_relative_to(checkout / ".git")):
        raise OSError(f"it is a symbolic link to {real}, outside the repository's files")
    return real
