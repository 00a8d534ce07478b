"""An organisation as the cache would hold it, from the text of its rules."""

from bot.report.pairs import plain_pairs, wording_of
from bot.report.statements import read
from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from tests.rollout.samples import cached_of

OWN = ".forgejo/RULES.md"


def organisation(shared="", settings="", private=(), **repos):
    """Each repository is given by its `RULES.md`, or by all its files. `.rules` has the id 1."""

    def cached(number, name, files):
        path = "RULES.md" if name == ".rules" else OWN
        files = {path: files} if isinstance(files, str) else files
        return cached_of(name, number, files, settings, private=name in private)

    rules, *others = (
        cached(n, *each) for n, each in enumerate({".rules": shared, **repos}.items(), 1)
    )
    return in_force(Rulebook(rules), others)


def readings_of(rules):
    return {wording: read(*wording) for wording in map(wording_of, rules.rules.values())}


def pairs_in(rules):
    found = plain_pairs(rules, readings_of(rules))
    return {(pair.kind, pair.rule.rule.title, pair.other.rule.title) for pair in found}
