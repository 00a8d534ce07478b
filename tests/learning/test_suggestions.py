"""A coding agent reads the remarks and suggests a rule, on the real forge."""

from bot.evidence.store import today_key
from bot.learning.suggestions import MAX_A_DAY
from tests.agents.test_mcp import call, connected
from tests.learning.history import SOURCES, closed_pulls, learned, observe, review

# No two share a word that matters, so nothing is found without a model.
REMARKS = [
    "Floats drift when we add up invoices.",
    "Please keep amounts as whole cents. password = 'hunter22'",
    "0.1 + 0.2 will bite us on a refund.",
    "An integer type for prices, surely?",
]
RULE = {"title": "Keep money in whole cents", "text": "Never a float.\n\n## Ask @owner, closes #1"}


async def test_an_agent_s_suggestion_becomes_a_rule_only_by_a_merge(bot, org, people, subtests):
    rules = await org.repo(".rules", {"rulekeeper.toml": "model = true"})
    web = await org.repo("web", {"README.md": "Web"}, private=False)
    numbers = await closed_pulls(web, 4, people.dev)
    for number, path, remark in zip(numbers, SOURCES, REMARKS, strict=True):
        await review(web, number, people.reviewer, remark, path=path)
    await bot.delivered("pull_request_comment", count=4)
    seen = await observe(bot, web, people.dev, "s1", "The cassowary prefers cents.")

    async def suggest(by=people.dev, **changes):
        return await bot.post(web, "suggestions", by, RULE | {"evidence": ids} | changes)

    with subtests.test("the prompt names the tools, and they page through the reviews alone"):
        async with connected(bot, people.dev) as client:
            (prompt,) = (await client.list_prompts()).prompts
            walk = await client.get_prompt(prompt.name, {"org": org.name, "repo": "web"})
            first = await call(client, "list_remarks", web, limit=3)
            rest = await call(client, "list_remarks", web, next=first["next"])
        assert all(w in walk.messages[0].content.text for w in ("list_remarks", "suggest_rule"))
        listed = first["remarks"] + rest["remarks"]
        ids = [remark["id"] for remark in listed]
        assert ([remark["pull"] for remark in listed], rest["next"]) == (numbers[::-1], None)
        assert "hunter22" not in str(listed) and "datetime.now()" in listed[0]["code"]

    with subtests.test("invented or thin evidence and unfit text are refused, with the reason"):
        for changes, reason in [
            ({"evidence": [*ids, "c999999"]}, "no remark c999999"),
            ({"evidence": [*ids[:3], seen["id"]]}, "no remark o"),
            ({"evidence": [*ids[:3], ids[0]]}, "spans 3 pull requests"),
            ({"text": "Use cents.\u202e"}, "hidden characters"),
            ({"paths": ["/src/**"]}, "`paths.0`"),
        ]:
            reply = await suggest(**changes)
            assert (reply.status, reason in reply.json["message"]) == (400, True), reply.text
        assert (await suggest(people.outsider)).status == 403
        assert (await bot.get(web, "remarks", people.outsider)).status == 403

    with subtests.test("it is redacted, can be reworded, and reaches no agent"):
        draft = await suggest(text="Use cents. token = 'hunter22'")
        assert (draft.status, "hunter22" in draft.text) == (201, False)
        assert (await suggest()).json["id"] == draft.json["id"]
        assert await learned(bot, web) == []
        assert "cents" not in (await bot.get(web, "brief?stage=plan", people.dev)).text

    with subtests.test("one person has a daily limit"):
        await bot.redis.incrby(today_key(web.id, "suggested", "dev"), MAX_A_DAY)
        assert (await suggest()).status == 429

    with subtests.test("the proposal quotes the remarks, and says who suggested it"):
        assert "Proposed 1 rule" in (await bot.command("propose", web.full_name)).text
        pull = max(await web.pulls(), key=lambda pull: pull["number"])
        for words in (REMARKS[0], "agent of `dev`", "nothing has checked the wording", "`@owner`"):
            assert words in pull["body"]
        await web.merge(pull["number"])
        await bot.delivered("pull_request", '"merged": true')
        await bot.sweep()
        (rule,) = (await bot.rules(web))["rules"]
        assert (rule["title"], rule["paths"]) == (RULE["title"], ["src/billing/**/*.py"])

    with subtests.test("what was decided is not suggested again"):
        again = await suggest(people.reviewer, title="Integers", text="Count in pennies.")
        assert (again.status, "was merged" in again.text) == (400, True)
        remarks = (await bot.get(web, "remarks", people.dev)).json["remarks"]
        assert [remark["decided"] for remark in remarks] == [True] * 4

    with subtests.test("without `model = true`, the remarks are closed"):
        await bot.pushed(await rules.commit({"rulekeeper.toml": "# Nothing is set."}))
        assert (await bot.get(web, "remarks", people.dev)).status == 403
