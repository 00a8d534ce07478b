from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from tests.rollout.samples import cached_of


def test_each_rule_applies_where_it_is_chosen_and_not_overridden():
    shared = {
        "RULES.md": "## Reviews\nTwo approvals.\n\n## Logs\nLog as JSON.\n",
        "rules/go.md": "---\ntopics: go\n---\n## Errors\nWrap them.\n",
    }
    repos = [
        cached_of(".rules", 1, shared),
        cached_of("web", 2, {".forgejo/RULES.md": "## Reviews\nOne approval.\n\n## Logs\n"}),
        cached_of("api", 3),
    ]

    found = in_force(Rulebook(repos[0]), repos)

    assert {key: [repo.name for repo in each.repos] for key, each in found.rules.items()} == {
        (1, "reviews"): ["api"],
        (1, "logs"): ["api"],
        (1, "go/errors"): [],
        (2, "reviews"): ["web"],
    }
    assert [each.key for each in found.repos[2].rules] == [(2, "reviews")]
