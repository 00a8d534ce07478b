"""Turns any producer's drafts into one pull request, and looks after it until it is decided."""

import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Self

from bot.access.audience import Audience, audience_of, may_quote, may_quote_now
from bot.agentfiles.updates import default_branch_tree
from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.base.errors import Failure
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.forge.reviews import react
from bot.forge.tree import ForgeTree
from bot.proposals import messages
from bot.proposals.chooser import Chooser
from bot.proposals.dropping import record_drops
from bot.proposals.editing import Target, Unwritable, added_rules, append_rules, carry_over, room_in
from bot.proposals.files import find_target, generated_files, prune, prunings_in
from bot.proposals.model import (
    BRANCH_PREFIX,
    KEPT_FOR_PRUNING,
    MAX_RULES,
    Draft,
    Pruning,
    SameAdvice,
    Selection,
)
from bot.proposals.store import note_state
from bot.proposals.verdicts import (
    commit_message,
    dropped_from,
    is_pruning,
    load_verdicts,
    read_proposals,
    recorded_rules,
    sections_at,
    was_withdrawn,
)
from bot.publish.bot_pull import TEAM_ONLY, BotPull, Result, recorded_sources
from bot.publish.pull_branch import PullBranch, content_of
from bot.queue.wiring import Job
from bot.rulebook.instructions import instructions_of
from bot.rulebook.model import CachedRepo, org_config, repo_config
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import org_rules, sync_repo
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.model import TeamRules
from bot.services import Services
from bot.store.events import record_event
from bot.store.locks import Busy

# A little short of a week: last week's run may have waited in the queue longer than this one.
WEEK = timedelta(days=7) - timedelta(hours=3)
DROP_COMMIT = "Take out what the team has dropped"
PROPOSE = "propose"  # This job runs in `bot/weekly/`.

# The first release recorded no sources. These are the forms in which it quoted them.
_QUOTED_AGENT = re.compile(r"^\| Agent \||\N{EM DASH} \S+ agent sessions?\r?$", re.M)
_NAMED_ORG_RULE = re.compile(r" \(the organisation's\): rejected in ")

# Gives the ids of all that may be removed or reworded now.
Prunable = Callable[[], Awaitable[set[str]]]


@dataclass
class Outcome:
    held_back: str | None = None  # Why the run did not look at any draft.
    selection: Selection = field(default_factory=Selection)
    path: str = ""  # Of the file that gets the new rules,
    added: str = ""  # and what it gets.
    pull: Pull | None = None
    notes: list[str] = field(default_factory=list)


def propose_job(org: str, repo_id: int) -> Job:
    """Name a repository's weekly run. Whoever drafts for it, or asks its model, holds this lock."""
    return Job(PROPOSE, org, repo_id)


def why_not_here(cached: CachedRepo, rules_repo: CachedRepo | None) -> str | None:
    repo = cached.repo
    if not repo_config(rules_repo, repo).proposals:
        return "Proposals are switched off in rulekeeper.toml."
    if not repo.takes_pull_requests or cached.layer.commit is None:
        return "The repository is empty, archived or a mirror, or has pull requests switched off."
    return None


def why_not_contributing(repo: Repo, rules_repo: CachedRepo | None) -> str | None:
    """Say why nothing that is said in a repository can reach the organisation's proposal."""
    if rules_repo is None:
        return f"There is no `{RULES_REPO}` repository."
    if why_not_here(rules_repo, rules_repo):
        return f"`{RULES_REPO}` takes no proposals: see `proposals` in its `{SETTINGS_FILE}`."
    if not may_quote(repo, rules_repo.repo, share_private=True):
        return f"More people can read `{RULES_REPO}` than this repository."
    is_private = audience_of(repo) == Audience.PRIVATE and repo.id != rules_repo.repo.id
    if is_private and not repo_config(rules_repo, repo).share_reviews:
        return f"This repository is private, and `share_reviews` is off in `{SETTINGS_FILE}`."
    return None


async def why_not_quoted(forge: Forge, repo: Repo, rules_repo: CachedRepo | None) -> str | None:
    """Like `why_not_contributing`, but also asks the forge for teams and collaborators."""
    reason = why_not_contributing(repo, rules_repo)
    shares = repo_config(rules_repo, repo).share_reviews
    if rules_repo and not reason and not await may_quote_now(forge, repo, rules_repo.repo, shares):
        return f"Some people can read `{RULES_REPO}` who cannot read this repository."
    return reason


@dataclass(frozen=True)
class Proposals:
    """The proposals of one repository, which was just synced."""

    services: Services
    cached: CachedRepo
    rules_repo: CachedRepo | None

    @classmethod
    async def of(cls, services: Services, cached: CachedRepo) -> Self:
        return cls(services, cached, await org_rules(services, cached.repo.org))

    async def hold_back(self, force: bool = False, dry_run: bool = False) -> Outcome | None:
        """Say why there can be no new proposal now, or return None. Call it before drafting."""
        forge, repo = self.services.forge, self.cached.repo
        if reason := why_not_here(self.cached, self.rules_repo):
            return Outcome(reason)
        notes = [] if dry_run else (await self.tend()).notes
        earlier = await read_proposals(self.services, repo)
        if waiting := next((pull for pull in earlier if pull.is_open), None):
            return Outcome(f"A proposal is still open: {waiting.html_url}", notes=notes)
        for pull in [] if force else earlier:
            is_recent = forge.clock() < pull.created_at + WEEK
            if is_recent and not await was_withdrawn(forge, repo, pull):
                return Outcome(f"The last proposal is less than a week old: {pull.html_url}")
        return None

    async def chooser(self, same_advice: SameAdvice) -> Chooser:
        verdicts = await load_verdicts(self.services, self.cached.repo, self.cached.layer)
        if self.cached.layer.scope == "org":
            return Chooser(self._in_force(), verdicts, same_advice)
        instructions = await instructions_of(self.services, self.cached)
        return Chooser(self._in_force(), verdicts, same_advice, instructions.rules)

    async def submit(self, selection: Selection, dry_run: bool = False) -> Outcome:
        """Open the pull request for what a `Chooser` chose. Raises `Unwritable` and `OutOfDate`."""
        if not (selection.rules or selection.prunings):
            return Outcome(selection=selection)
        # Drafting can take minutes, and the default branch has moved on.
        cached = await sync_repo(self.services, self.cached.repo.id) or self.cached
        return await (await self.of(self.services, cached))._submit(selection, dry_run)

    async def _submit(self, selection: Selection, dry_run: bool) -> Outcome:
        kind = await self._kind()
        most = max(MAX_RULES - len(selection.rules), KEPT_FOR_PRUNING)
        public = await self._public_sets(kind.base)
        prunings = [each for each in selection.prunings if each.rule.source.path not in public]
        prunings, files = await prune(kind.base, prunings, most)
        outcome, target, rules = Outcome(), None, selection.rules[: MAX_RULES - len(prunings)]
        if rules:
            target = await find_target(self.services, kind.base, files)
            rules = rules[: await bounded(room_in, target)]
            files[target.path] = content = await bounded(append_rules, target, rules)
            outcome.path = target.path
            outcome.added = to_text(content).removeprefix(to_text(target.content))
        if linked := sorted(public.intersection(files)):
            raise Unwritable(
                f"{linked[0]} has `public: true`, and Rulekeeper proposes nothing into a public "
                "file. Replace the link that leads there with a file of its own."
            )
        waiting = selection.waiting + len(selection.rules) - len(rules)
        waiting += len(selection.prunings) - most if len(prunings) == most else 0
        outcome.selection = replace(selection, rules=rules, prunings=prunings, waiting=waiting)
        if files and not dry_run:
            result = await self._open(replace(kind, files=files), target, outcome.selection)
            outcome.pull, outcome.notes = result.pull, result.notes
        return outcome

    async def _open(self, kind: BotPull, target: Target | None, selection: Selection) -> Result:
        services, repo, files = self.services, self.cached.repo, kind.files or {}
        copies, copied = await generated_files(services, self.cached, self.rules_repo, files)
        message = commit_message(selection.rules, selection.prunings)
        quoting: list[Draft | Pruning] = [*selection.rules, *selection.prunings]
        wanted = replace(
            kind,
            files={**copies, **files},
            title=message.partition("\n")[0],
            body=messages.proposal_body(repo, target, selection, sorted(copies)),
            message=message,
            sources=copied.union(*(each.sources for each in quoting)),
            is_covered_by=_never,  # A refusal covers rules, and the chooser has left those out.
        )
        async with self._lock():
            # First, so that its closing is noticed even if this process dies before it hears of it.
            await note_state(services.redis, repo.id, proposed=True)
            result = await wanted.reconcile()
        number, ids = result.pull and result.pull.number, [each.id for each in quoting]
        await record_event(services.redis, repo.id, "proposal_opened", pull=number, rules=ids)
        await read_proposals(services, repo)
        return result

    async def tend(self, prunable: Prunable | None = None) -> Result:
        """Read the verdicts, and bring the pull requests in line with the files and settings."""
        services, repo = self.services, self.cached.repo
        async with self._lock():
            known, wanted = await read_proposals(services, repo), await self._kind()
            drops = [c for p in known if p.is_open for c in await record_drops(wanted.base, p)]
            known = await read_proposals(services, repo) if drops else known
            if not repo_config(self.rules_repo, repo).proposals:
                wanted = replace(wanted, files={}, why_closed=messages.SWITCHED_OFF)
            elif pull := next((pull for pull in known if pull.is_open), None):
                try:
                    wanted = await self._kept_current(wanted, pull, prunable)
                except Unwritable:
                    pass  # Whoever mends the file sets this off again.
                except (Failure, Busy):
                    await wanted.reconcile(known)  # Text with too many readers cannot wait.
                    raise
            result = await wanted.reconcile(known)
        for comment_id in drops:
            await react(services.forge, repo, comment_id, "+1")
        for verb, number in result.did:
            if verb == "closed":
                await record_event(services.redis, repo.id, "proposal_withdrawn", pull=number)
                await read_proposals(services, repo)
        return result

    async def _kept_current(self, kind: BotPull, pull: Pull, prunable: Prunable | None) -> BotPull:
        """Withdraw a stale pruning, take out what was dropped, or bring the rest up to the base.

        Left in conflict, the easy way out would be to close the proposal, which refuses its rules.
        """
        branch, dropped = await PullBranch.read(kind.base, pull), dropped_from(pull.body)
        commit = next((each for each in branch.commits if recorded_rules(each.message)), None)
        if not (commit and commit.parents and branch.is_ours):
            return kind
        if not (ids := recorded_rules(commit.message).keys() - dropped):
            return replace(kind, files={}, why_closed=messages.ALL_DROPPED)
        files: dict[str, bytes | None] = {}
        if removing := set(filter(is_pruning, ids)):
            if await branch.is_overtaken() or (prunable and removing - await prunable()):
                return replace(kind, files={}, why_closed=messages.OVERTAKEN)
            if not dropped:
                return kind
            proposed = await sections_at(kind.base.at(commit.sha))
            _, files = await prune(kind.base, prunings_in(proposed, self._in_force(), removing))
        target = await find_target(self.services, kind.base, files)
        written = await content_of(kind.base.at(commit.sha), target.path) or b""
        if added := await bounded(added_rules, written, target.format, ids):
            files[target.path] = await bounded(carry_over, added, target)
        elif ids - removing:
            return kind  # Rules go into another file now, and moving these is for people to decide.
        copies, copied = await generated_files(self.services, self.cached, self.rules_repo, files)
        # The body records whose text the branch holds, so a new source has to be added to it.
        body = None if copied <= recorded_sources(pull) else pull.body
        return replace(
            kind,
            files=copies | files,
            body=body,
            sources=copied,
            # The newest commit with a record must hold all the rules, for the verdicts on them.
            message=DROP_COMMIT if dropped else commit.message,
            may_open=_never,
        )

    async def _public_sets(self, tree: ForgeTree) -> set[str]:
        """List the files that repositories more open than `.rules` get, and where they lead."""
        paths = {file.path for file in self.cached.layer.files if file.document.public}
        found = [(await tree.resolve(path)).entry for path in paths]
        return paths | {entry.path for entry in found if entry}

    async def _kind(self) -> BotPull:
        """Describe what all proposals here have in common. As it is, it changes no branch."""
        return BotPull(
            await default_branch_tree(self.services, self.cached),
            BRANCH_PREFIX,
            reviewers=repo_config(self.rules_repo, self.cached.repo).reviewers,
            shares=self._shares,
            sources_of=partial(sources_of, self.rules_repo),
        )

    def _shares(self, source: Repo) -> bool:
        if self.cached.layer.scope == "org":
            return repo_config(self.rules_repo, source).share_reviews
        return org_config(self.rules_repo).share_private

    def _lock(self) -> AbstractAsyncContextManager[None]:
        return self.services.lock(f"proposal-writes:{self.cached.repo.id}")

    def _in_force(self) -> TeamRules:
        return Rulebook(self.rules_repo).rules_for(self.cached)


def sources_of(rules_repo: CachedRepo | None, pull: Pull) -> frozenset[int]:
    """Tell whose text a proposal holds."""
    earlier = {TEAM_ONLY} if _QUOTED_AGENT.search(pull.body) else set()
    if rules_repo and _NAMED_ORG_RULE.search(pull.body):
        earlier.add(rules_repo.repo.id)
    return recorded_sources(pull) or frozenset(earlier)


async def _never(*_: object) -> bool:
    return False
