"""Agents' observations, through the API and against the real forge."""

import json

from bot.evidence.store import LearningStore, keys_of_repo, today_key
from bot.learning.api import MAX_A_DAY
from bot.store.events import read_events
from tests.learning.history import (
    POOL_LESSONS,
    UTC_REMARKS,
    learned,
    observation,
    observe,
    plant,
    remark,
    statuses,
)
from tests.support import heavy

DB = "class Pool:\n    def query(self, sql):\n        return 1\n"


async def test_a_lesson_follows_its_branch_and_ends_with_its_symbol(bot, org, people):
    web = await org.repo("web", {"src/db.py": DB})
    pull = await web.open_pull({"src/db.py": DB.replace("1", "2")}, people.dev, branch="pool")
    where = {"symbol": "Pool.query", "branch": "pool"}
    for session, text in enumerate(POOL_LESSONS[:3]):
        await observe(bot, web, people.dev, str(session), text, **where)
    (pending,) = await learned(bot, web, branch="pool")
    assert (pending["status"], pending["sessions"]) == ("pending", 3)
    assert (pending["paths"], pending["symbols"]) == (["src/db.py"], ["Pool.query"])

    await observe(bot, web, people.dev, "3", POOL_LESSONS[3], **where)
    assert await statuses(bot, web, branch="pool") == ["active"]
    assert await statuses(bot, web, people.reviewer, branch="pool") == ["pending"]
    assert await statuses(bot, web) == []

    await web.merge(pull["number"])
    await bot.delivered("pull_request", '"action": "closed"')
    assert await statuses(bot, web, branch="pool") == []
    (rule,) = await learned(bot, web)
    dev = (await LearningStore(bot.redis, web.id).export_rows())[0]["person"]
    assert [r.id for r in await LearningStore(bot.redis, web.id).active_rules("main", dev)] == [
        rule["id"]
    ]
    assert await LearningStore(bot.redis, web.id).active_rules("main", "user:0") == []

    await bot.pushed(await web.commit({"src/db.py": DB.replace("1", "3")}))
    assert await statuses(bot, web) == ["active"]
    # A file that would hold the parser for minutes says nothing about the symbol.
    await bot.pushed(await web.commit({"src/db.py": f"query\n{heavy.OPEN_COMMENTS * 2}"}))
    assert await statuses(bot, web) == ["active"]

    await bot.pushed(await web.commit({"src/db.py": DB.replace("sql", "sql, timeout")}))
    (halted,) = await learned(bot, web)
    assert (halted["id"], halted["status"]) == (rule["id"], "inactive")
    assert halted["reason"] == "`Pool.query` in src/db.py changed its signature."
    assert await LearningStore(bot.redis, web.id).active_rules("main", dev) == []

    await plant(bot, web, [observation(n, POOL_LESSONS[n], symbol="Pool.query") for n in range(3)])
    assert [(r["id"], r["status"]) for r in await learned(bot, web)] == [(rule["id"], "pending")]


async def test_findings_count_files_matter_and_old_observations_are_purged(bot, org):
    web = await org.repo("web", {"a.py": "1", "b.py": "2"})
    await bot.idle()
    finding = remark(9, UTC_REMARKS[3], id="f9-F1", kind="finding", path="b.py")

    await LearningStore(bot.redis, web.id).keep(finding, counts=True)
    reviews = [remark(n, UTC_REMARKS[n - 1], days_old=200, path="a.py") for n in (1, 2, 3)]
    await plant(bot, web, [*reviews, observation(1, days_old=91)])
    assert await statuses(bot, web) == ["active"]
    assert "o1" not in await LearningStore(bot.redis, web.id).evidence()

    before = await learned(bot, web)
    await web.api("PATCH", "/branches/main", {"name": "trunk"})
    await bot.delivered("create", "trunk")
    assert await learned(bot, web) == before

    await bot.pushed(await web.commit({"a.py": None, "b.py": None, "c.py": "3"}, "trunk"))
    (rule,) = await learned(bot, web)
    assert (rule["status"], rule["sessions"]) == ("inactive", 4)

    await LearningStore(bot.redis, web.id).keep(finding, counts=False)
    assert "f9-F1" not in await LearningStore(bot.redis, web.id).evidence()

    assert await read_events(bot.redis, web.id)
    await web.api("DELETE")
    await bot.delivered("repository", '"action": "deleted"')
    assert await bot.redis.exists(*keys_of_repo(web.id)) == 0
    assert await read_events(bot.redis, web.id) == []


async def test_who_may_record_what(bot, org, people):
    web = await org.repo("web", private=False)
    body = {"session": "s", "kind": "decision", "text": "Use UTC.", "path": "./src\\a.py"}

    async def status(by=people.dev, **changes):
        return (await bot.post(web, "observations", by, body | changes)).status

    assert [await status(None), await status(people.outsider)] == [401, 403]
    assert (await bot.get(web, "learned-rules", people.outsider)).status == 403
    for wrong in ({"kind": "note"}, {"text": " "}, {"text": "x" * 4001}, {"branch": "a..b"}):
        assert await status(**wrong) == 400
    for path in ("/home/dev/web/a.py", "../a.py", ""):
        assert await status(path=path) == 400

    token = (await bot.forge.new_token(people.dev, "all")).token
    leak = {"text": f"Call it with {token}.", "session": token}
    assert [await status(**leak), await status(**leak)] == [201, 201]
    (row,) = await LearningStore(bot.redis, web.id).export_rows()
    assert (row["type"], row["path"]) == ("observation", "src/a.py")
    assert token not in json.dumps(row)

    await bot.redis.incrby(today_key(web.id, "observed", row["person"]), MAX_A_DAY)
    assert [await status(), await status(people.reviewer)] == [429, 201]
