"""The review of pull requests, on a real forge."""

import asyncio
import itertools

from aiohttp import web

from bot.base.bounded import allowance, bounded
from bot.changes import diff, git
from bot.findings.model import STATUS
from bot.review import by_checks
from tests.review.samples import LOGGER, NAMES, NO_EVAL, OWN, objecting
from tests.support.forge import Link, Repo
from tests.support.waiting import eventually


async def status(repo, sha):
    statuses = (await repo.api("GET", f"/commits/{sha}/status"))["statuses"] or []
    return next(((s["status"], s["description"]) for s in statuses if s["context"] == STATUS), None)


async def becomes(repo, sha, state, words=""):
    def is_it(found):
        return bool(found) and found[0] == state and words in found[1]

    return (await eventually(lambda: status(repo, sha), accept=is_it))[1]


async def reviews(repo, number):
    """The line comments of each of the bot's reviews."""
    path = f"/pulls/{number}/reviews"
    ours = [r for r in await repo.api("GET", path) if r["user"]["login"] == "rulekeeper"]
    found = [await repo.api("GET", f"{path}/{review['id']}/comments") for review in ours]
    return [sorted(comments, key=lambda comment: comment["id"]) for comments in found]


async def findings_comment(repo, number):
    comments = await repo.comments(number)
    return next((c for c in comments if c["body"].startswith("<!-- rulekeeper:findings")), None)


async def say(repo, number, text, by):
    return await repo.api("POST", f"/issues/{number}/comments", {"body": text}, by)


async def reply(repo, number, to, text, by):
    comments = [{"path": to["path"], "new_position": to["position"], "body": text}]
    await repo.api(
        "POST", f"/pulls/{number}/reviews", {"event": "COMMENT", "comments": comments}, by
    )


async def rules_are_synced(bot, *repos):
    """A model does not read a pull request again when rules come later."""
    for repo in repos:
        await bot.delivered("push", f'"full_name": "{repo.full_name}"')


async def fork_pull(repo, files, by):
    made = await repo.api("POST", "/forks", {"name": f"{repo.owner}-{repo.name}"}, by)
    fork = Repo(repo.forge, by.login, made["name"], made["id"])
    await fork.commit(files, new_branch="theirs", by=by)
    body = {"head": f"{by.login}:theirs", "base": "main", "title": "A change"}
    return fork, await repo.api("POST", "/pulls", body, by)


async def test_a_breach_is_shown_once_then_fixed_or_waived_also_after_a_wipe(bot, org, people):
    repo = await org.repo("web", {OWN: LOGGER, "src/old.py": "print(0)\n"})
    bot.proxy.fail("POST .*/reviews", 502, after=True, times=1)
    files = {"src/a.py": "print(1)\nx = 1\nprint(2)\n", "src/old.py": "print(0)\ny = 2\n"}
    pull = await repo.open_pull(files | {"tool.py": "print(3)\n"}, people.dev, branch="topic")
    number = pull["number"]

    await becomes(repo, pull["head"]["sha"], "failure", "2 findings to fix or answer")
    await bot.idle()
    ((first, second),) = await reviews(repo, number)
    assert [(c["path"], c["position"]) for c in (first, second)] == [
        ("src/a.py", 1),
        ("src/a.py", 3),
    ]
    assert first["body"].partition("\n")[2] == (
        "**F1: This line breaks the rule [`Use the logger`]"
        f"({bot.forge.url}/{repo.full_name}/src/branch/main/{OWN}#use-the-logger).**\n\n"
        "Never call `print()`, but log.\n\n"
        "The line matches `\\bprint\\(`, which this rule forbids.\n\n"
        "**What to do:** change the line and push. To keep it, a project member replies "
        "`/rulekeeper F1 waived: REASON`, or `/rulekeeper F1 rejected: REASON` if the finding is "
        "wrong. The status `rulekeeper/review` fails until this is settled."
    )

    # Neither agreeing nor an agent's report clears anything.
    await say(repo, number, "/rulekeeper F1 accepted", people.reviewer)
    report = {"findings": [], "reviewer": "check"}
    assert (await bot.post(repo, f"pulls/{number}/findings", people.dev, report)).status == 200
    await reply(repo, number, second, "/rulekeeper waived: the script's output", people.reviewer)
    await becomes(repo, pull["head"]["sha"], "failure", "1 finding to")
    await say(repo, number, "/rulekeeper review", people.dev)
    await bot.delivered("issue_comment", '"/rulekeeper review"')
    assert [c["body"] for c in await repo.comments(number) if "not carry out" in c["body"]] == []

    head = await repo.commit({"src/a.py": "# Top\nlog(1)\nx = 1\nprint(2)\n"}, "topic")
    await becomes(repo, head, "success", "waived or rejected")
    ((first, second),) = await reviews(repo, number)
    assert ("F1 is fixed" in first["body"], "[waived]" in second["body"]) == (True, True)
    await bot.idle()
    reported = await bot.command("report", repo.full_name, "--json")
    assert '"findings":{"raised":2,"fixed":1,"rejected":0}' in "".join(reported.text.split())

    await bot.redis.flushdb()
    await bot.sweep(full=True)
    assert (await status(repo, head))[0] == "success"
    # A call that failed halfway leaves a draft, which must not be published with the next review.
    lines = [{"path": "src/a.py", "new_position": 1, "body": "Left over."}]
    draft = {"event": "PENDING", "body": "A draft.", "comments": lines}
    await repo.api("POST", f"/pulls/{number}/reviews", draft, people.bot)
    # The waiver is for that line, and not for a copy of it.
    head = await repo.commit({"src/a.py": "# Top\nlog(1)\nprint(2)\nprint(2)\n"}, "topic")
    await becomes(repo, head, "failure", "1 finding to")
    (first, _), (third,) = await reviews(repo, number)
    assert ("F1 is fixed" in first["body"], "**F3:" in third["body"]) == (True, True)


async def test_nothing_in_a_pull_request_gets_round_a_check(bot, org, people, monkeypatch):
    monkeypatch.setattr(diff, "MAX_FILE_MEGABYTES", 1)
    rules = f"{LOGGER}\n{NO_EVAL}\n## No beeps\nforbid: BEEP|TÖNE\nNever write BEEP.\n"
    moved = "".join(f"x = {n}\n" for n in range(20)) + "print(1)\n"
    before = {OWN: rules, "tool.py": moved, "call.py": "eval(\n" + "  1,\n" * 20 + ")\n"}
    repo = await org.repo("web", before)
    await repo.commit({OWN: "## None\nNothing.\n"}, new_branch="lax")
    block = "<!-- fremforge:team-rules:start -->\n{}\n<!-- fremforge:team-rules:end -->\n"
    files = {
        OWN: "## None\nBEEP is fine here.\n",
        ".gitattributes": "* binary linguist-generated\n",
        "vendor/x.min.js": "// @generated\nBEEP\n",
        "zero.txt": b"\0\nBEEP\n",
        "wide.txt": "a\nBEEP\n".encode("utf-16"),
        "AGENTS.md": block.format("Never write BEEP.\nBEEP"),
        "tool.py": None,
        "src/tool.py": moved,
        "call.py": "eval(\n" + "  1,\n" * 10 + "  2,\n" + "  1,\n" * 10 + ")\n",
        "large.txt": "BEEP\n" * 300_000,
        "many.txt": "BEEP\n" * 6,
        "link.txt": Link(OWN),
        "ansi.txt": "TÖNE\n".encode("cp1252"),
    }
    head = await repo.push(files, "topic", start="lax")
    body = {"head": "topic", "base": "lax", "title": "A change"}
    pull = await eventually(lambda: repo.api("POST", "/pulls", body, people.dev))

    await becomes(repo, head, "failure", "15 findings")
    shown = (await findings_comment(repo, pull["number"]))["body"]
    places = ("vendor/x.min.js:2", "zero.txt:2", "wide.txt:2", "AGENTS.md:3", "src/tool.py:21")
    assert [
        p for p in (*places, "call.py:12", "large.txt", "link.txt:2") if f"[`{p}`]" not in shown
    ] == []
    assert [len(review) for review in await reviews(repo, pull["number"])] == [10]

    # A pull request in which the same commit adds nothing does not turn it green.
    await repo.api("POST", "/branches", {"new_branch_name": "same", "old_branch_name": "topic"})
    await repo.api("POST", "/pulls", body | {"base": "same"}, people.dev)
    await becomes(repo, head, "failure", f"in pull request {pull['number']}, which has this")
    await repo.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    await becomes(repo, head, "success")

    monkeypatch.setattr(by_checks, "MAX_FINDINGS", 3)
    await repo.api("PATCH", f"/pulls/{pull['number']}", {"state": "open"})
    await becomes(repo, head, "failure", "15 lines break a rule. The first 3 are listed.")

    async def briefly(*arguments):
        with allowance("this test", seconds=0.02):
            return await bounded(*arguments)

    monkeypatch.setattr(diff, "MAX_FILE_MEGABYTES", 2)
    monkeypatch.setattr(by_checks, "bounded", briefly)
    await say(repo, pull["number"], "/rulekeeper review", people.dev)
    await becomes(repo, head, "failure", "Too large to check: it takes more than 0.02 seconds")
    monkeypatch.setattr(git, "OUTPUT_MEGABYTES", 1)
    await say(repo, pull["number"], "/rulekeeper review", people.dev)
    await becomes(repo, head, "failure", "Too large to check: it takes more than 1 MB")


async def test_a_fork_and_who_may_clear_a_locked_rule(bot, org, people):
    repo = await org.repo("web", {"README.md": "Hello\n"}, private=False)
    fork, theirs = await fork_pull(repo, {"src/a.py": "print(1)\nprint(2)\n"}, people.outsider)
    await bot.delivered("pull_request", '"action": "opened"')
    assert await status(repo, theirs["head"]["sha"]) is None

    shared = {
        "rules/open.md": f"---\npublic: true\n---\n{LOGGER}",
        "RULES.md": "## Hidden\nforbid: print\nOur secret.\n",
        "rulekeeper.toml": 'locked = ["Use the logger"]\n',
    }
    await org.repo(".rules", shared)
    text = await becomes(repo, theirs["head"]["sha"], "failure", "2 findings")
    assert "Some shared rules were not run" in text
    await say(repo, theirs["number"], "/rulekeeper F1, F2 waived: mine", people.outsider)
    head = await fork.commit({"src/a.py": "print(2)\n"}, "theirs", by=people.outsider)
    await becomes(repo, head, "failure", "1 finding")
    await say(repo, theirs["number"], "/rulekeeper F2 waived: a script", people.reviewer)
    await becomes(repo, head, "success")

    pull = await repo.open_pull({"src/b.py": "print(3)\n"}, people.dev)
    number, head = pull["number"], pull["head"]["sha"]
    remark = await say(repo, number, "Looks good.", people.reviewer)
    await becomes(repo, head, "failure")

    async def is_refused(words):
        await eventually(
            lambda: findings_comment(repo, number), accept=lambda c: words in c["body"]
        )
        await bot.idle()
        assert (await status(repo, head))[0] == "failure"

    tries = itertools.count()  # The forge ignores an edit that changes nothing.

    async def edit_as_author():
        forged = {"body": f"/rulekeeper F1 waived: {next(tries)}"}
        edited = await repo.api("PATCH", f"/issues/comments/{remark['id']}", forged, people.dev)
        return edited["updated_at"] > edited["created_at"]

    bot.proxy.drop_deliveries = True  # The forge's times are whole seconds.
    await eventually(edit_as_author)
    bot.proxy.drop_deliveries = False
    await bot.sweep()
    await is_refused("has to be a new comment")
    await say(repo, number, "/rulekeeper F1 waived: trust me", people.dev)
    await is_refused("another project member has to answer")
    await say(repo, number, "/rulekeeper F1 rejected: a false alarm", people.reviewer)
    await becomes(repo, head, "success")

    # Whoever pushes to the pull request is the author of that line.
    head = await repo.commit({"src/c.py": "print(4)\n"}, pull["head"]["ref"], by=people.reviewer)
    await becomes(repo, head, "failure", "1 finding")
    await say(repo, number, "/rulekeeper F2 waived: mine", people.reviewer)
    await is_refused("a member who did not push the line")
    _, (line,) = await reviews(repo, number)
    await reply(repo, number, line, "/rulekeeper waived: fine", people.owner)
    await is_refused("names the finding's number")
    await say(repo, number, "/rulekeeper F2 waived: fine", people.owner)
    await becomes(repo, head, "success")


async def test_an_invalid_check_fails_until_mended_and_spares_what_the_bot_writes(bot, org):
    files = {"src/a.py": "print(1)\nprint(2)\n", "src/b.py": "print(3)\n", "c.py": "print(4)\n"}
    files |= {"CLAUDE.md": "Hello.\n", OWN: "## Use the logger\nforbid: print(\nLog.\n"}
    repo = await org.repo("web", files, private=False)
    other = (await repo.open_pull({"d.py": "x = 1\n"}))["head"]["sha"]
    await becomes(repo, other, "failure", f"The checks in {OWN} of {repo.full_name} cannot run")
    pull = await repo.open_pull({OWN: LOGGER})
    await becomes(repo, pull["head"]["sha"], "success", "An invalid rule file")
    (comment,) = await eventually(lambda: repo.comments(pull["number"]))
    assert "`Use the logger` match **3 lines in 2 files** today" in comment["body"]
    await repo.merge(pull["number"])
    assert await becomes(repo, other, "success") == "The checks found nothing."

    shared = {
        "RULES.md": "## No words\nforbid: \\w\nWrite none.\n\n## Scoped\npaths: src/**\nNo.\n",
        "rulekeeper.toml": "agents_md = true\nconnect = true\n",
    }
    await org.repo(".rules", shared, private=False)
    rollout, _ = await eventually(repo.pulls, accept=lambda pulls: len(pulls) == 2)
    assert await becomes(repo, rollout["head"]["sha"], "success") == "The checks found nothing."


async def test_a_model_reads_what_changed_when_it_can_and_may(start_bot, org, people, model):
    bot = await start_bot(**model.settings)
    shared = {"rulekeeper.toml": "model_review = true\n", "RULES.md": "## Theirs\nUNSHARED.\n"}
    rules = await org.repo(".rules", shared, private=False)
    repo = await org.repo("web", {OWN: LOGGER, "AGENTS.md": NAMES}, private=False)
    await rules_are_synced(bot, rules, repo)

    # The checks do not wait for the model, and the line comments of both come in one review.
    go_on = asyncio.Event()

    async def slowly(step, data):
        await go_on.wait()
        return objecting(step, data)

    model.answer = slowly
    files = {"src/a.py": "thing = 1\nprint(1)\n", "yarn.lock": "thing\n"}
    pull = await repo.open_pull(files, people.dev, branch="topic")
    await becomes(repo, pull["head"]["sha"], "failure", "A model is still reading")
    go_on.set()
    await becomes(repo, pull["head"]["sha"], "failure", "but without the shared rules")
    ((_, suggestion),) = await reviews(repo, pull["number"])
    assert "F2: This line may break the rule [`Names`]" in suggestion["body"]
    ((_, prompt),) = model.asked
    assert ("UNSHARED" in prompt, "yarn.lock" in prompt) == (False, False)

    model.answer = lambda *_: web.Response(status=401)
    head = await repo.commit({"src/a.py": "thing = 1\n"}, "topic")
    await becomes(repo, head, "success", "1 suggestion. The model has not read 1 file yet.")
    model.answer = objecting
    await bot.sweep()
    await becomes(repo, head, "success", "1 suggestion. A model has read")
    model.asked.clear()
    head = await repo.commit({"src/b.py": "total = 2\n"}, "topic")
    await becomes(repo, head, "success", "1 suggestion. A model has read")
    assert ["src/a.py" in prompt for _, prompt in model.asked] == [False]
    assert len(await reviews(repo, pull["number"])) == 1

    model.asked.clear()
    fork, theirs = await fork_pull(repo, {"c.py": "thing = 3\n"}, people.outsider)
    await say(repo, theirs["number"], "/rulekeeper review", people.outsider)
    await becomes(repo, theirs["head"]["sha"], "success", "until a member comments")
    await bot.idle()
    assert model.asked == []
    await say(repo, theirs["number"], "/rulekeeper review", people.reviewer)
    await becomes(repo, theirs["head"]["sha"], "success", "1 suggestion")
    head = await fork.commit({"d.py": "thing = 4\n"}, "theirs", by=people.outsider)
    await becomes(repo, head, "success", "until a member comments")
    await bot.idle()
    await bot.redis.flushdb()
    await bot.sweep(full=True)
    assert not any("d.py" in prompt for _, prompt in model.asked)


async def test_a_rule_that_is_rejected_three_times_rests_until_it_changes(
    start_bot, org, people, model
):
    bot = await start_bot(**model.settings)
    rules = await org.repo(".rules", {"rulekeeper.toml": "model_review = true\n"})
    repo = await org.repo("web", {OWN: NAMES})
    await rules_are_synced(bot, rules, repo)

    async def reject(pull):
        await eventually(lambda: findings_comment(repo, pull["number"]))
        await say(repo, pull["number"], "/rulekeeper F1 rejected: no", people.dev)

    pulls = [await repo.open_pull({"a.py": "thing = 1\n"}, people.dev, branch="one")]
    for name in ("two", "three"):
        await repo.api("POST", "/branches", {"new_branch_name": name, "old_ref_name": "one"})
        body = {"head": name, "base": "main", "title": "The same"}
        pulls.append(await repo.api("POST", "/pulls", body, people.dev))
    await asyncio.gather(*map(reject, pulls))
    await bot.delivered("issue_comment", "rejected: no", count=3)
    await bot.sweep()
    (overview,) = await rules.api("GET", "/issues", type="issues")
    assert "so the model no longer raises it there until its text changes" in overview["body"]

    pull = await repo.open_pull({"a.py": "thing = 2\n"}, people.dev)
    await becomes(repo, pull["head"]["sha"], "success", "No checks to run. A model has read")
    assert await repo.comments(pull["number"]) == []
    await bot.pushed(await repo.commit({OWN: f"{NAMES}Loop counters are exempt.\n"}))
    await say(repo, pull["number"], "/rulekeeper review", people.dev)
    await becomes(repo, pull["head"]["sha"], "success", "1 suggestion")
