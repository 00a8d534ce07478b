"""The manual's links lead somewhere, and what it names exists."""

import re
import tomllib
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from bot.base.settings import PREFIX, SECRETS, Settings
from bot.cli.main import app
from bot.features import TOOLS
from bot.rules.config import OrgConfig

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
# The changelog has to name what is gone.
CURRENT = [page for page in PAGES if page.name != "changelog.md"]
SETTINGS = {name.upper() for name in Settings.model_fields}
OTHER_PROGRAMS_FLAGS = {"--allowedTools"}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def links(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    found = list(tokens(page))
    titles = (found[i + 1].content for i, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def code_lines(page):
    code = (token.content for token in tokens(page) if token.type in ("code_inline", "fence"))
    return [line for text in code for line in text.splitlines()]


def first_column(page, heading):
    section = page.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


@pytest.fixture(scope="module")
def flags():
    """Each command's name, with its flags."""
    group = typer.main.get_command(app)
    commands = {name: group.get_command(None, name) for name in group.list_commands(None)}
    return {
        name: {"--help", *(flag for each in command.params for flag in each.opts)}
        for name, command in commands.items()
    }


@each_of(PAGES)
def test_links_lead_to_a_file_and_its_heading(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    assert list(filter(is_broken, links(page))) == []


def test_the_readme_lists_every_page_and_every_image_is_shown():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    shown = {page.parent / link for page in PAGES for link in links(page)}

    assert set(DOCS.glob("*.md")) - listed == set()
    assert set(DOCS.glob("images/*")) - shown == set()


@each_of(CURRENT)
def test_named_commands_and_flags_exist(page, flags):
    any_flag = OTHER_PROGRAMS_FLAGS.union(*flags.values())
    for line in code_lines(page):
        call = re.search(r"(?:^|^\$ |… |bin/|exec bot )rulekeeper ([a-z-]+)([^#|]*)", line)
        if call:
            assert call[1] in flags, line
            assert set(re.findall(r"--[\w-]+", call[2])) <= flags[call[1]], line
        elif (flag := re.match(r"--\w[\w-]*", line)) and page.name != "figures.md":
            assert flag[0] in any_flag, line


@each_of([*CURRENT, ROOT / "deploy/env.example"])
def test_named_variables_exist(page):
    named = set(re.findall(rf"{PREFIX}(?!TEST_)([A-Z_]+)", page.read_text()))

    assert named - SETTINGS - {f"{name.upper()}_FILE" for name in SECRETS} == set()


@each_of(CURRENT)
def test_examples_of_the_teams_settings_are_valid(page):
    examples = [t.content for t in tokens(page) if t.type == "fence" and t.info == "toml"]
    examples += [t.content for t in tokens(page) if t.type == "code_inline" and _sets(t.content)]

    for example in examples:
        OrgConfig.model_validate(tomllib.loads(example))


def _sets(text):
    return re.fullmatch(r'[a-z_]+ = (true|false|\d+|["\[].*)', text)


def test_every_setting_and_command_is_listed(flags):
    operating = DOCS / "operating.md"
    commands = " ".join(code_lines(operating)) + " demo"  # The README has that one.

    assert first_column(operating, "Settings") == SETTINGS
    assert first_column(DOCS / "writing-rules.md", "rulekeeper.toml") == (
        OrgConfig.model_fields.keys() - {"repos"}
    )
    assert flags.keys() - set(commands.split()) == set()


def test_every_operation_and_error_code_is_described():
    page = (DOCS / "api.md").read_text()
    source = "".join(file.read_text() for file in (ROOT / "bot").rglob("*.py"))

    for tool, operation in TOOLS.items():
        assert f"| `{operation.method} R/{operation.route}` | `{tool}` |" in page
    for status, code in re.findall(r'Refusal\(\s*(\d+),\s*"(\w+)"', source):
        assert f"| {status} | `{code}` |" in page


def test_the_contributors_pages_name_tests_and_modules_that_exist():
    behaviours = (DOCS / "behaviours.md").read_text()
    tests = re.findall(r"\[([^\]]+)\]\(\.\./(tests/\S+?)\)", behaviours)
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (DOCS / "architecture.md").read_text())

    assert tests
    for words, file in tests:
        assert f"def test_{words.replace(' ', '_')}(" in (ROOT / file).read_text(), words
    for path in paths:  # A bare name, such as jobs.py, stands for that file in any feature.
        assert any((ROOT / "bot").rglob(path)) or (ROOT / path).exists(), path
