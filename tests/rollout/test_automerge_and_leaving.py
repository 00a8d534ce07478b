from bot.base.settings import OWNER_SCOPES
from tests.rollout.stories import SETTINGS, offered, only_pull, org_rules, overview_issue
from tests.support.waiting import eventually

AUTOMERGE = "agents_md = true\nautomerge = true\n"


async def test_rule_text_lands_by_itself_and_peoples_edits_wait(start_bot, org, seed, people):
    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: AUTOMERGE})
    web = await seed("web", {"AGENTS.md": "Ours.\n"})
    # Here the rules would push people's text past what Codex reads.
    full = await seed("full", {"AGENTS.md": "Ours. " * 5450})
    bot = await start_bot()

    async def text():
        return (await web.read("AGENTS.md")).decode()

    await eventually(text, lambda found: "As JSON." in found)
    await bot.idle()
    first = await web.api("GET", "/pulls/1")
    (commit,) = await web.api("GET", f"/pulls/{first['number']}/commits")
    assert first["merged_by"]["login"] == "rulekeeper"
    assert "\nSigned-off-by: " in commit["commit"]["message"]

    # A required status holds the merge back, a red one too, and a sweep tries again.
    protection = {"rule_name": "main", "enable_push": True, "enable_status_check": True}
    await web.api("POST", "/branch_protections", protection | {"status_check_contexts": ["ci"]})
    await bot.pushed(await rules.commit({"RULES.md": org_rules("As text.")}))
    second = await only_pull(web)
    statuses = f"/statuses/{second['head']['sha']}"
    await web.api("POST", statuses, {"context": "lint", "state": "failure"})
    await web.api("POST", statuses, {"context": "ci", "state": "success"})
    await bot.sweep()
    assert "As JSON." in await text()
    # So does a request for changes, though no protection asks for reviews.
    reviews = f"/pulls/{second['number']}/reviews"
    await web.api("POST", reviews, {"event": "REQUEST_CHANGES", "body": "Not here."})
    await web.api("POST", statuses, {"context": "lint", "state": "success"})
    await bot.sweep()
    assert "As JSON." in await text()
    await web.api("POST", reviews, {"event": "APPROVED"})
    await bot.sweep()
    assert "As text." in await text()
    await web.api("DELETE", "/branch_protections/main")

    edited = (await text()).replace("One approval.", "No approval.")
    await bot.pushed(await web.commit({"AGENTS.md": edited.replace("text.", "text.\nAsk Sam.")}))
    await bot.pushed(await rules.commit({"RULES.md": org_rules("As XML.")}))
    third = await only_pull(web)
    assert "```diff\n- One approval.\n+ No approval.\n```" in third["body"]
    assert (await offered(web, third)).endswith(b":end -->\n\nAsk Sam.\n")
    assert [pull["state"] for pull in await full.pulls()] == ["open"]
    left = await bot.command("rollout", org.name, "--merge", token=people.dev.token)
    assert (left.code, "needs a review" in left.text) == (0, True)
    assert "No approval." in await text()


async def test_settings_wait_for_a_person_and_uninstall_takes_all_out(start_bot, forge, org, seed):
    settings = f"{AUTOMERGE}[repos.web]\nconnect = true\n"
    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: settings})
    web = await seed("web", {"CLAUDE.md": "Ours."})
    original = await web.api("GET", "/git/trees/main", recursive="true")
    bot = await start_bot(public_url="http://127.0.0.1:9")
    first = await only_pull(web)
    assert ".agents/hooks/rulekeeper.sh" in first["body"]
    assert "so that they send data to the bot" in first["body"].partition("|")[0]
    await web.merge(first["number"])
    await web.api("POST", "/branch_protections", {"rule_name": "main", "required_approvals": 1})
    await bot.pushed(await rules.commit({"RULES.md": org_rules("As text.")}))
    await only_pull(web)

    owner_token = (await forge.new_token(forge.people.owner, *OWNER_SCOPES)).token
    gone = await bot.command("uninstall", org.name, owner_token=owner_token)
    assert (gone.code, "in 1 repository: web." in gone.text) == (0, True), gone.text
    assert (await web.pulls(), await web.branches()) == ([], ["main"])
    assert (await overview_issue(rules))["state"] == "closed"

    for _ in range(2):
        again = await bot.command("uninstall", org.name, "--remove-files", owner_token=owner_token)
        (removal,) = await web.pulls()
        assert removal["html_url"] in again.text
    assert removal["head"]["label"].startswith("rulekeeper/remove")
    left = await web.api("GET", f"/git/trees/{removal['head']['sha']}", recursive="true")
    assert left["tree"] == original["tree"]
