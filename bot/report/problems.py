"""Gathers what is wrong with an organisation's rules, from Redis alone."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from redis.asyncio import Redis

from bot.publish.text import Pieces, Quote, shorten
from bot.report.comparing import load_comparisons, stored_pairs
from bot.report.obsolete import Verdict, stored_verdicts
from bot.report.references import Reference
from bot.report.scans import Missing, load_missing
from bot.rulebook.duplicates import Pair, exact_duplicates, where_both_apply
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey

MAX_OF_A_KIND = 3  # For one rule.
QUOTE_LENGTH = 120


@dataclass(frozen=True)
class RuleProblem:
    kind: Literal["duplicate", "conflict", "dead"]  # `dead` is about a missing file.
    line: Pieces  # Follows "It", and quotes people's words.
    other: RuleKey | None = None  # The rule that it repeats or contradicts.

    @property
    def predicate(self) -> str:
        """Give the line as plain text."""
        texts = (part if isinstance(part, str) else _in_quotes(part.text) for part in self.line)
        return "".join(texts)


def _in_quotes(text: str) -> str:
    return text if '"' in text else f'"{text}"'


Problems = Mapping[RuleKey, Sequence[RuleProblem]]


@dataclass(frozen=True)
class Diagnosis:
    pairs: list[Pair]
    missing: Missing
    verdicts: Mapping[RuleKey, Verdict]  # A model's, on the rules whose files are missing.

    @classmethod
    async def of(cls, redis: Redis, found: InForce) -> "Diagnosis":
        missing, compared = await load_missing(redis, found), await load_comparisons(redis, found)

        def diagnose() -> Diagnosis:
            # A model's verdict comes first, since it has also read the headings.
            pairs = where_both_apply([*stored_pairs(found, compared), *exact_duplicates(found)])
            judged = {home: comparison.verdicts for home, comparison in compared.items()}
            return cls(pairs, missing, stored_verdicts(found, missing, judged))

        return await asyncio.to_thread(diagnose)


async def problems_of(redis: Redis, found: InForce) -> Problems:
    """List each rule's problems. A conflict, or two equal rules, are listed for both."""
    diagnosis = await Diagnosis.of(redis, found)
    problems: dict[RuleKey, list[RuleProblem]] = defaultdict(list)
    for key, its_missing in diagnosis.missing.items():
        if (verdict := diagnosis.verdicts.get(key)) != "fine":
            problems[key] += missing_problems(found.rules[key], its_missing, verdict)
    listed: Counter[tuple[RuleKey, str]] = Counter()
    for pair in diagnosis.pairs:
        listed[pair.rule.key, pair.kind] += 1
        if listed[pair.rule.key, pair.kind] <= MAX_OF_A_KIND:
            problems[pair.rule.key].append(pair_problem(pair))
    return dict(problems)


def missing_problems(
    each: RuleInForce, missing: Mapping[Reference, str], verdict: Verdict | None
) -> Iterator[RuleProblem]:
    """Of an organisation's rule it tells nothing that is particular to one repository."""
    is_own = each.rule.scope == "repo"
    for reference, hint in list(missing.items())[:MAX_OF_A_KIND]:
        line: Pieces = ("names ", Quote(reference.name), ", which was deleted")
        if reference.paths:
            but = "no file matches" if is_own else "no repository has"
            line = ("applies to ", Quote(", ".join(reference.paths)), f", which {but}")
        if hint and is_own:
            line += (" (", Quote(hint), ")")
        if verdict == "obsolete":
            line += (", and a language model judged that it has no use left",)
        yield RuleProblem("dead", line)


def pair_problem(pair: Pair) -> RuleProblem:
    other = pair.other
    where = other.rule.source.path
    if other.home is not pair.rule.home:
        where = f"{other.home.repo.name}/{where}"
    name = (_quote(other.rule.title), " in ", Quote(where))
    line: Pieces = ("repeats ", *name)
    if pair.kind == "conflict":
        line = ("says ", _quote(pair.quotes[0]), ", but ", *name, " says ", _quote(pair.quotes[1]))
    if pair.by_model:
        line += (" (found by a language model)",)
    return RuleProblem(pair.kind, line, other.key)


def _quote(text: str) -> Quote:
    return Quote(shorten(" ".join(text.replace("**", "").split()).rstrip("."), QUOTE_LENGTH))


def each_once(
    rules: Sequence[RuleInForce], problems: Problems
) -> list[tuple[RuleInForce, RuleProblem]]:
    """List a problem of two rules for the later one, so a repository's before the organisation's.

    Whoever may see that rule's repository and `.rules` may then see the problem.
    """
    seen: set[tuple[RuleKey | None, RuleKey | None]] = set()
    listed = []
    for each in reversed(rules):
        for problem in reversed(problems.get(each.key, ())):
            is_elsewhere = problem.other and problem.other.home != each.key.home
            if (problem.other, each.key) in seen or (is_elsewhere and each.rule.scope == "org"):
                continue
            seen.add((each.key, problem.other))
            listed.append((each, problem))
    return listed[::-1]
