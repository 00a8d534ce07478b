"""Rules that repeat or contradict each other where an agent gets both. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from bot.report.statements import RuleStatements, Wording
from bot.rulebook.in_force import InForce, RuleInForce
from bot.rules.globs import matches

MAX_ALIKE = 20  # Findings of one kind that one rule may lead to.
MAX_PATTERNS = 8  # Of a rule's `paths`, that are tried against another's.
MAX_PATTERN_LENGTH = 200
MAX_SCOPES_TRIED = 500  # For one repository: pairs whose different `paths` must be matched.
FEWEST_WORDS = 2  # "Yes." and "None" say nothing without their headings.
FEWEST_WORDS_OF_A_PART = 4

Readings = Mapping[Wording, RuleStatements]


class Pair(NamedTuple):
    """In a duplicate, `other` says all that `rule` says. Equal rules make two pairs."""

    kind: Literal["duplicate", "conflict"]
    rule: RuleInForce
    other: RuleInForce
    quotes: tuple[str, str] = ("", "")  # Of a conflict: what each of the two says.
    by_model: bool = False


def wording_of(each: RuleInForce) -> Wording:
    return each.rule.title, each.rule.body


class _Index:
    """Finds rules by what they say."""

    def __init__(self, rules: Iterable[RuleInForce], readings: Readings) -> None:
        self._readings = readings
        keys_of = {each: readings[wording_of(each)].keys for each in rules}
        self._saying: dict[str, list[RuleInForce]] = defaultdict(list)
        self._by_one_key: dict[str, list[RuleInForce]] = defaultdict(list)
        self._answering: dict[str, dict[str, list[tuple[RuleInForce, str]]]] = defaultdict(dict)
        for each, keys in keys_of.items():
            for key in keys:
                self._saying[key].append(each)
            for question, (answer, text) in _answers(readings[wording_of(each)]).items():
                self._answering[question].setdefault(answer, []).append((each, text))
        for each, keys in keys_of.items():
            self._by_one_key[self._rarest(keys)].append(each)

    def pairs_with(self, rule: RuleInForce) -> Iterator[Pair]:
        yield from islice(self._duplicates(rule), MAX_ALIKE)
        yield from islice(self._conflicts(rule), MAX_ALIKE)

    def _duplicates(self, rule: RuleInForce) -> Iterator[Pair]:
        keys = self._readings[wording_of(rule)].keys
        wider = self._saying.get(self._rarest(keys), [])[:MAX_ALIKE]
        narrower = (o for key in sorted(keys) for o in self._by_one_key.get(key, [])[:MAX_ALIKE])
        for other in dict.fromkeys([*wider, *narrower]):
            for one, two in ((rule, other), (other, rule)) if other is not rule else ():
                if _is_within(self._readings[wording_of(one)], self._readings[wording_of(two)]):
                    yield Pair("duplicate", one, two)

    def _conflicts(self, rule: RuleInForce) -> Iterator[Pair]:
        for question, (answer, mine) in _answers(self._readings[wording_of(rule)]).items():
            for given, givers in self._answering.get(question, {}).items():
                for other, theirs in givers if given != answer else ():
                    yield Pair("conflict", rule, other, (mine, theirs))
                    yield Pair("conflict", other, rule, (theirs, mine))

    def _rarest(self, keys: frozenset[str]) -> str:
        return min(keys, key=lambda key: (len(self._saying.get(key, ())), key), default="")


def _answers(reading: RuleStatements) -> dict[str, tuple[str, str]]:
    """Map the questions that a rule settles to its answer and the sentence that gives it."""
    answers: dict[str, tuple[str, str]] = {}
    weighed = set()  # A rule that gives two answers is telling cases apart.
    for statement in filter(None, (*reading.statements, reading.heading)):
        for question, answer in statement.claims:
            if answers.setdefault(question, (answer, statement.text))[0] != answer:
                weighed.add(question)
    return {question: given for question, given in answers.items() if question not in weighed}


def _is_within(reading: RuleStatements, other: RuleStatements) -> bool:
    keys, others = reading.keys, other.keys
    if not (reading.is_whole and keys <= others):
        return False
    if keys == others and reading.heading and reading.heading == other.heading:
        return True
    # Two rules that point to the same page can be about different things.
    if all(key.startswith((":see ", ":same ")) for key in keys):
        return False
    if keys == others and any(statement.claims for statement in reading.statements):
        return True  # "Use uv" is advice, though its key is one word.
    # A key in Chinese or Japanese has no spaces.
    words = sum(len(key.split()) + sum(c > "\u2e80" for c in key[:20]) // 2 for key in keys)
    return words >= (FEWEST_WORDS if keys == others else FEWEST_WORDS_OF_A_PART)


def plain_pairs(in_force: InForce, readings: Readings) -> list[Pair]:
    """Compare the organisation's rules once, and each repository's own with all that it gets."""
    shared = [each for each in in_force.rules.values() if each.rule.scope == "org"]
    of_organisation = _Index(shared, readings)
    found = [pair for each in shared for pair in of_organisation.pairs_with(each)]
    for repo in in_force.repos.values():
        own = [each for each in repo.rules if each.rule.scope == "repo"]
        indexes = of_organisation, _Index(own, readings)
        found += [pair for each in own for index in indexes for pair in index.pairs_with(each)]

    def are_comparable(pair: Pair) -> bool:
        one, other = (readings[wording_of(each)].languages for each in (pair.rule, pair.other))
        return not (one and other and one.isdisjoint(other))

    return where_both_apply(filter(are_comparable, found))


def where_both_apply(pairs: Iterable[Pair]) -> list[Pair]:
    """Keep the first finding about each two rules that can meet in one task."""

    @cache
    def repos_of(each: RuleInForce) -> frozenset[int]:
        return frozenset(repo.id for repo in each.repos)

    kept: dict[tuple[RuleInForce, RuleInForce], Pair] = {}
    tried: Counter[int] = Counter()
    for pair in pairs:
        one, other = pair.rule, pair.other
        if one is other or (one, other) in kept or repos_of(one).isdisjoint(repos_of(other)):
            continue
        paths, others = one.rule.paths, other.rule.paths
        if paths and others and paths != others:
            tried[one.home.repo.id] += 1
            if tried[one.home.repo.id] > MAX_SCOPES_TRIED:
                continue
        if may_overlap(paths, others):
            kept[one, other] = pair
    return list(kept.values())


def may_overlap(paths: Sequence[str], others: Sequence[str]) -> bool:
    """Could one file match both? Where that takes more than a look, the answer is no."""

    def meet(one: str, other: str) -> bool:
        # Try the folder of one with the name of the other, as for `src/**` and `**/*.py`.
        mixed = _example(f"{one.rpartition('/')[0]}/{other.rpartition('/')[2]}".lstrip("/"))
        return any(matches(one, path) and matches(other, path) for path in (_example(one), mixed))

    if not (paths and others) or not set(paths).isdisjoint(others):
        return True
    return any(meet(a, b) or meet(b, a) for a in _first(paths) for b in _first(others))


def _first(paths: Sequence[str]) -> list[str]:
    return [each for each in paths[:MAX_PATTERNS] if len(each) <= MAX_PATTERN_LENGTH]


def covers(paths: Sequence[str], others: Sequence[str]) -> bool:
    """Do the first patterns match every file that the others match?"""

    def is_covered(other: str) -> bool:
        # No pattern spells this name, so only a wildcard can match it.
        examples = [_example(other, depth) for depth in (0, 1, 9)]
        return any(all(matches(one, path) for path in examples) for one in _first(paths))

    rest = [other for other in others or ["**"] if other not in paths[:MAX_ALIKE]]
    return not paths or (rest == _first(rest) and all(map(is_covered, rest)))


def _example(pattern: str, depth: int = 0) -> str:
    names = pattern.split("/")
    path: list[str] = []
    for name, following in zip_longest(names, names[1:]):
        path += ["\0"] * (depth + (following is None)) if name == "**" else [name]
    return "/".join(path).replace("*", "\0")
