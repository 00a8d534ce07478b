import asyncio
import json

from bot.evidence.store import LearningStore
from bot.findings.jobs import findings_job
from bot.queue.runner import InlineJobs
from bot.rulebook.tallies import load_tallies
from bot.store.events import read_events
from bot.store.records import delete_repo_keys

NUMBERED = (
    "## R1: Times are UTC\nAlways.\n\n"
    "## R2: Docs have headings\npaths: docs/**\nAlways.\n\n"
    "## R3: Errors use ApiError\npaths: src/**\nAlways.\n"
)
FILES = {".provefab/rules.md": NUMBERED}
CHANGE = {"src/api.py": "raise ValueError\n"}


def finding(text, rule=None, line=1):
    return {"path": "src/api.py", "line": line, "text": text, "rule": rule}


class Review:
    """One pull request, as its reviewing agent and its team use it."""

    def __init__(self, bot, repo, pull):
        self.bot, self.repo, self.number = bot, repo, pull["number"]
        self.people = bot.forge.people

    async def post(self, *findings, by=None, **fields):
        body = {"findings": findings, **fields}
        route = f"pulls/{self.number}/findings"
        return await self.bot.post(self.repo, route, by or self.people.reviewer, body)

    async def report(self, *findings, **fields):
        reply = await self.post(*findings, **fields)
        assert reply.status == 200, reply.text
        await self.bot.idle()
        return reply.json

    async def say(self, body, by=None):
        path = f"/issues/{self.number}/comments"
        said = await self.repo.api("POST", path, {"body": body}, by or self.people.dev)
        await self.bot.delivered("issue_comment", f'{said["html_url"]}"')
        return said

    async def change(self, said, body=None):
        """Edit a comment, or delete it."""
        method, action = ("PATCH", "edited") if body else ("DELETE", "deleted")
        await self.repo.api(method, f"/issues/comments/{said['id']}", body and {"body": body})
        await self.bot.delivered("issue_comment", f'"action": "{action}"', f'{said["html_url"]}"')

    async def ours(self):
        comments = await self.repo.comments(self.number)
        return [c for c in comments if c["body"].startswith("<!-- rulekeeper:findings -->")]

    async def text(self):
        (only,) = await self.ours()
        return only["body"]

    async def reconcile(self):
        """What a delivery or a sweep queues for it, without the other features' jobs."""
        jobs = InlineJobs(self.bot.services)
        await jobs.add([findings_job(self.repo.owner, self.repo.id, self.number)])
        await jobs.run()


def ids(reply):
    return [(found["id"], found["rule"]) for found in reply["findings"]]


async def test_findings_are_cited_answered_exported_and_outlive_a_wipe(bot, org, people):
    web = await org.repo("web", FILES)
    review = Review(bot, web, await web.open_pull(CHANGE))
    await bot.delivered("push", '"ref": "refs/heads/main"')
    await bot.delivered("pull_request", '"action": "opened"')
    errors, docs = finding("Raises ValueError", "r3"), finding("No heading", "R2")

    bot.proxy.fail("POST .*/comments", 502, times=1, after=True)
    reply = await review.report(errors, docs)
    assert (ids(reply), reply["rules"]) == ([("F1", "R3"), ("F2", None)], ["R1", "R3"])
    text = await review.text()
    assert "F1 · R3 · " in text and "\nRules: R1, R3\n" in text and "R2" not in text

    bot.proxy.calls.clear()
    as_scripts_send_it = errors | {"path": ".\\src\\api.py"}
    assert await review.report(as_scripts_send_it, docs, commit="", ref="", reviewer="") == reply
    await review.say("/rulekeeper F1 accepted", by=people.admin)  # Not on the team.
    assert (await review.text(), bot.proxy.writes) == (text, [])

    answer = await review.say("/Rulekeeper f1 REJECTED: internal\r\n/rulekeeper F2 accepted")
    assert "1 accepted, 1 rejected" in await review.text()
    (evidence,) = (await LearningStore(bot.redis, web.id).evidence("f*")).values()
    assert (evidence.text, evidence.branch) == ("No heading", "main")
    assert evidence.url == answer["html_url"]

    (moved,) = (await review.report(errors | {"line": 8}))["findings"]
    assert (moved["id"], moved["decision"], moved["reason"]) == ("F1", "rejected", "internal")
    assert "1 finding no longer reported" in await review.text()

    observation = {"session": "s", "kind": "insight", "text": "It is slow", "path": "src/api.py"}
    assert (await bot.post(web, "observations", people.dev, observation)).status == 201
    rows = list(map(json.loads, (await bot.command("export", web.full_name)).out.splitlines()))
    assert rows[0]["type"] == "observation"
    assert [(r["id"], r["rule"], r["decision"], r["current"]) for r in rows[-2:]] == [
        *(("F1", "R3", "rejected", True), ("F2", None, "accepted", False))
    ]

    await review.change(answer, "/rulekeeper F1 waived: for now")
    assert "by `dev`: `for now`" in await review.text()
    assert await LearningStore(bot.redis, web.id).evidence("f*") == {}
    log = [
        fields for _, event, fields in await read_events(bot.redis, web.id) if "finding" in event
    ]
    assert (log[0]["findings"], log[0]["citations_dropped"]) == (["F1:R3", "F2"], ["F2"])
    decisions = [fields["decision"] for fields in log if "decision" in fields]
    assert decisions == ["rejected", "accepted", "waived", "withdrawn"]
    assert "ValueError" not in str(log)

    text = await review.text()
    await bot.redis.delete(*await bot.redis.keys("rulekeeper:findings:*"))
    await review.reconcile()
    assert await review.text() == text
    (new,) = (await review.report(finding("Something else")))["findings"]
    assert (new["id"], new["decision"]) == ("F3", None)
    text = await review.text()
    assert "its record of the findings up to F2" in text and "for now" not in text

    await review.change((await review.ours())[0])
    assert await review.ours() == []
    await review.report(finding("Something else"), finding("And more"))
    assert "2 findings" in await review.text()


async def test_sweeps_find_lost_answers_and_three_rejections_dispute_a_rule(bot, org):
    bot.proxy.drop_deliveries = True
    web = await org.repo("web", FILES)
    first = await web.open_pull(CHANGE, branch="one")
    reviews = [Review(bot, web, first)]
    for branch in ("two", "three"):
        await web.api("POST", "/branches", {"new_branch_name": branch, "old_ref_name": "one"})
        pull = await web.api("POST", "/pulls", {"head": branch, "base": "main", "title": "More"})
        reviews.append(Review(bot, web, pull))

    await reviews[0].report()
    bot.proxy.calls.clear()
    await reviews[0].reconcile()
    assert (bot.proxy.calls, await reviews[0].ours()) == ([], [])

    answers = []
    for review in reviews:
        await review.report(finding("Raises ValueError", "R3"))
        assert not any(t.disputed for t in (await load_tallies(bot.redis, [web.id]))[web.id])
    for review in reviews:
        answers.append(await review.say("/rulekeeper F1 rejected: too strict"))
    await bot.sweep()
    (rule,) = (t for t in (await load_tallies(bot.redis, [web.id]))[web.id] if t.disputed)
    assert (rule.rule_id, rule.title, rule.rejected_pulls) == (
        "R3",
        "Errors use ApiError",
        [1, 2, 3],
    )

    await web.api("PATCH", "/pulls/1", {"state": "closed"})
    await reviews[0].change(answers[0])
    await reviews[1].change(answers[1], "/rulekeeper F1 accepted")
    await bot.sweep(full=True)
    tallies = await load_tallies(bot.redis, range(web.id, web.id + 10_000))
    (rule,) = tallies.pop(web.id)
    assert (rule.accepted, rule.rejected, rule.disputed) == (1, 1, False)
    assert len(tallies) == 9_999 and not any(tallies.values())


async def test_the_comment_follows_its_audience_and_bad_reports_are_refused(bot, org, people):
    bot.proxy.drop_deliveries = True  # The other features need not act on the setting up.
    rules = await org.repo(".rules", {"RULES.md": "## Project Osprey\nSecret.\n"}, private=False)
    web = await org.repo("web", FILES, private=False)
    pull = await web.open_pull(CHANGE)
    review = Review(bot, web, pull)

    replies = await asyncio.gather(
        *(review.report(finding(f"Only {n}"), finding("Shared"), reviewer=n) for n in "abcd")
    )
    assert len({found["id"] for reply in replies for found in reply["findings"]}) == 5
    assert len({reply["findings"][1]["id"] for reply in replies}) == 1
    cited = finding("Against Project Osprey", "project-osprey")
    assert ids(await review.report(cited)) == [("F6", "project-osprey")]
    assert "F6 · project-osprey · " in await review.text()

    await rules.api("PATCH", body={"private": True})  # No webhook tells of this.
    await review.say("/rulekeeper F6 accepted")
    await review.reconcile()
    assert "osprey" not in (await review.text()).lower()
    assert "osprey" not in str(await LearningStore(bot.redis, web.id).evidence("f*")).lower()
    await rules.api("PATCH", body={"private": False})
    await review.reconcile()
    assert "Rules: R1, R3, project-osprey" in await review.text()
    await rules.api("PATCH", body={"private": True})
    await bot.sweep()
    assert "\nRules: R1, R3\n" in await review.text()

    await web.api("PUT", f"/collaborators/{people.outsider.login}", {"permission": "write"})
    reply = await review.report(cited, by=people.outsider)
    assert (ids(reply), reply["rules"]) == ([("F6", None)], ["R1", "R3"])
    await web.api("DELETE", f"/collaborators/{people.outsider.login}")

    text = await review.text()
    refused = [
        await review.post(cited, by=people.outsider),
        await review.post(cited | {"path": "../../other"}),
        await review.post(cited | {"text": " "}),
        await review.post(cited | {"text": "\ud800"}),
        await review.post(*[cited] * 101),
        await review.post(cited, commit="0" * 40),
        await review.post(cited, ref=pull["head"]["sha"]),
        await review.post(cited, commit=pull["merge_base"][:10]),
        await Review(bot, web, {"number": 99}).post(cited),
    ]
    assert [(reply.status, reply.json["error"]) for reply in refused] == [
        (403, "forbidden"),
        *[(400, "bad_request")] * 4,
        *((400, "bad_commit"), (400, "bad_ref"), (409, "outdated"), (404, "not_found")),
    ]
    assert await review.text() == text

    assert await LearningStore(bot.redis, web.id).evidence("f*")
    await web.api("DELETE", f"/issues/{review.number}")
    await review.reconcile()
    assert await LearningStore(bot.redis, web.id).evidence("f*") == {}

    await delete_repo_keys(bot.redis, web.id)
    assert await bot.redis.keys(f"*findings:{web.id}:*") == []
