"""Takes remarks through a model's three steps, and counts what its answers support.

`study` asks the model for what is unanswered. `conventions` reads the answers, and asks nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bot.evidence.model import MAX_REMARKS, PENDING_AT, Convention, Remark
from bot.learning.llm.answers import Group, LearningAnswers
from bot.learning.llm.distilling import distil, key_of
from bot.learning.llm.grouping import group
from bot.learning.llm.judging import Case, check, word
from bot.learning.llm.ordering import in_time
from bot.learning.rule_text import scope_of
from bot.model.batches import Session

OVERRULED_AT = 2  # Pull requests that have asked for the opposite since. One may be an exception.
WITH_OBSERVATIONS = "+"  # Ends the id of a case that the public may not see.

IsWanted = Callable[[Sequence[Remark]], bool]  # Is a group with these remarks worth wording?
Keyed = dict[str, list[Remark]]  # Equal remarks share a key. The oldest come first.


class FoundConvention(NamedTuple):
    convention: Convention
    public: Convention | None  # Owes nothing to agents' observations.


async def study(
    session: Session,
    answers: LearningAnswers,
    remarks: Sequence[Remark],
    is_wanted: IsWanted = bool,
) -> None:
    """Bring the answers up to the remarks. After a `ModelFailure` they hold all that was done."""
    keyed = await asyncio.to_thread(by_key, remarks, session.model.name)
    if _units(remarks) >= PENDING_AT:
        await distil(session, answers, {key: copies[0] for key, copies in keyed.items()})
    await forget_others(answers, keyed)
    await group(session, answers)
    cases = await asyncio.to_thread(_cases, answers, keyed)
    cases = [case for case in cases if is_wanted(_all(case.remarks))]
    await word(session, answers, cases)
    await check(session, answers, cases)


def conventions(
    answers: LearningAnswers, remarks: Sequence[Remark], model_name: str
) -> list[FoundConvention]:
    """Return the rules that enough remarks ask for, the best supported first."""
    cases = _cases(answers, by_key(remarks, model_name))
    rules = {c.id: rule for c in cases if (rule := _convention(c, answers, model_name))}
    found = [
        FoundConvention(rule, rules.get(case_id.removesuffix(WITH_OBSERVATIONS)))
        for case_id, rule in rules.items()
        if case_id + WITH_OBSERVATIONS not in rules
    ]
    return sorted(found, key=lambda f: (-f.convention.units, -len(f.convention.evidence)))


def by_key(remarks: Iterable[Remark], model_name: str) -> Keyed:
    keyed: Keyed = defaultdict(list)
    for remark in sorted(remarks, key=in_time)[-MAX_REMARKS:]:
        keyed[key_of(remark, model_name)].append(remark)
    return dict(keyed)


async def forget_others(answers: LearningAnswers, keyed: Keyed) -> None:
    """Remove what came from remarks that are edited, deleted or expired."""
    await answers.lessons.write(dict.fromkeys(answers.lessons.keys() - keyed.keys()))
    live = set(answers.lessons.values())
    shrunk: dict[str, Group | None] = {}
    for group_id, known in answers.groups.items():
        if not live.issuperset(known.lessons):
            left = tuple(lesson for lesson in known.lessons if lesson in live)
            shrunk[group_id] = known.model_copy(update={"lessons": left}) if left else None
    await answers.groups.write(shrunk)
    await answers.judgements.write(
        {
            case_id: None
            for case_id, judgement in answers.judgements.items()
            if case_id.removesuffix(WITH_OBSERVATIONS) not in answers.groups
            or not judgement.stands_on(keyed)
        }
    )


def _cases(answers: LearningAnswers, keyed: Keyed) -> list[Case]:
    """List the groups that recur and still hold: as reviews alone, and with observations."""
    group_of = {lesson: i for i, known in answers.groups.items() for lesson in known.lessons}
    members: dict[str, Keyed] = defaultdict(dict)
    for key, copies in keyed.items():
        if group_id := group_of.get(answers.lessons.get(key, "")):
            members[group_id][key] = copies
    against: dict[str, set[str]] = defaultdict(set)
    for group_id in members:
        for other in members.keys() & answers.groups[group_id].opposes:
            against[group_id].add(other)
            against[other].add(group_id)
    cases = []
    for group_id, mine in members.items():
        if any(_overrules(_all(members[other]), _all(mine)) for other in against[group_id]):
            continue
        reviews = {key: copies for key, copies in mine.items() if not copies[0].observed}
        cases.append(Case(group_id, reviews))
        if len(reviews) < len(mine):
            cases.append(Case(group_id + WITH_OBSERVATIONS, mine))
    return [case for case in cases if _units(_all(case.remarks)) >= PENDING_AT]


def _overrules(opposite: Sequence[Remark], advice: Sequence[Remark]) -> bool:
    """Tell whether the team has changed its mind. Agents cannot change it for reviewers."""
    if not all(remark.observed for remark in advice):
        opposite = [remark for remark in opposite if not remark.observed]
    last = max(map(in_time, advice))
    since = _units(r for r in opposite if in_time(r) > last)
    return since >= (1 if _units(opposite) >= PENDING_AT else OVERRULED_AT)


def _convention(case: Case, answers: LearningAnswers, model_name: str) -> Convention | None:
    if (judgement := case.judgement(answers, model_name)) is None:
        return None
    evidence = [remark for key in judgement.asking for remark in case.remarks.get(key, ())]
    if (units := _units(evidence)) < PENDING_AT:
        return None
    return Convention(
        evidence=tuple(remark.id for remark in evidence),
        units=units,
        paths=() if judgement.reach == "all" else scope_of(remark.path for remark in evidence),
        title=judgement.title,
        text=judgement.text,
        worded=True,
        migrated=case.migrated,
    )


def _all(keyed: Keyed) -> list[Remark]:
    return [remark for copies in keyed.values() for remark in copies]


def _units(remarks: Iterable[Remark]) -> int:
    return len({remark.unit for remark in remarks})
