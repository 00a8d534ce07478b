import pytest

from bot.rules.checks import Checker
from bot.rules.merge import merge
from bot.rules.parse import parse
from tests.rules.layers import repo

RULE = r"""## Use the logger
paths: src/**/*.py
forbid: `\bprint\(`
forbid-code: `sys.stdout.write($$$)`
forbid: pprint
Write to the logger.
"""


def served(text):
    merged = merge(repo(text), "not_found")
    assert not any(file.error for file in merged.files), merged.files
    return merged


def lines_found(rules, path, new, added):
    return [match.line for match in Checker(served(rules).rules).run(path, new, added)]


def test_checks_are_no_part_of_what_agents_are_served():
    plain = "".join(line for line in RULE.splitlines(True) if not line.startswith("forbid"))
    assert served(RULE).model_dump() == served(plain).model_dump()
    assert [(check.kind, check.pattern) for check in served(RULE).rules[0].checks] == [
        ("forbid", r"\bprint\("),
        ("forbid-code", "sys.stdout.write($$$)"),
        ("forbid", "pprint"),
    ]


def test_the_numbered_format_has_no_checks():
    document = parse(b"## R1: A\nforbid: `a`\n", "numbered")
    assert (document.sections[0].checks, document.sections[0].body) == ((), "forbid: `a`")
    assert [warning.code for warning in document.warnings] == ["near-miss-field"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("\nforbid:", "needs a pattern"),
        ("\nforbid: `a", "needs a pattern"),
        ("\nforbid: print(", "missing )"),
        ("\nforbid: (?<!a)b", "lookbehind"),
        ("\nforbid: (a{900}){900}", "RE2"),
        ("\nforbid: " + r"\pL{999}" * 9, "too large"),
        ("\nforbid: " + "a" * 4001, "4,000"),
        ("\nforbid-code: print(", "any supported language"),
        ("paths: **/*.py\nforbid-code: a(); b()", "in python"),
        ("paths: **/*.go\nforbid-code: import * as $A from 'a'", "in go"),
        ("paths: **/*.vue\nforbid-code: f($A)", "no supported language"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_pattern_makes_the_file_invalid(fields, cause):
    error = parse(f"## A\n{fields}\nText.".encode(), "team").error
    assert (error.code, error.line) == ("invalid-check", 3)
    assert cause in error.message


def test_a_set_s_paths_choose_the_language():
    text = b"---\npaths: '**/*.go'\n---\n## A\nforbid-code: import * as $A from 'a'"
    assert parse(text, "set").error.line == 5


def test_only_added_lines_of_the_rule_s_files_are_at_fault():
    source = (
        "print(1)\r\n\f\r\nprint(pprint)\r\nsys.stdout.write(\r\n  a,\r\n)\r\n# sys.stdout.write()"
    )
    (first, second) = Checker(served(RULE).rules).run("src/a.py", source, {3, 5, 6, 7})
    assert (first.rule.id, first.line, first.text) == ("use-the-logger", 3, "print(pprint)")
    assert (second.check.kind, second.line, second.text) == ("forbid-code", 5, "  a,")
    assert lines_found(RULE, "tests/a.py", source, range(9)) == []


def test_each_of_many_patterns_is_run():
    rules = "".join(f"## R {n}\nforbid: ^é{n}$\n" for n in range(70))
    assert lines_found(rules, "a", "é0\né69\né70\n\ud800", range(9)) == [1, 2]


@pytest.mark.parametrize(
    ("suffix", "pattern", "before", "line", "after"),
    [
        ("py", "print($$$)", "def f():", "    print('é', 1)", ""),
        ("py", "from $M import *", "", "from a.b import *", ""),
        ("py", "except: $$$", "try: a()", "except: pass", ""),
        ("go", "fmt.Println($A)", "func f() {", "\tfmt.Println(a)", "}"),
        ("go", "func init() { $$$ }", "package a", "func init() { a() }", ""),
        ("c", "gets($A)", "int f() {", "  if (gets(a)) {", "}}"),
        ("cpp", "using namespace $N;", "", "using namespace std;", ""),
        ("java", "System.out.println($$$)", "class A { A() {", "System.out.println(1);", "}}"),
        ("cs", "$T.Result", "class A { void F() {", "  var a = task.Result;", "}}"),
        ("rs", "$A.unwrap()", "fn f() {", "    let a = b().unwrap();", "}"),
        ("ts", "$A as any", "if (a) {", "} else { f(a as any)", "}"),
        ("tsx", "<img $$$ />", "const a = (", '  <img src="a" />', ")"),
        ("js", "var $A = $B", "", "var a = 1;", ""),
        ("php", "var_dump($$$)", "<?php", "var_dump($a);", ""),
        ("rb", "binding.pry", "def a", "  binding.pry", "end"),
        ("kt", "$A!!", "fun f() {", "  val a = b!!", "}"),
        ("swift", "print($$$)", "func f() {", "  print(a)", "}"),
        ("sh", "eval $A", "", 'eval "$a"', ""),
        ("css", "color: $A", "a {", "  color: red;", "}"),
        ("yml", "privileged: true", "a:", "  privileged: true", ""),
    ],
)
def test_code_is_matched_in_its_own_language_also_in_a_diff(suffix, pattern, before, line, after):
    rules, path = f"## A\npaths: *.{suffix}\nforbid-code: `{pattern}`", f"a.{suffix}"
    assert lines_found(rules, path, f"{before}\n{line}\n{after}", {2}) == [2]
    assert lines_found(rules, path, {3: "", 40: line}, {3, 40}) == [40]


def test_a_code_pattern_passes_over_files_of_other_languages():
    rules = "## A\nforbid-code: `$A.unwrap()?`"
    found = [lines_found(rules, f"a.{s}", "a.unwrap()?;", {1}) for s in ("rs", "py", "md")]
    assert found == [[1], [], []]
