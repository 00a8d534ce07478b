"""What the team decided about the rules that were proposed to it, read back from the forge.

A pull request's body can be edited and Redis can be wiped, but a commit stays readable. So the
commit message records each rule's evidence. The forge reads it as plain text: it holds only ids.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from bot.base.fingerprints import fingerprint
from bot.base.wording import count
from bot.evidence.store import LearningStore
from bot.forge import issues, pulls, repos
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.forge.repos import Commit
from bot.forge.tree import ForgeTree
from bot.proposals.model import BRANCH_PREFIX, Draft, Known, Pruning, Verdict, marks_of
from bot.proposals.store import Proposed, decided, load_state, note_open_proposal, note_state
from bot.publish.bot_pull import recorded_sources
from bot.publish.pull_branch import our_pulls, was_refused
from bot.publish.text import listed
from bot.rulebook.layers import read_layer
from bot.rules.model import Layer, Section
from bot.services import Services
from bot.store.events import record_event

MAX_IDS = 200  # For each rule, the newest: they are the last to leave the evidence.
MAX_ANCESTORS = 20  # People's commits on top of the bot's, in a branch that was then replaced.

_TRAILER = re.compile(r"^Rulekeeper-Rule: ([LP][0-9a-f]{8})((?: [\w-]+)*)$", re.M | re.A)
DROPPED = "dropped"
_DROPPED = re.compile(rf"^<!-- rulekeeper:{DROPPED} ([LP][0-9a-f]{{8}}) -->", re.M)
_RULE_ID = re.compile(r"\bL[0-9a-f]{8}\b")


def title_for(verbs: Iterable[str]) -> str:
    counts = Counter(verbs)
    if counts.keys() == {"add"}:
        return f"Propose {count(counts['add'], 'rule')} for coding agents"
    changes = listed([f"{verb} {count(number, 'rule')}" for verb, number in counts.items()])
    return f"Propose to {changes} for coding agents"


def commit_message(rules: Sequence[Draft], prunings: Sequence[Pruning] = ()) -> str:
    """Its first line is the pull request's title."""
    records = {}
    for rule in rules:
        newest = sorted(rule.evidence, key=lambda evidence: evidence.at)[-MAX_IDS:]
        records[rule.id] = [each.id for each in newest]
    records |= {each.id: [*each.marks, *each.answers[-MAX_IDS:]] for each in prunings}
    trailers = [" ".join(["Rulekeeper-Rule:", id_, *ids]) for id_, ids in records.items()]
    return "\n".join([title_for(map(verb_of, records, records.values())), "", *trailers])


def verb_of(rule_id: str, evidence: Iterable[str]) -> str:
    """Tell from its record what a change does."""
    if not is_pruning(rule_id):
        return "add"
    return "remove" if any(mark.startswith("remove-") for mark in evidence) else "reword"


def is_pruning(rule_id: str) -> bool:
    return rule_id.startswith("P")


def recorded_rules(message: str) -> dict[str, frozenset[str]]:
    """Read each rule's id, with the ids of its evidence, from a commit message."""
    return {rule_id: frozenset(ids.split()) for rule_id, ids in _TRAILER.findall(message)}


def dropped_from(body: str) -> set[str]:
    """Read the ids of the changes that the team has refused with `/rulekeeper drop`."""
    return set(_DROPPED.findall(body))


class Verdicts:
    """Closed proposals, judged against the repository's rule files as they are today."""

    def __init__(self, proposals: Mapping[int, Sequence[Proposed]], layer: Layer) -> None:
        today = [section for file in layer.files for section in file.document.sections]
        unknown = any(file.document.error for file in layer.files if file.format != "trigger")
        self._judged = [
            (rule, _judge(rule, number, today, unknown))
            for number in sorted(proposals, reverse=True)
            for rule in proposals[number]
            if not is_pruning(rule.id)
        ]
        self._pruned = [
            rule for rules in proposals.values() for rule in rules if is_pruning(rule.id)
        ]
        # Remarks that a rewording has answered, and that call for no other.
        self.reworded_for = frozenset[str]().union(*(rule.evidence for rule in self._pruned))
        # Every wording that was decided on, the newest first.
        self.texts = [
            Known(said.body or said.title, verdict)
            for rule, verdict in self._judged
            for said in rule.versions
        ]

    def on(self, rule_id: str, evidence: Iterable[str]) -> Verdict | None:
        """Find the verdict on a rule with this id, or with any of this evidence."""
        ids = set(evidence)
        return next((v for r, v in self._judged if r.id == rule_id or r.evidence & ids), None)

    def rules_out(self, pruning: Pruning) -> bool:
        """Was it refused, or made once and undone since?"""
        return any(
            each.id == pruning.id or not (each.merged or each.evidence.isdisjoint(pruning.marks))
            for each in self._pruned
        )


async def load_verdicts(services: Services, repo: Repo, layer: Layer) -> Verdicts:
    if (await load_state(services.redis, repo.id)).proposed is None:
        await read_proposals(services, repo)  # After a wipe, the refusals come back first.
    return await asyncio.to_thread(Verdicts, await decided(services.redis, repo.id).all(), layer)


async def read_proposals(services: Services, repo: Repo) -> list[Pull]:
    """List the bot's proposals, newest first, and store what the team has decided."""
    forge, redis = services.forge, services.redis
    async with services.lock(f"proposals:{repo.id}"):
        has_pulls = repo.has_pull_requests and not (repo.empty or repo.mirror)
        proposals = await our_pulls(forge, repo, BRANCH_PREFIX) if has_pulls else []
        records = decided(redis, repo.id)
        known = await records.all()
        for pull in proposals:
            stored = known.get(pull.number, [])
            if _is_settled(pull, stored):
                continue
            rules = await _rules_of(forge, repo, pull)
            if pull.is_open and not rules:  # Reopening takes a refusal back.
                await records.forget(pull.number)
            elif rules and rules != stored:
                await records.save(pull.number, rules)
                if not pull.is_open:
                    event = "proposal_merged" if pull.merged else "proposal_closed"
                    await record_event(redis, repo.id, event, pull=pull.number)
        waiting = next((pull.html_url for pull in proposals if pull.is_open), None)
        await note_open_proposal(redis, repo.id, waiting)
        if proposals:
            await LearningStore(redis, repo.id).note(verdicts=_fingerprint_of(await records.all()))
        sources = frozenset[int]().union(*map(recorded_sources, proposals))
        quoted = " ".join(map(str, sorted(sources)))
        # Once true it stays so: a run that is opening one has said so, or left a branch behind.
        proposed = bool(proposals or (await load_state(redis, repo.id)).proposed)
        await note_state(redis, repo.id, proposed=proposed, quoted=quoted)
    return proposals


def _is_settled(pull: Pull, stored: Sequence[Proposed]) -> bool:
    """Is all stored that the team has decided there?"""
    has_only_drops = all(rule.dropped for rule in stored)
    if pull.is_open:
        return has_only_drops and {rule.id for rule in stored} == dropped_from(pull.body)
    # The forge may record a force-push only after the close, so finding nothing is not final. And
    # it can have been reopened and merged without our seeing it open.
    return not has_only_drops and pull.merged == any(rule.merged for rule in stored)


def _fingerprint_of(proposals: Mapping[int, Sequence[Proposed]]) -> str:
    verdicts = [(n, r.id, r.merged, r.dropped) for n, rules in proposals.items() for r in rules]
    return fingerprint(sorted(verdicts)) if verdicts else ""


async def was_withdrawn(forge: Forge, repo: Repo, pull: Pull) -> bool:
    """Did the bot close it? That decides nothing about its rules."""
    return not (pull.is_open or pull.merged or await was_refused(forge, repo, pull))


def _judge(rule: Proposed, number: int, today: Sequence[Section], unknown: bool) -> Verdict:
    if not rule.merged:
        return Verdict("refused", f"It was declined in pull request {number}.")
    if unknown or any(_is_version_of(section, rule.id, rule.versions) for section in today):
        return Verdict("adopted", f"It was merged in pull request {number}.")
    return Verdict("refused", f"It was merged in pull request {number} and deleted later.")


def _is_version_of(section: Section, rule_id: str, versions: Sequence[Section]) -> bool:
    """Recognise a rule that people may have reworded, retitled or stripped of its `sources:`."""
    if named := _RULE_ID.findall(section.sources):
        return rule_id in named
    return any(
        section.key == known.key
        or (known.number is not None and section.number == known.number)
        or (section.body and section.body == known.body)
        for known in versions
    )


async def _rules_of(forge: Forge, repo: Repo, pull: Pull) -> list[Proposed]:
    """List the changes that are decided: all of them, or else those that were dropped."""
    is_undecided = pull.is_open or await was_withdrawn(forge, repo, pull)
    dropped = dropped_from(pull.body)
    commit = None if is_undecided and not dropped else await _own_commit(forge, repo, pull)
    if commit is None:
        return []
    written = await sections_at(ForgeTree(forge, repo, commit.sha))
    head = await pulls.last_head(forge, repo, pull.number) or commit.sha
    left = written if head == commit.sha else await sections_at(ForgeTree(forge, repo, head))

    def proposed(rule_id: str, evidence: frozenset[str]) -> Proposed:
        if is_pruning(rule_id):
            # Whoever puts the rule back before the merge refuses just that change.
            is_merged = pull.merged and _copies(evidence, left) <= _copies(evidence, written)
            return Proposed(id=rule_id, evidence=evidence, versions=(), merged=is_merged)
        first = [section for section in written if rule_id in section.sources]
        last = [section for section in left if _is_version_of(section, rule_id, first)]
        versions = tuple(dict.fromkeys([*first, *last]))
        merged = pull.merged and bool(last)
        return Proposed(id=rule_id, evidence=evidence, versions=versions, merged=merged)

    recorded = recorded_rules(commit.message)
    rules = await asyncio.to_thread(lambda: [proposed(*rule) for rule in recorded.items()])
    if is_undecided:
        return [rule.model_copy(update={"dropped": True}) for rule in rules if rule.id in dropped]
    return rules


def _copies(marks: frozenset[str], sections: Sequence[Section]) -> int:
    """Count the rules that are as a pruning found its own."""
    verbs = "remove", "reword"
    return sum(marks.issuperset(marks_of(verb, each)) for each in sections for verb in verbs)


async def _own_commit(forge: Forge, repo: Repo, pull: Pull) -> Commit | None:
    """The commit as the bot made it, also when a force-push has since replaced it."""
    bot = await forge.accounts()
    amended = None
    async for commit in _commits_ever_in(forge, repo, pull):
        if commit.author in bot and recorded_rules(commit.message):
            if commit.committer in bot:
                return commit
            amended = amended or commit
    return amended


async def _commits_ever_in(forge: Forge, repo: Repo, pull: Pull) -> AsyncIterator[Commit]:
    for commit in await pulls.pull_commits(forge, repo, pull.number):
        yield commit
    for entry in await issues.timeline(forge, repo, pull):
        push = json.loads(entry.body or "{}") if entry.type == "pull_push" else {}
        # A force-push names the old head and the new one.
        sha = (push.get("commit_ids") or [None])[0] if push.get("is_force_push") else None
        for _ in range(MAX_ANCESTORS):
            replaced = await repos.find_commit(forge, repo, sha) if sha else None
            if replaced is None:
                break
            yield replaced
            # Anything below a record is the base branch, which holds earlier proposals.
            parents = [] if recorded_rules(replaced.message) else replaced.parents
            sha = parents[0] if parents else None


async def sections_at(tree: ForgeTree) -> list[Section]:
    layer = await read_layer(tree)
    return [section for file in layer.files for section in file.document.sections]
