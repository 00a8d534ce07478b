"""What a pull request to `.rules` does to each repository, and what it says of rule sets."""

import pytest

from bot.rulebook.model import CachedRepo, ConfigFile
from bot.rules.config import parse_config
from bot.rules.selectors import Identity
from bot.warnings.impact import Member, effects_of
from tests.warnings.proposals import REPO, layer, org_rules, report, text_of
from tests.warnings.test_pull_requests import outcome

OWN = ".forgejo/RULES.md"
SETTINGS = "rulekeeper.toml"
PYTHON = "---\ntopics: python\n---\n## Use uv\nNot pip.\n"
NOW = {"RULES.md": "## Tests\nAlways.\n", "rules/python.md": PYTHON}


def member(name, topics=(), own=b""):
    rules = layer({OWN: own}).model_copy(update={"repository": f"acme/{name}"})
    return Member(name, Identity(name, topics), rules, frozenset())


MEMBERS = [member("api", ("python",)), member("cli", ("python",), b"## Use uv\nNo."), member("web")]


def version(files):
    texts = {path: text.encode() for path, text in files.items() if text is not None}
    settings = ConfigFile(config=parse_config(texts.get(SETTINGS, b"")))
    return CachedRepo(repo=REPO, layer=layer(texts, "org"), config_file=settings)


@pytest.mark.parametrize(
    ("change", "changed", "outcomes"),
    [
        ({"README.md": "Hello."}, "", []),
        ({"rules/python.md": None}, "api cli", ["Use uv lost by api"]),
        (
            {"rules/python.md": PYTHON.replace("topics: python", "repos: web, cli")},
            "api web",
            ["Use uv gained by web", "Use uv lost by api"],
        ),
        (
            {"rules/python.md": PYTHON.replace("pip", "poetry")},
            "api",
            ["Use uv changed for api", "Use uv overridden in cli"],
        ),
        (
            {"RULES.md": "## Tests\nforbid: skip\nAlways.\n"},
            "api cli web",
            ["Tests changed for api cli web"],
        ),
        ({"rules/web.md": "---\nrepos: w*\n---\n## Tests\nE2E."}, "web", ["Tests gained by web"]),
        (
            {"RULES.md": "", "rules/tests.md": "---\nexcept: web\n---\n## Tests\nAlways.\n"},
            "api cli web",
            ["Tests lost by web"],
        ),
        ({SETTINGS: '[repos."a*"]\ndisabled_rules = ["tests"]'}, "api", ["Tests lost by api"]),
        (
            {SETTINGS: 'locked = ["Use uv"]'},
            "api cli",
            ["Use uv changed for api", "Use uv gained by cli"],
        ),
    ],
)
def test_who_gains_and_loses_each_rule(change, changed, outcomes):
    effects = effects_of(version(NOW), version(NOW | change), (), MEMBERS)
    assert sorted(effects.changed) == changed.split()
    assert outcomes == sorted(
        f"{title} {fate} {' '.join(sorted(ids))}"
        for title, each in effects.by_rule.items()
        for fate, ids in each.items()
    )


def test_equal_headings_in_other_files_are_not_mistaken_for_a_change():
    before = {".forgejo/rules/b.md": "## Tests\nOne.", ".forgejo/rules/c.md": "## Logs\nTwo."}
    after = {".forgejo/rules/a.md": "## Tests\nNew."} | before
    rules = [change for change in report(before, after).changes if change.noun == "rule"]
    assert [(c.verb, c.title, c.path) for c in rules] == [("added", "Tests", ".forgejo/rules/a.md")]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({OWN: "## A\npaths: *.cs\nText."}, "as patterns start at the root; write `**/*.cs`"),
        ({OWN: "## A\nrepos: billing\nText."}, "has no effect here"),
        ({OWN: "## A\npaths: a**b\nText."}, "its last valid version would stay in force"),
        ({f"packages/api/{OWN}": "## B\nText."}, "at the repository's root"),
    ],
)
def test_a_slip_is_named_in_the_pull_request(files, words):
    before = {OWN: "## A\nText."}
    found = report(before, before | files, paths=("src/Program.cs",))
    assert found.something_is_wrong and words in text_of(found)


def test_an_override_with_no_text_is_called_what_it_is():
    found = report({}, {OWN: "## Tabs\n"}, org_rules("## Tabs\nNo."))
    assert "switches the shared rule off" in text_of(found)


async def test_the_comment_names_repositories_only_to_those_who_may_know(
    start_bot, org, seed, subtests
):
    rules = await seed(".rules", NOW | {SETTINGS: "agents_md = true\n"})
    web = await org.repo("web", private=False)
    vault = await seed("vault", {"AGENTS.md": ("Long. " * 99 + "Long.\n") * 52})
    await vault.api("PUT", "/topics/python")
    bot = await start_bot()
    digests = [(await bot.rules(repo))["digest"] for repo in (web, vault)]
    change = {"rules/python.md": PYTHON.replace("topics: python", "repos: web, valut")}

    async def comment_on_a_new_pull(files=change):
        number = (await rules.open_pull(files))["number"]
        _, comment = await outcome(bot, rules, number)
        await rules.api("PATCH", f"/pulls/{number}", {"state": "closed"})
        return comment

    with subtests.test("in a private .rules"):
        text = await comment_on_a_new_pull()
        assert "`Use uv` is lost by `vault`.\n- `Use uv` is gained by `web`." in text
        assert "`valut` matches no repository" in text
        assert "private, and will not be copied into `web`.**" in text and "publishes" not in text

    public = {"rules/all.md": "---\npublic: true\n---\n## Brief\n" + "Be brief. " * 200}
    with subtests.test("a public set, which is too much for one repository"):
        text = await comment_on_a_new_pull(public)
        assert "**Merging publishes rules.**" in text and "`rules/all.md`: `Brief`" in text
        assert "too long for Codex** in `vault`." in text and "will not be copied" not in text

    with subtests.test("in a public one"):
        await rules.api("PATCH", body={"private": False})
        await bot.sweep()
        text = await comment_on_a_new_pull(change | public)
        assert "`Use uv` are gained by `web`" in text and "up to 2 of 2" in text
        assert "Codex" not in text and "publishes" not in text
        assert "vault" not in text and "lost by" not in text
        assert "For agents that get these rules, merging **adds about" in text

    with subtests.test("closed, they change nothing"):
        await bot.sweep(full=True)
        assert [(await bot.rules(repo))["digest"] for repo in (web, vault)] == digests
