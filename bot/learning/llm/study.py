"""Takes remarks through a model's three steps, and counts what its answers support.

`study` asks the model for what is unanswered. `conventions` reads the answers, and asks nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from bot.evidence.model import PENDING_AT, Cluster, Evidence, Wording, in_time, units_in
from bot.learning.llm.answers import Group, LearningAnswers
from bot.learning.llm.distilling import distil, key_of
from bot.learning.llm.grouping import group
from bot.learning.llm.judging import Case, check, word
from bot.learning.rule_text import scope_of
from bot.model.batches import Session

OVERRULED_AT = 2  # Pull requests that have asked for the opposite since. One may be an exception.
WITH_OBSERVATIONS = "+"  # Ends the id of a case that the public may not see.

IsWanted = Callable[[Sequence[Evidence]], bool]  # Is a group with these remarks worth wording?
Keyed = dict[str, list[Evidence]]  # Equal remarks share a key. The oldest come first.


async def study(
    session: Session,
    answers: LearningAnswers,
    remarks: Sequence[Evidence],
    is_wanted: IsWanted = bool,
) -> None:
    """Bring the answers up to the remarks. After a `ModelFailure` they hold all that was done."""
    keyed = await asyncio.to_thread(by_key, remarks, session.model.name)
    if recurs(keyed):
        await distil(session, answers, {key: copies[0] for key, copies in keyed.items()})
    await forget_others(answers, keyed)
    await group(session, answers)
    cases = await asyncio.to_thread(_cases, answers, keyed)
    cases = [case for case in cases if is_wanted(_all(case.remarks))]
    await word(session, answers, cases)
    await check(session, answers, cases)


def conventions(
    answers: LearningAnswers, remarks: Sequence[Evidence], model_name: str
) -> list[Cluster]:
    """Return the rules that enough remarks ask for, the best supported first."""
    cases = _cases(answers, by_key(remarks, model_name))
    rules = {case.id: rule for case in cases if (rule := _rule_of(case, answers, model_name))}
    found = []
    for case_id, rule in rules.items():
        if case_id + WITH_OBSERVATIONS not in rules:
            public = rules.get(case_id.removesuffix(WITH_OBSERVATIONS))
            found.append(rule.model_copy(update={"public_wording": public and public.wording}))
    return sorted(found, key=lambda rule: (-rule.units, -len(rule.evidence)))


def by_key(remarks: Iterable[Evidence], model_name: str) -> Keyed:
    keyed: Keyed = defaultdict(list)
    for remark in sorted((each for each in remarks if each.kind != "request"), key=in_time):
        keyed[key_of(remark, model_name)].append(remark)
    return dict(keyed)


def recurs(keyed: Keyed) -> bool:
    return units_in(_all(keyed)) >= PENDING_AT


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
    fallen = [
        case_id
        for case_id, judgement in answers.judgements.items()
        if case_id.removesuffix(WITH_OBSERVATIONS) not in answers.groups
        or not judgement.stands_on(keyed)
    ]
    await answers.judgements.write(dict.fromkeys(fallen))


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
        reviews = {key: copies for key, copies in mine.items() if not copies[0].is_observation}
        cases.append(Case(group_id, reviews))
        if len(reviews) < len(mine):
            cases.append(Case(group_id + WITH_OBSERVATIONS, mine))
    return [case for case in cases if recurs(case.remarks)]


def _overrules(opposite: Sequence[Evidence], advice: Sequence[Evidence]) -> bool:
    """Tell whether the team has changed its mind. Agents cannot change it for reviewers."""
    if not all(remark.is_observation for remark in advice):
        opposite = [remark for remark in opposite if not remark.is_observation]
    last = max(map(in_time, advice))
    since = units_in(r for r in opposite if in_time(r) > last)
    return since >= (1 if units_in(opposite) >= PENDING_AT else OVERRULED_AT)


def _rule_of(case: Case, answers: LearningAnswers, model_name: str) -> Cluster | None:
    if (judgement := case.judgement(answers, model_name)) is None:
        return None
    evidence = [remark for key in judgement.asking for remark in case.remarks.get(key, ())]
    if units_in(evidence) < PENDING_AT:
        return None
    paths = () if judgement.reach == "all" else scope_of(remark.path for remark in evidence)
    wording = Wording(title=judgement.title, text=judgement.text, paths=paths)
    return Cluster.of(evidence, wording, by_model=True, migrated=case.migrated)


def _all(keyed: Keyed) -> list[Evidence]:
    return [remark for copies in keyed.values() for remark in copies]
