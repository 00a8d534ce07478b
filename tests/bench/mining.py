"""Times the miner against scikit-learn: `python -m tests.bench.mining [HISTORY.jsonl]`.

Times are CPU seconds on one thread, so a busy machine changes them little.
"""

import random
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, chain, cycle, islice
from pathlib import Path

from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances
from threadpoolctl import threadpool_limits

from bot.cli.mine import read_history
from bot.evidence.model import Remark
from bot.learning.lexical.miner import mine
from bot.learning.lexical.terms import term

SMALL, LARGE = 3_000, 30_000
OPENINGS = ["Please use", "Could you add", "Don't use", "I think the", "Why is the", "Remove the"]
GLUE = ["the", "a", "to", "of", "in", "this", "is", "for", "and", "that", "with", "it"]


def synthetic(size: int) -> list[Remark]:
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
            said[0] = sentence(rng.choice(conventions) + words(1))
        code = ["{} = {}({}, {});".format(*words(4)) for _ in range(6)]
        if rng.random() < 0.25:
            said.append(f"\n```suggestion\n{words(1)[0]} {code[-1]}\n```")
        hunk = "\n".join(f"+{line}" for line in code)
        path, now = f"src/{number % 50}/main.c", datetime(2026, 1, 1, tzinfo=UTC)
        remarks.append(Remark(str(number), str(number // 8), " ".join(said), path, now, hunk))
    return remarks


def repeated(history: list[Remark], size: int) -> list[Remark]:
    """Fill the size with copies of a history, each in pull requests of its own."""
    return [
        replace(remark, id=str(number), unit=f"{remark.unit}/{number // len(history)}")
        for number, remark in enumerate(islice(cycle(history), size))
    ]


def baseline(remarks: list[Remark]) -> object:
    vectors = TfidfVectorizer(stop_words="english").fit_transform(r.body for r in remarks)
    # Precomputed distances are scikit-learn's fast way; dense vectors take many times as long.
    return AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=0.7
    ).fit_predict(cosine_distances(vectors))


def seconds(work: Callable[[list[Remark]], object], remarks: list[Remark]) -> float:
    term.cache_clear()
    start = time.process_time()
    work(remarks)
    return time.process_time() - start


def main(arguments: list[str]) -> None:
    if arguments:
        history = list(chain(*read_history(Path(arguments[0])).values()))
        small, large = repeated(history, SMALL), repeated(history, LARGE)
    else:
        small, large = synthetic(SMALL), synthetic(LARGE)
    with threadpool_limits(1):
        # First, so that the peak is the miner's and not the baseline's.
        large_time = seconds(mine, large)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        del large
        pairs = [(seconds(baseline, small), seconds(mine, small)) for _ in range(5)]
    base, small_time = map(min, zip(*pairs, strict=True))
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"scikit-learn, {SMALL:>6,}: {base:5.2f} s")
    print(f"miner,        {SMALL:>6,}: {small_time:5.2f} s, {small_time / base:5.2f}x (target 1)")
    print(f"miner,        {LARGE:>6,}: {large_time:5.2f} s, {large_time / base:5.2f}x (target 20)")
    print(f"peak memory of the process: {megabytes:.0f} MB (target 600)")


if __name__ == "__main__":
    main(sys.argv[1:])
