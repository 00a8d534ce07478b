"""What a release stored opens in every later one."""

import pytest

from bot.agentfiles.store import block_states
from bot.base.local.redis_server import embedded_redis
from bot.evidence.model import BRIEFABLE
from bot.evidence.store import LearningStore, active_key
from bot.findings.store import finding_rows
from bot.overview.issue import OverviewState, state_key
from bot.proposals.store import decided, open_proposals
from bot.queue.runner import stopped_jobs
from bot.rulebook.store import load_listings, load_org, load_repos
from bot.rulebook.tallies import load_tallies
from bot.store import keys
from bot.store.connection import connect
from bot.store.events import read_events
from bot.store.migrations import SCHEMA_VERSION, migrate
from bot.warnings.store import checked_pulls
from tests.store.samples import FOLDER, QUEUED_REPO, restore_sample
from tests.support.bot import run_command, stored_rules
from tests.support.every_feature import PRIVATE_NAME
from tests.support.waiting import eventually

SAMPLES = [FOLDER / "schema-1.json"]
every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda file: file.stem)


@pytest.fixture
async def redis_url(tmp_path):
    async with embedded_redis(tmp_path / "stored") as url:
        yield url


@every_sample
async def test_all_that_was_stored_opens(redis_url, sample):
    await restore_sample(redis_url, sample.read_text())
    async with connect(redis_url) as redis:
        await migrate(redis, lease=15)
        (org,) = {job.split(":")[1] for job in await stopped_jobs(redis)}
        repos = {cached.repo.name: cached for cached in await load_repos(redis, org)}
        rules, web, vault = (repos[name].repo.id for name in (".rules", "web", PRIVATE_NAME))

        assert (await load_org(redis, org)).rules.config_file.config.locked == ("Security",)
        assert len((await stored_rules(redis, web)).rules) == 6
        assert await load_listings(redis, web)
        assert "rules_loaded" in {event for _, event, _ in await read_events(redis, web)}

        kinds = [
            evidence.kind for evidence in (await LearningStore(redis, web).evidence()).values()
        ]
        assert (kinds.count("review"), kinds.count("insight")) == (4, 5)
        learned = (await LearningStore(redis, web).branches())["main"].rules
        assert {tracked.rule.status for tracked in learned} == {"active", "refused"}
        # Not `active_rules`, which would find them lapsed by now.
        assert BRIEFABLE.validate_json(await redis.hget(active_key(web), "main"))
        progress = await LearningStore(redis, web).progress()
        assert progress.collected_until == "2026-12-25T19:46:55+00:00"
        assert (progress.default_branches, progress.next_expiry) == ("main", 1806004010.548082)
        assert [len(proposed) for proposed in (await decided(redis, web).all()).values()] == [1]
        assert list(await open_proposals(redis, [web, vault])) == [vault]

        decisions = [row["decision"] async for row in finding_rows(redis, web)]
        assert decisions[:3] == ["rejected", "accepted", None]
        assert (await load_tallies(redis, [web]))[web]

        assert any(checked.fails for checked in (await checked_pulls(redis, vault).all()).values())
        assert await block_states(redis, org).get(web)
        assert OverviewState.model_validate_json(await redis.get(state_key(org))).repo_id == rules


async def test_the_first_schema_loses_its_merged_rules_and_keeps_every_digest(redis_url):
    await restore_sample(redis_url, (FOLDER / "schema-1.json").read_text())
    async with connect(redis_url) as redis:
        ids = [int(repo_id) for repo_id in await redis.hkeys("rulekeeper:stamps")]
        before = [await redis.hget(keys.repo(repo_id), "digest") for repo_id in ids]

        for schema in ("1", "2 (unfinished)"):
            await redis.set(keys.SCHEMA, schema)
            await migrate(redis, 1)

        assert ids and [(await stored_rules(redis, repo_id)).digest for repo_id in ids] == before
        assert not [i for i in ids if await redis.hexists(keys.repo(i), "merged")]
        assert not await redis.exists("rulekeeper:stamps")


@every_sample
async def test_a_job_that_was_queued_runs(redis_url, sample, start_bot, proxy):
    await restore_sample(redis_url, sample.read_text())
    asked = proxy.fail(f"/repositories/{QUEUED_REPO}", 404)
    proxy.fail("/repositories/|/repos/(?!issues/search)", 404)  # The sample's forge is long gone.

    await start_bot(redis_url=redis_url)

    await eventually(asked.reached.is_set)


async def test_newer_data_is_refused_and_left_alone(redis_url, variables, tmp_path):
    async with connect(redis_url) as redis:
        await redis.set(keys.SCHEMA, SCHEMA_VERSION + 1)

        serve = await run_command("serve", cwd=tmp_path, redis_url=redis_url, **variables)

        assert serve.code == 1 and "Upgrade Rulekeeper" in serve.text
        assert await redis.keys() == [keys.SCHEMA]
