"""Review histories on the real forge, and evidence for the tests that need no forge."""

from datetime import UTC, datetime, timedelta

from bot.evidence.model import Evidence
from bot.evidence.store import LearningStore
from bot.learning.jobs import MINE
from bot.queue.runner import InlineJobs
from bot.queue.wiring import Job

NOW = datetime.now(UTC)
UTC_REMARKS = [
    "Please store timestamps in UTC, not in local time.",
    "Timestamps should be stored in UTC. Local time breaks around daylight saving.",
    "Could you store the timestamp in UTC instead of local time?",
    "Store timestamps in UTC, never in local time.",
]
LOGGER_REMARKS = [
    "Use the structured logger instead of `print`.",
    "Please use the structured logger instead of `print` here.",
    "nit: use the structured logger, not `print`",
    "We use the structured logger instead of `print`, so that the output can be searched.",
]
POOL_LESSONS = [
    "Release the pooled connection before retrying a query.",
    "Always release the pooled connection before retrying the query.",
    "Release the pooled connection before retrying a failed query.",
    "Release the pooled connection before retrying any query.",
]
SOURCES = [f"src/billing/{name}.py" for name in ("invoice", "refund", "ledger", "export")]


async def open_pulls(repo, count, by, close=False):
    """Pull requests that share one commit, since a commit is what costs the forge most."""
    code = "created = datetime.now()\nprint(created)\n"
    code += "pass\n" * 20  # Gitea 1.27 fails on a comment past the end of a file.
    await repo.commit(dict.fromkeys(SOURCES, code), new_branch="topic-0", by=by)
    numbers, head = [], "topic-0"
    for index in range(count):
        if index and not close:
            head = f"topic-{index}"
            branch = {"new_branch_name": head, "old_branch_name": "topic-0"}
            await repo.api("POST", "/branches", branch, by)
        fields = {"head": head, "base": "main", "title": f"Billing, part {index + 1}"}
        numbers.append((await repo.api("POST", "/pulls", fields, by))["number"])
        if close:
            await repo.api("PATCH", f"/issues/{numbers[-1]}", {"state": "closed"}, by)
    return numbers


async def closed_pulls(repo, count, by):
    """These still take comments, and neither the forge nor the bot checks them at every push."""
    return await open_pulls(repo, count, by, close=True)


async def review(repo, number, by, *remarks, path=SOURCES[0], line=1):
    """One review with a comment on each line from `line` on."""
    comments = [
        {"path": path, "new_position": position, "body": remark}
        for position, remark in enumerate(remarks, line)
    ]
    body = {"event": "COMMENT", "body": "", "comments": comments}
    return await repo.api("POST", f"/pulls/{number}/reviews", body, by)


async def say(repo, number, by, text):
    return await repo.api("POST", f"/issues/{number}/comments", {"body": text}, by)


async def observe(bot, repo, by, session, text, path="src/db.py", **more):
    body = {"session": session, "kind": "insight", "text": text, "path": path, **more}
    reply = await bot.post(repo, "observations", by, body)
    assert reply.status == 201, reply.text
    return reply.json


async def learned(bot, repo, by=None, **query):
    await bot.idle()
    reply = await bot.get(repo, "learned-rules", by or bot.forge.people.dev, params=query)
    assert reply.status == 200, reply.text
    return reply.json["rules"]


async def statuses(bot, repo, by=None, **query):
    return [rule["status"] for rule in await learned(bot, repo, by, **query)]


async def plant(bot, repo, evidence):
    """Store evidence directly, for ages and amounts that the API cannot give, and mine it."""
    await LearningStore(bot.redis, repo.id).change(put=evidence)
    jobs = InlineJobs(bot.services)
    await jobs.add([Job(MINE, repo.owner, repo.id)])
    await jobs.run()
    assert not jobs.failures


def remark(number, text="Store timestamps in UTC.", days_old=0, **more):
    fields = {
        "id": f"c{number}",
        "kind": "review",
        "path": SOURCES[number % len(SOURCES)],
        "author": "reviewer",
        "pull": number,
        "url": f"https://forge.example/acme/web/pulls/{number}#issuecomment-{number}",
    }
    at = NOW - timedelta(days=days_old)
    return Evidence(**fields | more, branch="main", text=text, at=at)


def observation(number, text="Store timestamps in UTC.", person="user:1", days_old=0, **more):
    fields = {"id": f"o{number}", "kind": "insight", "path": "src/db.py", "session": f"s{number}"}
    at = datetime.now(UTC) - timedelta(days=days_old)
    return Evidence(**fields | more, branch="main", text=text, at=at, author=person)
