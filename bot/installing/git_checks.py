"""Whether git is there, and can fetch from the forge. Pull requests are checked with it."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.base.errors import Failure
from bot.base.settings import Settings
from bot.changes.clones import git_for
from bot.changes.git import Git
from bot.installing.report import Line
from bot.rulebook.model import CachedRepo
from bot.services import Services

OLDEST_GIT = (2, 38)  # The first with `merge-tree --write-tree`.
_SO = "so no pull request can be checked."


async def check_git(settings: Settings) -> Line:
    advice = "Install git {}.{} or later where the bot runs.".format(*OLDEST_GIT)
    try:
        version = (await Git(Path(), 1).run("version")).decode().strip()
    except Failure:
        return Line("FAIL", f"Git is not installed, {_SO}", advice)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return Line("FAIL", f"This is {version}, which is too old, {_SO}", advice)
    folder = settings.data_dir / "clones"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryDirectory(dir=folder).cleanup()
    except OSError as error:
        advice = "Set RULEKEEPER_DATA_DIR to a folder that the bot can write to."
        return Line("FAIL", f"{folder} cannot be written ({error.strerror}), {_SO}", advice)
    return Line("ok", f"The bot has {version}, and keeps its clones in {folder}.")


async def check_fetching(services: Services, cached: CachedRepo) -> Line:
    """Fetch one commit and ask for nothing else, to see whether the forge leaves the rest out."""
    repo = cached.repo
    with TemporaryDirectory() as folder:
        git = git_for(services, repo, Path(folder))
        try:
            await git.init(like=cached.layer.commit or "")
            await git.run("fetch", "--depth=1", "--filter=tree:0", "origin", "HEAD")
            objects = await git.run("cat-file", "--batch-check", "--batch-all-objects")
        except Failure as failure:
            return Line(
                "FAIL",
                f"Git cannot fetch {repo.full_name}, {_SO} {failure}",
                "In the forge's app.ini, DISABLE_HTTP_GIT under [repository] must be false.\n"
                "A proxy in front of the forge must pass on /OWNER/NAME.git/ as it does /api/.",
            )
    if b" tree " in objects:
        return Line(
            "note",
            "The forge sends git every version of every file, so clones are large and slow.",
            "In the forge's app.ini, set DISABLE_PARTIAL_CLONE under [git] to false.",
        )
    return Line("ok", "Git can fetch from the forge, and gets only the files that it asks for.")
