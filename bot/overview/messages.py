"""The overview as an issue, and as text for a terminal."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from bot.base.wording import count
from bot.forge.models import Repo
from bot.overview.contents import Overview, RuleRow, Topic
from bot.overview.costs import cost_section
from bot.publish.comments import marker
from bot.publish.text import Pieces, Quote, as_markdown, as_plain, first_fitting, joined, repo_link
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.selectors import describe

TITLE = "Rules overview"
MARKER = marker("overview")
MAX_BYTES = 60_000
# Entries of a list, names on a line, and rows of the table; the next is tried until the page fits.
LIMITS = ((25, 8, 100), (10, 3, 50), (3, 1, 10), (0, 0, 0))

WITHHELD = (
    "Repositories that do not get every rule",
    f"`{RULES_REPO}` is not open to everyone who can read these repositories, so Rulekeeper writes "
    "only its public rules into their files and comments.",
)
SKIPPED = ("Skipped repositories", "Rulekeeper does not write the rules into their files.")


@dataclass(frozen=True)
class _Page:
    overview: Overview
    visible: Collection[int]  # The repositories that may be named.
    entries: int
    names: int
    rows: int
    named: dict[int, Repo] = field(default_factory=dict)  # Those that it has named so far.

    def may_name(self, repo: Repo) -> bool:
        if repo.id in self.visible:
            self.named[repo.id] = repo
        return repo.id in self.visible

    def link(self, repo: Repo) -> Quote:
        self.named[repo.id] = repo
        return repo_link(repo)

    def headline(self) -> str:
        things = len(self.overview.items)
        if not things:
            return "Nothing needs attention."
        return f"{count(things, 'thing')} {'needs' if things == 1 else 'need'} attention."

    def summary(self) -> str:
        overview = self.overview
        rules = count(len(overview.rules), "shared rule")
        repos = count(overview.repositories, "repository", "repositories")
        served = f"Rulekeeper keeps {rules} for the coding agents in {repos}."
        if not overview.rollout_is_on:
            return (
                f"{served} To have it write them into each repository's `AGENTS.md` by pull "
                f"request, set `agents_md = true` in `{SETTINGS_FILE}`."
            )
        current = f"up to date in {overview.current:,} of {overview.repositories:,}"
        return f"{served} The rules in `AGENTS.md` are {current}."

    def sections(self) -> Iterator[tuple[str, str, list[Pieces]]]:
        """Yield each list's heading, advice and lines."""
        for topic in Topic:
            items = [item for item in self.overview.items if item.topic is topic]
            shown = [item for item in items if item.repo.id in self.visible][: self.entries]
            lines: list[Pieces] = [(self.link(item.repo), ": ", *item.line) for item in shown]
            if rest := len(items) - len(shown):
                lines.append((f"{rest:,} more" if shown else f"{rest:,}", ", not listed here"))
            if items:
                heading, advice = topic.value
                org = items[0].repo.owner.login
                yield f"{heading} ({len(items):,})", advice.format(org=org), lines
        for words, groups in ((WITHHELD, self.overview.withheld), (SKIPPED, self.overview.skipped)):
            if groups:
                yield *words, [(*self.listed(repos), f": {why}") for why, repos in groups.items()]

    def listed(self, repos: Sequence[Repo]) -> Pieces:
        shown = [repo for repo in repos if repo.id in self.visible][: self.names]
        links, rest = joined(list(map(self.link, shown))), len(repos) - len(shown)
        if not rest:
            return links
        return (
            *links,
            f" and {rest:,} more" if shown else count(rest, "repository", "repositories"),
        )

    def rule_rows(self) -> list[RuleRow]:
        """In the file's order; where not all fit, those that have something to show."""
        rows = self.overview.rules
        by_interest = sorted(
            rows, key=lambda r: not (r.overridden_by or r.accepted or r.rejected or r.rule.locked)
        )
        kept = {id(row) for row in by_interest[: self.rows]}
        return [row for row in rows if id(row) in kept]


def _rule_name(row: RuleRow) -> Pieces:
    marks = {"decision": row.rule.kind == "decisions", "locked": row.rule.locked}
    shown = ", ".join(mark for mark, applies in marks.items() if applies)
    name: Pieces = (Quote(row.rule.title), f" ({shown})" if shown else "")
    return (*name, ", ", Quote(describe(row.selector))) if row.selector else name


def issue_body(overview: Overview, home: Repo, visible: Collection[int]) -> str:
    pages = (_Page(overview, visible, *limits) for limits in LIMITS)
    return first_fitting(MAX_BYTES, ("\n\n".join(_paragraphs(page, home)) for page in pages))


def preview(overview: Overview, home: Repo, visible: Collection[int]) -> tuple[str, list[Repo]]:
    """Give the issue without the figures that move all the time, and the repositories it names."""
    page = _Page(overview, visible, *LIMITS[0])
    return "\n\n".join(_paragraphs(page, home, steady=True)), list(page.named.values())


def _paragraphs(page: _Page, home: Repo, steady: bool = False) -> Iterator[str]:
    overview, org = page.overview, home.owner.login
    yield f"{MARKER}\n**{page.headline()}** {page.summary()}"
    for heading, advice, lines in page.sections():
        yield from (f"### {heading}", advice, "\n".join(f"- {as_markdown(li)}" for li in lines))
    if overview.rules:
        yield from ("### Organisation rules", "\n".join(_table(page)))
    if beyond := len(overview.rules) - len(page.rule_rows()):
        yield f"And {count(beyond, 'more rule')}."
    yield from cost_section(overview.report, page.may_name, page.rows, steady)
    if not all(repo_id in page.visible for repo_id in overview.mentioned()):
        yield (
            "Some repositories are only counted here. One is named if there is room, and if "
            f"everyone who can read `{RULES_REPO}` can read it too."
        )
    yield (
        "<sub>Rulekeeper edits this issue when something changes. Close it to turn that off. "
        f"Whoever runs the bot sees every entry with `rulekeeper doctor {org}`, and every "
        f"figure with `rulekeeper report {org}`.</sub>"
    )


def _table(page: _Page) -> Iterator[str]:
    yield "| Rule | Overridden in | Review findings accepted | Rejected |\n|---|---|--:|--:|"
    for row in page.rule_rows():
        cells = [as_markdown(c, True) for c in (_rule_name(row), page.listed(row.overridden_by))]
        yield f"| {' | '.join(cells)} | {row.accepted:,} | {row.rejected:,} |"


def terminal_lines(overview: Overview) -> list[str]:
    everything = overview.repositories + len(overview.items) + len(overview.rules)
    page = _Page(overview, overview.mentioned(), everything, everything, everything)
    lines = [f"{page.headline()} {page.summary()}"]
    for heading, advice, entries in page.sections():
        lines += ["", f"{heading}. {advice}", *(f"  {as_plain(entry)}" for entry in entries)]
    if overview.rules:
        lines += ["", "Organisation rules", *(f"  {_rule_line(page, r)}" for r in overview.rules)]
    return lines


def _rule_line(page: _Page, row: RuleRow) -> str:
    facts = []
    if row.overridden_by:
        facts.append(f"overridden by {as_plain(page.listed(row.overridden_by))}")
    if row.accepted or row.rejected:
        facts.append(f"findings: {row.accepted:,} accepted, {row.rejected:,} rejected")
    name = as_plain(_rule_name(row))
    return f"{name}: {'; '.join(facts)}" if facts else name
