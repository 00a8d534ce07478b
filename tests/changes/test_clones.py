"""The clones of a running bot: private, disposable, and in nobody's way."""

import asyncio
import os
import random
import shutil
import stat
import time

import pytest
import uvloop
from aiohttp import web

from bot.base.bounded import TooCostly
from bot.changes import clones, git
from bot.changes.clone import opened
from bot.changes.clones import Clones, on_clone
from bot.forge.client import ForgeUnavailable
from bot.installing.service_checks import check_fetching, check_git
from bot.rulebook.store import load_repo
from tests.changes.local import Commits, Git
from tests.support.waiting import eventually
from tests.warnings.test_pull_requests import PAYLOAD, outcome


def overwrite(files):
    for file in files:
        file.chmod(0o600)
        file.write_bytes(b"damaged")


DAMAGES = (
    lambda clone: shutil.rmtree(clone.parent),
    lambda clone: shutil.rmtree(clone / "objects"),
    lambda clone: overwrite(clone.glob("objects/pack/*.pack")),
    lambda clone: overwrite(clone.glob("refs/heads/*")),
    lambda clone: overwrite([clone / "config", clone / "HEAD"]),
)


async def test_a_clone_is_private_survives_damage_and_goes_when_access_ends(bot, org, people):
    site, api = [await org.repo(name, {"AGENTS.md": "Be brief.\n"}) for name in ("web", "api")]
    for repo in (site, api):
        await repo.open_pull({"AGENTS.md": f"Be brief.{PAYLOAD}\n"})
        assert (await outcome(bot, repo, 1))[0] == "failure"
    kept = bot.services.shared(Clones)
    folder = kept.folder / f"{org.name}.{site.id}"
    for path in (kept.folder, *kept.folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert path.is_dir() or people.bot.token.encode() not in path.read_bytes()

    cached = await load_repo(bot.redis, site.id)
    for damage in DAMAGES:
        pending = [damage]

        async def read(clone, pending=pending):
            while pending:
                pending.pop()(folder)
            await clone.history(cached.layer.commit)
            return (await clone.tree(cached.layer.commit).read_file("AGENTS.md")).data

        assert (
            await on_clone(bot.services, cached.repo, [cached.layer.commit], read) == b"Be brief.\n"
        )

    assert (await check_git(bot.services.settings)).mark == "ok"
    assert (await check_fetching(bot.services, cached)).mark == "ok"
    bot.proxy.fail(r"\.git/", 403, times=1)
    assert "DISABLE_HTTP_GIT" in (await check_fetching(bot.services, cached)).fix

    await api.api("DELETE")
    await bot.delivered("repository", '"action": "deleted"')
    bot.proxy.fail("/members/", 503, times=1)
    await kept.tidy()
    assert list(kept.folder.iterdir()) == [folder]
    await org.api("DELETE", f"/members/{people.bot.login}")
    await kept.tidy()
    assert list(kept.folder.iterdir()) == []


async def test_a_slow_clone_holds_no_place_and_a_failing_one_ends_red(start_bot, org, monkeypatch):
    monkeypatch.setattr(clones, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr("bot.queue.worker.JOBS_AT_ONCE", 1)
    bot = await start_bot(job_attempts=1)
    slow, calm = [await org.repo(name, {"README.md": "Web\n"}) for name in ("slow", "calm")]
    held = bot.proxy.fail(r"/slow\.git/", hold=asyncio.Event())
    await slow.open_pull({"main.py": "pass\n"})
    await held.reached.wait()
    head = (await calm.open_pull({"main.py": "pass\n"}))["head"]["sha"]
    await eventually(lambda: calm.api("GET", f"/commits/{head}/statuses"))
    held.hold.set()
    assert await outcome(bot, slow, 1) == ("success", "")

    bot.proxy.fail(r"\.git/", 500)
    await calm.open_pull({"other.py": "pass\n"})
    assert await outcome(bot, calm, 2) == ("failure", "")


async def test_git_stops_at_its_limits_and_reads_nobodys_configuration(tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[alias]\nhello = version\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    with Git(tmp_path) as origin:
        noise = random.Random(0).randbytes(2**21).hex()
        (sha,) = origin.write_all(Commits({"noise": noise}))
        bots = git.Git(tmp_path / "clone", 1, git.remote_settings(tmp_path.as_uri(), "token", 30))
        await clones.fetch(bots, [sha])
    with pytest.raises(git.GitError, match="not a git command"):
        await bots.run("hello")
    with pytest.raises(git.GitError, match="transport 'file' not allowed"):
        await git.Git(bots.folder, 1, git.remote_settings("http://127.0.0.1/a.git", "", 30)).run(
            "fetch", tmp_path.as_uri()
        )
    with pytest.raises(TooCostly, match="1 MB of disk"):
        await bots.run("cat-file", "-s", f"{sha}:noise")
    with pytest.raises(TooCostly, match="seconds of git's time"):
        async with bots.started("cat-file", "--batch", seconds=0.01) as waiting:
            await waiting.wait()
    assert waiting.returncode is not None
    monkeypatch.setattr(git, "OUTPUT_MEGABYTES", 1)
    with pytest.raises(TooCostly, match="1 MB of git's output"):
        await git.Git(tmp_path / ".git", 1).run("show", sha)


async def test_git_uses_the_proxy_and_follows_no_redirect(tmp_path, aiohttp_server, monkeypatch):
    asked = []

    async def redirect(request):
        asked.append(
            (request.path, request.headers["Authorization"], "Proxy-Connection" in request.headers)
        )
        raise web.HTTPFound("/elsewhere/info/refs?service=git-upload-pack")

    app = web.Application()
    app.router.add_get("/{rest:.*}", redirect)
    address = str((await aiohttp_server(app)).make_url(""))
    monkeypatch.setenv("http_proxy", address)
    for exempt in ("127.0.0.1", "localhost"):
        monkeypatch.setenv("no_proxy", exempt)
        settings = git.remote_settings(f"{address}/acme/web.git", "secret", 30)
        with pytest.raises(ForgeUnavailable, match="302"):
            await clones.fetch(git.Git(tmp_path / "clone", 1, settings), ["a" * 40])
    assert asked == [
        ("/acme/web.git/info/refs", "token secret", proxied) for proxied in (False, True)
    ]
    assert list(tmp_path.iterdir()) == []


def test_git_runs_on_the_event_loop_of_the_commands(tmp_path):
    async def read_nothing():
        async with opened(git.Git(tmp_path, 1)) as clone:
            assert (await clone.words("version"))[0] == "git"
            await clone.listing("a" * 40)

    with pytest.raises(git.GitError, match="could not read"):
        uvloop.run(read_nothing())


def test_the_clones_used_longest_ago_go_first(tmp_path):
    ages = {"acme.1": 30, "acme.2": 10, "acme.3": 20, "acme.4": 10**7, "killed.new": 4000}
    for name, age in ages.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "pack").write_bytes(os.urandom(1000 if age > 30 else 400_000))
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    clones.keep_within(tmp_path, megabytes=1)
    assert {path.name for path in tmp_path.iterdir()} == {"acme.2", "acme.3"}
