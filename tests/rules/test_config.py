import pytest

from bot.rules.config import MAX_SETTINGS_BYTES, OrgConfig, RepoConfig, parse_config

SETTINGS = b"""
locked = ["Secrets"]
proposals = false
reviewers = ["ann"]
agents_md = true

[repos.Web]
proposals = true
reviewers = []
"""


def test_an_empty_file_gives_the_defaults():
    config = parse_config(b"")
    assert (config, config.agents_md_per_day) == (OrgConfig(), 25)
    assert config.for_repo("web") == RepoConfig()


def test_a_table_replaces_only_the_keys_it_sets_also_after_storage():
    parsed = parse_config(SETTINGS)
    for config in (parsed, OrgConfig.model_validate_json(parsed.model_dump_json())):
        assert config.locked == ("Secrets",)
        assert config.for_repo("WEB") == RepoConfig(agents_md=True)
        assert config.for_repo("api") == RepoConfig(
            agents_md=True, proposals=False, reviewers=("ann",)
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_people_save_and_type_them(encoding):
    typed = 'Warn =\xa0"All"\r\nwatch = ["docs/"]\r\n[Repos.Web]\r\nAgents-MD = True # Für alle\r\n'
    clean = b'warn = "all"\nwatch = ["docs/**"]\n[repos.Web]\nagents_md = true'
    assert parse_config(typed.encode(encoding)) == parse_config(clean)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("# note\nlock = []", 2, "did you mean locked?"),
        ("agent_md = true", 1, "agents_md"),
        ("[repo.web]\nwarn = 'all'", 1, 'unknown key "repo"'),
        ("proposals = true\n[repos.a]\nproposals = 'no'", 3, "true or false"),
        ("agents_md = 1", 1, "true or false"),
        ("agents_md_per_day = true", 1, "whole number"),
        ("agents_md_per_day = -1", 1, "equal to 0"),
        pytest.param("agents_md_per_day = 0x" + "f" * 5000, 1, "less than", id="huge"),
        ("locked = 'Secrets'", 1, "a list"),
        ("locked = [1]", 1, "string"),
        ("Warn = 'every'", 1, "'public' or 'all'"),
        ("watch = ['docs**']", 1, "inside a name"),
        ("[repos.a]\nlocked = []", 2, "under a table"),
        ("[repos.my.site]\nwarn = 'all'", 1, '[repos."my.site"]'),
        ("[repos.'acme/web']", 1, "leave out its owner"),
        ("[repos.a]\n[repos.A]", 1, "one table"),
        ("\nproposals = yes", 2, "not valid TOML"),
        ("warn =\u200b'all'", 1, "<U+200B>"),
        ("model = false\nModel = true", 1, 'unknown key "Model"'),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, cause):
    problem = parse_config(text.encode())
    assert problem.line == line
    assert cause in problem.message


def test_size_and_nesting_are_limited():
    assert parse_config(b"#" * MAX_SETTINGS_BYTES) == OrgConfig()
    assert parse_config(b"#" * (MAX_SETTINGS_BYTES + 1)).code == "too-large"
    assert parse_config(b"a = " + b"[" * 5000).code == "invalid-toml"


@pytest.mark.parametrize("part", [b"a.", b'"a\\"" . ', b"''."])
def test_an_endless_dotted_key_never_reaches_the_parser(part):
    assert parse_config(part * 30 + b"a = 1").code == "unknown-setting"
    assert str(parse_config(b"\n" + part * 31 + b"a = 1")).startswith("line 2: this name has over")
    assert len(parse_config(b"locked = [" + b'"a.b.c", ' * 99 + b"]").locked) == 99
