import pytest
import regex

from bot.rules.model import Trigger
from bot.rules.parse import parse
from bot.rules.trigger_pattern import compile_pattern


def read(frontmatter, content="Stop."):
    return parse(f"---\n{frontmatter}\n---\n{content}\n".encode(), "trigger")


def test_defaults_and_values_as_typed():
    assert read("name: no\ntrigger: 1.10").trigger == Trigger(
        name="no", pattern="1.10", priority="medium", frequency="per-turn", content="Stop."
    )


def test_letter_case_and_escapes():
    frontmatter = (
        'Name: a\r\ntrigger: "a\\\\.\\ud83d\\ude80"\npriority: High\nfrequency: Cooldown:3'
    )
    assert read(frontmatter).trigger == Trigger(
        name="a", pattern="a\\.\U0001f680", priority="high", frequency="cooldown:3", content="Stop."
    )


@pytest.mark.parametrize(
    ("frontmatter", "line", "cause"),
    [
        ("trigger: a", 1, "name:"),
        ("name: a\ntriger: b", 1, "trigger:"),
        ('name: a\ntrigger: "a\\.b"', 3, "single quotes"),
        ('name: a\ntrigger: "\\bword"', 3, "single quotes"),
        ("name: a\ntrigger: [ab]", 3, "single quotes"),
        ("name: a\ntrigger: (a", 3, "regular expression"),
        ("name: a\nname: b", 3, "already on line 2"),
        ("name: a\ntrigger: b\npriority: urgent", 4, "high, medium or low"),
        ("name: a\ntrigger: b\nfrequency: cooldown", 4, "cooldown:N"),
        ("just text", 2, "key: value"),
        ("a: " + "[" * 900, 1, "name:"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_names_line_and_cause(frontmatter, line, cause):
    document = read(frontmatter)
    assert (document.trigger, document.error.line) == (None, line)
    assert cause in document.error.message


@pytest.mark.parametrize(
    ("frontmatter", "limit"),
    [
        ("trigger: b\nname: ", 100),
        ("name: a\ntrigger: ", 4000),
        ("name: a\ntrigger: b\n#", 16_000 - 20),
    ],
)
def test_a_limit_is_reached_and_not_passed(frontmatter, limit):
    assert read(frontmatter + "x" * limit).error is None
    assert read(frontmatter + "x" * (limit + 1)).error


def test_frontmatter_and_content_are_required():
    assert parse(b"# A\n\n---\nName:\ta\ntrigger: b\n---\nc", "trigger").trigger.name == "a"
    assert parse(b"Text\n---\nname: a\n---\nb", "trigger").error.code == "missing-field"
    assert read("name: a\ntrigger: b", content=" ").error.code == "missing-field"


@pytest.mark.parametrize(
    "pattern",
    [r"skip\s+tests", r"(?is)skip.tests", r"(?<!never )skip(?= t)", r"[(]?(?:\w{4} ){1,9999}"],
)
def test_patterns_ignore_case_and_may_use_flags_and_lookaround(pattern):
    assert compile_pattern(pattern).search("We SKIP Tests")


@pytest.mark.parametrize(
    "pattern",
    [
        "a{99999}",
        r"(?f)[\w\d]{19000}",
        r"(?if:[\w\d]{100})",
        r"\X{9000}",
        "((a{50}){50}){50}",
        "(a{200}[)(]){200}",
        "(" * 16 + "a" + ")+" * 16,
        "(?x)a{9 9 9 9 9}",
        "(?R)",
        "(" * 900 + ")" * 900,
        "a" * 4001,
    ],
    ids=lambda pattern: pattern[:20],
)
def test_a_pattern_too_costly_to_compile_is_refused(pattern):
    with pytest.raises(regex.error):
        compile_pattern(pattern)
