"""The report as text for a terminal."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from bot.base.wording import count
from bot.publish.text import shorten
from bot.report.problems import RuleProblem, each_once
from bot.report.report import Report, RuleReport
from bot.rulebook.in_force import RuleInForce
from bot.rules.hidden import make_visible
from bot.rules.model import labelled

WIDEST_CELL = 36
WIDTH = 100
MOST_LISTED = 6

# A heading and its advice for each kind of problem, the most urgent first.
PROBLEM_KINDS = {
    "conflict": (
        "Rules that contradict each other",
        "Agents get both and must guess. Change one of them.",
    ),
    "dead": (
        "Rules that refer to missing files",
        "Correct or delete the rule, unless it is meant that way.",
    ),
    "duplicate": ("Duplicate rules", "Agents may read the same advice twice. Delete one copy."),
}
SERVED = (
    "Served counts how often an agent got the rule through MCP, a hook or the API. Where agents "
    "only read files such as AGENTS.md, 0 is normal."
)
EFFECT = (
    "Before and After give the pull requests in which reviewers had to ask for what the rule "
    "says, out of all that they reviewed before the rule was merged and since."
)
NO_MODEL = (
    "No language model is in use, so contradictions, duplicates in other words and each rule's "
    "effect on reviews were not looked for."
)


def terminal_text(subject: str, report: Report, everything: bool = False) -> str:
    """Lead with the problems. Without `everything`, long lists are cut to fit a screen."""
    if not report.rules and not any(sum(size) for _, size in report.repos):
        return f"{subject} has no rules yet."
    by_rule = {row.in_force.key: row.problems for row in report.rules}
    problems = each_once([row.in_force for row in report.rules], by_rule)
    verdict = f"{count(len(problems), 'problem')} found." if problems else "No problem was found."
    size = count(len(report.rules), "rule")
    if "/" not in subject:
        size += f" in {count(len(report.repos), 'repository')}"
    lists = []
    for kind, (heading, advice) in PROBLEM_KINDS.items():
        lines = [_problem(each, problem) for each, problem in problems if problem.kind == kind]
        lists.append([f"{heading}. {advice}", *lines])
    lists += [_repo_table(report), _rule_table(report), _findings_table(report)]
    parts = [_capped(lines, everything) for lines in lists if lines[1:]]
    legend = textwrap.fill(f"{SERVED} {EFFECT if report.has_model else NO_MODEL}", WIDTH)
    return "\n\n".join([f"{subject}: {size}. {verdict}", *parts, legend])


def _problem(each: RuleInForce, problem: RuleProblem) -> str:
    line = f'  {_file(each)}: "{_title(each)}" {problem.predicate}.'
    return make_visible(line.replace("\n", " "))


def _capped(lines: list[str], everything: bool) -> str:
    """Join a heading and its entries."""
    if not everything and (rest := lines[1 + MOST_LISTED :]):
        lines = [*lines[: 1 + MOST_LISTED], f"And {len(rest):,} more; --all lists them."]
    return "\n".join(lines)


def _repo_table(report: Report) -> list[str]:
    costliest = sorted(report.repos, key=lambda row: row[1], reverse=True)
    rows = [(repo.name, f"{size.always:,}", f"{size.scoped:,}") for repo, size in costliest]
    return _table(("Repository", "Tokens in every session", "More for some files"), rows, 1)


def _rule_table(report: Report) -> list[str]:
    def cells(row: RuleReport) -> list[str]:
        each, repos = row.in_force, row.in_force.repos
        applies = f"{len(repos):,} repositories" if repos[1:] else "".join(r.name for r in repos)
        source = _file(each) if each.is_instruction else each.home.repo.name
        served = "-" if each.is_instruction else f"{row.served:,}"
        periods = row.effect.periods.values() if report.has_model else ()
        effect = [f"{corrected:,} of {pulls:,}" if pulls else "-" for corrected, pulls in periods]
        return [_title(each), source, applies or "nowhere", f"{row.tokens:,}", served, *effect]

    heads = ["Rule", "From", "Applies in", "Tokens", "Served"]
    heads += ["Before", "After"] if report.has_model else []
    costliest = sorted(report.rules, key=lambda row: -row.tokens * len(row.in_force.repos))
    return _table(heads, list(map(cells, costliest)), 3)


def _findings_table(report: Report) -> list[str]:
    cited = sorted((r for r in report.rules if any(r.findings)), key=lambda r: -r.findings.raised)
    rows = [(_title(r.in_force), *(f"{n:,}" for n in r.findings)) for r in cited]
    return _table(("Rule", "Findings raised", "Fixed before the merge", "Rejected"), rows, 1)


def _file(each: RuleInForce) -> str:
    return f"{each.home.repo.name}/{each.rule.source.path}"


def _title(each: RuleInForce) -> str:
    return labelled(each.rule.kind, each.rule.title)


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], first_number: int) -> list[str]:
    """Align the columns, those with numbers to the right."""
    lines = [heads, *([shorten(make_visible(c), WIDEST_CELL) for c in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, text: str) -> str:
        width = widths[column]
        return text.rjust(width) if column >= first_number else set_cell_size(text, width)

    return ["  ".join(padded(*cell) for cell in enumerate(line)).rstrip() for line in lines]
