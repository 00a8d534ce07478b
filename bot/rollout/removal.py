"""`rulekeeper uninstall --remove-files`: a pull request that takes out what the bot wrote."""

from bot.agentfiles.workspace import FilePlan
from bot.forge import pulls
from bot.forge.pulls import Pull
from bot.forge.tree import ForgeTree
from bot.publish.bot_pull import commit_on_new_branch
from bot.publish.pull_branch import edits_for
from bot.rollout.messages import peoples_edits, what_changes

BRANCH_PREFIX = "rulekeeper/remove"
TITLE = "Remove what Rulekeeper wrote"
_OPENING = (
    "**This removes the copy of the rules that Rulekeeper kept here for coding agents.** An owner "
    "has uninstalled that bot, so the copy would go out of date. Your own text stays as it is."
)
_WHAT_TO_DO = "Merge to remove the copy, and agents stop following those rules. Close to keep it."


async def offer_removal(tree: ForgeTree, plan: FilePlan) -> Pull:
    """Open the pull request, unless one is open. Nothing will keep it current."""
    forge, repo = tree.forge, tree.repo
    async for pull in pulls.list_pulls(forge, repo, state="open"):
        if pull.head.label.startswith(BRANCH_PREFIX) and pull.head.repo_id == repo.id:
            return pull
    branch = await commit_on_new_branch(
        tree, BRANCH_PREFIX, TITLE, await edits_for(tree, plan.files)
    )
    body = "\n\n".join([_OPENING, *what_changes(plan), *peoples_edits(plan), _WHAT_TO_DO])
    return await pulls.create_pull(forge, repo, branch, TITLE, body)
