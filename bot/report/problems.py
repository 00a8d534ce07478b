"""Gathers what is wrong with an organisation's rules: duplicates, conflicts and dead rules."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from redis.asyncio import Redis

from bot.publish.text import Link, Pieces, Quote, shorten
from bot.report.dead import Dead, FileKnowledge
from bot.report.model import Problems, RuleProblem
from bot.report.pairs import Pair, Readings, plain_pairs, where_both_apply, wording_of
from bot.report.paraphrases import stored_pairs
from bot.report.statements import read_all
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey, load_in_force
from bot.services import Services

MAX_OF_A_KIND = 3  # For one rule.
QUOTE_LENGTH = 120


@dataclass(frozen=True)
class Diagnosis:
    readings: Readings
    pairs: list[Pair]
    dead: dict[RuleKey, list[Dead]]

    @classmethod
    async def of(cls, redis: Redis, in_force: InForce) -> Self:
        """Work from Redis alone: nothing here asks the forge or a model."""
        survey = await survey_of(redis, in_force)
        plain = await asyncio.to_thread(plain_pairs, in_force, survey.readings)
        by_model = await stored_pairs(redis, _org_of(in_force), in_force)
        pairs = where_both_apply([*plain, *by_model]) if by_model else plain
        return cls(survey.readings, pairs, await asyncio.to_thread(survey.dead_rules))


def _org_of(in_force: InForce) -> str:
    return next((each.home.repo.org for each in in_force.rules.values()), "")


async def survey_of(redis: Redis, in_force: InForce) -> FileKnowledge:
    readings = await read_all(map(wording_of, in_force.rules.values()))
    return await FileKnowledge.load(redis, _org_of(in_force), in_force, readings)


async def look_for_problems(services: Services, org: str, at_most: int | None = None) -> int:
    """Look into the repositories that have moved. Returns how many `at_most` has left out."""
    in_force = await load_in_force(services.redis, org)
    if in_force is None:
        return 0
    return await (await survey_of(services.redis, in_force)).catch_up(services, at_most)


async def problems_of(redis: Redis, in_force: InForce) -> Problems:
    """List each rule's problems. A conflict, or two equal rules, are listed for both."""
    diagnosis = await Diagnosis.of(redis, in_force)
    problems: dict[RuleKey, list[RuleProblem]] = defaultdict(list)
    for key, reasons in diagnosis.dead.items():
        problems[key] += [
            dead_problem(in_force.rules[key], dead) for dead in reasons[:MAX_OF_A_KIND]
        ]
    listed: Counter[tuple[RuleKey, str]] = Counter()
    for pair in diagnosis.pairs:
        listed[pair.rule.key, pair.kind] += 1
        if listed[pair.rule.key, pair.kind] <= MAX_OF_A_KIND:
            problems[pair.rule.key].append(pair_problem(pair))
    return dict(problems)


def dead_problem(each: RuleInForce, dead: Dead) -> RuleProblem:
    """Of an organisation's rule it tells nothing that is particular to one repository."""
    is_own, mention, lack = each.rule.scope == "repo", dead.need.mention, dead.lack
    line: Pieces
    if mention is None:
        but = "no file matches" if is_own else "no repository has"
        line = ("applies to ", Quote(", ".join(dead.need.paths)), f", which {but}")
    else:
        url = f"{each.home.repo.html_url}/commit/{lack.commit}"
        gone = (", which ", Link(f"commit {lack.commit[:10]}", url), " removed")
        everywhere = (", which is gone from every repository where it applies",)
        line = ("names ", *mention.line, *(gone if is_own else everywhere))
    line += (" (", Quote(lack.instead), ")") if lack.instead and is_own else ()
    return RuleProblem(kind="dead", detail=_sentence(line), line=line)


def pair_problem(pair: Pair) -> RuleProblem:
    other = pair.other
    where = other.rule.source.path
    if other.home is not pair.rule.home:
        where = f"{other.home.repo.name}/{where}"
    name = (_quote(other.rule.title), " in ", Quote(where))
    line: Pieces = ("repeats ", *name)
    if pair.kind == "conflict":
        line = ("says ", _quote(pair.quotes[0]), ", but ", *name, " says ", _quote(pair.quotes[1]))
    line += (" (found by a language model)",) * pair.by_model
    return RuleProblem(kind=pair.kind, detail=_sentence(line), line=line, other=other.key)


def _quote(text: str) -> Quote:
    return Quote(shorten(" ".join(text.replace("**", "").split()).rstrip("."), QUOTE_LENGTH))


def _sentence(line: Pieces) -> str:
    def shown(part: str | Quote | Link) -> str:
        if isinstance(part, Quote):
            return part.text if '"' in part.text else f'"{part.text}"'
        return part if isinstance(part, str) else part.text

    return f"It {''.join(map(shown, line))}."


def to_list(in_force: InForce, problems: Problems) -> Iterator[tuple[RuleInForce, RuleProblem]]:
    """Yield each problem once: for a repository's rule rather than for the organisation's.

    So whoever may see the rule's repository and `.rules` may see the problem.
    """
    seen: set[tuple[RuleKey | None, RuleKey]] = set()
    for key, each in reversed(in_force.rules.items()):
        for problem in problems.get(key, ()):
            other = in_force.rules[problem.other] if problem.other else None
            if other and (each.rule.scope, other.rule.scope) == ("org", "repo"):
                continue
            if (problem.other, key) not in seen:
                seen |= {(key, other.key)} if other else set()
                yield each, problem
