"""Judges the agents' files on a default branch as they are, since not every change is checked.

It also stores the instructions that those files hold, for the other features.
"""

from collections.abc import Iterable

from redis.asyncio import Redis

from bot.base.bounded import TooCostly, bounded
from bot.base.fingerprints import fingerprint, stamp
from bot.forge.pulls import newest_status, post_status
from bot.forge.tree import Allowance, ForgeTree
from bot.publish.text import file_url
from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.rulebook.instructions import (
    Instructions,
    LeftOut,
    instruction_records,
    list_files,
    read_instructions,
)
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_last_sync
from bot.rulebook.sync import org_rules
from bot.rules.agent_files import AgentFiles, Role
from bot.services import Services
from bot.warnings.hidden_text import hidden_text
from bot.warnings.inspection import as_text_or_binary
from bot.warnings.jobs import REVIEW
from bot.warnings.model import FileChange
from bot.warnings.store import Alarm, AlreadyRead, BranchLook, already_read, checked_pulls, looks
from bot.warnings.survey import (
    BASE_ALLOWANCE,
    REACH_VERSION,
    Reach,
    agent_files_of,
    named_among,
    reach_of,
)

LOOK = "review-default-branch"
FIRST_LOOK = "review-default-branch-first"

CONTEXT = "rulekeeper/default-branch"
HIDDEN = "A file that agents read has new hidden text; take it out"
NOT_INSPECTED = "A file that agents read can no longer be inspected; the overview says why"
MAX_ALARMS_IN_FILE = 20
AT_ONCE = 20  # Files for one call of a worker.
FEW_FILES = 100  # Their names are sorted out sooner than they are sent to a worker.


@wiring.on_synced
async def on_default_branch_moved(services: Services, synced: Synced) -> Iterable[Job]:
    ids = [cached.repo.id for cached in synced.repos]
    if synced.sweep:  # A look whose instructions are not stored is made again.
        ids = await instruction_records(services.redis, synced.org).numbers()
    known, jobs = await looks(services.redis, synced.org).load(ids), []
    for cached in synced.repos:
        look, names = known.get(cached.repo.id), agent_files_of(cached.repo, synced.org_rules)
        now = (cached.layer.commit or "", _look_stamp(names))
        if look is None or (look.commit, look.stamp) != now or (synced.full and look.alarms):
            # Going through a whole organisation must not hold up a push or a pull request.
            is_bulk = len(synced.repos) > 1 and not (look and look.stamp == now[1])
            jobs.append(Job(FIRST_LOOK if is_bulk else LOOK, synced.org, cached.repo.id))
    return jobs


@wiring.job(LOOK)
async def judge_branch_now(services: Services, job: Job, follow_up: FollowUp) -> None:
    # The two kinds must not run side by side, and the other one has this lock by its name.
    async with services.lock(job._replace(kind=FIRST_LOOK).name):
        await judge_branch(services, job, follow_up)


@wiring.job(FIRST_LOOK, lane="slow")
async def judge_branch(services: Services, job: Job, follow_up: FollowUp) -> None:
    """Judge a default branch, and queue the pull requests whose result may have moved with it."""
    cached, listings = await load_last_sync(services.redis, job.repo_id)
    if cached is None or cached.repo.org != job.org:
        return
    org = await org_rules(services, job.org)
    earlier = await looks(services.redis, job.org).get(job.repo_id)
    names, commit = agent_files_of(cached.repo, org), cached.layer.commit
    known = await instruction_records(services.redis, job.org).get(job.repo_id) if earlier else None
    look, instructions = BranchLook(commit="", stamp=_look_stamp(names)), Instructions()
    writes = services.redis.pipeline()  # All results are stored in one round trip.
    if commit:
        tree = ForgeTree(services.forge, cached.repo, commit, listings, Allowance(BASE_ALLOWANCE))
        look, instructions = await _look_at(services, writes, tree, names, known)
        if earlier:
            await _raise_alarm(services, cached, earlier, look)
        due = await _outdated_pulls(services, job.repo_id, look)
        await follow_up(Job(REVIEW, job.org, job.repo_id, number) for number in due)
    await instruction_records(writes, job.org).save(job.repo_id, instructions)
    await looks(writes, job.org).save(job.repo_id, look)
    await writes.execute()
    if instructions.version != (known or Instructions()).version:
        await follow_up(wiring.jobs_after(News.INSTRUCTIONS_CHANGED, job))
    if look.alarms != (earlier.alarms if earlier else ()):
        await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))


async def _outdated_pulls(services: Services, repo_id: int, look: BranchLook) -> set[int]:
    """Find the pull requests into the default branch that may now land something else."""
    return {
        number
        for number, pull in (await checked_pulls(services.redis, repo_id).all()).items()
        if pull.into_default_branch and pull.base_files and pull.base_commit != look.commit
        if pull.follows_base or pull.base_files != look.files
    }


def _look_stamp(names: AgentFiles) -> str:
    """Hash what a look depends on, besides the commit."""
    return stamp(REACH_VERSION, names.scope, names.watch)


async def _look_at(
    services: Services,
    writes: Redis,
    tree: ForgeTree,
    names: AgentFiles,
    known: Instructions | None,
) -> tuple[BranchLook, Instructions]:
    look = BranchLook(commit=tree.sha, stamp=_look_stamp(names))
    try:
        files, is_whole = await list_files(tree, names)
        is_small = len(files) <= FEW_FILES
        named = named_among(names, files) if is_small else await bounded(named_among, names, files)
        read = await already_read.load(services.redis, tree.repo.id) if known else AlreadyRead()
        reach = await reach_of(tree, names, named.values(), read.imports)
        alarms, clean = await _alarms(tree, reach, read.clean)
        read = AlreadyRead(imports=reach.imports, clean=clean)
        await already_read.save(writes, tree.repo.id, read)
        instructions = await read_instructions(tree, named, is_whole, known)
    except TooCostly as error:
        alarm = Alarm(path="", what=f"not inspected, as that takes {error.limit}")
        # The instructions that were last read stay, marked as out of date.
        unread = LeftOut(path="", reason=f"reading its files takes {error.limit}", is_unread=True)
        update = {"commit": tree.sha, "left_out": (unread,)}
        last = (known or Instructions()).model_copy(update=update)
        return look.model_copy(update={"alarms": (alarm,)}), last
    return look.model_copy(update={"files": reach.stamp, "alarms": tuple(alarms)}), instructions


async def _alarms(
    tree: ForgeTree, reach: Reach, clean: frozenset[str]
) -> tuple[list[Alarm], frozenset[str]]:
    """Search the files that are not known to be clean. Also returns those that now are."""
    files = {stamp(p, f.entry.sha, int(f.role)): f for p, f in sorted(reach.files.items())}
    due = [file for name, file in files.items() if name not in clean]
    await tree.read_ahead(file.entry for file in due if file.is_read)
    texts = [(file, await file.content(tree)) for file in due]
    added = [FileChange(f.entry.path, f.role, None, t, t, f.form, f.read_as) for f, t in texts]
    alarms = []
    for start in range(0, len(added), AT_ONCE):
        alarms += await bounded(alarms_in, added[start : start + AT_ONCE])
    suspect = {alarm.path for alarm in alarms}
    return alarms, frozenset(name for name, f in files.items() if f.entry.path not in suspect)


def alarms_in(files: list[FileChange]) -> list[Alarm]:
    """List critical hidden text, and instructions that can't be searched for it."""
    alarms = []
    for file in map(as_text_or_binary, files):
        if file.role >= Role.INSTRUCTIONS and file.unread:
            alarms.append(Alarm(path=file.path, what=f"not inspected: {file.unread}"))
        for each in [each for each in hidden_text(file) if each.critical][:MAX_ALARMS_IN_FILE]:
            text = fingerprint(each.says, each.context)  # Not the words: agents read issues too.
            alarms.append(Alarm(path=file.path, line=each.line, what=each.what, text=text))
    return alarms


async def _raise_alarm(
    services: Services, cached: CachedRepo, earlier: BranchLook, look: BranchLook
) -> None:
    """Fail the commit that brought hidden text. A push without any gets no status."""
    known = {(alarm.path, alarm.text) for alarm in earlier.alarms}
    new = [alarm for alarm in look.alarms if (alarm.path, alarm.text) not in known]
    forge, repo = services.forge, cached.repo
    # With other settings the bot may see more, which the push did not bring.
    is_comparable = earlier.stamp == look.stamp and earlier.commit != look.commit
    if not (new and is_comparable and repo.permissions.push):
        return
    first = max(new, key=lambda alarm: bool(alarm.text))
    text = HIDDEN if first.text else NOT_INSPECTED
    url = file_url(repo, look.commit, first.path, first.line)
    if await newest_status(forge, repo, look.commit, CONTEXT) is None:
        await post_status(forge, repo, look.commit, CONTEXT, fails=True, text=text, url=url)
