import pytest

from bot.learning.symbols import signatures

# In each source, PARAM is in the signature of `load` and BODY is not.
SOURCES = [
    ("a.py", "load", "@cached\nasync def load(PARAM: int = 1) -> str:\n    load = BODY\n"),
    ("a.py", "Pool.load", "class Pool:\n  def load(self, PARAM): pass\ndef load(BODY): pass\n"),
    ("a.py", "db.load()", "class load(PARAM):\n    size = BODY\n"),
    ("a.js", "load", "export function load(PARAM) { return BODY }\nload(BODY)"),
    ("a.js", "load", "const load = async (PARAM) => { return BODY }"),
    ("a.js", "load", "exports.load = function (PARAM) { return BODY }\nstate.load = BODY"),
    ("a.js", "load", "module.exports = { load: (PARAM) => BODY }"),
    ("a.jsx", "load", "export const load = memo(({ PARAM }) => <p>BODY</p>)"),
    ("a.js", "Pool#load", "class Pool { load(PARAM) { return BODY } }"),
    ("a.ts", "load", "export class Pool { private load(a: PARAM): void { BODY() } }"),
    ("a.ts", "load", "interface load extends PARAM { BODY: string }"),
    ("a.tsx", "load", "export const load = ({ a }: PARAM) => <p>BODY</p>"),
    ("a.go", "Pool.load", "package a\nfunc (p *Pool) load(n PARAM) error { return BODY }"),
    ("a.go", "load", "package a\ntype load[T PARAM] struct { BODY int }"),
    ("a.rs", "Pool::load", "impl Pool { pub fn load(&self) -> PARAM { BODY } }"),
    ("a.rs", "load", "const load: PARAM = BODY;"),
    ("A.java", "load", "class A { @BODY public int load(PARAM a) { return BODY; } }"),
    ("A.java", "load", "class A { static final PARAM load = BODY; }"),
    ("a.c", "load", "static char *load(PARAM *a) { return BODY; }"),
    ("a.h", "load", "int load(PARAM a);\nint other(BODY a);"),
    ("a.cpp", "Pool::load", "const Row &Pool::load(PARAM a) const { return BODY; }"),
    ("a.cs", "load", "class A { public async Task load(PARAM a) => BODY(); }"),
    ("a.cs", "load", "class A { public PARAM load { get { return BODY; } } }"),
    ("a.rb", "load", "class A\n  def load(x = PARAM)\n    BODY\n  end\nend\n"),
    ("a.php", "load", "<?php function load(PARAM $a) { return BODY; }"),
]


@pytest.mark.parametrize(("path", "symbol", "source"), SOURCES)
def test_a_signature_or_a_name_counts_and_a_body_does_not(path, symbol, source):
    def survives(changed):
        return set(signatures(path, source, symbol)) <= set(signatures(path, changed, symbol))

    assert survives(source.replace("BODY", "other"))
    assert not survives(source.replace("PARAM", "Other"))
    assert not survives(source.replace("load", "fetch"))


def test_layout_and_comments_are_no_part_of_a_signature():
    one_line = signatures("a.py", "def load(a, b='x'): pass", "load")
    spread = 'def load(\n    a,  # The first.\n    b="x",\n):\n    # Why.\n    pass'
    assert signatures("a.py", spread, "load") == one_line


def test_a_definition_that_is_only_called_now_is_gone():
    before = signatures("a.py", "def load(): pass\nload()", "load")
    assert not set(before) <= set(signatures("a.py", "from b import load\nload()", "load"))


def test_without_a_grammar_only_the_name_is_looked_for():
    assert signatures("a.zig", "fn load(a: u8) void {}", "load") == ("mentioned",)
    assert signatures("a.zig", "fn reload(a: u8) void {}", "load") == ()
    assert signatures("a.py", "def load(): pass", "()") == ()
