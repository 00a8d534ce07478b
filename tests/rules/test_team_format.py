import pytest

from bot.rules import markdown
from bot.rules.headings import heading_key, rule_ids
from bot.rules.merge import Merger, merge
from bot.rules.parse import MAX_FILE_BYTES, MAX_WARNINGS, parse
from tests.rules.layers import org, repo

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
        CLEAN.replace("## Review", "##\u00a0Review"),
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
        ("## A\n##1\n", "near-miss-heading", 2),
        ("---\n## A\n---\n", "near-miss-heading", 2),
        ("<details>\n## A\n", "near-miss-heading", 2),
        ("<!-- note\n\n## A\n", "near-miss-heading", 3),
        ("# Rules\n### A\n", "no-rules", 1),
        ("## A\n```\n## B\n", "near-miss-heading", 3),
        ("## A\nA sentence.\n---\n", "underlined-text", 2),
        ("## A\nPaths: keep them short\n", "near-miss-field", 2),
        ("## A\ntext\npaths: src/**\n", "misplaced-field", 3),
        ("## A\npaths: !old/**\n", "literal-pattern", 2),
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
        ("## A".encode("utf-16-le"), "not-utf8", None),
        (b"## A\n\x81\xff", "not-utf8", None),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "lfs-pointer", None),
        (b"## A\npaths: src**\n", "invalid-pattern", 2),
        (b"## A\npaths:\n- Be kind\n", "invalid-pattern", 2),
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
    assert parse(b"a" * (MAX_FILE_BYTES + 1), "team").error.code == "too-large"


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


@pytest.mark.parametrize("text", ["Don\u2019t pay 5 €…", "Prüfe die Größe.", "Évite ça, déjà."])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_file_in_any_common_encoding(text, encoding):
    mark = "\ufeff" if "16" in encoding else ""
    document = parse(f"{mark}## A\r\n{text}".encode(encoding), "team")
    assert document.sections == read(f"## A\n{text}").sections
    assert [w.code for w in document.warnings] == (["not-utf8"] if encoding == "cp1252" else [])


def test_a_heading_without_its_space_does_not_join_the_rule_above():
    rules = read("## A\npaths: a/**\nOne.\n##B\nTwo.").sections
    assert [(rule.title, rule.paths) for rule in rules] == [("A", ("a/**",)), ("B", ())]


@pytest.mark.parametrize(
    ("heading", "title", "rule_id"),
    [
        ("Return List<User>, never List<Object>", None, "return-list-never-list"),
        ("Keep __init__.py empty", None, "keep-init-py-empty"),
        ("Keep **init**.py empty", "Keep __init__.py empty", "keep-init-py-empty"),
        ("Use <button>, not <div>", None, "use-not"),
        ('Use <input type="email">', None, "use"),
        ("Lint src/*.py and lib/*.py", None, "lint-src-py-and-lib-py"),
        ("Pass *args and **kwargs", None, "pass-args-and-kwargs"),
        ("Use `<Link>` in `__main__`", "Use <Link> in __main__", "use-link-in-main"),
        ("**Never** _ever_ __Panic__", "Never ever Panic", "never-ever-panic"),
        ("Use **`uv`**.", "Use uv.", "use-uv"),
        ("Be *kind*.", "Be kind.", "be-kind"),
        ('<a name="k"></a>Press <kbd>K</kbd> <!-- note -->', "Press K", "press-k"),
    ],
)
def test_a_heading_keeps_all_its_words_and_its_id(heading, title, rule_id):
    (rule,) = read(f"## {heading}").sections
    assert (rule.title, rule.id) == (title or heading, rule_id)


def test_a_tag_does_not_get_a_heading_past_a_lock():
    rules = merge(repo("## Secrets <x>\nB."), org("## Secrets\nA."), ["Secrets"]).rules
    assert [rule.body for rule in rules] == ["A."]


def test_headings_that_differ_in_a_tag_are_two_rules():
    shared, own = org("## Use <Image>\nA."), repo("## Use <Link>\nB.")
    for locked in (["Use <Image>"], ["Use"]):
        rules = merge(own, shared, locked).rules
        assert [(r.id, r.locked) for r in rules] == [("use", True), ("use--use-link", False)]
    assert [r.body for r in Merger(shared).merge(own, disabled=["Use"]).rules] == ["B."]


@pytest.mark.parametrize(
    ("typed", "paths"),
    [
        ("paths: src/**/*.{ts,tsx}", "src/**/*.ts|src/**/*.tsx"),
        ("paths: {a,b/{c,d}}/*, e", "a/*|b/c/*|b/d/*|e"),
        ("paths: `a/**`, `b/*.py`.", "a/**|b/*.py"),
        ("paths: `a/**, b/**`", "a/**|b/**"),
        ("paths: [\"a/**\", 'b/**']", "a/**|b/**"),
        ("paths: \u201ca/**\u201d and b/**", "a/**|b/**"),
        ("paths: a/** b/**; c  # note", "a/**|b/**|c"),
        ("Paths : db/, ./a/*, /b\\c,", "db/**|a/*|b/c"),
        ("**Paths:** `a/**`", "a/**"),
        ("- **Applies to**: src/**.py", "src/**/*.py"),
        ("globs:\u00a0a/**", "a/**"),
        ("paths:\n  - a/**\n  - `b/**`\n", "a/**|b/**"),
        ("paths: a/**,\n  b/**", "a/**|b/**"),
        ("paths: src/\\*\\*/\\*\\_test.go", "src/**/*_test.go"),
        ("paths: **/My Docs/**, [id]/*, {{x}}/_a.py", "**/My Docs/**|[id]/*|{{x}}/_a.py"),
        ("paths: `pages/_.vue`, `**/__init__.py`", "pages/_.vue|**/__init__.py"),
    ],
)
def test_paths_as_people_type_them(typed, paths):
    document = read(f"## A\n{typed}\n- Be kind.\n")
    assert (document.error, document.warnings) == (None, ())
    assert [("|".join(r.paths), r.body) for r in document.sections] == [(paths, "- Be kind.")]


@pytest.mark.parametrize(
    ("formatted", "paths"),
    [
        ("src/_.py, tests/_.py", ("src/*.py", "tests/*.py")),
        ("**/test__.py, \\**/__test.py", ("**/test_*.py", "**/*_test.py")),
        ("src/_\\_test.go, lib/_.go", ("src/*_test.go", "lib/*.go")),
        ("db/_*add*_.rb", ("db/*_add_*.rb",)),
        ("**/**tests**/**", ("**/__tests__/**",)),
    ],
)
def test_patterns_that_prettier_mangled_are_mended_and_named(formatted, paths):
    document = read(f"## A\npaths: {formatted}\n")
    assert document.sections[0].paths == paths
    assert [(w.code, w.line) for w in document.warnings] == [("mangled-pattern", 2)]


def test_lines_that_a_formatter_joined_are_told_apart():
    (rule,) = read("## A\npaths: `a/**` forbid:\n`x y` Be\nkind.").sections
    assert (rule.paths, rule.checks[0].pattern, rule.body) == (("a/**",), "x y", "Be\nkind.")


@pytest.mark.parametrize(
    "text", ["Paths: use pathlib.", "Sources: cite them.", "Forbid: all magic", "Path: relative"]
)
def test_a_sentence_is_no_field(text):
    (rule,) = read(f"## A\n{text}").sections
    assert (rule.paths, rule.checks, rule.body) == ((), (), text)
