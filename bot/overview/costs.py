"""The report in short: what sessions load, and the rules that stand out. No I/O."""

from collections.abc import Callable, Iterator
from statistics import median_low

from bot.forge.models import Repo
from bot.publish.text import Quote, as_markdown, repo_link
from bot.report.effect import Effect
from bot.report.messages import NO_MODEL, SERVED, change_text, period_text
from bot.report.report import Report, RuleReport

ROWS = 10
FEW_READS = 100


def cost_section(
    report: Report, may_name: Callable[[Repo], bool], rows: int, steady: bool
) -> Iterator[str]:
    """With `steady`, leave out the figures that move with every read and every review."""
    if not (report.repos and report.rules):
        return
    usual = median_low(row.tokens.always for row in report.repos)
    top = report.costliest_repos()[0]
    repo, most = top.repo, top.tokens.always
    loaded = (
        f"In a typical repository, an agent loads about {usual:,} tokens of rules each session."
    )
    if most > usual:
        name = as_markdown((repo_link(repo),)) if may_name(repo) else "the costliest repository"
        loaded += f" In {name} it loads {most:,}."
    yield from ("### What the rules cost", loaded)
    costliest = report.costliest_rules()[: min(rows, ROWS)]
    if shown := [row for row in costliest if may_name(row.in_force.home.repo)]:
        head = "| Rule | From | Tokens | Repositories | Served |", "|---|---|--:|--:|--:|"
        if report.has_model:
            head = f"{head[0]} Asked for in reviews |", f"{head[1]}---|"
        yield "\n".join([*head, *(_row(row, report.has_model, steady) for row in shown)])
        yield f"These rules cost most over all repositories. {SERVED}"
        if report.has_model:
            yield (
                "A rule is listed first if reviewers had to ask for what it says. The last column "
                "counts those pull requests, out of all that were reviewed before the rule was "
                "merged and since."
            )
    if not report.has_model:
        yield (
            f"{NO_MODEL} New rules are learned only from what reviewers repeat in nearly the same "
            "words. For more, the operator sets `RULEKEEPER_MODEL_URL` and you set `model = true` "
            "in `rulekeeper.toml`."
        )


def _row(row: RuleReport, has_model: bool, steady: bool) -> str:
    each = row.in_force
    cells = [
        as_markdown((piece,), in_table=True)
        for piece in (Quote(each.rule.title), repo_link(each.home.repo))
    ]
    cells += [f"{row.tokens:,}", f"{len(each.repos):,}"]
    cells.append("-" if steady or each.is_instruction else _roughly(row.served))
    if has_model:
        cells.append(str(row.effect.corrections) if steady else _corrections(row.effect))
    return f"| {' | '.join(cells)} |"


def _roughly(times: int) -> str:
    """Give a count in steps, so that it seldom causes an edit."""
    if times < FEW_READS:
        return f"under {FEW_READS}" if times else "never"
    return f"{10 ** (len(str(times)) - 1):,}+"


def _corrections(effect: Effect) -> str:
    if not any(effect.corrections):
        return "none found"
    periods = {"before": effect.before, "since": effect.after}
    counts = ", ".join(
        f"{period_text(period)} {name}" for name, period in periods.items() if period
    )
    return f"{counts} ({change_text(effect)})"
