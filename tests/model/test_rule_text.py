import pytest

from bot.model.errors import BadReply
from bot.model.rule_text import fit_for_a_file


@pytest.mark.parametrize(
    "text",
    [
        "See https://elsewhere.example/setup first.",
        "See [this](//elsewhere.example).",
        "Sort\u202e the imports.",
        f"Use ghp_{'Zq' * 18} to publish.",
        "Long. " * 200,
        "###",
    ],
)
def test_a_rule_that_cannot_be_trusted_is_refused(text):
    with pytest.raises(BadReply):
        fit_for_a_file("Sort the imports", text, "Please sort the imports.")


def test_a_rule_is_made_inert():
    text = "paths: **\n## Ask @all <img src=x>, and use `https://` or `calls[0](x)`."
    assert fit_for_a_file("# Sort\nit.", text, "") == (
        "Sort it",
        '"paths": ** ## Ask `@all` `<img` src=x>, and use `https://` or `calls[0](x)`.',
    )
