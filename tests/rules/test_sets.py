import pickle

import pytest

from bot.agents.brief_text import applicable, compose
from bot.rulebook.history import in_force_after
from bot.rules.block import render_block
from bot.rules.config import parse_config
from bot.rules.doubts import doubts_in, idle_selectors, pattern_hint
from bot.rules.layout import classify
from bot.rules.merge import Merger, merge
from bot.rules.parse import parse
from bot.rules.selectors import Identity, selects
from tests.rules.layers import layer, org, repo

RULES = "## Use uv\nNot pip.\n\n## Docs\npaths: docs/**\nWrite them.\n"
CLEAN = f"""\
---
repos: billing, dotnet-*   # names or patterns
topics: python
except: sandbox
paths: "**/*.py"
---
{RULES}"""


def read(text, scope="org"):
    return parse(text.encode(), "set", scope=scope)


def meaning(document):
    chosen = document.selector
    rules = [(section.title, section.body, section.paths) for section in document.sections]
    assert not document.preamble
    return document.error, document.warnings, chosen.repos, chosen.topics, chosen.excluded, rules


def served(shared, own=None, locked=(), topics=(), disabled=()):
    return Merger(layer("org", shared), locked).merge(layer("repo", own or {}), topics, disabled)


def test_the_frontmatter_chooses_repositories_and_gives_paths_to_rules_without_any():
    assert meaning(read(CLEAN)) == (
        *(None, (), ("billing", "dotnet-*"), ("python",), ("sandbox",)),
        [("Use uv", "Not pip.", ("**/*.py",)), ("Docs", "Write them.", ("docs/**",))],
    )
    assert [section.line for section in read(CLEAN).sections] == [7, 10]
    assert pickle.loads(pickle.dumps(read(CLEAN))) == read(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("---\nrepos", "\ufeff---\nrepos"),
        ("---\nrepos", "\n\n--- \nrepos"),
        ("---\nrepos", "# Python\n\n---\nrepos"),
        ("---\nrepos", "<!--\nA note\n-->\n\n---\n\nrepos"),
        ("topics", "owner: platform\ntopics"),
        ('"**/*.py"', "`**/*.py`"),
        ('"**/*.py"', "[**/*.{py,py}]"),
        ("## Use uv", "# Python\n\n## Use uv"),
        ("repos: billing", "Repos : BILLING"),
        ("repos: billing", "repos:billing"),
        ("repos: billing", "repos:\tbilling"),
        ("billing, dotnet-*", "[billing, dotnet-*]"),
        ("billing, dotnet-*", "\"billing\", 'dotnet-*'"),
        ("billing, dotnet-*", "\n  - billing\n  - dotnet-*"),
        ("billing, dotnet-*", "billing,dotnet-*,"),
        ('"**/*.py"', "**/*.py"),
        ('"**/*.py"', "\n\t-\u00a0**/*.py"),
        ('"**/*.py"', "\n- **/*.py"),
        ("topics", "\ndescription: For Python\ntopics"),
    ],
)
def test_a_set_as_people_type_it(clean, typed):
    assert meaning(read(CLEAN.replace(clean, typed))) == meaning(read(CLEAN))


@pytest.mark.parametrize(
    ("top", "line", "cause"),
    [
        ("---\nrepo: web\n---", 2, "use repos, topics"),
        ("---\napplyTo: '**'\n---", 2, "unknown key"),
        ("---\ndescription: Ours\n  repos: web\n---", 3, "not YAML"),
        ("---\ndescription: Ours\nrepos = web\n---", 3, "not YAML"),
        ("---\ndescription: Ours\napplies to: web\n---", 3, "unknown key"),
        ("---\nrepos:\n---", 2, "takes names"),
        ("---\ntopics: []\n---", 2, "takes names"),
        ("---\nrepos: acme/web\n---", 2, "without the owner"),
        ("---\nrepos: web api\n---", 2, "with commas"),
        ("---\nrepos: {web: 1}\n---", 2, "takes names"),
        ("---\nrepos: a\nRepos: b\n---", 3, "already on line 2"),
        ("---\ntopics: a\npaths: db**\n---", 3, "inside a name"),
        ("---\napplies_to: web\n---", 2, "unknown key"),
        ("---\ntopics: go\nnot_for: web\n---", 3, "unknown key"),
        ("---\npublic: maybe\n---", 2, "true or false"),
        ("Intro.\n\n---\nrepos: web\n---", 4, "between two --- lines"),
        ("## A\nrepos: web api", 2, "between two --- lines"),
        ("## A\nText.\n## B\n**Topics:** `python`", 4, "between two --- lines"),
        ("## A\nText.\n\ntopics: python", 4, "between two --- lines"),
        ("---\n\n## repos: web", 3, "between two --- lines"),
        ("# Title\n\n---\n\nexcept: a-_, b-_\n---", 5, "Prettier"),
        ("<!-- repos: web -->", 1, "between two --- lines"),
        ("```yaml\nrepos:\n  - web\n```", 2, "between two --- lines"),
        ("# Title\npaths: db/**", 2, "between two --- lines"),
        ("---\nrepos web\n---", 2, '"key: value" lines'),
        ("---\nrepos: web", 2, "between two --- lines"),
        ('+++\nrepos = ["web"]\n+++', 2, "between two --- lines"),
        ("repos: web\n---", 1, "between two --- lines"),
    ],
)
def test_a_mistake_in_the_frontmatter_never_gives_the_set_to_everybody(top, line, cause):
    document = read(f"{top}\n{RULES}")
    assert (document.error.line, document.sections) == (line, ())
    assert cause in document.error.message


@pytest.mark.parametrize(
    ("text", "format", "scope", "code", "line"),
    [
        ("## A\nrepos: billing\nText.", "team", "org", "misplaced-selector", 2),
        ("## A\nrepo: billing\nText.", "team", "org", "misplaced-selector", 2),
        ("---\nrepos: billing\n---\n## A\nText.", "team", "org", "misplaced-selector", 2),
        ("---\npaths: db/**\n---\n## A\nText.", "team", "repo", "misplaced-selector", 2),
        ("---\nrepos: billing\n---\n## A\nText.", "set", "repo", "unknown-field", 2),
        ("---\npaths: [Tt]ests/**\n---\n## A\npaths: a", "set", "org", "literal-pattern", 2),
        ("---\nteam: platform\n---\n## A\nText.", "set", "repo", "unknown-field", 2),
        ("---\npaths: db/**\n---\nIntro.\n## A\npaths: a", "set", "org", "unscoped-text", 4),
    ],
)
def test_what_has_no_effect_draws_a_warning(text, format, scope, code, line):
    document = parse(text.encode(), format, scope=scope)
    assert [(warning.code, warning.line) for warning in document.warnings] == [(code, line)]
    assert selects(document.selector, Identity("web"))
    assert document.sections[0].paths in ((), ("a",))


def test_prose_code_and_dividers_are_not_selectors():
    text = "# Title\n\n---\n\n## A\nExcept: in tests.\n- Repository: `Users`\n"
    text += "```\nrepos: x\nexcept:\n```\n\n---\n"
    assert (read(text).warnings, [s.title for s in read(text).sections]) == ((), ["A"])


@pytest.mark.parametrize(
    ("name", "topics", "expected"),
    [
        ("Billing", (), True),
        ("billing-2", (), False),
        ("DotNet-Api", (), True),
        ("web", ("go", "python"), True),
        ("web", ("python3",), False),
        ("sandbox", ("python",), False),
    ],
)
def test_one_match_is_enough_and_except_wins(name, topics, expected):
    assert selects(read(CLEAN).selector, Identity(name, topics)) == expected


def test_where_sets_live():
    assert classify("rules/a/b.md", "org") == classify(".gitea/rules/c.md", "repo")
    assert classify("rules/a/b.md", "org") == ("set", "rules")
    for path, scope in (("rules/a/Readme.md", "org"), ("rules/a.md", "repo"), ("rules/a", "org")):
        assert classify(path, scope) is None


def test_a_repository_that_matches_no_set_keeps_its_digest_and_its_files():
    plain = {"RULES.md": "# Ours\n## A\na"}
    others = {"rules/py.md": "---\ntopics: python\n---\nIntro.\n## B\nb"}
    assert served(plain | others) == served(plain)
    assert served(plain | others, topics=("python",)).digest != served(plain).digest


def test_equal_headings_all_apply_under_ids_that_other_files_do_not_shift():
    paths = ("RULES.md", "rules/a b.md", "rules/a-b.md", "rules/A-b.md", "rules/go/tests.md")
    shared = {path: f"## Tests\n{path}" for path in paths}
    ids = {rule.body: rule.id for rule in served(shared).rules}
    assert len({name.casefold() for name in ids.values()}) == len(paths)
    assert (ids["RULES.md"], ids["rules/go/tests.md"]) == ("tests", "go/tests/tests")
    for path in paths:
        assert [rule.id for rule in served({path: shared[path]}).rules] == [ids[path]]


def test_an_override_a_lock_and_disabling_cover_every_file_with_the_heading():
    shared = {"RULES.md": "## Tests\n1\n## Logs\n2", "rules/py.md": "## TESTS\n3"}
    own = {".forgejo/rules/x.md": "## Tests\n4"}

    def bodies(*arguments, **options):
        rules = served(shared, *arguments, **options).rules
        return [(rule.body, rule.locked, rule.overrides_org) for rule in rules]

    assert bodies(own) == [("4", False, True), ("2", False, False)]
    held = [("1", True, False), ("2", False, False), ("3", True, False)]
    assert bodies(own, ["Tests"]) == bodies(None, ["Tests"], disabled=["tests"]) == held
    assert bodies(disabled=["tests!"]) == [("2", False, False)]
    assert bodies(own, disabled=["Tests"]) == [("2", False, False), ("4", False, False)]


def test_a_lock_binds_only_where_its_set_applies():
    shared = {"rules/py.md": "---\nrepos: api\n---\n## Tests\n1"}
    (rule,) = served(shared, {".forgejo/RULES.md": "## Tests\n2"}, ["Tests"]).rules
    assert (rule.body, rule.overrides_org) == ("2", False)


def test_an_override_with_no_text_puts_no_rule_in_the_block_or_a_brief():
    rules = merge(repo("## Tabs\n## Own", numbered="## R1: Logs"), org("## Tabs\nt\n## Logs\nl"))
    brief = compose(applicable(rules.rules, "plan", ()))
    assert (brief.ids, brief.omitted) == (("R1", "own"), 0)
    assert "Tabs" not in render_block(rules, "https://forge.example") + brief.text


def test_links_in_a_set_start_from_its_folder():
    text = "See [a](a.md).\n## B\nSee [b](../b.md)."
    rules = served({"RULES.md": "Ours.", "rules/go/x.md": text}, {".forgejo/rules/y.md": text})
    block = render_block(rules, "https://forge.example")
    shared = "https://forge.example/acme/.rules/src/branch/main/rules"
    for target in (f"{shared}/go/a.md", ".forgejo/rules/a.md", ".forgejo/b.md"):
        assert f"]({target})" in block


def test_key_by_key_the_most_exact_table_wins():
    config = parse_config(b"""
        [repos.dotnet-api]
        proposals = true
        [repos."DotNet-*"]
        proposals = false
        warn = "all"
        [repos."*"]
        warn = "public"
        agents_md = true
    """)
    found = map(config.for_repo, ("dotnet-API", "dotnet-web", "web"))
    assert [(each.proposals, each.warn, each.agents_md) for each in found] == [
        (True, "all", True),
        (False, "all", True),
        (True, "public", True),
    ]
    assert '[repos."web-*"]' in parse_config(b"[repos.dotnet-*]").message


def test_selectors_and_settings_that_do_nothing_are_named():
    config = parse_config(b"""
        locked = ["Use uv", "Gone"]
        disabled_rules = ["Use uv", "Dosc", "Docs"]
        [repos.biling]
        [repos."dotnet-*"]
    """)
    files = layer("org", {"rules/py.md": CLEAN}).files
    repos = [Identity("Billing", ("pyton",)), Identity("dotnet-api"), Identity("sandbox-2")]

    found = [*doubts_in(files, config), *idle_selectors(files, config, repos)]

    assert [f"{path}: {problem}" for path, problem in found] == [
        'rules/py.md: line 7: "Use uv" is locked, but a repository can drop the topic that gives '
        "it this set; choose the repositories with repos: instead",
        'rulekeeper.toml: "Gone" is locked, but no rule has that heading',
        'rulekeeper.toml: disabled_rules has "Use uv", but no unlocked rule has that heading',
        'rulekeeper.toml: disabled_rules has "Dosc", but no unlocked rule has that heading',
        'rulekeeper.toml: repos: "biling" matches no repository',
        'rules/py.md: topics: "python" matches no repository',
        'rules/py.md: except: "sandbox" matches no repository',
    ]


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("*.cs", "**/*.cs"),
        ("Api/**", "**/Api/**"),
        ("src", "src/**"),
        ("src/*.cs", "src/**/*.cs"),
        ("*.md", None),
        ("*.go", None),
    ],
)
def test_a_pattern_that_just_misses_gets_a_hint(pattern, meant):
    hint = pattern_hint(pattern, ["README.md", "docs/a.md", "src/Api/Program.cs"])
    assert (hint and hint.rpartition("write ")[2]) == (meant and f'"{meant}"')


def test_only_a_valid_set_of_the_organisation_is_public():
    text = f"---\nPublic: True\n---\n{RULES}"
    assert read(text).public
    assert not (read(text, "repo").public or read(text.replace("True", "false")).public)
    before, after = (layer("org", {"rules/a.md": each}) for each in (text, text + "## B\npaths:"))
    kept = in_force_after(before, after).files[0].document
    assert kept.sections and not kept.public
