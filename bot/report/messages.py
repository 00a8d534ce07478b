"""The report as text for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from bot.base.wording import count
from bot.publish.text import shorten
from bot.report.effect import Effect, Period
from bot.report.problems import RuleProblem
from bot.report.report import Report, RuleReport
from bot.rulebook.in_force import RuleInForce
from bot.rules.hidden import make_visible

WIDEST_CELL = 36
WIDTH = 100
PROBLEMS_SHOWN = 3  # Of each kind.
ROWS_SHOWN = 6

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
    "Served counts how often an agent got the rule from Rulekeeper itself. Reading it from a "
    "file, such as AGENTS.md, is not counted."
)
EFFECT = (
    "Before and After give the pull requests in which reviewers had to ask for what the rule "
    "says, out of all that they reviewed before the rule was merged and since."
)
NO_MODEL = (
    "No language model is in use, so contradictions, duplicates in other words and each rule's "
    "effect on reviews were not looked for."
)


def period_text(period: Period | None) -> str:
    return f"{period.count:,} of {period.pulls:,}" if period else "-"


def change_text(effect: Effect) -> str:
    """Compare the periods, if there is enough to compare."""
    if not (effect.before or any(effect.corrections)):
        return ""
    if not (effect.before and effect.after and effect.has_enough_data):
        return "too little data"
    return " to ".join(f"{p.count / p.pulls:.0%}" for p in (effect.before, effect.after))


def terminal_text(subject: str, report: Report, everything: bool = False) -> str:
    """Lead with the problems. Without `everything`, long lists are cut to fit a screen."""
    if not report.rules and not any(sum(row.tokens) for row in report.repos):
        return f"{subject} has no rules yet."
    problems = report.problems()
    verdict = f"{count(len(problems), 'problem')} found." if problems else "No problem was found."
    size = count(len(report.rules), "rule")
    if "/" not in subject:
        size += f" in {count(len(report.repos), 'repository', 'repositories')}"
    rows = None if everything else ROWS_SHOWN
    parts = [
        f"{subject}: {size}. {verdict}",
        *_problems(problems, None if everything else PROBLEMS_SHOWN),
        _repo_table(report, rows),
        _rule_table(report, rows),
        _findings_table(report, rows),
        textwrap.fill(f"{SERVED} {EFFECT if report.has_model else NO_MODEL}", WIDTH),
    ]
    return "\n\n".join(filter(None, parts))


def _problems(
    problems: Sequence[tuple[RuleInForce, RuleProblem]], most: int | None
) -> Iterator[str]:
    for kind, (heading, advice) in PROBLEM_KINDS.items():
        lines = [
            f'  {_file(each)}: "{_title(each)}" {problem.predicate}.'
            for each, problem in problems
            if problem.kind == kind
        ]
        if lines:
            shown = [make_visible(line.replace("\n", " ")) for line in lines[:most]]
            yield "\n".join([f"{heading}. {advice}", *shown, *_rest(len(lines), most, "  ")])


def _rest(total: int, most: int | None, indent: str = "") -> list[str]:
    return (
        [f"{indent}And {total - most:,} more; --all lists them."] if most and total > most else []
    )


def _repo_table(report: Report, most: int | None) -> str:
    costliest = report.costliest_repos()[:most]
    rows = [(r.repo.name, f"{r.tokens.always:,}", f"{r.tokens.scoped:,}") for r in costliest]
    heads = "Repository", "Tokens in every session", "Only for some files"
    return "\n".join([*_table(heads, rows, range(1, 3)), *_rest(len(report.repos), most)])


def _rule_table(report: Report, most: int | None) -> str:
    def cells(row: RuleReport) -> list[str]:
        each, effect = row.in_force, row.effect
        repos = each.repos
        applies = f"{len(repos):,} repositories" if repos[1:] else "".join(r.name for r in repos)
        source = _file(each) if each.is_instruction else each.home.repo.name
        served = "-" if each.is_instruction else f"{row.served:,}"
        shown = [_title(each), source, applies or "nowhere", f"{row.tokens:,}", served]
        if report.has_model:
            shown += [period_text(effect.before), period_text(effect.after), change_text(effect)]
        return shown

    heads = ["Rule", "From", "Applies in", "Tokens", "Served"]
    heads += ["Before", "After", ""] if report.has_model else []
    rows = list(map(cells, report.costliest_rules()[:most]))
    return "\n".join([*_table(heads, rows, range(3, 7)), *_rest(len(report.rules), most)])


def _findings_table(report: Report, most: int | None) -> str:
    cited = sorted((r for r in report.rules if any(r.findings)), key=lambda r: -r.findings.raised)
    rows = [(_title(r.in_force), *(f"{n:,}" for n in r.findings)) for r in cited[:most]]
    heads = "Rule", "Findings raised", "Fixed before the merge", "Rejected"
    return "\n".join([*_table(heads, rows, range(1, 4)), *_rest(len(cited), most)])


def _file(each: RuleInForce) -> str:
    return f"{each.home.repo.name}/{each.rule.source.path}"


def _title(each: RuleInForce) -> str:
    return f"Decision: {each.rule.title}" if each.rule.kind == "decisions" else each.rule.title


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], numbers: range) -> list[str]:
    """Align the columns, those with numbers to the right. No rows give no lines."""
    lines = [heads, *([shorten(make_visible(c), WIDEST_CELL) for c in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, text: str) -> str:
        width = widths[column]
        return text.rjust(width) if column in numbers else set_cell_size(text, width)

    shown = ["  ".join(padded(*cell) for cell in enumerate(line)).rstrip() for line in lines]
    return shown if rows else []
