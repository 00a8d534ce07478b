import random
import signal
from contextlib import suppress

from redis.exceptions import RedisError

from bot.rules.layout import SLOTS
from bot.rules.merge import merge
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from tests.support.bot import stored_rules
from tests.support.waiting import eventually

SEED, STEPS = 7, 24
TITLES = ("Review", "review!", "Tests", "Logs", "C++")


async def layer_from_a_clone(repo, scope):
    """Replay the history: an invalid team-format file leaves the version before it in force."""
    clone = repo.forge.scratch / f"fresh-{repo.id}"
    await repo.git("clone", "--quiet", repo.remote(), clone, cwd=repo.forge.scratch)
    in_force = {}
    for commit in (await repo.git("rev-list", "--reverse", "HEAD", cwd=clone)).split():
        await repo.git("checkout", "--quiet", commit, cwd=clone)
        for slot in SLOTS[scope]:
            if path := next((path for path in slot.paths if (clone / path).exists()), None):
                document = parse((clone / path).read_bytes(), slot.format, slot.kind)
                if document.error and slot.format == "team" and slot in in_force:
                    document = in_force[slot].document
                in_force[slot] = RuleFile(
                    path=path, format=slot.format, kind=slot.kind, blob="-", document=document
                )
    files = tuple(in_force[slot] for slot in SLOTS[scope] if slot in in_force)
    return Layer(scope=scope, repository="a/b", branch="", commit=None, files=files)


async def test_after_random_pushes_renames_and_faults_every_digest_is_a_fresh_clones(start_trial):
    trial, dice = await start_trial(), random.Random(SEED)
    repos = [trial.web, await trial.org.repo("api")]

    async def push(step):
        repo = dice.choice([trial.rules_repo, *repos])
        slot = dice.choice(SLOTS["org" if repo is trial.rules_repo else "repo"])
        prefix = "R{}: " if slot.format == "numbered" else ""
        titles = enumerate(dice.sample(TITLES, 2), 1)
        text = "".join(f"## {prefix.format(n)}{title}\nStep {step}.\n" for n, title in titles)
        await repo.commit({dice.choice(slot.paths): dice.choice([text, text, b"\xff%d" % step])})

    async def rename(step):
        repo = dice.choice(repos)
        await repo.api("PATCH", body={"name": f"renamed{step}"})
        repo.name = f"renamed{step}"

    async def fail_calls(step):
        trial.proxy.fail("^GET", dice.choice([0, 404, 429, 500]), times=2)

    async def toggle_deliveries(step):
        trial.proxy.drop_deliveries = not trial.proxy.drop_deliveries

    async def wipe_redis(step):
        with suppress(RedisError):
            await trial.redis.flushall()

    async def kill_the_bot(step):
        await trial.replicas[0].stop(signal.SIGKILL)
        await trial.replicas[0].start()

    actions = [*[push] * 12, *[rename] * 3, *[fail_calls] * 4, *[toggle_deliveries] * 3]
    for step, action in enumerate(dice.sample([*actions, wipe_redis, kill_the_bot], STEPS)):
        await action(step)

    shared = await layer_from_a_clone(trial.rules_repo, "org")
    expected = [merge(await layer_from_a_clone(repo, "repo"), shared).digest for repo in repos]
    assert expected[0] != expected[1]

    async def stored_digests():
        stored = [await stored_rules(trial.redis, repo.id) for repo in repos]
        return [rules and rules.digest for rules in stored]

    await eventually(stored_digests, lambda digests: digests == expected, seconds=120)
