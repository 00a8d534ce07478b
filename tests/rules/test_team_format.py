import pytest

from bot.rules import markdown
from bot.rules.headings import heading_key, rule_ids
from bot.rules.parse import MAX_FILE_BYTES, MAX_WARNINGS, parse, too_large

CLEAN = "# Rules\n\n## Review\npaths: src/**, *.py\nsources: PR 4\n\nOne.\n\n### Why\nTwo.\n"


def read(text):
    return parse(text.encode(), "team")


def test_a_rule_has_title_fields_and_body():
    document = read(CLEAN)
    (rule,) = document.sections
    assert (document.preamble, document.warnings) == ("# Rules", ())
    assert (rule.id, rule.title, rule.line) == ("review", "Review", 3)
    assert (rule.paths, rule.sources) == (("src/**", "*.py"), "PR 4")
    assert rule.body == "One.\n\n### Why\nTwo."


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("Review", "Review \t"),
        CLEAN.replace("Review", "Review ##"),
        CLEAN.replace("paths", "\npaths"),
        CLEAN.rstrip(),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("```\n## no\n```\n## yes", [("yes", 4)]),
        ("> ## no\n\n- ## no\n\n    ## no\n", []),
        ("<!--\n## no\n-->\n## yes", [("yes", 4)]),
        ("Two\nlines\n---\n", [("Two lines", 1)]),
        ("---\ntitle: no\n---\n## yes", [("yes", 4)]),
        ("## *Use* `a<b>` [c][d] <i>&amp;</i>\n\n[d]: /x", [("Use a<b> c &", 1)]),
        ("- " * 15 + "deep\n\n## after", [("after", 3)]),
    ],
)
def test_headings_are_those_that_commonmark_sees(text, headings):
    assert [(rule.title, rule.line) for rule in read(text).sections] == headings


def test_a_file_without_rules_is_preamble_without_its_frontmatter():
    assert read("---\na: b\n---\nBe kind.\n").preamble == "Be kind."


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("## A\n##B\n", "near-miss-heading", 2),
        ("## A\n##\u00a0B\n", "near-miss-heading", 2),
        ("---\n## A\n---\n", "near-miss-heading", 2),
        ("<details>\n## A\n", "near-miss-heading", 2),
        ("<!-- note\n\n## A\n", "near-miss-heading", 3),
        ("# Rules\n### A\n", "no-rules", 1),
        ("## A\n## a!\n", "repeated-heading", 2),
        ("## A\n```\n## B\n", "unclosed-fence", 2),
        ("## A\nA sentence.\n---\n", "underlined-text", 2),
        ("##\n", "empty-heading", 1),
        ("## A\nPaths: src/**\n", "near-miss-field", 2),
        ("## A\ntext\npaths: src/**\n", "misplaced-field", 3),
        ("## A\npaths: `src/*.py`\n", "literal-pattern", 2),
        ("## A\npaths: *.{ts,tsx}\n", "literal-pattern", 2),
        ("## A&#x202E;\n", "hidden-bidi", 1),
    ],
)
def test_a_near_miss_is_a_warning(text, code, line):
    document = read(text)
    assert document.error is None
    assert [(warning.code, warning.line) for warning in document.warnings] == [(code, line)]


@pytest.mark.parametrize(
    ("data", "code", "line"),
    [
        (b"## A\ncaf\xe9", "not-utf8", 2),
        ("## A".encode("utf-16"), "not-utf8", 1),
        ("## A".encode("utf-16-le"), "not-utf8", 1),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "lfs-pointer", None),
        (b"## A\npaths: /src\n", "invalid-pattern", 2),
        (b"## A\npaths:\n  - src/**\n", "invalid-pattern", 2),
        (b"## A\npaths: a\npaths: b\n", "repeated-field", 3),
        (b"## A\n" * 1001, "too-many-rules", 1001),
        (b"## " + b"a" * 2001, "heading-too-long", 1),
        (b">" * 61 + b"a", "too-complex", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_has_a_reason_and_no_rules(data, code, line):
    document = parse(data, "team")
    assert (document.error.code, document.error.line) == (code, line)
    assert (document.preamble, document.sections) == ("", ())


def test_the_limits_themselves_are_allowed():
    assert len(read("## A\n" * 1000).sections) == 1000
    assert read("## " + "a" * 2000).error is None
    assert read(">" * 60 + "a").error is None
    assert parse(b"a" * MAX_FILE_BYTES, "team").error is None
    assert parse(b"a" * (MAX_FILE_BYTES + 1), "team") == too_large(MAX_FILE_BYTES + 1)


def test_work_is_counted_even_where_it_makes_few_blocks(monkeypatch):
    monkeypatch.setattr(markdown, "MAX_STEPS", 2000)
    assert read("a\n" * 3000).error is None
    assert read("> ```\na\n" * 100).error.code == "too-complex"


def test_many_warnings_do_not_push_out_a_critical_one():
    codes = [warning.code for warning in read("a\u200bb\n" * 99 + "\u202e").warnings]
    assert codes[-2:] == ["hidden-bidi", "more-warnings"]
    assert len(codes) == MAX_WARNINGS + 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Code review", "CODE-REVIEW!"),
        ("Stra\u00dfe", "STRASSE"),
        ("Caf\u00e9", "Cafe\u0301"),
        ("\uff21\uff30\uff29", "api"),
        ("\u2139\ufe0f Notes \u26a0\ufe0f", "Notes"),
        ("1\ufe0f\u20e3 Setup", "Setup"),
        ("Re\u200bview\u3164", "Review"),
        ("Build+test", "Build + test"),
        ("Issue#1", "Issue 1"),
    ],
)
def test_headings_that_match(one, other):
    assert heading_key(one) == heading_key(other)


def test_different_headings_have_different_keys_and_ids():
    titles = ["C", "C++", "C#", "C++17", "C17", "C sharp", "测试", "安全", "Тесты", "कि", "का"]
    titles += ["\U0001f680", "\U0001f525", "?", "", "R3", "Rule R3", "A 2", "Decision C"]
    titles += ["x" * 99 + "a", "x" * 99 + "b"]
    assert len({heading_key(title) for title in titles}) == len(titles)
    alone = [rule_ids(kind, [title])[0] for kind in ("rules", "decisions") for title in titles]
    ids = [*alone, *rule_ids("rules", ["A", "a"]), "r3"]
    assert len(set(ids)) == len(ids)
    assert rule_ids("rules", ["Code review", "code review"]) == ["code-review", "code-review_2"]
