"""Turns what the checks and the model found into findings of a pull request. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from bot.base.fingerprints import fingerprint
from bot.changes.checking import Breach
from bot.findings.model import Claim, GivenRule, Quote
from bot.forge.pulls import Pull
from bot.publish.text import shorten
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.tallies import wording_of
from bot.rules.headings import slug
from bot.rules.model import Rule

MAX_TITLE = 200
MAX_TEXT = 2000


@dataclass(frozen=True)
class Claims:
    pull: Pull
    rulebook: Rulebook  # All of it may be quoted in the pull request, for now.

    def given(self, rule: Rule) -> GivenRule:
        repo, source = self.pull.repo, rule.source
        place = f"{source.repository}/src/branch/{quote(source.branch)}/{quote(source.path)}"
        return GivenRule(
            id=rule.id,
            title=shorten(rule.title, MAX_TITLE),
            scope=rule.scope,
            repo_id=self.rulebook.private_home(rule) or repo.id,
            url=f"{repo.forge_url}/{place}#{quote(slug('rules', rule.title))}",
            wording=wording_of(rule.title, rule.body),
        )

    def of(self, breaches: Iterable[Breach], prompted: Iterable[Rule] = ()) -> Iterator[Claim]:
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
                rule=self.given(rule),
                quotes=tuple(Quote(text=text, repo_id=home) for home in private if home),
                by=by,
                key=fingerprint(subject, seen[subject]),
                locked_to=self.pull.user.id if rule.locked else None,
            )
