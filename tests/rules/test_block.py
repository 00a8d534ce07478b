import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.rules.block import END, START, render_block
from bot.rules.edits import checksum_in
from bot.rules.merge import merge
from bot.rules.model import Invalid
from bot.rules.parse import parse
from bot.rules.splice import find_block, splice
from tests.rules.layers import org, repo

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
RULES_URL = "https://forge.example/acme/.rules"


def block(own="", shared="", **more):
    return render_block(merge(repo(own, **more), org(shared)), "https://forge.example/")


def body_in_block(text):
    return text.partition("## A\n\n")[2].removesuffix(f"\n\n{END}\n")


OLD, NEW = block("## A\nold"), block("## A\nnew")


def test_the_whole_block():
    rules = merge(repo("## B\npaths: a/**, b\nTwo.", "## D", "## R3: Use `x`"), org("# Ours\n## A"))
    rendered = render_block(rules, "")
    assert rendered.split("\n\n")[1:] == [
        "Rulekeeper copies the team's rules into this section; do not edit it. "
        "To change a rule, edit `RULES.md` "
        "in `acme/.rules`, or `.forgejo/RULES.md`, `.provefab/rules.md` or "
        "`.forgejo/DECISIONS.md` in this repository.",
        f"digest: {rules.digest}",
        f"checksum: {checksum_in(rendered)}",
        *["# Ours", "## A", "## B", "Applies to: `a/**`, `b`", "Two.", "## R3: Use `x`"],
        *["# Team decisions", "## D", f"{END}\n"],
    ]


def test_a_new_commit_gives_the_same_bytes():
    moved = repo("## A\nold").model_copy(update={"commit": "other"})
    assert render_block(merge(moved, "not_found"), "https://forge.example") == OLD


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a](docs/a.md#b 'c')", f"[a]({RULES_URL}/src/branch/main/docs/a.md#b 'c')"),
        ("[`a`](</b c.md>)", f"[`a`](<{RULES_URL}/src/branch/main/b c.md>)"),
        ("![a](./a(1).png)", f"![a]({RULES_URL}/raw/branch/main/a(1).png)"),
        ("[a]: b.md", f"[a]: {RULES_URL}/src/branch/main/b.md"),
        ('<img src="a.png">', f'<img src="{RULES_URL}/raw/branch/main/a.png">'),
        ("Read @~/notes.md.", "Read `@~/notes.md`."),
        ("A ` then @b", "A ` then ``@b``"),
    ],
)
def test_organisation_text_is_relocated(text, expected):
    assert body_in_block(block(shared=f"## A\n{text}")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "[a](https://b.example) [c](#d) [e](mailto:f@g.example)",
        "`[a](b) @c`",
        "Ask \"@owner\" or '@team'.",
        "```\n[a](b)\n@c\n```",
        "x\n\n    [a](b)",
        "\\[a](b) and [c](not a link)",
        "[^1]: Footnote",
    ],
)
def test_code_and_absolute_links_are_untouched(text):
    assert body_in_block(block(shared=f"## A\n{text}")) == text


def test_repository_links_start_from_the_root_and_preambles_move_too():
    text = block("[p](p.md)\n## A\n[a](../docs/) [b](/c)", shared="[o](o.md)")
    assert body_in_block(text) == "[a](docs/) [b](/c)"
    assert f"[o]({RULES_URL}/src/branch/main/o.md)\n\n[p](.forgejo/p.md)" in text


def test_each_file_keeps_its_own_link_definitions():
    uses = "[Doc], [doc][], [a][doc], [doc][doc-2], [doc](/x), `[doc]`, \\[doc] and ![b][doc]"
    uses += "\n[![c](/c.png)][doc] [![c][doc]][doc]"
    own = f"## B\n{uses}\n## C\n[doc]: /own\n[doc-2]: /other"
    html = MarkdownIt().render(block(own, shared="## A\n[doc]\n\n[DOC]: https://shared.example"))

    assert '<a href="https://shared.example">doc</a>' in html
    assert MarkdownIt().render(own) in html


def test_titles_read_back_the_same():
    source = "## `<!-- *a* [b](c) &amp;`\n## snake_case `_d_` \\#\n## C#"
    titles = [
        [s.title for s in parse(t.encode(), "team").sections] for t in (source, block(source))
    ]
    assert titles[0] == titles[1]


AWKWARD = [START, END, "digest: sha256:0", "```", "~~~~", "<!--", "-->", "<pre>", "<?", "<div>"]
AWKWARD += ["", "- a", "> ```", "  ```", "    x", "## B", f"## `{END}`", "`", "@a", "[a](b)", "---"]


@seeded
@given(st.lists(st.sampled_from(AWKWARD), max_size=7).map("\n".join))
def test_rule_text_cannot_forge_or_swallow_a_marker(text):
    rules = merge(repo(text), org(text))
    rendered = render_block(rules, "https://forge.example")
    assert (rendered.count(START), rendered.count(END), rendered.count("digest: ")) == (1, 1, 1)
    assert MarkdownIt().parse(rendered)[-1].content == f"{END}\n"
    found = find_block(rendered.encode())
    assert (found.text, found.digest) == (rendered, rules.digest)


@pytest.mark.parametrize(
    ("before", "separator", "end"),
    [(b"", b"", b""), (b"a", b"\n\n", b""), (b"a\n", b"\n", b"\n"), (b"a\n\n", b"\n", b"\n")],
)
def test_the_first_time_the_block_is_appended(before, separator, end):
    assert find_block(before) is None
    assert splice(before, NEW) == before + separator + NEW.rstrip().encode() + end


PROSE = ["# T\u00e9\n", "\n", "a\u2028b \n", f"See {START} here.\n", f"```\n{START}\n{END}\n```\n"]
prose = st.lists(st.sampled_from(PROSE), max_size=4).map("".join)


@seeded
@given(
    st.sampled_from(["", "\ufeff"]), prose, prose, st.sampled_from(["\n", "\r\n"]), st.booleans()
)
def test_splicing_keeps_every_byte_outside_the_block(bom, above, below, line_end, final_newline):
    def file(middle):
        text = bom + above + middle + below
        return (text if final_newline else text.rstrip("\n")).replace("\n", line_end).encode()

    assert splice(file(OLD), NEW) == file(NEW)
    assert splice(file(NEW), NEW) == file(NEW)
    appended = splice(file(""), NEW)
    assert appended.startswith(file(""))
    assert find_block(appended).text == NEW


def test_where_the_block_is():
    data = f"é\r\n{START}\r\n{END} \r\nz".encode()
    found = find_block(data)
    assert (found.start_line, found.digest) == (2, None)
    assert data[found.end_byte :] == b" \r\nz"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"a\n{START}\nb".encode(), "line 2: the bot's text must stand once"),
        (END.encode(), "line 1: the bot's text"),
        (f"{START}\n{END}\n{START}\n{END}".encode(), "line 3: the bot's text"),
        (f"{END}\n{START}".encode(), "line 2: the bot's text"),
        (b"a\n\xe9", "the file is not UTF-8"),
        (b"a\n```\nb\n", "line 2: this code fence is never closed"),
    ],
)
def test_a_file_that_cannot_be_changed_safely_is_refused(data, message):
    with pytest.raises(Invalid, match=message):
        splice(data, NEW)
