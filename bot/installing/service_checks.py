"""Whether Redis, git and the language model work as the bot needs them to."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from bot.base.errors import Failure
from bot.base.settings import PREFIX, Settings
from bot.changes.clones import git_for
from bot.changes.git import Git
from bot.evidence.store import with_progress
from bot.installing.checks import with_name
from bot.installing.report import Line, Mark, Report
from bot.model.batches import line
from bot.model.client import ModelClient, tokens_in
from bot.model.errors import BadReply, ModelUnavailable
from bot.publish.text import listed
from bot.rulebook.consent import may_read
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services
from bot.store.connection import REDIS_ERRORS, check_usable, trouble_with_redis

AT_STAKE = "queued jobs, observations and findings"

OLDEST_GIT = (2, 38)  # The first with `merge-tree --write-tree`.
_SO = "so no pull request can be checked."

PROBE = """\
The user's message is a long list. Two of its lines name a bird: the first and the last. Answer \
with one JSON object and nothing else: {"birds":["...","..."]}"""


async def check_redis(redis: Redis) -> Line:
    """Try it out, and ask whether it would keep what lives there alone."""
    try:
        await check_usable(redis)
    except REDIS_ERRORS as error:
        return Line("FAIL", trouble_with_redis(error))
    advice = "It should have `appendonly yes` and `maxmemory-policy noeviction`."
    try:
        info = await redis.info()
        policy = info.get("maxmemory_policy", "noeviction")
        if info.get("maxmemory") and policy != "noeviction":
            text = f"When full, Redis drops keys ({policy}), and so can lose {AT_STAKE}."
            # The `volatile` policies spare the queue, whose keys do not expire.
            return Line("FAIL" if policy.startswith("allkeys") else "note", text, advice)
        if info.get("aof_enabled"):
            return Line("ok", "Redis keeps an append-only file.")
        snapshots = (await redis.config_get("save")).get("save")
    except ResponseError:  # As managed servers answer, which have their own ways to persist.
        return Line("note", "Redis works, but does not say whether it keeps its data.", advice)
    if snapshots or info.get("connected_slaves"):
        text = f"Redis has only snapshots or a replica: a crash can lose the latest {AT_STAKE}."
        return Line("note", text, advice)
    return Line("FAIL", f"Redis is not persistent: a crash can lose {AT_STAKE}.", advice)


async def check_git(settings: Settings) -> Line:
    advice = "Install git {}.{} or later where the bot runs.".format(*OLDEST_GIT)
    try:
        version = (await Git(Path(), 1).run("version")).decode().strip()
    except Failure:
        return Line("FAIL", f"Git is not installed, {_SO}", advice)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return Line("FAIL", f"This is {version}, which is too old, {_SO}", advice)
    folder = settings.data_dir / "clones"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryDirectory(dir=folder).cleanup()
    except OSError as error:
        advice = "Set RULEKEEPER_DATA_DIR to a folder that the bot can write to."
        return Line("FAIL", f"{folder} cannot be written ({error.strerror}), {_SO}", advice)
    return Line("ok", f"The bot has {version}, and keeps its clones in {folder}.")


async def check_fetching(services: Services, cached: CachedRepo) -> Line:
    """Fetch one commit and ask for nothing else, to see whether the forge leaves the rest out."""
    repo = cached.repo
    with TemporaryDirectory() as folder:
        git = git_for(services, repo, Path(folder))
        try:
            await git.init(like=cached.layer.commit or "")
            await git.run("fetch", "--depth=1", "--filter=tree:0", "origin", "HEAD")
            objects = await git.run("cat-file", "--batch-check", "--batch-all-objects")
        except Failure as failure:
            return Line(
                "FAIL",
                f"Git cannot fetch {repo.full_name}, {_SO} {failure}",
                "In the forge's app.ini, DISABLE_HTTP_GIT under [repository] must be false.\n"
                "A proxy in front of the forge must pass on /OWNER/NAME.git/ as it does /api/.",
            )
    if b" tree " in objects:
        return Line(
            "note",
            "The forge sends git every version of every file, so clones are large and slow.",
            "In the forge's app.ini, set DISABLE_PARTIAL_CLONE under [git] to false.",
        )
    return Line("ok", "Git can fetch from the forge, and gets only the files that it asks for.")


class Birds(BaseModel):
    birds: list[str]


async def check_model(services: Services, orgs: Sequence[str], only: str, report: Report) -> None:
    """Try the model out, and say where it may read."""
    allowed: list[CachedRepo] = []
    for org in orgs:
        rules_repo = await org_rules(services, org)
        named = with_name(await load_repos(services.redis, org), only)
        allowed += [cached for cached in named if may_read(rules_repo, cached.repo)]
    where = listed([cached.repo.full_name for cached in allowed], 20) or "no repository"
    report.ok(f"`model = true` lets a model read {where}.")
    if not services.settings.model_url:
        report.note(
            f"{PREFIX}MODEL_URL is not set, so the bot itself uses no model.",
            "Rulekeeper finds only advice that reviewers repeat in nearly the same words.",
        )
        return
    report.note("The model gets one long prompt, which can take a slow one some minutes.")
    async with ModelClient(services.settings) as model:
        report.add(await try_out(model, "FAIL" if allowed else "note"))
    for cached, progress in await with_progress(services.redis, allowed):
        if progress.stalled:
            text = f"Learning in {cached.repo.full_name} waits. {progress.stalled.reason}"
            report.note(text, "Nothing is lost, and it goes on by itself.")


async def try_out(model: ModelClient, fault: Mark) -> Line:
    """Send a prompt of full size, which some servers cut without a word.

    It holds no user's text, and is outside the budget.
    """
    name, filler = f"The model {model.name}".strip(), "Nothing to report on this line."
    lines = (model.prompt_limit() - 2 * tokens_in(PROBE)) // tokens_in(line(1000, filler))
    texts = ["The heron is here.", *[filler] * lines, "The magpie is here."]
    try:
        reply = await model.ask(PROBE, "\n".join(line(*item) for item in enumerate(texts)), Birds)
        if not all(bird in str(reply.birds).lower() for bird in ("heron", "magpie")):
            raise BadReply("It missed the start or the end of a long prompt.")
    except ModelUnavailable as failure:
        return Line(fault, str(failure))
    except BadReply as bad:
        advice = (
            f"Give the server a larger context, lower {PREFIX}MODEL_CONTEXT_TOKENS, or choose "
            "another model."
        )
        return Line(fault, f"{name} failed the test. {bad}", advice)
    return Line("ok", f"{name} passed the test, and its context is large enough.")
