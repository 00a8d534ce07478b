"""Briefs from a running bot."""

from bot.agents.brief_text import TITLE
from bot.rules.layout import NUMBERED_FILE
from bot.store.events import read_events
from tests.agents.samples import TEAM
from tests.support.forge import Link

NUMBERED = """\
## R1: Be kind
Always.
## R2: Use ApiError
paths: src/api/**
Never a bare exception.
## R3: Expand only
paths: db/**
No column is dropped.
## R4: Wrap at 100
paths: docs/**
Also in tables.
"""


async def test_briefs_follow_stages_pull_requests_and_pinned_commits(
    bot, forge, org, people, monkeypatch
):
    monkeypatch.setattr("bot.store.events.REPEAT_SECONDS", 3600)  # For a busy machine.
    repo = await org.repo("web")
    files = {NUMBERED_FILE: NUMBERED, "src/api/a.py": "a = 1\n" * 9, "A.txt": "a", "docs/z.md": "z"}
    first = await repo.commit(files)
    await bot.pushed(first)

    async def brief(query, by=people.dev, status=200):
        reply = await bot.get(repo, f"brief?{query}", by)
        assert reply.status == status, reply.text
        return reply.json

    async def open_pull(branch, changes):
        head = await repo.push(changes, to=branch)
        await repo.api("POST", "/pulls", {"head": branch, "base": "main", "title": branch})
        return head

    plan = await brief("stage=plan")
    assert plan["text"].startswith(f"{TITLE}\n\n## R1: Be kind\nAlways.\n\n## R2")
    assert plan | {"text": ""} == {
        "text": "",
        "rules": ["R1", "R2", "R3", "R4"],
        "omitted": 0,
        "learned": [],
        "digest": (await bot.rules(repo))["digest"],
        "ref": first,
    }
    assert (await brief("stage=implementation&pull=&ref="))["rules"] == ["R1"]
    assert (await brief("stage=Review&path=./db/1.sql&path=docs/a"))["rules"] == ["R1", "R3", "R4"]
    most = "stage=review&path=db/1.sql" + f"&path={'a' * 60}" * 199
    assert (await brief(most))["rules"] == ["R1", "R3"]
    assert "at most 200 items" in (await brief(f"{most}&path=b", status=400))["message"]

    # A rename counts on both sides, and a pull request's own rules count for nothing.
    moved = {
        "src/api/a.py": None,
        "db/a.py": files["src/api/a.py"],
        NUMBERED_FILE: "## R9: Mine\nx",
    }
    unmerged = await open_pull("move", moved)
    assert (await brief("stage=review&pull=1"))["rules"] == ["R1", "R2", "R3"]
    assert (await brief(f"stage=plan&ref={unmerged}", status=400))["error"] == "bad_ref"

    # Gitea's list of files loses its last entry when a file becomes a link.
    await open_pull("link", {"A.txt": Link("docs/z.md"), "docs/z.md": "y"})
    assert (await brief("stage=review&pull=2"))["rules"] == ["R1", "R4"]

    # Who may read code and no pull requests cannot tell one from none.
    units = {"repo.code": "read"}
    body = {"name": "code", "permission": "read", "units_map": units}
    team = await org.api("POST", "/teams", body | {"includes_all_repositories": True})
    await forge.api(people.owner, "PUT", f"/teams/{team['id']}/members/{people.outsider.login}")
    assert (await brief("stage=review", people.outsider))["rules"] == ["R1"]
    hidden = await brief("stage=review&pull=1", people.outsider, 404)
    missing = await brief("stage=review&pull=7", status=404)
    assert str(hidden) == str(missing).replace("7", "1")

    second = await repo.commit({NUMBERED_FILE: "## R1: a\nx\n## R1: b\ny", TEAM: "## Review\nTwo."})
    await bot.pushed(second)
    assert (await brief("stage=plan"))["rules"] == ["review"]
    assert await brief(f"stage=plan&ref={first}") == plan
    assert await brief(f"stage=plan&ref={first[:10].upper()}") == plan
    for ref in ("main", "0" * 40, "abcdef1"):
        assert (await brief(f"stage=plan&ref={ref}", status=400))["error"] == "bad_ref"

    lines = [
        line.split(" ", 1)[1]
        for line in (await bot.command("log", repo.full_name)).out.splitlines()
    ]
    loaded = f"rules_loaded stage=plan rules=R1,R2,R3,R4 omitted=0 ref={first}"
    assert lines[0] == loaded
    assert lines.count(loaded) == 1
    assert lines[-2].startswith(
        f'rules_invalid file={repo.full_name}/{NUMBERED_FILE} reason="line 3'
    )
    assert lines[-1] == f"rules_loaded stage=plan rules=review omitted=0 ref={second}"

    # An outage is no reason to answer with fewer rules.
    bot.proxy.fail("/pulls/", 502)
    assert (await brief("stage=review&pull=1", status=503))["error"] == "unavailable"


async def test_no_file_means_no_text_and_no_line_and_mistakes_are_named(bot, org, people):
    repo = await org.repo("empty", private=False)

    reply = (await bot.get(repo, "brief?stage=plan", None)).json
    assert (reply["text"], reply["rules"], reply["ref"]) == ("", [], None)
    assert await read_events(bot.redis, repo.id) == []

    for query, cause in {
        "": "`stage`: Field required",
        "stage=deploy": "'plan', 'implementation' or 'review'",
        "stage=plan&paths=a": "`paths`: Unknown field; the fields are stage, path,",
        "stage=plan&path=/home/dev/web/a.py": "starts at the repository's root",
        "stage=plan&pull=first": "`pull`",
        f"stage=plan&ref={'a' * 40}": "history of the default branch",
    }.items():
        reply = await bot.get(repo, f"brief?{query}", people.dev)
        assert reply.status == 400
        assert cause in reply.json["message"]
