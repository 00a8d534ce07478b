"""What one `.rules` means for each repository, without a forge."""

from bot.agentfiles.policy import Policy
from bot.overview.contents import OrgFacts, Topic, build_overview
from bot.publish.text import as_plain
from bot.rulebook.history import in_force_after
from bot.rulebook.origins import origins
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import opened
from bot.warnings.store import CheckedPull
from tests.rollout.samples import cached_of, layer_of

OWN = ".forgejo/RULES.md"
SHARED = {
    "RULES.md": "## Secrets\nNever.\n## Review\nOne.\n## Tabs\nNo.\n## Logs\nJSON.",
    "DECISIONS.md": "## Queue\nRedis.",
    "rules/dotnet.md": "---\nrepos: dotnet-*, biling\n---\n## Async\nYes.\n## Review\nTwo.",
    "rules/python.md": "---\ntopics: python\npaths: '**/*.py'\n---\n## Use uv\nNot pip.",
}
SETTINGS = 'locked = ["Secrets"]\nshare_private = true\n[repos."w*"]\ndisabled_rules = ["Logs"]'
RULES = cached_of(".rules", 1, SHARED, SETTINGS)
WEB = cached_of("web", 2, {OWN: "## Review\nThree.\n## Tabs\n## Own\nYes."}, topics=["python"])


def test_each_rule_is_listed_with_its_origin_and_so_is_what_is_left_out():
    assert origins(Rulebook(RULES), WEB) == (
        """\
acme/web has 4 rules and 1 decision. Its topics: python.

  Secrets          acme/.rules/RULES.md         for every repository; locked
  Review           acme/web/.forgejo/RULES.md   overrides the shared rule
  Use uv           acme/.rules/rules/python.md  topics: python; paths: **/*.py
  Own              acme/web/.forgejo/RULES.md   its own
  Decision: Queue  acme/.rules/DECISIONS.md     for every repository

Left out:
  Review   acme/.rules/RULES.md         overridden by .forgejo/RULES.md
  Tabs     acme/.rules/RULES.md         switched off by a bare heading in .forgejo/RULES.md
  Logs     acme/.rules/RULES.md         disabled_rules in rulekeeper.toml
  2 rules  acme/.rules/rules/dotnet.md  only for repos: dotnet-*, biling
"""
    )


def test_who_may_not_read_the_organisations_rules_learns_nothing_of_its_sets():
    public = cached_of("web", 2, {OWN: "## Own\nYes."}, topics=["python"], private=False)
    for rulebook in (Rulebook(RULES).for_block(public.repo), Rulebook(RULES).for_reader(False)):
        told = rulebook.rules_for(public).model_dump_json() + origins(rulebook, public)
        assert "Own" in told and "cannot read .rules" in told
        assert not [word for word in ("Secrets", "uv", "python.md", "dotnet") if word in told]
    assert not Rulebook(RULES).may_quote(public.repo)


def test_a_public_set_reaches_everyone_with_only_its_own_settings():
    sets = {
        "rules/all.md": "---\npublic: true\n---\n## Tests\nYes.\n## Scope\nSmall.\n## Tabs\nNo.",
        "rules/some.md": "---\npublic: true\nrepos: vault\n---\n## Other\nYes.",
    }
    settings = 'locked = ["Secrets", "Tests"]\n[repos.web]\ndisabled_rules = ["Tabs", "Osprey"]'
    private = {"RULES.md": "## Secrets\nNever.\n## Osprey\nYes."}
    whole = Rulebook(cached_of(".rules", 1, sets | private, settings))
    web = cached_of("web", 2, {OWN: "## Secrets\nAny.\n## Tests\nNone."}, private=False)

    served, block = whole.for_reader(False), whole.for_block(web.repo)

    assert [(r.title, r.body, r.locked) for r in served.rules_for(web).rules] == [
        *(("Tests", "Yes.", True), ("Scope", "Small.", False), ("Secrets", "Any.", False))
    ]
    assert "not_readable" in [file.status for file in served.rules_for(web).files]
    assert "vault" not in origins(served, web)
    other = Rulebook(cached_of(".rules", 1, sets, 'locked = ["Tests"]\ndisabled_rules = ["Tabs"]'))
    assert other.for_reader(False).rules_for(web) == served.rules_for(web)
    # The repository's files must not hold the override of a private lock, nor say why.
    assert [rule.title for rule in block.rules_for(web).rules] == ["Tests", "Scope"]
    assert "Secrets" not in block.rules_for(web).model_dump_json()


def test_a_public_set_with_a_typo_is_not_public():
    rules = cached_of(".rules", 1, {"rules/all.md": "---\npublic: true\n---\n## Tests\nYes."})
    typo = layer_of({"rules/all.md": "---\npublic: ture\n---\n## Tests\nYes."}, ".rules")
    after = Rulebook(rules.model_copy(update={"layer": in_force_after(rules.layer, typo)}))

    assert "Tests" in [rule.title for rule in after.rules_for(WEB).rules]
    assert "Tests" not in [rule.title for rule in after.for_reader(False).rules_for(WEB).rules]


def test_the_overview_names_overrides_and_idle_selectors():
    repos = [RULES, WEB, cached_of("billing", 3), cached_of("dotnet-api", 4)]
    overview = build_overview("acme", OrgFacts(RULES, repos))
    assert [title.text for title in overview.groups[Topic.OVERRIDES]] == ["Review", "Tabs"]
    (item,) = overview.items
    assert 'repos: "biling" matches no repository' in as_plain(item.line)


def test_the_rollout_follows_the_sets_and_goes_on_past_a_typo():
    only_sets = {path: text for path, text in SHARED.items() if path.startswith("rules/")}
    rules = cached_of(
        ".rules", 1, only_sets, 'share_private = true\n[repos."dotnet-*"]\nagents_md = true'
    )
    api, docs = cached_of("dotnet-api", 2), cached_of("docs", 3)
    policy = Policy(rules)
    assert [policy.is_on(each.repo) for each in (api, docs)] == [True, False]
    assert [policy.wants_first_block(each) for each in (api, docs)] == [True, False]

    typo = layer_of(only_sets | {"rules/dotnet.md": "---\nrepo: a\n---"}, ".rules")
    after = Policy(rules.model_copy(update={"layer": in_force_after(rules.layer, typo)}))
    assert after.rules_to_commit(api).digest == policy.rules_to_commit(api).digest
    assert not after.is_held(api)


def test_an_open_pull_request_is_checked_again_when_other_sets_come_to_apply():
    pull = CheckedPull(
        head="", fails=False, description="", has_rule_files=True, into_default_branch=True
    )
    changes = ({}, {"topics": ()}, {"name": "dotnet-web"})
    repos = [WEB.model_copy(update={"repo": WEB.repo.model_copy(update=c)}) for c in changes]

    assert len({pull.stamp_for(repo, RULES) for repo in repos}) == 3


def test_a_stored_repository_comes_back_with_an_exception_that_equals_the_default():
    rules = cached_of(".rules", 1, SHARED, "proposals = false\n[repos.web]\nproposals = true")

    assert [opened(cached.stored()) for cached in (rules, WEB)] == [rules, WEB]
    assert Rulebook(opened(rules.stored())).config_for(WEB.repo).proposals
