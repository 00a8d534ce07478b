"""Rules with checks, and a model that objects to one word."""

import re

from bot.rules.merge import merge
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse

OWN = ".forgejo/RULES.md"
LOGGER = "## Use the logger\npaths: src/**\nforbid: `\\bprint\\(`\nNever call print(), but log.\n"
NO_EVAL = "## No eval\nforbid-code: `eval($$$)`\nParse the input.\n"
NAMES = "## Names\nName things for what they hold.\n"


def objecting(step, data):
    """Cite the rule Names for every added line with the word `thing`."""
    rule, file, findings = re.search(r"=== RULE (\d+).*: Names", data), 0, []
    for line in data.split("\n"):
        if head := re.match(r"=== FILE (\d+)", line):
            file = int(head[1])
        elif rule and (added := re.match(r"(\d+)\+ .*thing", line)):
            place = {"file": file, "line": int(added[1]), "rule": int(rule[1])}
            findings.append(place | {"quote": "Name things", "text": "Say what `thing` holds."})
    return {"findings": findings}


def rules_in(text):
    file = RuleFile(path=OWN, format="team", document=parse(text.encode(), "team", scope="repo"))
    layer = Layer(scope="repo", repository="a/b", branch="", commit=None, files=(file,))
    assert not file.document.error, file.document.error
    return merge(layer, "not_found").rules
