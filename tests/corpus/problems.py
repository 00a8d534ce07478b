"""Plants duplicates, contradictions and dead rules among the rules of twelve real repositories.

    RULEKEEPER_TEST_DATA=FOLDER pytest tests/corpus/problems.py -s

With RULEKEEPER_TEST_MODEL_URL, that model compares the rules too. What is flagged among the real
rules is written to pytest's folder, for somebody to judge.
"""

import json
import os

import pytest

from bot.report.problems import Diagnosis
from tests.corpus import planted
from tests.corpus.organisation import repositories
from tests.report.organisations import in_force_for
from tests.rollout.conftest import seed

__all__ = ["seed"]

MODEL_URL = os.environ.get("RULEKEEPER_TEST_MODEL_URL")
PAIRS = {
    "verbatim duplicates": ("duplicate", planted.VERBATIM),
    "paraphrased duplicates": ("duplicate", planted.PARAPHRASED),
    "contradictions": ("conflict", planted.CONTRADICTING),
}
DEAD = {"dead paths": planted.DEAD_PATHS, "dead names": planted.DEAD_NAMES}
PROBLEMS = [rule for _, pairs in PAIRS.values() for pair in pairs for rule in pair]
PROBLEMS += [rule for rules in DEAD.values() for rule in rules]


def organisation():
    """Give each repository's files, with the rules planted."""
    files = repositories() | {".rules": {}}
    for number, (name, title, text) in enumerate([*PROBLEMS, *planted.HARMLESS]):
        # The halves of a pair go into different files, which are far apart in what is served.
        path = ("RULES.md", "rules/zz.md")[number % 2]
        path = path if name == ".rules" else f".forgejo/{path}"
        files[name][path] = files[name].get(path, "") + f"## {title}\n{text}\n\n"
    return files


def name_of(each):
    return each.home.repo.name, each.rule.title


def shown(each):
    return {"repository": each.home.repo.name} | each.rule.model_dump(
        include={"title", "paths", "body"}
    )


@pytest.mark.timeout(3600)
async def test_planted_problems_are_found(start_bot, org, seed, tmp_path):
    repos = {}
    for name, files in organisation().items():
        history = planted.HISTORY.get(name, {})
        repo = repos[name] = await seed(
            name, files | {path: was for path, (was, _) in history.items()}
        )
        if history:
            await repo.commit({path: now for path, (_, now) in history.items()})
    model = {"model_url": MODEL_URL, "model_timeout_seconds": 1200, "model_concurrency": 32}
    bot = await start_bot(**model if MODEL_URL else {})
    await bot.sweep()
    await measure(bot, tmp_path / "plain.json")
    if MODEL_URL:
        await bot.pushed(await repos[".rules"].commit({"rulekeeper.toml": "model = true\n"}))
        await bot.sweep()
        print("\nWith a model:")
        await measure(bot, tmp_path / "model.json")


async def measure(bot, file):
    in_force = await in_force_for(bot)
    found = await Diagnosis.of(bot.redis, in_force)
    dead = {name_of(in_force.rules[key]) for key in found.missing}
    print(f"\n{len(in_force.rules)} rules in force")
    recall = {}
    for label, (kind, pairs) in PAIRS.items():
        seen = [{name_of(p.rule), name_of(p.other)} for p in found.pairs if p.kind == kind]
        recall[label] = [a[1] for a, b in pairs if {a[:2], b[:2]} not in seen], len(pairs)
    for label, rules in DEAD.items():
        recall[label] = [rule[1] for rule in rules if rule[:2] not in dead], len(rules)
    for label, (missed, total) in recall.items():
        print(f"{label}: {total - len(missed)} of {total}; missed: {missed}")

    ours = {rule[:2] for rule in (*PROBLEMS, *planted.HARMLESS)}
    involved = dead | {name_of(each) for pair in found.pairs for each in (pair.rule, pair.other)}
    print("harmless, but flagged:", [r[1] for r in planted.HARMLESS if r[:2] in involved])
    real = {
        frozenset((pair.rule, pair.other)): pair
        for pair in found.pairs
        if not {name_of(pair.rule), name_of(pair.other)} <= ours
    }
    flagged = [
        pair._asdict() | {"rule": shown(pair.rule), "other": shown(pair.other)}
        for pair in real.values()
    ]
    file.write_text(json.dumps(flagged, indent=1, ensure_ascii=False))
    print(f"{len(flagged)} pairs among real rules, in {file}; dead: {dead - ours}")
    assert not recall["dead paths"][0]
