"""Trigger checks on a running bot."""

import asyncio

from bot.agents import searching
from bot.agents import store as sessions
from bot.agents.searching import Pattern, search
from bot.agents.store import sessions_key
from bot.base.local.programs import free_port
from bot.rules.trigger_pattern import compile_pattern
from bot.server import running
from bot.store.events import read_events
from tests.agents.samples import trigger_file

CATASTROPHIC, ITS_UNDOING = r"(a|aa)+(?=\d)", "a" * 200


async def test_triggers_are_layered_ordered_and_paced(bot, org, people, monkeypatch):
    rules, repo = await org.repo(".rules"), await org.repo("web", private=False)
    organisation = {
        "triggers/a.md": trigger_file("yagni", "someday", "Ours.", frequency="cooldown:3"),
        "triggers/b.md": trigger_file("logging", "print", "The organisation's."),
        "rulekeeper.toml": 'disabled_triggers = ["no-impl-before-spec"]',
    }
    own = {
        ".forgejo/triggers/a.md": trigger_file(
            "Logging", r"console\.log", "Web's.", priority="low"
        ),
        ".forgejo/triggers/slow.md": trigger_file("slow", CATASTROPHIC),
        ".forgejo/triggers/broken.md": trigger_file("broken", "("),
    }
    await bot.pushed(await rules.commit(organisation))
    await bot.pushed(await repo.commit(own))

    async def check(text, session="one", by=people.dev):
        reply = await bot.post(repo, "triggers/check", by, {"session": session, "text": text})
        assert reply.status == 200, reply.text
        return reply.json

    async def names(*arguments, **options):
        return [fired["name"] for fired in (await check(*arguments, **options))["fired"]]

    everything = "CONSOLE.LOG, someday; it is simple enough, so code first and print it."
    first = await check(everything)
    assert (first["turn"], first["fired"][0]["name"]) == (1, "test-first")
    assert first["fired"][1:] == [
        {"name": "yagni", "priority": "medium", "content": "Ours."},
        {"name": "Logging", "priority": "low", "content": "Web's."},
    ]
    assert await names(everything) == ["Logging"]
    assert await check("just in case, print") == {"turn": 3, "fired": [], "timed_out": []}
    assert await names(everything) == ["yagni", "Logging"]

    assert await names("too trivial".ljust(2001), "window") == []
    assert await names("too trivial".ljust(2000), "window") == ["test-first"]

    # Another caller has their own session, and nothing of a `.rules` that they cannot read.
    theirs = await names(everything, by=people.outsider)
    assert theirs == ["no-impl-before-spec", "test-first", "Logging"]

    slow = await check(f"console.log {ITS_UNDOING}", "slow")
    assert ([fired["name"] for fired in slow["fired"]], slow["timed_out"]) == (
        ["Logging"],
        ["slow"],
    )
    assert await names("aaa1", "slow") == ["slow"]
    events = await read_events(bot.redis, repo.id)
    assert [event[1:] for event in events] == [("trigger_timed_out", {"trigger": "slow"})]

    # Two replicas count the turns of one session together, and fire a `once` trigger once.
    settings = bot.services.settings.model_copy(update={"port": free_port()})
    async with running(settings, "web"):

        async def check_at(url):
            body = {"session": "shared", "text": "too trivial"}
            headers = {"Authorization": f"token {people.dev.token}"}
            url += bot.route(repo, "triggers/check")
            async with bot.forge.session.post(url, json=body, headers=headers) as reply:
                return await reply.json()

        replies = await asyncio.gather(*map(check_at, [bot.url, settings.bot_url] * 10))
    assert sorted(reply["turn"] for reply in replies) == list(range(1, 21))
    assert sum(len(reply["fired"]) for reply in replies) == 1

    # One session too many ends the one that was used longest ago, and nobody else's.
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    turns = [(await check("", session))["turn"] for session in ("shared", "new", "shared", "one")]
    assert turns == [21, 1, 22, 1]
    assert (await check("", by=people.outsider))["turn"] == 2
    grant = await bot.services.callers.grant(people.dev.token, org.name, repo.name)
    index = sessions_key(repo.id, grant.caller)
    kept = await bot.redis.keys(f"{index}*")
    assert [await bot.redis.ttl(key) > 0 for key in kept] == [True] * 3

    anonymous = await bot.post(repo, "triggers/check", None, {"session": "s", "text": ""})
    assert anonymous.status == 401
    for body in (b"[]", b"{", b"\xff", b'{"session": "", "text": ""}', b"[" * 10_000):
        reply = await bot.http("POST", bot.route(repo, "triggers/check"), people.dev, data=body)
        assert (reply.status, reply.json["error"]) == (400, "bad_request")


async def test_a_flood_on_a_catastrophic_pattern_holds_up_no_other_search(monkeypatch):
    monkeypatch.setattr(searching, "CHECK_SECONDS", 60)
    bad = Pattern(compile_pattern(CATASTROPHIC))
    good = Pattern(compile_pattern("fine"))
    also_in_a_thread = Pattern(good.compiled, slow_until=float("inf"))
    flood = [asyncio.create_task(search([bad], ITS_UNDOING)) for _ in range(200)]

    assert await flood[0] == [None]
    assert await search([good, also_in_a_thread], "fine") == [True, True]
    assert not flood[-1].done()

    for waiting in flood:
        waiting.cancel()


async def test_a_search_that_gets_no_turn_gives_up(monkeypatch):
    monkeypatch.setattr(searching, "CHECK_SECONDS", 0.01)
    pattern = Pattern(compile_pattern("a"), slow_until=float("inf"))

    async with pattern.turn:
        assert await search([pattern], "a") == [None]
