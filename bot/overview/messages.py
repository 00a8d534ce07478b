"""The overview as an issue, and as text for a terminal."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bot.agentfiles.policy import Skip
from bot.base.wording import count
from bot.forge.models import Repo
from bot.overview.contents import Overview, RuleRow, Topic
from bot.publish.comments import marker
from bot.publish.text import Pieces, Quote, as_markdown, as_plain, first_fitting, joined, repo_link
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.selectors import describe

TITLE = "Rules overview"
MARKER = marker("overview")
MAX_BYTES = 60_000
# Entries of a list, names on a line, and rows of the table; the next is tried until the page fits.
LIMITS = ((25, 8, 100), (10, 3, 50), (3, 1, 10), (0, 0, 0))


@dataclass(frozen=True)
class _Page:
    report: Overview
    visible: Collection[int]  # The repositories that may be named.
    entries: int
    names: int
    rows: int

    def headline(self) -> str:
        things = len(self.report.items)
        if not things:
            return "Nothing needs attention."
        return f"{count(things, 'thing')} {'needs' if things == 1 else 'need'} attention."

    def summary(self) -> str:
        report = self.report
        rules = count(len(report.rules), "organisation rule")
        served = f"{rules} for {count(report.repositories, 'repository', 'repositories')}."
        if not report.rollout_is_on:
            return (
                f"{served} To keep `AGENTS.md` current by pull request, set `agents_md = true` "
                f"in `{SETTINGS_FILE}`."
            )
        skipped = report.repositories - report.rolled_out_to
        current = f"current in {report.current:,} of {report.repositories:,}"
        rest = f"; {skipped:,} {'is' if skipped == 1 else 'are'} skipped" if skipped else ""
        return f"{served} The block in `AGENTS.md` is {current}{rest}."

    def topics(self) -> Iterator[tuple[str, str, list[Pieces]]]:
        for topic in Topic:
            items = [item for item in self.report.items if item.topic is topic]
            named = [item for item in items if item.repo.id in self.visible]
            lines: list[Pieces] = [
                (repo_link(i.repo), ": ", *i.line) for i in named[: self.entries]
            ]
            if beyond := len(named) - len(lines):
                lines.append((f"{beyond:,} more",))
            if unnamed := len(items) - len(named):
                where = "a repository that is" if unnamed == 1 else "repositories that are"
                lines.append((f"{unnamed:,} in {where} not named here",))
            if items:
                heading, advice = topic.value
                org = items[0].repo.owner.login
                yield f"{heading} ({len(items):,})", advice.format(org=org), lines

    def skipped(self) -> list[Pieces]:
        groups = self.report.skipped
        return [(*self.listed(groups[s]), f": {s.value}") for s in Skip if groups.get(s)]

    def listed(self, repos: Sequence[Repo]) -> Pieces:
        named = [repo_link(repo) for repo in repos if repo.id in self.visible][: self.names]
        rest = len(repos) - len(named)
        if not rest:
            return joined(named)
        if not named:
            return (count(rest, "repository", "repositories"),)
        return (*joined(named), f" and {rest:,} more")

    def rule_rows(self) -> list[RuleRow]:
        """In the file's order; where not all fit, those that have something to show."""
        rows = self.report.rules
        by_interest = sorted(
            rows, key=lambda r: not (r.overridden_by or r.accepted or r.rejected or r.rule.locked)
        )
        kept = {id(row) for row in by_interest[: self.rows]}
        return [row for row in rows if id(row) in kept]


def _rule_name(row: RuleRow) -> Pieces:
    marks = ["decision"] * (row.rule.kind == "decisions") + ["locked"] * row.rule.locked
    name: Pieces = (Quote(row.rule.title), f" ({', '.join(marks)})" if marks else "")
    return (*name, ", ", Quote(describe(row.selector))) if row.selector else name


def issue_body(report: Overview, home: Repo, visible: Collection[int], steady: bool = False) -> str:
    """With `steady`, it lacks the figures that move all the time, and serves only to compare."""
    pages = (_Page(report, visible, *limits) for limits in LIMITS)
    return first_fitting(MAX_BYTES, ("\n\n".join(_blocks(page, home, steady)) for page in pages))


def _blocks(page: _Page, home: Repo, steady: bool) -> Iterator[str]:
    def bullets(lines: list[Pieces]) -> str:
        return "\n".join(f"- {as_markdown(line)}" for line in lines)

    yield f"{MARKER}\n**{page.headline()}** {page.summary()}"
    for heading, advice, lines in page.topics():
        yield from (f"### {heading}", advice, bullets(lines))
    if skipped := page.skipped():
        yield from ("### Skipped repositories", bullets(skipped))
    if page.report.rules:
        yield from ("### Organisation rules", "\n".join(_table(page)))
    if beyond := len(page.report.rules) - len(page.rule_rows()):
        yield f"And {count(beyond, 'more rule')}."
    yield from page.report.worth.blocks(page.visible, page.rows, steady)
    yield from _why_unnamed(page, home)
    yield (
        "<sub>Rulekeeper edits this issue when something changes. Close it to turn that off. "
        f"The operator sees every entry with `rulekeeper doctor {home.owner.login}`, and every "
        f"figure with `rulekeeper report {home.owner.login}`.</sub>"
    )


def _table(page: _Page) -> Iterator[str]:
    yield "| Rule | Overridden by | Findings accepted | Findings rejected |\n|---|---|--:|--:|"
    for row in page.rule_rows():
        cells = [as_markdown(c, True) for c in (_rule_name(row), page.listed(row.overridden_by))]
        yield f"| {' | '.join(cells)} | {row.accepted:,} | {row.rejected:,} |"


def _why_unnamed(page: _Page, home: Repo) -> Iterator[str]:
    if all(repo_id in page.visible for repo_id in page.report.mentioned()):
        return
    if home.private:
        how = f"set `share_private = true` in `{SETTINGS_FILE}`"
    else:
        how = f"make `{RULES_REPO}` private, with `share_private = true` in `{SETTINGS_FILE}`"
    yield (
        "Repositories that some readers of this issue may not see are only counted. "
        f"To name them, {how}."
    )


def terminal_lines(report: Overview) -> list[str]:
    everything = report.repositories + len(report.items) + len(report.rules)
    page = _Page(report, report.mentioned(), everything, everything, everything)
    lines = [f"{page.headline()} {page.summary()}"]
    for heading, advice, entries in page.topics():
        lines += ["", f"{heading}. {advice}", *(f"  {as_plain(entry)}" for entry in entries)]
    if skipped := page.skipped():
        lines += ["", "Skipped repositories", *(f"  {as_plain(line)}" for line in skipped)]
    if report.rules:
        lines += ["", "Organisation rules", *(f"  {_rule_line(page, r)}" for r in report.rules)]
    return lines


def _rule_line(page: _Page, row: RuleRow) -> str:
    facts = []
    if row.overridden_by:
        facts.append(f"overridden by {as_plain(page.listed(row.overridden_by))}")
    if row.accepted or row.rejected:
        facts.append(f"findings: {row.accepted:,} accepted, {row.rejected:,} rejected")
    name = as_plain(_rule_name(row))
    return f"{name}: {'; '.join(facts)}" if facts else name
