"""Makes a pull request's decisions, tallies and comments agree with its conversation."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.access.callers import Refusal
from bot.access.team import team_of
from bot.base.bounded import bounded
from bot.evidence.model import Evidence, storable
from bot.evidence.store import LearningStore
from bot.findings.answers import Answer, Mistake, answers_in, decide, with_decisions
from bot.findings.lines import as_conversation, publish_lines, threads_of
from bot.findings.messages import TOPIC, findings_comment, last_number_in
from bot.findings.model import Claim, Decision, Finding, GivenReview, Record
from bot.findings.numbering import OWN_REVIEWERS, Taken, add_round
from bot.findings.privacy import cited_repositories, for_audience
from bot.findings.seal import Seal
from bot.findings.store import change_record, quoting
from bot.forge import issues
from bot.forge.models import Repo
from bot.forge.pulls import find_pull
from bot.forge.reviews import LineComment, line_comments
from bot.publish.comments import ensure_comment, marker
from bot.rulebook.sync import confirmed, rulebook_of
from bot.rulebook.tallies import RuleTally, add_up, save_tallies
from bot.services import Services
from bot.store.events import record_event

MAX_FINDINGS_A_PULL = 500  # Of agents.
PLAUSIBLE_NUMBERS = 100_000  # Above this an answer is a slip, not a sign of an earlier finding.

Learn = Callable[[], Awaitable[None]]  # Has the evidence looked at again.


@dataclass(frozen=True)
class Conversation:
    answers: list[Answer]  # The team's, and those of former members that still stand.
    team: frozenset[int]  # Asked for only when somebody answered.
    taken: Taken
    line_comments: list[LineComment]  # Read only where the bot has findings of its own.


@dataclass(frozen=True)
class PullFindings:
    services: Services
    repo: Repo
    pull: int

    async def record_round(
        self, review: GivenReview, claims: list[Claim], head: str, unread: Sequence[str] = ()
    ) -> tuple[Record, list[Finding]]:
        """Number a review's claims and store them. Safe to repeat. Raises `Refusal`."""
        taken = (await self._conversation(Record())).taken
        record, numbers, now = Record(), list[int](), self.services.forge.clock()

        def change(stored: Record | None) -> Record | None:
            nonlocal record, numbers
            # A slow run on an earlier commit must not undo the round that overtook it.
            earlier = [(each.reviewer, each.commit) for each in (stored or Record()).reviews]
            if review.commit != head and (review.reviewer, head) in earlier:
                message = f"This reviewer has already reported on the newer commit {head[:7]}."
                raise Refusal(409, "outdated", message)
            record, numbers = add_round(stored, review, claims, taken, now, unread)
            if sum(not finding.key for finding in record.findings) > MAX_FINDINGS_A_PULL:
                message = f"A pull request holds at most {MAX_FINDINGS_A_PULL} findings in all."
                raise Refusal(409, "too_many_findings", message)
            # A clean review leaves no record, and so no comment, unless there is one to correct.
            is_correction = record.lost_up_to and review.reviewer not in OWN_REVIEWERS
            return record if record.findings or is_correction else None

        await self._change(change)
        found = {finding.number: finding for finding in record.findings}
        # The stored citation may be another reviewer's, of a rule that this one cannot read.
        numbered = zip(numbers, claims, strict=True)
        return record, [found[number].model_copy(update=dict(claim)) for number, claim in numbered]

    async def reconcile(self, record: Record, head: str, learn: Learn) -> None:
        """Read the answers and show the findings. With `head`, new ones get line comments."""
        forge, repo = self.services.forge, self.repo
        if (pull := await find_pull(forge, repo, self.pull)) is None:
            # An owner deleted the pull request, and the answers with it.
            await self._apply(record, {}, [], repo.default_branch, learn)
            await quoting(self.services.redis, repo.id).forget(self.pull)
            return
        conversation = await self._conversation(record)
        answers, timeline = conversation.answers, []
        if answers and any(finding.locked_to for finding in record.findings):
            timeline = await issues.timeline(forge, repo, pull)
        pushes = [entry for entry in timeline if entry.type == "pull_push"]
        decisions, mistakes = decide(record, answers, conversation.team, pushes)
        record = await self._apply(record, decisions, answers, pull.base.label, learn)
        await self._publish(record, mistakes, conversation.line_comments, head)

    @property
    def _seal(self) -> Seal:
        secret = self.services.settings.webhook_secret.get_secret_value()
        return Seal(secret, self.repo.id, self.pull)

    async def _change(self, change: Callable[[Record | None], Record | None]) -> None:
        await change_record(self.services.redis, self.repo.id, self.pull, change)

    async def _conversation(self, record: Record) -> Conversation:
        """Only the team's comments are parsed, and those in which a former member decided."""
        forge, repo = self.services.forge, self.repo
        bot, comments = await forge.accounts(), await issues.comments(forge, repo, self.pull)
        ours = [c for c in comments if c.user in bot and c.body.startswith(marker(TOPIC))]
        has_own = any(finding.key for finding in record.findings)
        lines = await line_comments(forge, repo, self.pull) if has_own else []
        comments += as_conversation(lines)
        likely = [c for c in comments if c.user not in bot and "/rulekeeper" in c.body.lower()]
        likely = [c for c in likely if not repo.was_migrated(c.created_at)]
        team = await team_of(forge, repo) if likely else frozenset()
        decided = {finding.decision.url for finding in record.findings if finding.decision}
        heard = [c for c in likely if c.user.id in team or c.html_url in decided]
        threads = threads_of(lines, bot, record)
        answers = await bounded(answers_in, heard, bot, threads) if heard else []
        shown_up_to = max((last_number_in(c.body) for c in ours), default=0)
        numbers = (n for each in answers for n in each.command.numbers if n < PLAUSIBLE_NUMBERS)
        keys = self._seal.keys_in(ours[0].body) if ours else {}
        return Conversation(answers, team, Taken(shown_up_to, frozenset(numbers), keys), lines)

    async def _apply(
        self,
        before: Record,
        decisions: dict[int, Decision],
        answers: list[Answer],
        branch: str,
        learn: Learn,
    ) -> Record:
        """The record is written last, so a run that died is done again in full."""
        redis, repo_id, after = self.services.redis, self.repo.id, with_decisions(before, decisions)
        await save_tallies(redis, repo_id, self.pull, tallies_of(after, self.pull))
        changed = {f.number for f in before.findings if f.decision != decisions.get(f.number)}
        if not changed:
            return after
        # The bot does not learn from its own words.
        accepted = (f for f in (*before.findings, *after.findings) if f.verdict == "accepted")
        if taught := changed & {finding.number for finding in accepted if not finding.key}:
            # Evidence can be quoted in a proposal later, when the audience may be wider.
            quotable = for_audience(after, {repo_id}).findings
            await self._teach([f for f in quotable if f.number in taught], answers, branch)
            await learn()
        await self._change(lambda now: now and with_decisions(now, decisions))
        for finding in (finding for finding in after.findings if finding.number in changed):
            await record_event(
                redis,
                repo_id,
                "finding_decided",
                pull=self.pull,
                finding=finding.id,
                rule=finding.rule.id if finding.rule else None,
                decision=finding.verdict or "withdrawn",
                by=finding.decision.by if finding.decision else None,
            )
        return after

    async def _teach(self, findings: list[Finding], answers: list[Answer], branch: str) -> None:
        store = LearningStore(self.services.redis, self.repo.id)
        writers = {each.comment.id: f"user:{each.comment.user.id}" for each in answers}
        for finding in findings:
            decision = finding.decision
            evidence = Evidence(
                id=f"f{self.pull}-{finding.id}",
                kind="finding",
                branch=branch,
                text=storable(finding.text),
                path=finding.path,
                at=decision.at if decision else finding.reported_at,
                pull=self.pull,
                url=decision.url if decision else "",
                person=writers[decision.comment_id] if decision else "",
            )
            await store.keep(evidence, counts=finding.verdict == "accepted")

    async def _publish(
        self, record: Record, mistakes: list[Mistake], line_comments: list[LineComment], head: str
    ) -> None:
        forge, repo, pull = self.services.forge, self.repo, self.pull
        quoted = quoting(self.services.redis, repo.id)
        source_id = await self._quotable_source(record)
        if source_id:  # Noted before the write and cleared after it, so no such comment is missed.
            await quoted.save(pull, source_id)
        visible = for_audience(record, {repo.id, source_id or repo.id})
        text = findings_comment(repo, visible, mistakes) + self._seal.line_for(record)
        # A comment that a person deleted comes back only when a review has something new to say.
        # While a check fails it always does, since the status points to it.
        is_news = record.shown_revision != record.revision or bool(record.open_by("check"))
        await ensure_comment(forge, repo, pull, TOPIC, text, create=is_news)
        await publish_lines(forge, repo, pull, visible, line_comments, head)
        if not source_id:
            await quoted.forget(pull)
        shown = {"shown_revision": record.revision}
        if head:
            shown["commented_up_to"] = record.last_number
        await self._change(lambda now: now and now.model_copy(update=shown))

    async def _quotable_source(self, record: Record) -> int | None:
        """The id of `.rules`, if the record names its rules and the comment may too."""
        rulebook = await rulebook_of(self.services, self.repo.org)
        source = rulebook.source
        if source is None or source.repo.id not in cited_repositories(record) - {self.repo.id}:
            return None
        rulebook = await confirmed(self.services, rulebook, self.repo)
        return source.repo.id if rulebook.may_quote(self.repo) else None


def tallies_of(record: Record, pull: int) -> list[RuleTally]:
    """A waiver says nothing for or against a rule. A finding that was since fixed still counts."""
    tallies = []
    for finding in record.findings:
        rule, verdict = finding.rule, finding.verdict
        rejected_pulls = [pull] if verdict == "rejected" else []
        is_wrong_model = rejected_pulls and finding.by == "model"
        is_gone = finding.is_fixed if finding.key else not finding.is_current
        if rule:
            tally = RuleTally(
                rule_id=rule.id,
                title=rule.title,
                scope=rule.scope,
                raised=1,
                fixed=int(is_gone and not rejected_pulls),
                accepted=int(verdict == "accepted"),
                rejected=len(rejected_pulls),
                rejected_pulls=rejected_pulls,
                model_rejections=((rule.wording, pull),) if is_wrong_model else (),
            )
            tallies.append(tally)
    return add_up(tallies)
