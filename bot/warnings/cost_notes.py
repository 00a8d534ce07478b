"""Notes for the comment on a pull request: what its rules cost, and which rules they repeat.

Whatever the comment's readers may not see is left out.
"""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence

from bot.access.audience import is_public
from bot.base.wording import count
from bot.forge.repos import repo_by_id
from bot.publish.text import Pieces, Quote, as_markdown
from bot.rulebook.cost import Tokens, tokens_by_rule, tokens_of, total
from bot.rulebook.duplicates import Pair, exact_duplicates
from bot.rulebook.in_force import InForce, RuleInForce, in_force
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import confirmed
from bot.rules.block import END, START
from bot.rules.instructions import Instruction
from bot.rules.selectors import describe
from bot.services import Services

MAX_NOTES = 8

Edits = Mapping[str, tuple[str, str]]  # By path, the text of an agent's own file before and after.

_BLOCK = re.compile(f"{re.escape(START)}.*?(?:{re.escape(END)}|\\Z)", re.S)


async def notes_for_repository(
    rulebook: Rulebook, before: CachedRepo, after: CachedRepo, edits: Edits
) -> list[str]:
    """The rulebook must be one that the repository's readers may see."""

    def with_files(cached: CachedRepo, side: int) -> InForce:
        files = [
            Instruction(id=path, title=path, body=_BLOCK.sub("", texts[side]), path=path, line=1)
            for path, texts in edits.items()
        ]
        return in_force(rulebook, [cached], {cached.repo.id: files})

    def notes() -> list[str]:
        growth = _growth(in_force(rulebook, [before]), in_force(rulebook, [after]))
        pairs = _new_pairs(with_files(before, 0), with_files(after, 1))
        return [*_cost(growth, "this repository"), *_listed(pairs, after)]

    return await asyncio.to_thread(notes)


async def notes_for_organisation(
    services: Services, before: CachedRepo, after: CachedRepo
) -> list[str]:
    """Both are versions of `.rules`, as the forge has just described it."""
    rulebook, repos = Rulebook(before), await load_repos(services.redis, before.repo.org)
    counted = repos = [cached for cached in repos if cached.layer.scope == "repo"]
    # In public even a count would let anyone test a private repository's topics or headings.
    if is_public(before.repo):
        counted = [cached for cached in repos if rulebook.may_name(cached.repo)]

    def compare() -> tuple[list[Tokens], int, list[Pair]]:
        was, now = (_with_general_rules(Rulebook(version), counted) for version in (before, after))
        return _growth(was, now), _shared(now) - _shared(was), _new_pairs(was, now)

    growth, added, pairs = await asyncio.to_thread(compare)
    notes = list(_cost(growth))
    if added > 0 and (unseen := len(repos) - len(counted)):
        others = count(unseen, "repository", "repositories")
        elsewhere = f"adds about {count(added, 'token')} for up to {others} not named here."
        notes = [f"{notes[0]} It also {elsewhere}" if notes else f"Merging {elsewhere}"]
    return [*notes, *_listed(await _nameable(services, rulebook, pairs), after)]


def _with_general_rules(rulebook: Rulebook, repos: Sequence[CachedRepo]) -> InForce:
    """Merge the rules. Those for every repository meet even where `repos` is empty."""
    found, files = in_force(rulebook, repos), rulebook.source.layer.files if rulebook.source else ()
    general = {file.path for file in files if describe(file.document.selector) == describe(None)}
    for each in found.rules.values():
        if each.rule.scope == "org" and each.rule.source.path in general:
            each.repos.append(each.home.repo)
    return found


async def _nameable(services: Services, rulebook: Rulebook, pairs: Sequence[Pair]) -> list[Pair]:
    """Keep the first pairs whose repositories may be named in `.rules` now."""

    def homes(pair: Pair) -> set[int]:
        return {each.home.repo.id for each in (pair.rule, pair.other) if each.rule.scope == "repo"}

    pairs, named = pairs[: 2 * MAX_NOTES], set()
    if ids := {home for pair in pairs for home in homes(pair)}:
        fresh = [repo for home in ids if (repo := await repo_by_id(services.forge, home))]
        rulebook = await confirmed(services, rulebook, naming=fresh)
        named = {repo.id for repo in fresh if rulebook.may_name(repo)}
    return [pair for pair in pairs if homes(pair) <= named]


def _shared(found: InForce) -> int:
    return sum(tokens_of(each.rule) for each in found.rules.values() if each.rule.scope == "org")


def _growth(was: InForce, now: InForce) -> list[Tokens]:
    """List by how much each repository's rules grow, where they change at all."""

    def sizes(found: InForce) -> list[Tokens]:
        tokens = tokens_by_rule(found)
        return [total(repo, tokens) for repo in found.repos.values()]

    return [
        Tokens(new.always - old.always, new.scoped - old.scoped)
        for old, new in zip(sizes(was), sizes(now), strict=True)
        if old != new
    ]


def _cost(growth: Sequence[Tokens], place: str = "") -> Iterator[str]:
    def amount(sizes: Sequence[int]) -> str:
        least, most = min(map(abs, sizes)), count(max(map(abs, sizes)), "token")
        return f"{least:,} to {most}" if len(set(sizes)) > 1 else most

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


def _new_pairs(was: InForce, now: InForce) -> list[Pair]:
    """Find the duplicates that merging makes, each once, and told from the changed side."""

    def identity(each: RuleInForce) -> object:
        return each.home.repo.id, each.rule.title, "" if each.is_instruction else each.rule.body

    def both(pair: Pair) -> frozenset[object]:
        return frozenset((identity(pair.rule), identity(pair.other)))

    known, old = set(map(both, exact_duplicates(was))), set(map(identity, was.rules.values()))
    new: dict[frozenset[object], Pair] = {}
    for pair in sorted(exact_duplicates(now), key=lambda pair: identity(pair.rule) in old):
        if both(pair) not in known:
            new.setdefault(both(pair), pair)
    return list(new.values())


def _listed(pairs: Sequence[Pair], home: CachedRepo) -> Iterator[str]:
    def name(each: RuleInForce) -> Pieces:
        path = each.rule.source.path
        place = Quote(
            path if each.home.repo.id == home.repo.id else f"{each.home.repo.name}/{path}"
        )
        return (place,) if each.is_instruction else (Quote(each.rule.title), " in ", place)

    lines = [
        f"- **Duplicate:** {as_markdown((*name(pair.rule), ' repeats ', *name(pair.other)))}, "
        "so agents would read it twice."
        for pair in pairs[:MAX_NOTES]
    ]
    if pairs[MAX_NOTES:]:
        lines.append("- There are more. `rulekeeper report` lists them after the merge.")
    if lines:
        yield "\n".join(lines)
