"""One pull request under review: the rules that it has, and how breaches become its findings."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from bot.base.bounded import Result
from bot.base.fingerprints import fingerprint
from bot.changes.checking import Breach
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.findings.model import MAX_TEXT, Claim, Finder, GivenReview, GivenRule, Quote
from bot.findings.reconcile import PullFindings
from bot.findings.store import load_record
from bot.forge.pulls import Pull
from bot.publish.text import shorten
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import confirmed, rulebook_of
from bot.rulebook.tallies import wording_of
from bot.rules.headings import slug
from bot.rules.model import Rule
from bot.services import Services

MAX_FINDINGS = 200  # Of the checks, and as many of the model.


@dataclass(frozen=True)
class PullReview:
    services: Services
    cached: CachedRepo
    pull: Pull
    rulebook: Rulebook
    quotable: Rulebook  # The part that may be quoted in the pull request. No more is run.
    rules: tuple[Rule, ...]

    @classmethod
    async def of(cls, services: Services, cached: CachedRepo, pull: Pull) -> Self:
        rulebook = await confirmed(services, await rulebook_of(services, pull.repo.org), pull.repo)
        quotable = rulebook.quotable_in(pull.repo)
        return cls(services, cached, pull, rulebook, quotable, quotable.rules_for(cached).rules)

    @property
    def uses_model(self) -> bool:
        return self.rulebook.config_for(self.pull.repo).model_review

    async def on_clone(self, work: Callable[[Clone], Awaitable[Result]]) -> Result:
        commits = self.pull.base.sha, self.pull.head.sha
        return await on_clone(self.services, self.pull.repo, commits, work)

    async def record(
        self,
        by: Finder,
        rules: Sequence[Rule] = (),
        breaches: Sequence[Breach] = (),
        unread: Sequence[str] = (),
    ) -> None:
        """Store what the checks or the model found, having been given these rules."""
        services, pull, repo = self.services, self.pull, self.pull.repo
        # A clean pull request then costs no look at its conversation.
        if breaches or pull.comments or await load_record(services.redis, repo.id, pull.number):
            given = tuple(map(self._given, rules))
            review = GivenReview(reviewer=by, commit=pull.head.sha, rules=given)
            claims = [*self._claims(breaches[:MAX_FINDINGS], rules if by == "model" else ())]
            findings = PullFindings(services, repo, pull.number)
            await findings.record_round(review, claims, review.commit, unread)

    def _given(self, rule: Rule) -> GivenRule:
        repo, source = self.pull.repo, rule.source
        place = f"{source.repository}/src/branch/{quote(source.branch)}/{quote(source.path)}"
        url = f"{repo.forge_url}/{place}#{quote(slug('rules', rule.title))}"
        home = self.rulebook.private_home(rule) or repo.id
        return GivenRule.of(rule, home, url=url, wording=wording_of(rule.title, rule.body))

    def _claims(self, breaches: Iterable[Breach], prompted: Iterable[Rule]) -> Iterator[Claim]:
        """A model's words may repeat any of the `prompted` rules, and so share their audience."""
        homes = set(map(self.rulebook.private_home, prompted))
        seen = Counter[object]()
        for rule, path, line, code, text, by in breaches:
            subject = by, rule.id, path, code.strip()
            seen[subject] += 1  # A waiver does not cover a further copy of its line.
            text, private = shorten(text, MAX_TEXT), {*homes, self.rulebook.private_home(rule)}
            yield Claim(
                path=path,
                line=line or None,
                text=text,
                rule=self._given(rule),
                quotes=tuple(Quote(text=text, repo_id=home) for home in private if home),
                by=by,
                key=fingerprint(subject, seen[subject]),
                locked_to=self.pull.user.id if rule.locked else None,
            )
