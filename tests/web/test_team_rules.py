import asyncio
import email
import json

from yarl import URL

from tests.support.forge import Repo
from tests.support.people import Account
from tests.support.waiting import eventually

DIGEST = "X-Fremforge-Rules-Digest"
OWN = ".forgejo/RULES.md"
BLOCK = "team-rules?format=agents-md"


async def test_a_reader_without_rules_learns_nothing_of_them(bot, org, people):
    web = await org.repo("web", private=False)
    await bot.pushed(await web.commit({OWN: "## Secrets\nOurs.\n"}))
    alone = await bot.rules(web, people.outsider)
    rules = await org.repo(".rules")
    files = {"RULES.md": "## Secrets\nZebra.\n", "rulekeeper.toml": 'locked = ["Secrets"]'}
    await bot.pushed(await rules.commit(files))

    inside = await bot.get(web, "team-rules", people.dev)
    outside = await bot.get(web, "team-rules", people.outsider)

    assert [rule["body"] for rule in inside.json["rules"]] == ["Zebra."]
    assert outside.json["rules"] == alone["rules"]
    assert outside.json["digest"] == alone["digest"] == outside.headers[DIGEST]
    org_files = [file["status"] for file in outside.json["files"] if file["scope"] == "org"]
    assert org_files == ["not_readable"] * 2
    assert not any(file["warnings"] for file in outside.json["files"])
    assert (await bot.get(web, "team-rules", None)).text == outside.text

    block = await bot.get(web, BLOCK, people.dev)
    assert "Zebra" not in block.text and "Ours." not in block.text
    assert "Ours." in (await bot.get(web, BLOCK, None)).text  # Or it would give the lock away.
    assert block.headers["X-Rulekeeper-Org-Rules"] == "withheld"
    assert f"digest: {block.headers[DIGEST]}\n" in block.text

    await bot.pushed(await rules.commit({"RULES.md": "## Secrets\nYak.\n"}))
    for who, reply, status in ((people.outsider, outside, 304), (people.dev, inside, 200)):
        again = await bot.get(
            web, "team-rules", who, headers={"If-None-Match": reply.headers["ETag"]}
        )
        assert again.status == status

    await web.api("PATCH", body={"private": True})
    assert "Yak." in (await bot.get(web, BLOCK, people.dev)).text


async def test_unreadable_unknown_and_unserved_look_the_same(bot, forge, org, people):
    web = await org.repo("web")
    unserved = await (await forge.new_org()).repo("web", private=False)
    no_scope = await forge.new_token(people.dev, "read:issue")
    public_only = await forge.new_token(people.dev, "read:repository", "public-only")
    reader = await forge.new_token(people.dev, "read:repository")
    attempts = [
        (web, people.outsider),
        (web, None),
        (web, no_scope),
        (web, public_only),
        (unserved, people.dev),
        *((Repo(forge, org.name, name, 0), people.dev) for name in ("nope", "a%2Fb", "a%00b", "é")),
    ]

    replies = [await bot.get(repo, "team-rules", who) for repo, who in attempts]

    assert {(reply.status, reply.text) for reply in replies} == {(404, replies[0].text)}
    assert (await bot.rules(web, reader))["rules"] == []
    as_token = {"Authorization": f"token {reader.token}"}
    assert (await bot.get(web, "team-rules", None, headers=as_token)).status == 200
    assert (await bot.get(web, "team-rules", Account("", "0" * 40))).status == 401
    assert (await bot.get(web, "team-rules", None, headers={"Authorization": "x"})).status == 401
    assert (await bot.get(web, "team-rules?format=pdf", reader)).status == 400

    # Dots as a name never reach the forge.
    await bot.delivered("repository")
    bot.proxy.calls.clear()
    for name in ("..", "%2E%2E", "."):
        url = URL(f"{bot.url}/api/v1/orgs/{org.name}/repos/{name}/team-rules", encoded=True)
        async with bot.forge.session.get(url) as reply:
            assert (reply.status, (await reply.json())["error"]) == (404, "not_found")
    assert bot.proxy.calls == []


async def test_a_verdict_is_remembered_briefly_and_an_outage_fails_closed(start_bot, forge, org):
    bot = await start_bot(access_ttl_seconds=0.3)
    web = await org.repo("web")
    await bot.delivered("repository")
    reader = await forge.new_token(forge.people.dev, "read:repository")
    await bot.rules(web, reader)

    bot.proxy.fail(".", 0)
    assert (await bot.get(web, "team-rules", forge.people.reviewer)).json["error"] == "unavailable"
    await eventually(lambda: bot.get(web, "team-rules", reader), lambda reply: reply.status == 503)

    bot.proxy.faults.clear()
    await bot.rules(web, reader)
    await forge.revoke(reader)
    await eventually(lambda: bot.get(web, "team-rules", reader), lambda reply: reply.status == 401)


async def test_a_name_that_now_means_another_repository_never_serves_the_old_one(bot, org, people):
    secret = await org.repo(".rules")
    web = await org.repo("web", private=False)
    await bot.pushed(await secret.commit({"RULES.md": "## Hidden\nZebra.\n"}))
    bot.proxy.drop_deliveries = True
    await secret.api("PATCH", body={"name": "old-rules"})
    await org.repo(".rules", {"RULES.md": "## Open\nYes.\n"}, private=False)

    assert await bot.bodies(web, people.outsider) == {"Open": "Yes."}


async def test_replies_keep_to_http_on_one_connection(bot, org):
    web = await org.repo("web", private=False)
    await bot.pushed(await web.commit({OWN: "## Größe\nSmall.\n"}))
    route = bot.route(web, "team-rules")
    reader, writer = await asyncio.open_connection("127.0.0.1", bot.variables["port"])

    writer.write(f"HEAD {route} HTTP/1.1\r\nHost: bot\r\n\r\nGET {route} HTTP/1.0\r\n\r\n".encode())
    to_head, to_get, body = (await reader.read()).split(b"\r\n\r\n")  # Until the bot closes.
    writer.close()

    assert json.loads(body)["rules"][0]["title"] == "Größe"
    for head, connection in ((to_head, "keep-alive"), (to_get, "close")):
        status, _, lines = head.partition(b"\r\n")
        headers = email.message_from_bytes(lines)
        assert (status, headers["Connection"]) == (b"HTTP/1.1 200 OK", connection)
        assert int(headers["Content-Length"]) == len(body)
        assert headers["Date"].endswith(" GMT")
