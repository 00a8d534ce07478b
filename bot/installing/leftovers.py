"""What the bot leaves in each repository: its pull requests, the overview, and generated files."""

from collections.abc import AsyncIterator, Mapping, Sequence

from bot.base.wording import count
from bot.forge import issues, pulls, repos
from bot.forge.client import Forge, ForgeError, ignoring, is_outage
from bot.forge.models import Repo
from bot.installing.checks import Line
from bot.overview.messages import MARKER as OVERVIEW
from bot.publish.bot_pull import CLOSED_TOPIC
from bot.publish.comments import ensure_comment
from bot.publish.pull_branch import are_ours
from bot.publish.text import listed
from bot.rollout import removal
from bot.rules.layout import RULES_REPO
from bot.rules.model import TeamRules

_CLOSED = "Closed, because an owner has uninstalled Rulekeeper, the bot that kept this current."


async def clear_up(
    bot: Forge,
    owner: Forge,
    org: str,
    all_repos: Sequence[Repo],
    rules: Mapping[int, TeamRules],
    remove_files: bool,
) -> AsyncIterator[Line]:
    """Only the bot closes its pull requests, since a person's close would count as a refusal."""
    within_reach = set()
    with ignoring(401, 403, 404):
        within_reach = {r.id for r in await repos.org_repos(bot, org) if r.permissions.push}
    if not within_reach:
        yield Line("note", "The bot has no access any more, so it cannot close pull requests.")
    with_files = []
    for repo in all_repos:
        forge = bot if repo.id in within_reach else owner
        try:
            if forge is bot and repo.takes_pull_requests and not repo.empty:
                async for line in _close_pulls(bot, repo):
                    yield line
            if repo.name == RULES_REPO and repo.has_issues and not repo.archived:
                async for line in _close_overview(forge, repo):
                    yield line
            found = await removal.read_removal(forge, repo, rules.get(repo.id))
            for fault in found[1].faults if found else ():
                yield Line("note", f"{repo.full_name}: clear {fault.path} by hand: {fault.message}")
            if found and found[1].changes and remove_files and repo.takes_pull_requests:
                pull = await removal.offer_removal(*found)
                yield Line(
                    "note", f"Opened {pull.html_url}. Merge it to remove the bot's files there."
                )
            elif found and found[1].changes:
                with_files.append(repo.name)
        except ForgeError as error:
            if is_outage(error):
                raise
            yield Line("FAIL", f"{repo.full_name} was not cleared up: {error}")
    if with_files:
        where = f"{count(len(with_files), 'repository', 'repositories')}: {listed(with_files, 20)}"
        fix = f"`rulekeeper uninstall {org} --remove-files` opens pull requests that remove them."
        yield Line(
            "note",
            f"Agents still read what the bot wrote into AGENTS.md and their own files in {where}.",
            "These take no pull requests, so remove it by hand." if remove_files else fix,
        )


async def _close_pulls(bot: Forge, repo: Repo) -> AsyncIterator[Line]:
    for pull in await pulls.own_pulls(bot, repo, "open"):
        if pull.head.label.startswith(removal.BRANCH_PREFIX):
            continue
        commits = await pulls.pull_commits(bot, repo, pull.number)
        is_untouched = await are_ours(bot, repo, pull, commits)
        await ensure_comment(bot, repo, pull.number, CLOSED_TOPIC, _CLOSED)
        await issues.edit_issue(bot, repo, pull.number, state="closed")
        if is_untouched:
            await repos.delete_branch(bot, repo, pull.head.label)
        branch = "" if is_untouched else " Its branch stays; it may hold people's work."
        yield Line("done", f"Closed {pull.html_url}.{branch}")


async def _close_overview(forge: Forge, repo: Repo) -> AsyncIterator[Line]:
    for issue in [each async for each in issues.open_issues(forge, repo)]:
        if issue.body.startswith(OVERVIEW):
            reopening = "After a new install, reopen this issue to have it updated again."
            await issues.add_comment(forge, repo, issue.number, f"{_CLOSED} {reopening}")
            await issues.edit_issue(forge, repo, issue.number, state="closed")
            yield Line("done", f"Closed the overview, {issue.html_url}.")
