import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.rules.globs import covers, glob_error, matches, matches_any, may_overlap
from bot.rules.layout import classify, is_near_miss, near_miss


@pytest.mark.parametrize("pattern", ["", " ", "/a", "./a", "a/", "a//b", "a**", "**.py", "***"])
def test_invalid_patterns(pattern):
    assert glob_error(pattern)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("src/**", "src/a/b.py", True),
        ("src/**", "srcs/a", False),
        ("**/*.py", "a.py", True),
        ("*.py", "src/a.py", False),
        ("*", ".env", True),
        ("SRC/*", "src/a", False),
        ("src", "src/a", False),
        ("app/[id]/?.{a}", "app/[id]/?.{a}", True),
        ("[ab]?", "ax", False),
        ("a*a", "a", False),
        ("*a" * 40 + "*b*", "a" * 200, False),
        ("**/a/" * 40 + "b", "a/" * 200 + "c", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_matching(pattern, path, expected):
    assert glob_error(pattern) is None
    assert matches(pattern, path) is expected
    assert matches_any(iter([pattern]), iter(["x/y/z", path])) is expected


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(["**", "*", "a", "b", "a*", "*b", "a*b*a"]), min_size=1, max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=4),
)
def test_matching_agrees_with_a_regular_expression(segments, names):
    reference = "".join(
        "(?:[^/]+/)*" if segment == "**" else segment.replace("*", "[^/]*") + "/"
        for segment in segments
    )
    path = "/".join(names)
    assert matches("/".join(segments), path) == bool(re.fullmatch(reference, path + "/"))


@pytest.mark.parametrize(
    ("path", "scope", "expected"),
    [
        ("RULES.md", "org", ("team", "rules")),
        ("RULES.md", "repo", None),
        (".gitea/DECISIONS.md", "repo", ("team", "decisions")),
        (".forgejo/rules.md", "repo", None),
        (".provefab/rules.md", "repo", ("numbered", "rules")),
        (".provefab/rules.md", "org", None),
        ("triggers/a.md", "org", ("trigger", "rules")),
        (".forgejo/triggers/old/a.md", "repo", None),
    ],
)
def test_classify(path, scope, expected):
    assert classify(path, scope) == expected


def test_near_misses():
    names = ["RULES.md", "rules.md", "RULE.md", "RULES.md.txt", "README.md", "rules.py"]
    assert [name for name in names if is_near_miss(".gitea/RULES.md", name)] == names[1:4]
    assert "letter case" in near_miss(".gitea/RULES.md", "rules.md").message


@pytest.mark.parametrize(
    ("one", "other", "overlap", "covered"),
    [
        ("", "src/**", True, True),
        ("src/**", "", True, False),
        ("**/*", "", True, True),
        ("src/**", "**/*.py", True, False),
        ("src/**", "src/api/*.py", True, True),
        ("src/*", "src/**", True, False),
        ("**/*.py", "**/*.js", False, False),
        ("**/test_*", "src/*.py", True, False),
        ("**/tests/*.py", "src/a.py", False, False),
        ("a/** b/**", "b/x a/*/y", True, True),
        ("a/**", "b/**", False, False),
    ],
)
def test_comparing_lists_of_patterns(one, other, overlap, covered):
    one, other = one.split(), other.split()
    assert may_overlap(one, other) == may_overlap(other, one) == overlap
    assert covers(one, other) == covered
