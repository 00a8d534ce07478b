"""Says what the rollout's pull request should be in one repository, and has it kept so."""

from functools import partial

from bot.agentfiles.store import BlockStatus
from bot.publish.bot_pull import BotPull, OutOfDate, Result
from bot.rollout import daily_limit, messages
from bot.rollout.changed_rules import copies_of
from bot.rollout.situation import BRANCH_PREFIX, WITHHELD, Situation
from bot.rulebook.instructions import instructions_of
from bot.services import Services
from bot.store.events import record_event


async def ensure_pull(services: Services, found: Situation) -> tuple[BlockStatus, Result]:
    repo, config = found.repo, found.policy.config
    if not found.pulls and not found.files:
        return _status(found, Result()), Result()
    wanted = BotPull(
        found.base,
        BRANCH_PREFIX,
        files=None if found.is_held else found.files,
        title=messages.title(found.plan),
        body=await _body(services, found),
        reviewers=config.for_repo(repo.name).reviewers,
        sources=found.sources,
        shares=lambda _: config.share_private,
        sources_of=found.sources_of,
        variant=WITHHELD if found.withholds else "",
        why_closed=messages.why_closed(found),
        is_covered_by=found.was_offered_in,
        may_open=partial(
            daily_limit.take_turn, services.redis, repo.org, config.agents_md_per_day, found.turn
        ),
    )
    try:
        result = await wanted.reconcile(found.pulls)
    except OutOfDate:
        await daily_limit.give_back(services.redis, repo.org, found.turn)
        raise
    for verb, number in result.did:
        await record_event(services.redis, repo.id, f"agents-md {verb}", pull=number)
    return _status(found, result), result


async def _body(services: Services, found: Situation) -> str | None:
    if not (found.files and found.inputs):
        return None
    instructions = await instructions_of(services, found.cached)
    copies = copies_of(found.inputs.rules.rules, instructions.rules)
    return await messages.pull_body(found, copies)


def _status(found: Situation, result: Result) -> BlockStatus:
    if found.skip:
        return "off"
    if found.is_held:
        return "held"
    if found.files and result.state != "none":
        return result.state
    return "blocked" if found.plan.faults else "current"
