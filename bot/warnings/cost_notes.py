"""Notes for the comment on a pull request: what its rules cost, repeat and contradict.

No model is asked, and whatever the comment's readers may not see is left out before comparing.
"""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from bot.access.audience import is_public
from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.wording import count
from bot.forge.repos import repo_by_id
from bot.publish.text import Quote, as_markdown
from bot.report.pairs import Pair, plain_pairs, wording_of
from bot.report.problems import pair_problem
from bot.report.statements import RuleStatements, Wording, read_all
from bot.rulebook.cost import Tokens, tokens_of, total
from bot.rulebook.in_force import InForce, RuleInForce, in_force
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rules.block import END, START
from bot.rules.model import Rule, Source
from bot.rules.selectors import describe
from bot.services import Services

MAX_NOTES = 8
# Of processor time. Past that, the comment names no duplicate or conflict.
SECONDS = {"repo": 1, "org": 5}
MAX_SENTENCES = 500  # That agents' own files gain.

Edits = Mapping[str, tuple[str, str]]  # By path, the text of an agent's own file before and after.

_BLOCK = re.compile(f"{re.escape(START)}.*?(?:{re.escape(END)}|\\Z)", re.S)


async def notes_for_repository(
    rulebook: Rulebook, before: CachedRepo, after: CachedRepo, edits: Edits
) -> list[str]:
    """The rulebook must be one that the repository's readers may see."""
    was, now = await asyncio.to_thread(lambda: [in_force(rulebook, [c]) for c in (before, after)])
    cost = _cost(_growth(was, now), "this repository")
    return [*cost, *_listed(await _new_pairs(was, now, after, edits), after)]


async def notes_for_organisation(
    services: Services, before: CachedRepo, after: CachedRepo
) -> list[str]:
    """Both are versions of `.rules`, as the forge has just described it."""
    rulebook = Rulebook(before)
    repos = [
        c for c in await load_repos(services.redis, before.repo.org) if c.layer.scope == "repo"
    ]
    nameable = [cached for cached in repos if rulebook.may_name(cached.repo)]
    # In public even a count would let anyone test a private repository's topics or headings.
    counted = nameable if is_public(before.repo) else repos

    def versions() -> tuple[InForce, InForce, list[Tokens]]:
        was, now = (in_force(Rulebook(version), counted) for version in (before, after))
        return _narrowed(was), _narrowed(now), _growth(was, now)

    was, now, growth = await asyncio.to_thread(versions)
    notes = list(_cost(growth))
    if (unseen := len(repos) - len(counted)) and (added := _shared(now) - _shared(was)) > 0:
        others = count(unseen, "repository", "repositories")
        elsewhere = f"adds about {count(added, 'token')} for up to {others} not named here."
        notes = [f"{notes[0]} It also {elsewhere}" if notes else f"Merging {elsewhere}"]
    pairs = []
    for pair in await _new_pairs(was, now, after, {}):
        for home in {each.home.repo.id for each in (pair.rule, pair.other)} - {after.repo.id}:
            fresh = await repo_by_id(services.forge, home)
            if not (fresh and rulebook.may_name(fresh)):
                break
        else:
            pairs.append(pair)
    return [*notes, *_listed(pairs, after)]


def _narrowed(found: InForce) -> InForce:
    """Drop the repositories that may not be named. Rules for everybody meet even without any."""
    rulebook, source = found.rulebook, found.rulebook.source
    for file in source.layer.files if source else ():
        if source and describe(file.document.selector) == describe(None):
            for each in found.rules.values():
                if each.home is source and each.rule.source.path == file.path:
                    each.repos.append(source.repo)
    repos = {i: repo for i, repo in found.repos.items() if rulebook.may_name(repo.cached.repo)}
    rules = {k: each for k, each in found.rules.items() if each.home is source or k.home in repos}
    return InForce(rulebook, rules, repos)


def _shared(found: InForce) -> int:
    return sum(tokens_of(each.rule) for each in found.rules.values() if each.rule.scope == "org")


def _growth(was: InForce, now: InForce) -> list[Tokens]:
    """List by how much each repository's rules grow, where they change at all."""

    def sizes(found: InForce) -> Iterator[Tokens]:
        tokens = {each: tokens_of(each.rule) for each in found.rules.values()}
        for repo in found.repos.values():
            yield total(((each.rule, tokens[each]) for each in repo.rules), repo.preambles)

    return [
        Tokens(new.always - old.always, new.scoped - old.scoped)
        for old, new in zip(sizes(was), sizes(now), strict=True)
        if old != new
    ]


def _cost(growth: Sequence[Tokens], place: str = "") -> Iterator[str]:
    def amount(sizes: Sequence[int]) -> str:
        least, most = min(map(abs, sizes)), max(map(abs, sizes))
        return f"{least:,} to " * (least < most) + count(most, "token")

    parts = []
    for verb, sign in (("adds", 1), ("saves", -1)):
        for when, sizes in (
            ("in every task", [each.always for each in growth if each.always * sign > 0]),
            ("in tasks on some paths", [each.scoped for each in growth if each.scoped * sign > 0]),
        ):
            if sizes:
                where = place or count(len(sizes), "repository", "repositories")
                parts.append(f"**{verb} about {amount(sizes)}** {when}, for {where}")
    if parts:
        yield f"Merging {'; it '.join(parts)}."


async def _new_pairs(was: InForce, now: InForce, home: CachedRepo, edits: Edits) -> list[Pair]:
    """Find the pairs that merging makes, conflicts first, each told from the changed side."""
    texts = {path: [("", _BLOCK.sub("", text)) for text in both] for path, both in edits.items()}
    wordings = [wording_of(each) for found in (was, now) for each in found.rules.values()]
    try:
        with allowance(home.repo.id, SECONDS[home.layer.scope]):
            readings = await read_all([*wordings, *chain(*texts.values())])
            return await bounded(_compare, was, now, home, texts, readings)
    except TooCostly:
        return []


def _compare(
    was: InForce,
    now: InForce,
    home: CachedRepo,
    texts: Mapping[str, Sequence[Wording]],
    readings: dict[Wording, RuleStatements],
) -> list[Pair]:
    def identity(each: RuleInForce) -> object:
        return each.home.repo.id, wording_of(each), each.rule.paths

    sentences = _add_sentences(now, home, texts, readings)
    known = {frozenset(map(identity, (p.rule, p.other))) for p in plain_pairs(was, readings)}
    old = set(map(identity, was.rules.values()))
    new: dict[frozenset[RuleInForce], Pair] = {}
    for pair in sorted(
        plain_pairs(now, readings),
        key=lambda p: (p.kind, identity(p.rule) in old, p.rule not in sentences),
    ):
        both = frozenset((pair.rule, pair.other))
        if frozenset(map(identity, both)) not in known and not both <= sentences:
            new.setdefault(both, pair)
    return list(new.values())[: MAX_NOTES + 1]


def _add_sentences(
    found: InForce,
    home: CachedRepo,
    texts: Mapping[str, Sequence[Wording]],
    readings: dict[Wording, RuleStatements],
) -> set[RuleInForce]:
    """Let each sentence that an agent's own file gains stand as a rule of the repository."""
    added: list[RuleInForce] = []
    for path, (before, after) in texts.items():
        had = set(readings[before].keys)
        source = Source(repository=home.repo.full_name, path=path, branch="", commit=None)
        for said in readings[after].statements:
            if said.key in had or said.is_code or len(added) == MAX_SENTENCES:
                continue
            had.add(said.key)
            fields = {"title": path, "body": said.text, "paths": (), "scope": "repo"}
            rule = Rule.model_construct(id=path, source=source, **fields)  # type: ignore[arg-type]
            added.append(RuleInForce(rule, home, [home.repo]))
            readings[path, said.text] = RuleStatements(
                (said,), is_whole=True, keys=frozenset({said.key})
            )
    if added:
        found.repos[home.repo.id].rules.extend(added)
    return set(added)


def _listed(pairs: Sequence[Pair], home: CachedRepo) -> Iterator[str]:
    def shown(pair: Pair) -> str:
        owner = pair.rule.home.repo
        place = () if owner.id == home.repo.id else (" in ", Quote(owner.name))
        label = "Contradiction" if pair.kind == "conflict" else "Duplicate"
        line = (Quote(pair.rule.rule.title), *place, " ", *pair_problem(pair).line)
        return f"- **{label}:** {as_markdown(line)}."

    if pairs:
        more = ["- There are more: `rulekeeper report` lists them."] * (len(pairs) > MAX_NOTES)
        yield "\n".join([*map(shown, pairs[:MAX_NOTES]), *more])
