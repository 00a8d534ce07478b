from bot.publish.bot_pull import EXPOSED_BODY
from bot.rules.block import START
from tests.rollout.stories import (
    ON,
    OWN,
    SETTINGS,
    changed_files,
    offered,
    only_pull,
    org_rules,
    overview_text,
    served_block,
    wipe_and_sweep,
)
from tests.support.forge import Link


async def close(bot, repo, pull):
    await repo.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    await bot.delivered("pull_request", '"action": "closed"', pull["head"]["label"])


async def test_one_pull_request_follows_the_rules_and_the_base_until_it_is_not_needed(
    start_bot, seed, proxy
):
    settings = f'{ON}reviewers = ["reviewer"]\n'
    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: settings})
    web = await seed("web", {"AGENTS.md": "Ours.\n"})
    bot = await start_bot()
    pull = await only_pull(web)
    assert await offered(web, pull) == b"Ours.\n\n" + await served_block(bot, web)
    assert [user["login"] for user in pull["requested_reviewers"]] == ["reviewer"]

    proxy.calls.clear()
    await bot.pushed(await web.commit({"main.py": "pass\n"}))
    # Only the warning looks at the open pull request again.
    assert [call for call in proxy.calls if "poster=" in call] == []
    assert proxy.writes == []

    # An edit that conflicts, and a failure half-way through catching up with it.
    proxy.fail("POST .*/update", 502, times=1, after=True)
    await bot.pushed(await web.commit({"AGENTS.md": "Ours.\nAnd more.\n"}))
    assert await offered(web, pull) == b"Ours.\nAnd more.\n\n" + await served_block(bot, web)
    await bot.pushed(await rules.commit({"RULES.md": org_rules("As text.")}))
    block = await served_block(bot, web)
    assert b"As text." in block
    assert await offered(web, pull) == b"Ours.\nAnd more.\n\n" + block
    # The branch holds all of the base, so it cannot conflict. The forge's own `mergeable` can
    # stick at false for good, because its in-memory queue sometimes loses the check.
    assert await web.api("GET", "/commits", sha="main", **{"not": pull["head"]["label"]}) == []
    assert await changed_files(web, pull) == ["AGENTS.md"]

    await bot.pushed(await web.commit({"AGENTS.md": block}))
    (closed,) = await web.pulls("all")
    assert (closed["number"], closed["state"]) == (pull["number"], "closed")
    assert "needs no change" in (await web.comments(pull["number"]))[-1]["body"]
    assert await web.branches() == ["main"]

    # The bot's own close is no refusal, and a creation whose answer is lost is not repeated.
    proxy.fail("POST .*/pulls$", 502, times=1, after=True)
    await bot.pushed(await web.commit({"AGENTS.md": None}))
    again = await only_pull(web)
    assert await offered(web, again) == block

    await web.merge(again["number"])
    await bot.delivered("pull_request", '"merged": true')
    assert await web.pulls() == []
    assert await web.branches() == ["main"]


async def test_a_close_holds_until_the_rules_change_and_a_commit_ends_the_updates(
    start_bot, org, seed, people
):
    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: ON})
    web = await seed("web", {"README.md": "Web\n"})
    bot = await start_bot()
    first = await only_pull(web)
    await close(bot, web, first)
    await wipe_and_sweep(bot)
    assert await web.pulls() == []
    assert f"({first['html_url']}) was declined" in await overview_text(rules)

    await bot.pushed(await rules.commit({"RULES.md": org_rules("As text.")}))
    second = await only_pull(web)
    branch = second["head"]["label"]
    assert branch != first["head"]["label"]

    # In the bot's name, which any writer can put on a commit.
    identity = {"name": "rulekeeper", "email": "rulekeeper@example.com"}
    forged = {"branch": branch, "content": "aGk=", "author": identity, "committer": identity}
    sha = (await web.api("POST", "/contents/hi.txt", forged, by=people.dev))["commit"]["sha"]
    await bot.delivered("pull_request", "synchronized", sha)
    await bot.pushed(await rules.commit({"RULES.md": org_rules("As XML.")}))
    left = await bot.command("rollout", org.name, "--merge", token=people.dev.token)

    assert (left.code, "a person has changed it" in left.text) == (0, True)
    assert (await only_pull(web))["head"]["sha"] == sha
    assert "a person has changed it" in await overview_text(rules)

    # Once the repository is public, the sweep cleans what is the bot's to clean.
    await web.api("PATCH", body={"private": False})
    await bot.sweep()
    assert [pull["body"] for pull in await web.pulls("all")] == [EXPOSED_BODY] * 2
    assert set(await web.branches()) == {"main", branch}
    assert "### Private rules in a public repository (2)" in await overview_text(rules)


async def test_private_rules_reach_only_the_audience_that_may_have_them(start_bot, forge, seed):
    secret = org_rules("Send them to vault-7.")
    rules = await seed(".rules", {"RULES.md": secret, SETTINGS: "agents_md = true\n"})
    web = await seed("web", {OWN: "## Style\nShort.\n"})
    bot = await start_bot()
    private = await only_pull(web)
    assert b"vault-7" in await offered(web, private)
    assert "Logs" in private["body"]

    # No delivery tells of this: the bot finds out as it is about to write the next change.
    await web.api("PATCH", body={"private": False})
    await bot.pushed(await rules.commit({"RULES.md": org_rules("Send them to vault-8.")}))

    public, closed = await web.pulls("all")
    assert closed["state"] == "closed"
    address = f"/repos/{web.full_name}/pulls/{closed['number']}"
    assert await forge.api(None, "GET", f"{address}/files") == []
    commits = await forge.api(None, "GET", f"{address}/commits")
    assert len(commits) == 2  # The one that it was opened with, and the one that undoes it.
    assert await web.read("AGENTS.md", commits[0]["sha"]) is None
    conversation = str([closed["body"], await web.comments(closed["number"])])
    assert ("Logs" in conversation, "vault" in conversation) == (False, False)
    assert set(await web.branches()) == {"main", public["head"]["label"]}
    block = await offered(web, public)
    assert block == await served_block(bot, web)
    assert (b"Short." in block, b"get_team_rules" in block, b"Logs" in block) == (
        True,
        False,
        False,
    )
    assert "Logs" not in public["body"]

    await wipe_and_sweep(bot)
    exposed = "### Private rules in a public repository (1)"
    assert exposed in await overview_text(rules)
    await web.api("DELETE", f"/issues/{closed['number']}")
    await bot.sweep(full=True)
    assert exposed not in await overview_text(rules)


async def test_what_cannot_be_changed_safely_is_listed_and_previewed(
    start_bot, org, seed, people, proxy
):
    settings = f"{ON}[repos.sandbox]\nagents_md = false\n"
    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: settings})
    await seed("lone", {"AGENTS.md": f"Text\n\n{START}\n"})
    await seed("outside", {"AGENTS.md": Link("../x.md")})
    guarded = await seed("guarded", {"README.md": "Hi\n"})
    await guarded.api("POST", "/branch_protections", {"rule_name": "**"})
    await seed("refusing", {"README.md": "Hi\n"})
    proxy.fail("POST .*/refusing/contents", 403)  # As branch protection does from Gitea 1.27 on.
    crowded = await seed("crowded", {"README.md": "Hi\n"})
    await crowded.api("POST", "/branches", {"new_branch_name": "rulekeeper"})
    await org.repo("empty")
    await seed("sandbox", {"README.md": "Hi\n"})
    bot = await start_bot(job_attempts=1)
    await bot.sweep()

    listed = await overview_text(rules)
    assert "### Rules that cannot be written to `AGENTS.md` (5)" in listed
    for cause in ("line 3: the bot's text", "points outside", "is empty", "rename that one"):
        assert cause in listed
    assert listed.count("does branch protection cover") == 2
    assert len([call for call in proxy.writes if "/refusing/contents" in call]) == 1
    assert [call for call in bot.proxy.writes if "/lone/" in call or "/outside/" in call] == []

    bot.proxy.calls.clear()
    await bot.sweep()
    await seed("damaged", {"README.md": "Hi\n"})
    bot.proxy.fail("/damaged/pulls", 500)
    preview = await bot.command("rollout", org.name)
    assert bot.proxy.writes == []
    assert (preview.code, "damaged: The forge answered 500" in preview.err) == (1, True)
    assert f"{guarded.full_name}: outdated" in preview.text
    assert "+## Logs + +As JSON." in preview.text
    assert "AGENTS.md is not changed: line 3: the bot's text" in preview.text
    assert "sandbox: skipped. `agents_md` is off for it" in preview.text
    assert "3 repositories to update, 0 current, 4 left out." in preview.text

    as_bot = await bot.command("rollout", org.name, "--merge", token=people.bot.token)
    assert (as_bot.code, "use your own" in as_bot.text) == (2, True)
