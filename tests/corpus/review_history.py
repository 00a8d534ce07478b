"""Scores the miner on a labelled review history: `python -m tests.corpus.review_history FOLDER`.

The folder holds `comments.jsonl`, `labels.jsonl`, `themes.jsonl` and their scorer, `score.py`.
"""

import random
import runpy
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from bot.cli.mine import as_proposal, read_history
from bot.evidence.model import PENDING_AT, Remark
from bot.learning.lexical.miner import DEFAULT_THRESHOLDS, Thresholds, mine

History = dict[str, list[Remark]]

GRID = [
    Thresholds(link, apart, score)
    for link, apart, score in product(
        (0.13, 0.17, 0.21, 0.25), (0.3, 0.4, 0.5), (0.23, 0.26, 0.29, 0.32, 0.35, 0.38)
    )
]
HALVES = 20


def random_half(benchmark: Any, history: History, seed: int) -> tuple[Any, History]:
    """Half of each repository's pull requests, and the conventions that still recur in them."""
    half, units = {}, defaultdict(set)
    for repo, remarks in history.items():
        pulls = sorted({remark.unit for remark in remarks})
        kept = set(random.Random(seed).sample(pulls, len(pulls) // 2))
        half[repo] = [remark for remark in remarks if remark.unit in kept]
        for remark in half[repo]:
            units[benchmark.labels.get(remark.id)].add(remark.unit)
    themes = {name: row for name, row in benchmark.themes.items() if len(units[name]) >= PENDING_AT}
    return replace(benchmark, themes=themes), half


def main(folder: Path) -> None:
    scorer = runpy.run_path(str(folder / "score.py"))
    benchmark = scorer["Benchmark"].load(folder)
    history = read_history(folder / "comments.jsonl")

    def tallies(
        thresholds: Thresholds, benchmark: Any = benchmark, history: History = history
    ) -> Any:
        proposals = [
            as_proposal(repo, convention)
            for repo, remarks in history.items()
            for convention in mine(remarks, thresholds)
        ]
        return scorer["score"](benchmark, proposals)

    def report(heading: str, by_repo: dict[str, Any]) -> None:
        print(heading)
        for name, tally in [*by_repo.items(), ("all", scorer["total"](by_repo))]:
            print(
                f"  {name:<20} {tally.hits:>2} of {tally.proposals:>2} proposals,"
                f" precision {tally.precision:.3f}, recall {tally.recall:.3f}, F1 {tally.f1:.3f}"
            )

    report("As shipped", tallies(DEFAULT_THRESHOLDS))
    everything = [as_proposal(repo, c) for repo, remarks in history.items() for c in mine(remarks)]
    written = [each for each in everything if each["status"] == "active" and each["worded"]]
    report("Only what would be written into a file", scorer["score"](benchmark, written))
    results = {thresholds: tallies(thresholds) for thresholds in GRID}

    def tuned_without(left_out: str) -> Thresholds:
        def f1(thresholds: Thresholds) -> float:
            others = {repo: t for repo, t in results[thresholds].items() if repo != left_out}
            return scorer["total"](others).f1

        return max(GRID, key=f1)

    held_out = {repo: results[tuned_without(repo)][repo] for repo in history}
    report("Each repository with the thresholds that suit the others best", held_out)
    scores = [scorer["total"](result).f1 for result in results.values()]
    print(f"F1 over the grid: {min(scores):.3f} to {max(scores):.3f}, median {median(scores):.3f}")

    halves = [
        tallies(DEFAULT_THRESHOLDS, *random_half(benchmark, history, n)) for n in range(HALVES)
    ]
    total = scorer["total"]
    by_repo = {repo: total({n: half[repo] for n, half in enumerate(halves)}) for repo in history}
    report(f"As shipped, summed over {HALVES} random halves of the pull requests", by_repo)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
