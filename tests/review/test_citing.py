"""Under which heading a model's finding cites a repository's own instruction."""

import pytest

from bot.changes.checking import as_new_file
from bot.model.answers import AnswerCache
from bot.review.excerpts import rules_to_read
from bot.review.reading import read_change
from bot.rulebook.tallies import wording_of
from bot.rules.instructions import read_sections
from bot.rules.model import Layer
from tests.review.samples import NAMES, rules_in

TEXT = "## Tests\n```\n# Code\n```\nRun them.\n# *Style*\nName it.\n# Releases\nTag it."


@pytest.mark.parametrize(
    ("quote", "title"),
    [("Run them.", "Tests"), ("Name it.", "Style"), ("Tag it.", "Releases"), ("", "Tests")],
)
async def test_a_finding_cites_the_heading_that_its_quote_stands_under(model, quote, title):
    rules = rules_to_read([], read_sections("AGENTS.md", TEXT), Layer(scope="repo", files=()))
    said = {"file": 1, "line": 1, "rule": 1, "text": "No.", "quote": quote}
    model.answer = lambda *_: {"findings": [said]}

    async with model.client() as client:
        reading = await read_change(client, AnswerCache(), [as_new_file("a.py", "x = 1")], rules)

    (cited,) = (breach.rule for breach in reading.breaches)
    assert (cited.id, cited.title) == ("AGENTS.md#tests", title)
    # Rejections still count against the instruction as a whole.
    assert wording_of(cited.title, cited.body) == wording_of("Tests", rules[0].body)


async def test_only_instructions_are_marked_as_general_guidance(model):
    own = read_sections("AGENTS.md", "## Tests\nRun them.")
    rules = rules_to_read(rules_in(NAMES), own, Layer(scope="repo", files=()))
    model.answer = lambda *_: {"findings": []}

    async with model.client() as client:
        await read_change(client, AnswerCache(), [as_new_file("a.py", "x = 1")], rules)

    ((_, prompt),) = model.asked
    heads = [line for line in prompt.splitlines() if line.startswith("=== RULE")]
    assert heads == ["=== RULE 1: Names", "=== RULE 2 (general guidance): Tests"]
