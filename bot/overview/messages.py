"""The overview as an issue, and as text for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bot.base.wording import count
from bot.forge.models import Repo
from bot.overview.contents import Overview, Topic
from bot.publish.comments import marker
from bot.publish.text import Pieces, as_markdown, as_plain, first_fitting, joined, repo_link
from bot.rules.layout import RULES_REPO, SETTINGS_FILE

TITLE = "Rules overview"
MARKER = marker("overview")
MAX_BYTES = 60_000
LIST_LENGTHS = (25, 8, 2, 0)  # The next is tried until the issue fits.


@dataclass
class Page:
    overview: Overview
    may_name: Callable[[Repo], bool]
    named: dict[int, Repo] = field(default_factory=dict)  # Those that it has named so far.

    def issue_body(self) -> str:
        return first_fitting(MAX_BYTES, ("\n\n".join(self._paragraphs(n)) for n in LIST_LENGTHS))

    def terminal_lines(self) -> list[str]:
        lines = [self._summary().replace("**", "")]
        for heading, advice, entries in self._sections(most=None):
            lines += ["", f"{heading}. {advice}", *(f"  {as_plain(entry)}" for entry in entries)]
        return lines

    def _paragraphs(self, most: int) -> Iterator[str]:
        yield f"{MARKER}\n{self._summary()}"
        for heading, advice, entries in self._sections(most):
            yield from (f"### {heading}", advice, "\n".join(f"- {as_markdown(e)}" for e in entries))
        org = self.overview.org
        yield (
            "<sub>Rulekeeper edits this issue when something changes. Close it to turn that off. "
            f"It names a repository only if everyone who can read `{RULES_REPO}` can read it. "
            f"Whoever runs the bot sees every entry with `rulekeeper doctor {org}`, and what each "
            f"rule costs with `rulekeeper report {org}`.</sub>"
        )

    def _summary(self) -> str:
        overview, things = self.overview, len(self.overview.items)
        needs = count(things, "thing needs", "things need") if things else "Nothing needs"
        repos = count(overview.repositories, "repository")
        kept = f"Rulekeeper keeps {count(overview.rules, 'shared rule')} for the coding agents in"
        if overview.rollout_is_on:
            current = f"{overview.current:,} of {overview.repositories:,}"
            rollout = f"The rules in `AGENTS.md` are up to date in {current}."
        else:
            rollout = (
                f"It copies them to each `AGENTS.md` once `{SETTINGS_FILE}` has "
                "`agents_md = true`, which the pull request with the starter rules sets."
            )
        return f"**{needs} attention.** {kept} {repos}. {rollout}"

    def _sections(self, most: int | None) -> Iterator[tuple[str, str, list[Pieces]]]:
        """Yield each list's heading, advice and entries."""
        for topic in Topic:
            heading, advice = topic.value
            if items := [item for item in self.overview.items if item.topic is topic]:
                shown = [item for item in items if self.may_name(item.repo)][:most]
                entries = [(*self._names([item.repo], 1), ": ", *item.line) for item in shown]
                if rest := len(items) - len(shown):
                    entries.append((f"{rest:,} not listed here",))
                yield f"{heading} ({len(items):,})", advice.format(org=self.overview.org), entries
            elif groups := list(self.overview.groups.get(topic, {}).items())[:most]:
                yield heading, advice, [(*self._names(r, most), ": ", what) for what, r in groups]

    def _names(self, repos: Sequence[Repo], most: int | None) -> Pieces:
        shown = list(filter(self.may_name, repos))[:most]
        if not shown:
            return (count(len(repos), "repository"),)
        self.named |= {repo.id: repo for repo in shown}
        rest = len(repos) - len(shown)
        return (*joined(list(map(repo_link, shown))), f" and {rest:,} more" if rest else "")
