"""Seconds from a delivery to its comment, without a clone and with one, and the clone's disk.

python -m tests.bench.warning
"""

import logging
import os
import random
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp
import uvloop
from aiohttp.test_utils import TestServer

from bot.base.local.forge_server import ForgeServer, throwaway_forge
from bot.base.local.programs import free_port
from bot.base.logs import log_as_json
from bot.base.settings import Settings
from bot.forge.orgs import HOOK_EVENTS
from bot.server import running
from bot.store import keys
from tests.changes.local import Git
from tests.support.bot import Bot
from tests.support.forge import Forge, Repo
from tests.support.people import register_people
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

ROUNDS = 5
COMMITS, FILES = 20_000, 3000
SECRET = "the-webhook-secret-of-the-bench"
OWN = ".forgejo/RULES.md"


@asynccontextmanager
async def bot_on(server: ForgeServer, folder: Path, **settings: object) -> AsyncIterator[Bot]:
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        forge = Forge(server.url, server.password, register_people(server), session, folder)
        org, proxy, port = await forge.new_org(), Proxy(server.url, session), free_port()
        async with TestServer(proxy.app) as between:
            proxy.url, proxy.bot_url = (
                f"http://127.0.0.1:{between.port}",
                f"http://127.0.0.1:{port}",
            )
            await org.add_team("rulekeeper", forge.people.bot)
            config = {"url": f"{proxy.url}/webhook", "content_type": "json", "secret": SECRET}
            hook = {"type": "gitea", "active": True, "events": HOOK_EVENTS, "config": config}
            await org.api("POST", "/hooks", hook)
            variables = {
                "forge_url": proxy.url,
                "forge_token": forge.people.bot.token,
                "webhook_secret": SECRET,
                "orgs": org.name,
                "port": port,
                "data_dir": folder / "data",
                "redis_url": None,
                **settings,
            }
            async with running(Settings(_env_file=None, **variables)) as started:
                bot = Bot(forge, org, proxy, started.services.redis, variables)
                await eventually(lambda: bot.redis.hexists(keys.org(org.name), "swept_at"))
                yield bot


def commit(branch: str, files: dict[str, str], parent: str = "") -> str:
    """Write a commit as input for `git fast-import`."""
    lines = [f"commit refs/heads/{branch}", "committer A <a@example.com> now", "data 6", "Change"]
    lines += [f"from refs/heads/{parent}^0"] if parent else []
    for path, text in files.items():
        lines += [f"M 100644 inline {path}", f"data {len(text)}", text]
    return "\n".join([*lines, ""])


def code(numbers: Iterable[int]) -> dict[str, str]:
    return {f"part{n % 10}/{n % 200}/{n}.py": random.randbytes(500).hex() for n in numbers}


async def push(repo: Repo, git: Git, branch: str, commits: list[str]) -> None:
    git.run("fast-import", "--quiet", "--date-format=now", text="".join(commits))
    await repo.git("-c", "pack.window=0", "push", "--quiet", repo.remote(), branch, cwd=git.folder)


async def time_check(bot: Bot, repo: Repo, branch: str) -> tuple[float, int]:
    """Open a pull request, then deliver it. Returns the seconds and the calls up to its status."""
    bot.proxy.drop_deliveries = True
    bot.proxy.deliveries.clear()
    body = {"head": branch, "base": "main", "title": "A change"}
    await eventually(lambda: repo.api("POST", "/pulls", body))
    opened = await eventually(
        lambda: [d for d in bot.proxy.deliveries if d.event == "pull_request"]
    )
    await bot.idle()
    bot.proxy.calls.clear()
    bot.proxy.drop_deliveries = False
    posting = bot.proxy.fail("POST .*/statuses/", after=True, times=1)  # It follows the comment.
    started = time.perf_counter()
    await bot.proxy.deliver(opened[0])
    await posting.reached.wait()
    return time.perf_counter() - started, len(bot.proxy.calls)


async def measure(bot: Bot, git: Git) -> None:
    await bot.org.repo(".rules", {"RULES.md": "## Review\nTwo approvals.\n"}, private=False)
    repo = await bot.org.repo("large", private=False)
    files = {OWN: "## Logs\nJSON.\n", "AGENTS.md": "Be brief.\n", "CLAUDE.md": "@AGENTS.md\n"}
    files |= {f".claude/skills/{n}/SKILL.md": f"Skill {n}.\n" for n in range(12)}
    history = [commit("main", code(random.sample(range(FILES), 2))) for _ in range(COMMITS - 1)]
    await push(repo, git, "main", [commit("main", files | code(range(FILES))), *history])
    await bot.pushed(git.run("rev-parse", "main").strip())
    git.run("branch", "behind", "main~50")

    async def check(parent: str, rules: bool, more_commits: int = 0) -> tuple[float, int]:
        branch = f"topic-{random.getrandbits(32)}"
        change = {OWN: f"## Review\nAsk {branch}.\n"} if rules else code([FILES])
        more = [commit(branch, code([FILES + n])) for n in range(more_commits)]
        await push(repo, git, branch, [commit(branch, change, parent), *more])
        return await time_check(bot, repo, branch)

    seconds, _ = await check("main", rules=True)
    clones, whole = bot.variables["data_dir"] / "clones", git.folder / ".git"
    print(f"The first, with {COMMITS:,} commits: {seconds:.1f} s")
    print(f"The clone takes {megabytes(clones):.0f} MB, and the repository {megabytes(whole):.0f}")
    for case, options in {
        "No rule file": ("main", False),
        "A rule file": ("main", True),
        "A rule file, 5 commits, 50 behind": ("behind", True, 4),
    }.items():
        times, calls = zip(*[await check(*options) for _ in range(ROUNDS)], strict=True)
        print(
            f"{case}: median {median(times):.2f} s, slowest {max(times):.2f} s, {max(calls)} calls"
        )
    started = time.perf_counter()
    for _ in range(ROUNDS):
        await repo.api("GET")
    print(f"A plain call takes {(time.perf_counter() - started) / ROUNDS:.3f} s")


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*")) / 2048


async def run(server: ForgeServer, folder: Path) -> None:
    async with bot_on(server, folder) as bot:
        with TemporaryDirectory() as origin, Git(Path(origin)) as git:
            await measure(bot, git)


def main() -> None:
    log_as_json(logging.ERROR)
    binary = os.environ.get("RULEKEEPER_TEST_FORGE")
    with (
        TemporaryDirectory() as folder,
        throwaway_forge(Path(folder, "forge"), Path(binary) if binary else None) as server,
    ):
        uvloop.run(run(server, Path(folder)))


if __name__ == "__main__":
    main()
