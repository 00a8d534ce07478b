"""Reads where one repository stands, at its cached commit. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from bot.agentfiles.hand_edits import restored_by
from bot.agentfiles.loading import blocks_kept
from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.agentfiles.policy import Policy, Skip
from bot.agentfiles.store import BlockStatus
from bot.agentfiles.updates import default_branch_tree
from bot.agentfiles.workspace import FilePlan, Workspace
from bot.forge.models import Repo
from bot.forge.pulls import Pull, last_head
from bot.forge.tree import ForgeTree
from bot.publish.pull_branch import edits_for, our_pulls
from bot.rulebook.model import CachedRepo
from bot.rulebook.skills import Skill, read_skill
from bot.rules.block import setup_of
from bot.services import Services

BRANCH_PREFIX = "rulekeeper/agents-md"
# The name tells, also after Redis is wiped, that a branch never held the organisation's rules.
WITHHELD = "-own-rules"


@dataclass(frozen=True)
class Situation:
    cached: CachedRepo
    policy: Policy
    base: ForgeTree
    pulls: list[Pull]  # The bot's, newest first.
    skip: Skip | None = None
    is_held: bool = False
    inputs: RolloutInputs | None = None
    plan: FilePlan = field(default_factory=FilePlan)
    restored: Sequence[str] = ()  # Files from which somebody may have deleted the rules.

    @property
    def repo(self) -> Repo:
        return self.cached.repo

    @property
    def withholds(self) -> bool:
        return self.policy.rulebook.withholds(self.repo)

    @property
    def open_pulls(self) -> list[Pull]:
        return [pull for pull in self.pulls if pull.is_open]

    @property
    def turn(self) -> str:
        """Names the repository's next pull request, for the daily limit."""
        return f"{self.repo.id} after {self.pulls[0].number if self.pulls else 0}"

    @property
    def status_without_changes(self) -> BlockStatus:
        if self.skip or self.is_held:
            return "off" if self.skip else "held"
        return "blocked" if self.plan.faults else "current"

    @property
    def needs_review(self) -> bool:
        """Might it undo what somebody did? It is then merged neither in bulk nor automatically."""
        return bool(self.plan.undone or self.restored)

    @property
    def may_automerge(self) -> bool:
        is_rule_text = all(change.is_rule_text for change in self.plan.changes)
        is_on = self.policy.config.for_repo(self.repo.name).automerge
        is_safe = not (self.needs_review or self.plan.cut_off)
        return is_on and is_rule_text and bool(self.plan.changes) and is_safe

    def sources_of(self, pull: Pull) -> frozenset[int]:
        """Name `.rules` for a pull request that offered its rules where they are now withheld."""
        source = self.policy.org_rules
        held_its_rules = not pull.head.label.startswith(BRANCH_PREFIX + WITHHELD)
        if source and self.withholds and held_its_rules and not pull.merged:
            return frozenset({source.repo.id})
        return frozenset()

    async def was_offered_in(self, pull: Pull) -> bool:
        """Did this closed pull request offer the same rules and skills, for the same agents?"""
        forge = self.base.forge
        head = await last_head(forge, self.repo, pull.number)
        if head is None or self.inputs is None:
            return False
        tree = self.base.at(head)
        if await edits_for(tree, {change.path: change.after for change in self.plan.skill_changes}):
            return False
        offered = await blocks_kept(Workspace(tree))
        return not self.plan.other_changes or _offer(self.plan.block, self.inputs.rules.digest) in [
            _offer(block.text, block.digest) for _, block in offered
        ]


def _offer(block: str, digest: str | None) -> object:
    """What a refusal covers. A file for one more agent is no reason to ask again."""
    setup = setup_of(block)
    return digest, setup.named_targets, setup.connected


async def read_situation(
    services: Services, cached: CachedRepo, policy: Policy, as_if_on: bool = False
) -> Situation:
    repo = cached.repo
    base = await default_branch_tree(services, cached)
    has_pulls = repo.takes_pull_requests and repo.permissions.pull and cached.layer.commit
    pulls = await our_pulls(services.forge, repo, BRANCH_PREFIX) if has_pulls else []
    skip = policy.skip(cached, as_if_on)
    if pulls or not skip:
        policy = await policy.confirmed(services, repo)
    if skip:
        return Situation(cached, policy, base, pulls, skip=skip)
    if policy.is_held(cached):
        return Situation(cached, policy, base, pulls, is_held=True)
    inputs = RolloutInputs.of(
        policy.rulebook, repo, policy.rules_to_commit(cached), services.settings
    )
    skills = await _skills(services, policy, repo)
    plan = await plan_files(base, inputs, policy.wants_first_block(cached), skills)
    restored = await restored_by(base, plan.changes) if any(p.merged for p in pulls) else ()
    return Situation(cached, policy, base, pulls, inputs=inputs, plan=plan, restored=restored)


async def _skills(services: Services, policy: Policy, repo: Repo) -> list[Skill]:
    source, names = policy.org_rules, policy.skills_for(repo)
    if not (source and names):
        return []
    tree, known = await default_branch_tree(services, source), services.shared(_recent_skills)
    skills = [known.get((tree.sha, name)) or await read_skill(tree, name) for name in names]
    known.update({(tree.sha, skill.name): skill for skill in skills})
    return skills


def _recent_skills(_: Services) -> LRUCache[tuple[str, str], Skill]:
    """By commit and name, so that a rollout to many repositories reads each skill once."""
    return LRUCache(16_000_000, lambda skill: 1000 + sum(map(len, skill.files.values())))
