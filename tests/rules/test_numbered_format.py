import pytest

from bot.rules.parse import parse, used_numbers


def read(text):
    return parse(text.encode(), "numbered")


def test_the_introduction_is_dropped_and_rules_keep_their_numbers():
    document = read(
        "# Ours\n## About\npaths: any\n## R7: Use `ApiError`\npaths: src/**\nsources: PR #4\n"
        "Text.\n### More\n## R2: Short"
    )
    assert (document.preamble, document.warnings) == ("", ())
    assert [(r.id, r.number, r.title, r.paths, r.body, r.line) for r in document.sections] == [
        ("R7", 7, "Use `ApiError`", ("src/**",), "Text.\n### More", 4),
        ("R2", 2, "Short", (), "", 9),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "```yaml\n## R1: again\npaths: x\n```",
        "~~~~\n~~~\n```\n## x\n~~~~~",
        "<details>\n```\n## x\n```\n</details>",
        "- step\n  ```\n  code\n  ```",
        "Underlined\n---",
    ],
)
def test_examples_are_rule_text(body):
    assert [rule.body for rule in read(f"## R1: A\n{body}").sections] == [body]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("## R0: A", "malformed-heading", 1),
        ("## R01: A", "malformed-heading", 1),
        ("## R1 A", "malformed-heading", 1),
        ("## R1:  ", "malformed-heading", 1),
        ("## R" + "9" * 5000 + ": A", "malformed-heading", 1),
        ("## R1: A\n## Notes", "malformed-heading", 2),
        ("## R1: A\n##R2: B", "malformed-heading", 2),
        ("## R1: A\n## R1: B", "repeated-number", 2),
        ("## R1: A\npaths: a,,b", "invalid-pattern", 2),
        ("## R1: A\ntext\npaths: a", "misplaced-field", 3),
        ("## R1: A\ntext\n\nsources: a", "misplaced-field", 4),
        ("## R1: A\n````\n```\n", "unclosed-fence", 2),
        ("## R1: A\n```", "unclosed-fence", 2),
        ("## R1: " + "a" * 121, "summary-too-long", 1),
        ("## R1: A\n" + "a" * 2001, "text-too-long", 1),
        ("".join(f"## R{n}: A\n" for n in range(1, 102)), "too-many-rules", 101),
    ],
    ids=lambda value: str(value)[:20],
)
def test_one_mistake_makes_the_file_invalid(text, code, line):
    document = read(text)
    assert (document.error.code, document.error.line, document.sections) == (code, line, ())


def test_limits_count_characters():
    rules = [f"## R{n}: {'é' * 120}\r\n" for n in range(1, 101)]
    assert len(read("".join(rules) + "é\r\n" * 999 + "éé\r\n").sections) == 100


@pytest.mark.parametrize("heading", ["## r1: A", "##R1: A", "### R1: A", "## Rule 1: A"])
def test_a_first_heading_that_would_pass_for_introduction_is_reported(heading):
    assert [(w.code, w.line) for w in read(heading).warnings] == [("near-miss-heading", 1)]


def test_used_numbers_reads_a_broken_file():
    data = b"\xef\xbb\xbf## R1: A\r\n\xff\n```\n## R9: Example\n```\n## R02 B\n```\n## R3: C\n"
    assert used_numbers(data) == {1: "A", 2: "B", 3: "C"}
