"""The paths that a pull request changes, as far as the caller may know them."""

from bot.access.callers import Refusal
from bot.forge.client import Forge, ForgeError, ForgeUnavailable
from bot.forge.models import Repo
from bot.forge.pulls import Pull, changed_files, find_pull
from bot.forge.snapshot import Snapshot, TreeTooLarge

MAX_CHANGED_FILES = 1000
MAX_TREE_ENTRIES = 20_000


def no_such_pull(number: int) -> Refusal:
    return Refusal(404, "not_found", f"There is no pull request {number} that you can read here.")


async def pull_paths(forge: Forge, repo: Repo, number: int) -> set[str] | None:
    """Both names of a rename. None when there are too many to list, so any path may be among them.

    Pass the caller's forge: reading code and reading pull requests are separate rights.
    """
    try:
        pull = await find_pull(forge, repo, number)
    except ForgeUnavailable:
        raise
    except ForgeError:
        pull = None
    if pull is None:
        raise no_such_pull(number)
    files = []
    async for file in changed_files(forge, repo, number):
        files.append(file)
        if len(files) > MAX_CHANGED_FILES:
            return None
    if len({file.filename for file in files}) < len(files):
        # Gitea lists a file that became a link twice, and drops another file to make room.
        return await _differences(forge, repo, pull)
    return {path for file in files for path in (file.filename, file.previous_filename) if path}


async def _differences(forge: Forge, repo: Repo, pull: Pull) -> set[str] | None:
    async def files_at(sha: str) -> set[tuple[str, str, str]]:
        entries = await Snapshot(forge, repo, sha).walk(MAX_TREE_ENTRIES)
        return {(entry.path, entry.mode, entry.sha) for entry in entries if not entry.is_folder}

    try:
        changed = await files_at(pull.merge_base) ^ await files_at(pull.head.sha)
    except TreeTooLarge:
        return None
    return {path for path, _, _ in changed}
