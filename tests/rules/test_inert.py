import pytest

from bot.rules.inert import as_text
from bot.rules.parse import parse


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("forbid: .", '"forbid": .'),
        ("forbid-code: `f($A)`", '"forbid-code": `f($A)`'),
        ("paths: src/**", '"paths": src/**'),
        ("- **Globs:** *.py", '"Globs": *.py'),
        ("sources: none", '"sources": none'),
        ("`path`: must be absolute", "`path`: must be absolute"),
    ],
)
def test_someones_words_never_become_a_field(said, written):
    (rule,) = parse(f"## A\n{as_text(said)}\n".encode(), "team").sections
    assert (rule.body, rule.paths, rule.checks, rule.sources) == (written, (), (), "")
