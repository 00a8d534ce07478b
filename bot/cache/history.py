"""Which rule numbers a repository has ever used. Findings cite them, so none is used twice."""

import asyncio

from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import file_history
from bot.forge.snapshot import BrokenLink, Snapshot
from bot.rules.layout import NUMBERED_FILE
from bot.rules.parse import MAX_FILE_BYTES, used_numbers
from bot.services import Services
from bot.store import keys

REMEMBERED_SECONDS = 30 * 86_400


async def numbers_ever_used(services: Services, repo: Repo, sha: str) -> set[int]:
    """The numbers in every version of the numbered file, up to and including this commit."""
    numbers, path = await _numbers_at(services.forge, repo, sha)
    for changed in {NUMBERED_FILE, path}:
        async for commit in file_history(services.forge, repo, sha, changed):
            key = keys.numbers_at(repo.id, commit.sha)
            known = await services.redis.getex(key, ex=REMEMBERED_SECONDS)
            if known is None:
                then, _ = await _numbers_at(services.forge, repo, commit.sha)
                known = " ".join(map(str, then))
                await services.redis.set(key, known, ex=REMEMBERED_SECONDS)
            numbers.update(map(int, known.split()))
    return numbers


async def _numbers_at(forge: Forge, repo: Repo, sha: str) -> tuple[set[int], str]:
    """The numbers, and where the file really is if a link leads to it."""
    snapshot = Snapshot(forge, repo, sha)
    try:
        entry = (await snapshot.resolve(NUMBERED_FILE)).entry
    except BrokenLink:
        entry = None
    if entry is None or not entry.is_file or entry.size > MAX_FILE_BYTES:
        return set(), NUMBERED_FILE
    return set(await asyncio.to_thread(used_numbers, await snapshot.read(entry))), entry.path
