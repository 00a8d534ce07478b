"""Consent, budgets and stored answers, with a real Redis."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, closing, suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from redis.exceptions import RedisError

from bot.base.fingerprints import fingerprint
from bot.base.local.programs import free_port
from bot.base.local.redis_server import embedded_redis
from bot.base.settings import ModelSettings
from bot.evidence.store import LearningStore
from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.study import study
from bot.model.answers import RedisAnswers, answers_in
from bot.model.batches import Session
from bot.model.budget import DailyBudget
from bot.model.errors import BadReply, ModelUnavailable
from bot.rulebook.consent import model_for
from bot.rulebook.model import ConfigFile
from bot.rules.config import OrgConfig, parse_config
from bot.services import Services
from bot.store.connection import connect
from tests.support.model import ADD, THREE, Sum, by_habit, history, refusal, sections
from tests.support.waiting import eventually

WEB, VAULT, RULES = (SimpleNamespace(name=name, org="acme") for name in ("web", "vault", ".rules"))


@pytest.fixture
async def gate(fake, redis, monkeypatch):
    """Get a client as the bot does, under the settings in `gate.toml`."""

    def rules_repo():
        return SimpleNamespace(config_file=ConfigFile(config=parse_config(gate.toml.encode())))

    async def org_rules(*_):
        return rules_repo()

    def gate(purpose, *repos):
        return model_for(services, purpose, rules_repo(), *repos)

    monkeypatch.setattr("bot.rulebook.consent.org_rules", org_rules)
    async with AsyncExitStack() as cleanup:
        settings = ModelSettings(_env_file=None, **fake.settings)
        services = Services(settings, None, redis, "", None, cleanup)
        yield gate


async def test_a_model_reads_only_what_every_repository_in_the_prompt_allows(gate, fake):
    gate.toml = ""
    assert not any(gate(purpose, WEB) for purpose in ("learning", "report", "review"))
    gate.toml = "[repos.web]\nmodel = true"
    assert gate("learning", WEB) and gate("report", WEB)
    assert not (gate("learning", VAULT) or gate("learning", WEB, VAULT))
    assert not (gate("report", WEB, RULES) or gate("review", WEB))
    gate.toml = "model_review = true"
    assert gate("review", WEB) and not (gate("review", WEB, RULES) or gate("learning", WEB))

    gate.toml = "model = true"
    model = gate("learning", WEB, VAULT)
    gate.toml += "\n[repos.vault]\nmodel = false"
    with pytest.raises(ModelUnavailable, match="switched off"):
        await model.ask(ADD, "1 2", Sum)
    assert fake.asked == []


def test_a_setting_that_was_stored_as_null_is_false():
    assert OrgConfig.model_validate_json('{"model": null}').for_repo("web").model is False


async def test_a_backfill_that_fills_its_slots_does_not_hold_up_a_review(gate, fake):
    async def answer(_, data):
        if data == "backfill":
            await released.wait()
        return THREE

    gate.toml, fake.answer, released = "model = true\nmodel_review = true", answer, asyncio.Event()
    backfill = asyncio.gather(*(gate("learning", WEB).ask(ADD, "backfill", Sum) for _ in range(5)))
    await eventually(lambda: len(fake.asked) == 2)
    await gate("review", WEB).ask(ADD, "review", Sum)
    assert len(fake.asked) == 3
    released.set()
    await backfill


async def test_no_purpose_starves_another_and_the_limit_caps_them_all(redis):
    async def spend_all(purpose):
        budget, spent = DailyBudget(redis, purpose, 1000), 0
        with suppress(ModelUnavailable):
            while True:
                await budget.charge(10)
                spent += 10
        assert await budget.is_spent()
        return spent

    assert [await spend_all(name) for name in ("learning", "report", "review")] == [650, 100, 250]
    await redis.flushdb()
    await redis.set(f"rulekeeper:model-tokens:{datetime.now(UTC).date()}", 1000)  # As 0.2.0 does.
    assert await spend_all("review") == 0


async def test_the_budget_counts_all_that_was_sent_and_nothing_else(fake, redis):
    async def counted():
        return int(await redis.get(f"rulekeeper:model-tokens:{datetime.now(UTC).date()}"))

    budget = DailyBudget(redis, "learning", 1000)
    async with fake.client(budget, model_url=f"http://127.0.0.1:{free_port()}") as nobody:
        with pytest.raises(ModelUnavailable):
            await nobody.ask(ADD, "1 2", Sum)
    assert await counted() == 0
    fake.answer = lambda *_: THREE if len(fake.asked) == 2 else refusal(503)
    async with fake.client(budget) as model:
        await model.ask(ADD, "1 2", Sum)
        with pytest.raises(ModelUnavailable, match="is spent"):
            await model.ask(ADD, "x" * 3000, Sum)
    assert await counted() == model.tokens > 1000
    assert len(fake.asked) == model.calls == 3


async def test_a_restart_of_redis_during_two_calls_makes_nothing_be_paid_twice(fake, tmp_path):
    async def held(step, data):
        await released.wait()
        return by_habit(step, data)

    async def run():
        await study(
            Session(model), await LearningAnswers.load(LearningStore(redis, 1).answers()), remarks
        )

    fake.answer, released, remarks = held, asyncio.Event(), history(300)
    async with AsyncExitStack() as stack:
        async with embedded_redis(tmp_path) as url:
            redis = await stack.enter_async_context(connect(url))
            model = await stack.enter_async_context(
                fake.client(DailyBudget(redis, "learning", 10**7))
            )
            first = asyncio.create_task(run())
            await eventually(lambda: len(fake.asked) == 2)
        with pytest.raises(RedisError):
            await redis.ping()
        released.set()
        await eventually(lambda: model.calls == 2)
        async with embedded_redis(tmp_path):
            with suppress(RedisError):
                await first
            await run()
    read = [items for step, data in fake.asked if step == "distil" for _, items in sections(data)]
    assert sum(map(len, read)) == len(remarks)


async def test_any_error_waits_for_the_other_call_and_starts_no_more(model):
    async def ask(batch):
        started.append(batch[0])
        await eventually(lambda: len(started) == 2)
        if batch == [0]:
            failed.set()
            raise RedisError
        await failed.wait()
        finished.append(batch[0])

    started, finished, failed = [], [], asyncio.Event()
    with pytest.raises(RedisError):
        await Session(model).work_through("Adding", 9, [[n] for n in range(9)], ask)
    assert (started, finished) == ([0, 1], [1])


async def test_a_prompt_is_paid_for_once_unless_its_reply_is_refused(fake, model, redis, tmp_path):
    def refuse(reply):
        raise BadReply("No.")

    fake.answer = lambda *_: THREE
    with answers_in(tmp_path / "answers.db") as cache_of:
        for cache in (cache_of("acme/web"), RedisAnswers(redis, "rulekeeper:report:answer", 60)):
            fake.asked.clear()
            with pytest.raises(BadReply):
                await cache.ask(model, ADD, "1 2", Sum, refuse)
            assert [(await cache.ask(model, ADD, "1 2", Sum)).sum for _ in range(2)] == [3, 3]
            assert len(fake.asked) == 2
    key = f"rulekeeper:report:answer:{fingerprint('fake', ADD, '1 2')}"  # As 0.2.0 names it.
    assert 0 < await redis.ttl(key) <= 60


async def test_what_release_0_2_0_stored_is_read(redis, tmp_path):
    rows = [("lessons", "a", '"Sort the imports"'), ("spoilers", "b", "true")]
    with closing(sqlite3.connect(tmp_path / "answers.db")) as database, database:
        database.execute("CREATE TABLE notes (repo, page, key, entry)")
        database.executemany("INSERT INTO notes VALUES ('acme/web', ?, ?, ?)", rows)
    for table, key, entry in rows:
        await redis.hset(f"rulekeeper:learning:1:model:{table}", key, entry)
    with answers_in(tmp_path / "answers.db") as cache_of:
        for cache in (cache_of("acme/web"), LearningStore(redis, 1).answers()):
            answers = await LearningAnswers.load(cache)
            assert (answers.lessons, answers.failing) == ({"a": "Sort the imports"}, {"b": True})
