"""Paging, links, proxies and certificates."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from bot.access.team import team_of
from bot.base.errors import WrongUse
from bot.forge import client, reviews
from bot.forge.client import Forge, ForgeError, Reply, open_session
from bot.forge.issues import timeline
from bot.forge.pulls import find_pull, newest_status
from bot.forge.repos import StatusChecks, org_repos
from bot.forge.reviews import LineComment, submitted_reviews
from bot.forge.version import ForgeVersion, forge_version
from bot.installing.webhook import allow_list_advice


@asynccontextmanager
async def client_of(url, token=None):
    async with open_session(url, 30) as session:
        yield Forge(url, session, asyncio.Semaphore(4), token)


def answering(handler):
    app = web.Application()
    app.router.add_get("/{path:.*}", handler)
    return app


async def test_lists_are_whole_although_the_forge_filters_their_pages(
    forge, org, people, monkeypatch, subtests
):
    monkeypatch.setattr(client, "PAGE_SIZE", 1)
    monkeypatch.setattr(reviews, "LINE_COMMENTS_IN_A_DRAFT", 3)
    await org.repo("hidden")
    web_repo = await org.repo("web", auto_init=True, readme="Default")
    for name, member, unit in (("bot", people.bot, "pulls"), ("desk", people.outsider, "issues")):
        level = "write" if name == "bot" else "read"
        units = {f"repo.{unit}": level} | ({"repo.code": level} if name == "bot" else {})
        team = await org.api(
            "POST", "/teams", {"name": name, "permission": level, "units_map": units}
        )
        for path in (f"members/{member.login}", f"repos/{web_repo.full_name}"):
            await forge.api(people.owner, "PUT", f"/teams/{team['id']}/{path}")
    head = (await web_repo.open_pull({"a.txt": "1\n2\n3\n"}))["head"]["sha"]
    lines = [{"path": "a.txt", "new_position": n, "body": "Why?"} for n in (1, 2, 3)]
    draft, review = {"event": "PENDING", "body": "Draft"}, {"event": "COMMENT", "body": "Read"}
    await web_repo.api("POST", "/pulls/1/reviews", draft | {"comments": lines}, by=people.dev)
    await web_repo.api("POST", "/pulls/1/reviews", review | {"comments": lines}, by=people.reviewer)
    await web_repo.api("PATCH", "/pulls/1", {"state": "closed"})
    await web_repo.api("POST", f"/statuses/{head}", {"context": "ci", "state": "success"})

    async with client_of(forge.url, people.bot.token) as bot:
        (repo,) = await org_repos(bot, org.name)
        with subtests.test("reviews, after a draft that only its author sees"):
            assert [review.body for review in await submitted_reviews(bot, repo, 1)] == ["Read"]
        with subtests.test("the timeline, after line comments that it leaves out"):
            entries = await timeline(bot, repo, await find_pull(bot, repo, 1))
            assert [entry.type for entry in entries][-2:] == ["review", "close"]
        with subtests.test("statuses"):
            assert await newest_status(bot, repo, head, "ci")
            assert await newest_status(bot, repo, head, "other") is None
        with subtests.test("who only reads issues is not on the team"):
            assert len(await team_of(bot, repo)) == 3


@pytest.mark.parametrize("cap", [50, 20])
@pytest.mark.parametrize("shown", [range(120), range(100, 120), [0, 119], []])
@pytest.mark.parametrize("true_total", [True, False])
async def test_paging_under_any_cap_on_a_page(aiohttp_server, cap, shown, true_total):
    async def answer(request):
        if request.path.endswith("/settings/api"):
            return web.json_response({"max_response_items": cap})
        start = (int(request.query["page"]) - 1) * cap
        rows = [row for row in range(start, start + cap) if row in shown]
        total = 120 if true_total else len(rows)
        return web.json_response(rows or None, headers={"X-Total-Count": str(total)})

    server = await aiohttp_server(answering(answer))
    async with client_of(str(server.make_url(""))) as forge:
        unlisted = None if true_total else 120 - len(shown)
        assert [row async for row in forge.pages(int, "/rows", unlisted)] == list(shown)


@pytest.mark.parametrize(
    ("given", "public", "link"),
    [
        ("http://gitea:3000/acme/web", "https://git.example", "https://git.example/acme/web"),
        ("http://gitea:3000/git/git/web", "https://a.example/git", "https://a.example/git/git/web"),
        (
            "http://gitea:3000/gitlab/web",
            "https://a.example/git",
            "https://a.example/git/gitlab/web",
        ),
        ("https://git.example/acme/web", None, "https://git.example/acme/web"),
    ],
)
def test_links_lead_to_the_public_address_and_peoples_text_is_left_alone(given, public, link):
    text = f'"html_url":"{given}"'
    body = web.json_response({"html_url": given, "body": text}).body

    assert Reply("/", body, None, public).read(dict) == {"html_url": link, "body": text}


async def test_a_proxy_is_used_unless_the_host_is_exempt_and_netrc_never_is(
    aiohttp_server, monkeypatch, tmp_path
):
    def saying(name):
        async def answer(request):
            return web.json_response([name, request.headers.get("Authorization")])

        return answering(answer)

    forge, proxy = [await aiohttp_server(saying(name)) for name in ("forge", "proxy")]
    (tmp_path / "netrc").write_text("default login operator password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
    url = str(forge.make_url(""))
    for exempt, expected in (("git.example", "proxy"), ("git.example, 127.0.0.1", "forge")):
        monkeypatch.setenv("no_proxy", exempt)
        async with client_of(url) as anonymous:
            assert await anonymous.get(list, "/version") == [expected, None]

    monkeypatch.setenv("no_proxy", "git.example")
    monkeypatch.setenv("http_proxy", "http://me:hunter2/@proxy")
    with pytest.raises(WrongUse, match=r"^HTTP_PROXY is not valid: write it as http://HOST:PORT.$"):
        open_session(url, 1)


async def test_a_private_certificate_is_explained_and_can_be_trusted(
    aiohttp_server, monkeypatch, tmp_path
):
    async def answer(request):
        return web.json_response({"version": "1.27.0"})

    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out forge.pem -subj /CN=a"
    command += " -addext subjectAltName=IP:127.0.0.1"
    await asyncio.to_thread(subprocess.run, command.split(), cwd=tmp_path, check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "forge.pem", tmp_path / "key.pem")
    secure = await aiohttp_server(answering(answer), ssl=context)
    plain = await aiohttp_server(answering(answer))

    for server, advice in ((secure, "set SSL_CERT_FILE"), (plain, "the scheme, host and port")):
        async with client_of(f"https://127.0.0.1:{server.port}") as forge:
            with pytest.raises(ForgeError, match=advice):
                await forge_version(forge)

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "forge.pem"))
    async with client_of(f"https://127.0.0.1:{secure.port}") as forge:
        assert str(await forge_version(forge)) == "Gitea 1.27.0"


@pytest.mark.parametrize(
    ("path", "location", "advice"),
    [
        ("/orgs/acme/repos", "/api/v1/orgs/apex/repos?page=1", "acme has been renamed to apex"),
        ("/repos/acme/web", "/api/v1/repos/apex/web", "acme has been renamed to apex"),
        ("/repos/acme/web", "/api/v1/repos/acme/shop", "renamed or transferred"),
        (
            "/repos/acme/web",
            "https://git.example/api/v1/repos/acme/web",
            "Set RULEKEEPER_FORGE_URL",
        ),
        ("/user", "https://sso.example/login?state=hunter2", "to https://sso.example/login. Set"),
    ],
)
async def test_a_redirect_is_explained(aiohttp_server, path, location, advice):
    async def answer(request):
        return web.Response(
            status=307 if "apex" in location else 301, headers={"Location": location}
        )

    server = await aiohttp_server(answering(answer))
    async with client_of(str(server.make_url(""))) as forge:
        with pytest.raises(ForgeError, match=advice):
            await forge.call("GET", path)


@pytest.mark.parametrize(
    ("reported", "name", "is_too_old", "advice"),
    [
        ("1.21.11", "Gitea 1.21.11", True, "[webhook], set ALLOWED_HOST_LIST = external, bot"),
        ("1.25.5", "Gitea 1.25.5", False, "[webhook], set ALLOWED_HOST_LIST = external, bot"),
        ("1.26.4", "Gitea 1.26.4", False, "[webhook]"),
        ("1.27.0", "Gitea 1.27.0", False, "[security], set ALLOWED_HOST_LIST = external, bot"),
        ("28.4.0", "Gitea 28.4.0", False, "[security], add `private`, or the bot's address"),
        ("7.0.16+gitea-1.21.11", "Forgejo 7.0.16", True, "[webhook]"),
        ("15.0.1+gitea-1.22.0", "Forgejo 15.0.1", False, "[webhook], set ALLOWED_HOST_LIST"),
        ("17.0.2", "Forgejo 17.0.2", False, "[webhook]"),
        ("development", "Gitea development", False, "[security]"),
    ],
)
def test_the_version_and_the_advice_that_fits_it(reported, name, is_too_old, advice):
    version = ForgeVersion.parse(reported)

    assert (str(version), version.is_too_old) == (name, is_too_old)
    assert advice in allow_list_advice(version, "http://bot:8080/webhook")
    assert "loopback" in allow_list_advice(version, "http://127.0.0.1/webhook").partition("[")[2]


def test_threads_on_one_line_of_different_commits_stay_apart():
    def thread(**place):
        return LineComment.model_construct(path="a.py", **place).thread

    assert thread(position=3, commit_id="a") != thread(position=3, commit_id="b")
    assert thread(original_position=3, commit_id="a") == thread(original_position=3, commit_id="b")


async def test_a_pull_request_that_the_forge_cannot_load_hides_no_other(aiohttp_server):
    async def pulls(request):
        pages = {"1": [None, None], "2": [{"number": 3}, None], "3": [{"number": 5}]}
        return web.json_response(
            pages.get(request.query.get("page")), headers={"X-Total-Count": "5"}
        )

    server = await aiohttp_server(answering(pulls))
    async with client_of(str(server.make_url(""))) as bot:
        assert await bot.all(dict, "/pulls") == [{"number": 3}, {"number": 5}]
        with pytest.raises(ForgeError, match="cannot load /pulls/1") as raised:
            await bot.find(dict, "/pulls/1")
    assert not client.is_outage(raised.value)


@pytest.mark.parametrize(
    ("pattern", "is_required"),
    [
        ("{ci,rulekeeper}/*", True),
        ("rulekeeper/{r{ules,eview},x}", True),
        ("rulekeeper/rule?", True),
        ("{ci,lint}/*", False),
        ("*", False),
    ],
)
def test_required_statuses_are_patterns(pattern, is_required):
    checks = StatusChecks(enable_status_check=True, status_check_contexts=[pattern])
    assert checks.requires("rulekeeper/rules") == is_required
