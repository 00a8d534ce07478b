import asyncio

from bot.web.bodies import MAX_BODY_BYTES
from tests.support.deliveries import push, signed


def without(headers, name):
    return {key: value for key, value in headers.items() if key != name}


async def test_each_bad_delivery_gets_its_answer_and_the_rules_stay(bot, org):
    web = await org.repo("web")
    await bot.pushed(await web.commit({".forgejo/RULES.md": "## Kept\nYes.\n"}))
    good, huge, deep = push(org.name, web.id), b" " * (MAX_BODY_BYTES + 1), b"[" * 100_000
    foreign, odd = push("somebody-else"), b'{"repository": {"id": "x"}}'
    cases = {
        "wrong secret": (good, signed(good, secret="other"), 401),
        "no signature": (good, without(signed(good), "X-Hub-Signature-256"), 401),
        "empty signature": (good, signed(good) | {"X-Hub-Signature-256": "sha256="}, 401),
        "non-ASCII signature": (good, signed(good) | {"X-Hub-Signature-256": "sha256=é"}, 401),
        "changed body": (good + b" ", signed(good), 401),
        "bad JSON": (b"{", signed(b"{"), 400),
        "not an object": (b"[]", signed(b"[]"), 400),
        "empty": (b"", signed(b""), 400),
        "nested": (deep, signed(deep), 400),
        "wrong shape": (odd, signed(odd), 400),
        "no event": (good, without(signed(good), "X-GitHub-Event"), 400),
        "oversized": (huge, signed(huge), 413),
        "unknown event": (good, signed(good, "weather"), 202),
        "unknown event and shape": (odd, signed(odd, "weather"), 202),
        "unserved organisation": (foreign, signed(foreign), 202),
    }
    bot.proxy.calls.clear()

    for name, (body, headers, status) in cases.items():
        reply = await bot.http("POST", "/webhook", headers=headers, data=body)
        assert reply.status == status, name
        assert reply.json.keys() == ({"queued"} if status == 202 else {"error", "message"})

    async def without_a_length():
        for _ in range(6):
            yield b" " * 2**20

    reply = await bot.http("POST", "/webhook", headers=signed(b""), data=without_a_length())
    assert (reply.status, reply.json["error"]) == (413, "too_large")
    patient = await bot.http(
        "POST", "/webhook", None, signed(foreign), data=foreign, expect100=True
    )
    assert (patient.status, patient.json) == (202, {"queued": 0})
    wrong = await bot.http("GET", "/webhook")
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")
    headers = signed(b"{}") | {"Content-Encoding": "gzip"}
    assert (await bot.http("POST", "/webhook", headers=headers, data=b"not gzip")).status == 400

    await bot.idle()
    assert bot.proxy.calls == []
    assert await bot.bodies(web) == {"Kept": "Yes."}


async def test_no_delivery_of_a_simultaneous_burst_is_lost(bot, org):
    bot.proxy.fail("/repositories/", 404)
    bodies = [push(org.name, repo_id) for repo_id in range(900_000, 900_150)]

    posts = [bot.http("POST", "/webhook", headers=signed(body), data=body) for body in bodies]
    assert {reply.status for reply in await asyncio.gather(*posts)} == {202}

    await bot.idle()
    assert len({call for call in bot.proxy.calls if "/repositories/" in call}) == 150
