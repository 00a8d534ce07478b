"""Nothing private reaches an outsider, and no secret reaches a log or Redis."""

import json
from dataclasses import dataclass

import pytest

from tests.agents.test_mcp import call, connected
from tests.learning.history import SOURCES, UTC_REMARKS, closed_pulls, review, say
from tests.support.every_feature import ELSEWHERE, IN_RULES_REPO, OWN, use_every_feature
from tests.support.forge import Repo
from tests.support.model import FakeModel
from tests.support.people import Account


async def whole_history(repo, who):
    mirror = repo.forge.scratch / f"mirror-{len(list(repo.forge.scratch.iterdir()))}"
    remote = repo.remote(who) if who else f"{repo.forge.url}/{repo.full_name}.git"
    await repo.git("clone", "--quiet", "--mirror", remote, mirror, cwd=repo.forge.scratch)
    return await repo.git("log", "--all", "--patch", "--decorate", cwd=mirror)


async def on_the_forge(forge, org, who):
    async def read(path, **query):
        headers = {"Authorization": f"token {who.token}"} if who else {}
        url, query = f"{forge.url}/api/v1{path}", query | {"limit": 50}
        async with forge.session.get(url, params=query, headers=headers) as reply:
            assert reply.status in (200, 401, 403, 404), path
            found = await reply.json() if reply.ok else []
        texts.append(json.dumps(found))
        return found

    texts = []
    await read(f"/orgs/{org.name}/activities/feeds")
    for listed in await org.api("GET", "/repos"):
        repo = f"/repos/{listed['full_name']}"
        if not await read(repo):
            continue
        for issue in await read(f"{repo}/issues", state="all"):
            await read(f"{repo}/issues/{issue['number']}/timeline")
        for pull in await read(f"{repo}/pulls", state="all"):
            await read(f"{repo}/statuses/{pull['head']['sha']}")
            for each in await read(f"{repo}/pulls/{pull['number']}/reviews"):
                await read(f"{repo}/pulls/{pull['number']}/reviews/{each['id']}/comments")
        texts.append(await whole_history(Repo(forge, org.name, listed["name"], listed["id"]), who))
    return texts


async def from_the_bot(bot, repo, who):
    reads = ["team-rules", "team-rules?format=agents-md", "team-rules?format=agent-files"]
    reads += ["team-rules?format=review", "origins", "learned-rules", "brief?stage=plan"]
    reads += ["brief?stage=review&pull=2", f"brief?stage=implementation&path={OWN}"]
    edit = {"tool_name": "Write", "tool_input": {"file_path": "/w/src/a.py", "content": "anything"}}
    posts = [("triggers/check", {"session": "new", "text": "anything"})]
    posts += [("review", {"diff": "--- a/a.py\n+++ b/a.py\n@@ -0,0 +1 @@\n+anything\n"})]
    posts += [
        ("hooks/claude-code", {"session_id": "new", "cwd": "/w", "hook_event_name": event} | edit)
        for event in ("SessionStart", "PreToolUse", "PostToolUse")
    ]
    replies = [await bot.get(repo, route, who) for route in reads]
    replies += [await bot.post(repo, route, who, body) for route, body in posts]
    replies += [await bot.http("GET", path) for path in ("/metrics", "/readyz", "/openapi.json")]
    async with connected(bot, who) as client:
        tools = [
            await call(client, "get_team_rules", repo),
            await call(client, "get_brief", repo, stage="plan"),
            await call(client, "list_learned_rules", repo),
        ]
    return [json.dumps(tools), *(f"{reply.headers} {reply.text}" for reply in replies)]


def words_in(texts):
    everything = " ".join(texts).lower()
    return {word for word in (*IN_RULES_REPO, *ELSEWHERE, *PLANTED) if word in everything}


async def words_seen_by(who, bot, repos):
    texts = await on_the_forge(bot.forge, bot.org, who)
    for repo in repos:
        texts += await from_the_bot(bot, repo, who)
    return words_in(texts)


# The word in each private source of the tutorial's organisation.
IN_RULES = {"numbat", "wombat", "bilby", "quokka"}
IN_WEB, IN_PARTNER = {"lorikeet"}, {"platypus", "jabiru"}
IN_VAULT = {"quoll", "echidna", "kookaburra", "jabiru"}
PLANTED = IN_RULES | IN_WEB | IN_PARTNER | IN_VAULT
PRIVATE_RULE = "Give the bilby two reviewers before noon."
CHECK = "forbid: anything|bilby\n"
ADDED = {
    "RULES.md": f"# Team rules\n\nMind the numbat.\n\n## Wombat review\n{CHECK}{PRIVATE_RULE}\n",
    "DECISIONS.md": "## Storage\nWe chose quokka.\n",
}
IN_TWO_REPOSITORIES = "# Notes\n\n## Releases\n\nAsk the jabiru before you tag a release.\n"


@dataclass
class Acme:
    site: Repo  # Not private.
    web: Repo  # The team `web` has this one alone.
    partner: Repo  # It has an outside collaborator.
    vault: Repo
    member: Account
    collaborator: Account
    leaver: Account
    team_id: int

    @classmethod
    async def create(cls, org):
        forge = org.forge
        overrides = "## Wombat review\nThe echidna approves.\n"
        secret = {OWN: overrides, "AGENTS.md": IN_TWO_REPOSITORIES, ".provefab/rules.md": "## R0"}
        shared = {OWN: "## Own\nThe platypus.\n", "AGENTS.md": IN_TWO_REPOSITORIES}
        site = await org.repo("site", {"README.md": "Hello."}, private=False)
        web = await org.repo("web", {OWN: "## Own\nThe lorikeet.\n"})
        partner, vault = await org.repo("partner", shared), await org.repo("vault-quoll", secret)
        member, leaver = await forge.new_account("all"), await forge.new_account("all")
        team = await org.add_team("web", member, leaver, repos=[web])
        outsider = forge.people.outsider
        await partner.api("PUT", f"/collaborators/{outsider.login}", {"permission": "write"})
        return cls(site, web, partner, vault, member, outsider, leaver, team["id"])


async def change_rules(bot, rules, files):
    pull = await rules.open_pull(files, by=bot.forge.people.dev)
    await rules.merge(pull["number"])
    await bot.sweep()


async def repeat_advice(repo, ending=""):
    people = repo.forge.people
    for number, remark in zip(await closed_pulls(repo, 4, people.dev), UTC_REMARKS, strict=True):
        await review(repo, number, people.reviewer, remark + ending)
    return number


async def follow_the_tutorial(bot, acme):
    """Take every step without editing a setting, and then work as a team does."""
    org, people = bot.org, bot.forge.people
    installed = await bot.command("install", org.name, owner_token=people.owner.token)
    assert installed.code == 0, installed.text
    rules = Repo(bot.forge, org.name, ".rules", 0)
    (onboarding,) = await rules.pulls()
    await rules.merge(onboarding["number"])
    await bot.forge.api(
        people.owner, "DELETE", f"/teams/{acme.team_id}/members/{acme.leaver.login}"
    )
    await change_rules(bot, rules, ADDED)
    await bot.command("import", org.name)

    number = await repeat_advice(acme.vault, " Ask the kookaburra.")
    await say(acme.vault, number, people.dev, "/rulekeeper remember Greet the kookaburra first.")
    for repo in (acme.site, acme.partner):
        files = {".forgejo/DECISIONS.md": "## Storage\nFiles.\n", "a.txt": "anything\n"}
        pull = await repo.open_pull(files, people.dev)
        text = f'Breaks the rule "{PRIVATE_RULE}"'
        findings = [{"path": SOURCES[0], "text": text, "rule": "wombat-review"}]
        await bot.post(repo, f"pulls/{pull['number']}/findings", people.dev, {"findings": findings})
    await rules.open_pull({"RULES.md": ADDED["RULES.md"].replace("two", "three")}, by=people.dev)
    await bot.command("refresh", org.name)
    await bot.command("propose", acme.vault.full_name)
    await bot.idle()
    return rules


@pytest.fixture
async def org(forge, request):
    org = await forge.new_org(getattr(request, "param", "public"))
    yield org
    for hook in await org.api("GET", "/hooks"):
        await org.api("DELETE", f"/hooks/{hook['id']}")


@pytest.mark.parametrize("org", ["public", "private"], indirect=True)
async def test_the_tutorial_shows_nobody_a_word_that_they_cannot_read(
    start_bot, aiohttp_server, org, people, subtests
):
    model = FakeModel()
    model.url = str((await aiohttp_server(model.app)).make_url("/v1"))
    acme = await Acme.create(org)
    bot = await start_bot(admitted=False, **model.settings)
    rules = await follow_the_tutorial(bot, acme)
    repos = acme.site, acme.web, acme.partner, acme.vault
    is_public = (await org.api("GET", ""))["visibility"] == "public"

    for name, who, words in (
        ("the world", None, set()),
        ("a person who has left", acme.leaver, set()),
        ("an outside collaborator", acme.collaborator, IN_PARTNER),
        ("a member of one team", acme.member, IN_RULES | IN_WEB),
    ):
        with subtests.test(name):
            assert await words_seen_by(who, bot, repos) == words
    with subtests.test("every word was in play"):
        assert words_in(await on_the_forge(bot.forge, org, people.owner)) == PLANTED
    with subtests.test("each repository is offered the rules that all its readers may see"):
        for repo, gets_all in ((acme.web, True), (acme.partner, False), (acme.site, not is_public)):
            (offer,) = [p for p in await repo.pulls() if "agents-md" in p["head"]["ref"]]
            text = (await repo.read("AGENTS.md", offer["head"]["ref"])).decode()
            assert ("## Secrets" in text, PRIVATE_RULE in text) == (True, gets_all), repo.name
    with subtests.test("the model got nothing"):
        assert model.asked == []
    with subtests.test("doctor says where rules are withheld"):
        doctor = await bot.command("doctor", org.name, model_url="", model_name="")
        assert f"withheld from {acme.partner.full_name} ({acme.collaborator.login})." in doctor.text
        assert (f"withheld from {acme.site.full_name}." in doctor.text) == is_public
    if not is_public:
        with subtests.test("a model that is allowed one repository gets no other"):
            await change_rules(bot, rules, {"rulekeeper.toml": "[repos.site]\nmodel = true\n"})
            await repeat_advice(acme.site)
            proposed = await bot.command("propose", acme.site.full_name)
            await bot.sweep(full=True)
            assert model.asked, proposed.text
            assert words_in(json.dumps(body) for _, body in model.requests) == set()
    else:
        with subtests.test("a public .rules names no private repository"):
            await rules.api("PATCH", body={"private": False})
            await bot.command("refresh", org.name)
            await bot.idle()
            assert words_in(await on_the_forge(bot.forge, org, None)) == IN_RULES


async def test_share_private_shows_the_public_nothing_and_no_token_is_kept(start_trial, people):
    bot = await start_trial(with_repos=False, sweep_seconds=3600, lease_seconds=15)
    repos = web, vault = await use_every_feature(bot)
    unknown = Account("nobody", "f" * 40)
    refusal = await bot.get(web, "team-rules", unknown)

    assert await words_seen_by(people.owner, bot, repos) == {*IN_RULES_REPO, *ELSEWHERE}
    assert await words_seen_by(people.outsider, bot, repos) == set()
    (pull,) = [pull for pull in await web.pulls() if pull["title"] == "A change"]
    (warning,) = await web.comments(pull["number"])
    status = await web.api("GET", f"/commits/{pull['head']['sha']}/status")
    assert status["state"] == "success"
    assert not any(hint in warning["body"].lower() for hint in ("locked", "overrid"))
    await assert_turning_public_withdraws_what_was_private(bot, vault)

    # The append-only file holds every value that Redis was ever given.
    kept = [bot.replicas[0].log, *bot.variables["data_dir"].glob("appendonlydir/*")]
    written = refusal.text.encode() + b"".join(file.read_bytes() for file in kept)
    assert b"job done" in written and b"cassowary" in written
    tokens = [account.token for account in (*vars(people).values(), unknown)]
    assert not [s for s in (*tokens, bot.variables["webhook_secret"]) if s.encode() in written]


async def assert_turning_public_withdraws_what_was_private(bot, vault):
    """Its own words become public with it. Those of `.rules` and of agents must not."""

    async def shown(who):
        pulls = await bot.forge.api(who, "GET", f"/repos/{vault.full_name}/pulls", state="all")
        texts = []
        for pull in pulls:
            texts += [pull["body"], await vault.api("GET", f"/pulls/{pull['number']}.diff")]
            texts += [comment["body"] for comment in await vault.comments(pull["number"])]
        return {word for word in (*IN_RULES_REPO, *ELSEWHERE) if word in str(texts).lower()}

    assert {"wombat", "cassowary"} <= await shown(bot.forge.people.owner)
    await vault.api("PATCH", body={"private": False})
    await bot.command("refresh", bot.org.name)
    await bot.idle()
    assert await shown(None) <= {"quoll", "echidna", "galah", "kookaburra"}
