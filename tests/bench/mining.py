"""Times learning without a model: `python -m tests.bench.mining [HISTORY.jsonl]`.

Times are CPU seconds. Ten times the remarks should take about ten times as long.
"""

import random
import resource
import sys
import time
from datetime import UTC, datetime
from itertools import accumulate, chain, cycle, islice
from pathlib import Path

from bot.cli.history import read_history
from bot.evidence.model import Evidence
from bot.learning.recurring import find_recurring

SMALL, LARGE = 3_000, 30_000
OPENINGS = ["Please use", "Could you add", "Don't use", "I think the", "Why is the", "Remove the"]
GLUE = ["the", "a", "to", "of", "in", "this", "is", "for", "and", "that", "with", "it"]


def synthetic(size: int) -> list[Evidence]:
    """Words by Zipf's law; a quarter repeat a convention, and a quarter suggest an edit."""
    rng = random.Random(0)
    lexicon = ["".join(rng.choices("abcdefghiklmnoprstuvw", k=7)) for _ in range(20_000)]
    frequency = list(accumulate(1 / (rank + 20) for rank in range(len(lexicon))))

    def words(count: int) -> list[str]:
        return rng.choices(lexicon, cum_weights=frequency, k=count)

    def sentence(subject: list[str]) -> str:
        glued = (f"{word} {rng.choice(GLUE)}" if rng.random() < 0.6 else word for word in subject)
        return f"{rng.choice(OPENINGS)} {' '.join(glued)}."

    conventions = [words(4) for _ in range(size // 40)]
    remarks = []
    for number in range(size):
        said = [sentence(words(rng.randint(3, 9))) for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.25:
            said[0] = " ".join(rng.choice(conventions) + words(rng.randint(0, 1))) + "."
        code = ["{} = {}({}, {});".format(*words(4)) for _ in range(6)]
        if rng.random() < 0.25:
            said.append(f"\n```suggestion\n{words(1)[0]} {code[-1]}\n```")
        hunk = "\n".join(f"+{line}" for line in code)
        path, now = f"src/{number % 50}/main.c", datetime(2026, 1, 1, tzinfo=UTC)
        fields = {"text": " ".join(said), "path": path, "at": now, "diff_hunk": hunk}
        remarks.append(
            Evidence(id=str(number), kind="review", branch="", pull=number // 8, **fields)
        )
    return remarks


def repeated(history: list[Evidence], size: int) -> list[Evidence]:
    """Fill the size with copies of a history, each in pull requests of its own."""
    return [
        remark.model_copy(update={"id": str(number), "repo_id": number // len(history)})
        for number, remark in enumerate(islice(cycle(history), size))
    ]


def main(files: list[str]) -> None:
    history = [remark for file in files for remark in chain(*read_history(Path(file)).values())]
    seconds = []
    for size in (SMALL, LARGE):
        remarks = repeated(history, size) if history else synthetic(size)
        started = time.process_time()
        found = find_recurring(remarks)
        seconds.append(time.process_time() - started)
        print(f"{size:>6,} remarks: {seconds[-1]:5.2f} s, {len(found):,} rules")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{seconds[1] / seconds[0]:.1f} times as long, and {peak} MB at most")


if __name__ == "__main__":
    main(sys.argv[1:])
