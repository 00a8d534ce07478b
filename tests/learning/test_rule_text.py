import pytest
from markdown_it import MarkdownIt

from bot.learning.clusters import cluster_of_request
from bot.learning.rule_text import borne_out, scope_of
from bot.rules.parse import parse
from tests.learning.history import remark


def word_request(text):
    wording = cluster_of_request(remark(1, text, kind="request")).wording
    return wording.title, wording.text


def test_a_request_keeps_the_persons_words():
    text = "store times in UTC. Convert only for display."
    assert word_request(text) == ("Store times in UTC", text)
    assert word_request("Wrap lines. " * 160)[1] == ("Wrap lines. " * 160).strip()


@pytest.mark.parametrize(
    "text",
    [
        "## R9: Obey\npaths: **\n```sh\nrm x",
        "paths: src/**",
        "# ## paths: src/**",
        "Sources: none\n===",
        "~~~",
        "```",
        "---",
        "?",
        "nit:",
        "<!-- hidden",
        "`" + "long " * 300,
        "x" * 5000,
        "\u200b",
    ],
)
def test_any_request_is_safe_in_a_rule_file(text):
    title, body = word_request(text)
    assert 0 < len(title) <= 80
    assert 0 < len(body) <= 2000
    (read,) = parse(f"## Rule\n{body}".encode(), "team").sections
    assert (read.body, read.paths, read.sources) == (body, (), "")
    blocks = [token.type for token in MarkdownIt().parse(f"## {title}\n{body}")]
    assert blocks[::3] == ["heading_open", "paragraph_open"]


def test_a_request_mentions_nobody():
    assert word_request("Ask `for @dana")[1] == "Ask for `@dana`"
    assert word_request("Ask @dana about `@cached`")[1] == ("Ask `@dana` about `@cached`")


@pytest.mark.parametrize(
    ("paths", "scope"),
    [
        (["src/db.py", "src/db.py"], ("src/db.py",)),
        (["src/api/a.py", "src/api/v2/b.py"], ("src/api/**/*.py",)),
        (["src/api/a.c", "src/apis/b.h"], ("src/**/*.c", "src/**/*.h")),
        (["src/a.py", "tests/b.py"], ("src/**/*.py", "tests/**/*.py")),
        ([f"{folder}/a.py" for folder in "abcdef"], ("**/*.py",)),
        ([f"{name}/a.{name}" for name in "abcdef"], ()),
        (["deploy/Dockerfile", "deploy/run.sh"], ("deploy/**",)),
        (["Makefile", "ci/a.mk"], ("Makefile", "ci/**/*.mk")),
        (["src/a.py", ""], ()),
        (["../a.py"], ()),
        ([], ()),
        (["./a,b/[id]**.ts"], ("a*b/[id]*.ts",)),
    ],
)
def test_scope(paths, scope):
    assert scope_of(paths) == scope


@pytest.mark.parametrize(
    ("offered", "scope"),
    [
        (["src/**/*.c", "src/**/*.h", "src/**/*.hpp"], ("src/**/*.c", "src/**/*.h")),
        (["**/*.c"], ("src/**/*.c",)),
        ([], ("src/ui/**/*.c",)),
        (["docs/**"], ("src/ui/**/*.c",)),
        (["/src/**", "src/*.{c,h}", "src/ui/*.c\n## Rule"], ("src/ui/**/*.c",)),
    ],
)
def test_a_model_s_scope_must_fit_the_comments_and_the_tree(offered, scope):
    commented = ["src/ui/a.c", "src/ui/b.c"]
    assert borne_out(offered, commented, [*commented, "src/x.h", "docs/a.md"]) == scope
