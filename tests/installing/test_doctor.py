import re
import signal

from structlog.testing import capture_logs

from bot.forge.orgs import create_hook
from bot.installing import webhook
from tests.installing.running import examine, install
from tests.support.waiting import eventually


async def test_doctor_gives_each_problem_with_its_fix(bot, org):
    await org.repo(".rules", {"RULES.md": "## A\n", "rulekeeper.toml": 'locked = ["Typo"]'})
    await org.repo("empty", private=False)
    files = {".forgejo/RULES.md": "## B\n## C\n", ".provefab/rules.md": "## R0: Zero\n"}
    for name in ("stop", "Stop"):
        files[f".forgejo/triggers/{len(files)}.md"] = f"---\nname: {name}\ntrigger: x\n---\nNo."
    await bot.pushed(await (await org.repo("web")).commit(files))
    await bot.redis.config_set("appendonly", "no")

    doctor = await bot.command("doctor")

    assert doctor.code == 1
    for expected in (
        "should have `appendonly yes`",
        "has the scopes that it needs",
        "A signed delivery from the forge reached the bot",
        f"FAIL Any writer can change {org.name}/.rules",
        '"Typo" is locked, but no rule has that heading',
        f"rules {org.name}/empty: none of its own, and 1 from .rules (public) (empty)",
        f"The private rules of .rules are withheld from {org.name}/empty.",
        f"FAIL rules {org.name}/web: .provefab/rules.md is invalid: line 1:",
        "; 2 rules, and 1 from .rules",
        '2.md: ".forgejo/triggers/3.md" has the same name',
        "3 problems to fix",
        "anyone can propose a change",
    ):
        assert expected in doctor.text


async def test_doctor_names_the_allow_list_when_nothing_was_ever_delivered(bot, org):
    report = await examine(bot.services, org, only="nope", read_only=True)

    failures = list(map(str, report.failures))
    assert "ALLOWED_HOST_LIST" in failures[0]
    assert f"cannot see {org.name}/nope" in failures[1]


async def test_doctor_fails_for_each_way_that_deliveries_stop(
    start_bot, org, people, monkeypatch, subtests
):
    monkeypatch.setattr(webhook, "WAIT_SECONDS", 1)
    bot = await start_bot(admitted=False)
    services, owner = bot.services, bot.services.forge.acting_as(people.owner.token)

    async def install_patiently():
        with monkeypatch.context() as patient:
            patient.setattr(webhook, "WAIT_SECONDS", 30)
            assert "FAIL" not in await install(services, org, people.owner.token)
        await bot.idle()

    async def failures():
        return "\n".join(map(str, (await examine(services, org)).failures))

    async def delete_hooks():
        for hook in await org.api("GET", "/hooks"):
            await org.api("DELETE", f"/hooks/{hook['id']}")

    async def refused():
        return [line for line in logs if line["event"] == "delivery refused"]

    async def statuses():
        return [write for write in bot.proxy.writes if "/statuses/" in write]

    await install_patiently()
    await eventually(statuses)  # The welcome's delivery can arrive after the queue was empty.
    await bot.idle()
    with subtests.test("all is well, and --read-only writes nothing"):
        bot.proxy.calls.clear()
        finished = await bot.command("doctor", "--read-only")
        assert (finished.code, bot.proxy.writes) == (0, []), finished.text
        assert re.search(r"The forge is (Gitea|Forgejo) \d\S+\.\n", finished.out)
    with subtests.test("the webhook is gone"):
        await delete_hooks()
        assert "The webhook may be gone" in await failures()
    with subtests.test("deliveries are refused, which the log says too"), capture_logs() as logs:
        await create_hook(owner, org.name, webhook.webhook_url(services), "another secret")
        assert "makes it anew" in await failures()
        refusals = await eventually(refused)
        assert "signature does not match" in refusals[0]["reason"]
    with subtests.test("install mends that"):
        await install_patiently()
        assert len(await org.api("GET", "/hooks")) == 1
    with subtests.test("the organisation is renamed"):
        await delete_hooks()
        await org.api("POST", "/rename", {"new_name": f"{org.name}-new"})
        assert f"has been renamed to {org.name}-new" in await failures()


async def test_doctor_fails_when_the_bot_is_stopped(start_trial, org):
    trial = await start_trial(with_repos=False)
    await org.repo("web")
    await trial.delivered("repository")
    await trial.replicas[0].stop(signal.SIGKILL)

    doctor = await trial.command("doctor", "--read-only")

    assert (doctor.code, "FAIL The bot is not running." in doctor.text) == (1, True)
    assert "1 problem to fix" in doctor.text
