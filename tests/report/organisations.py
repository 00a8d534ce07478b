"""An organisation as the cache would hold it, and a model that judges its rules."""

import json
from itertools import combinations

from bot.rulebook.duplicates import exact_duplicates
from bot.rulebook.in_force import in_force, load_in_force
from bot.rulebook.instructions import Instructions
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of
from bot.rules.instructions import read_sections
from tests.rollout.samples import cached_of
from tests.support.model import by_habit, habit_in, sections

OWN = ".forgejo/RULES.md"


def organisation(shared="", settings="", private=(), agents_md="", **repos):
    """Each repository is given by its `RULES.md`, or by all its files. `.rules` has the id 1.

    The first repository has `agents_md` as its AGENTS.md.
    """

    def cached(number, name, files):
        path = "RULES.md" if name == ".rules" else OWN
        files = {path: files} if isinstance(files, str) else files
        return cached_of(name, number, files, settings, private=name in private)

    rules, *others = (
        cached(n, *each) for n, each in enumerate({".rules": shared, **repos}.items(), 1)
    )
    own = Instructions(rules=read_sections("AGENTS.md", agents_md))
    return in_force(Rulebook(rules), others, {2: own})


async def in_force_for(bot):
    rulebook = await rulebook_of(bot.services, bot.org.name)
    return await load_in_force(bot.redis, rulebook, await load_repos(bot.redis, bot.org.name))


def duplicates_in(found):
    return {(pair.rule.rule.title, pair.other.rule.title) for pair in exact_duplicates(found)}


def faultless(step, data):
    """Answer where advice is `name()`, its opposite `!name()`, and "Never" forbids a file."""
    if step != "other":
        return by_habit(step, data)
    if data.startswith("{"):
        return {"text": f"{json.loads(data)['text']} In tests too."}
    if data.startswith("["):
        ((_, items),) = sections(f"Rules\n{data}")
        if len(items[0]) == 4:
            fine = {n for n, _, text, _ in items if "Never" in text}
            rules = [{"rule": n, "verdict": "fine" if n in fine else "obsolete"} for n, *_ in items]
            return {"rules": rules}
        habits = [(n, habit.lstrip("!")) for n, _, text in items if (habit := habit_in(text))]
        pairs = [[a, b] for (a, one), (b, other) in combinations(habits, 2) if one == other]
        return {"matches": pairs}
    verdicts = []
    for number, pair in enumerate(data.split("Pair ")[1:], 1):
        said = {n: h for _, items in sections(pair) for n, text in items if (h := habit_in(text))}
        verdict = "same" if len(set(said.values())) == 1 else "conflict"
        verdicts.append({"pair": number, "verdict": verdict, "statements": list(said)})
    return {"verdicts": verdicts}
