"""What the comment on a pull request says of its rules' cost."""

from bot.rulebook.cost import tokens_of
from bot.rulebook.rulebook import Rulebook
from bot.warnings.notes import cost_notes
from tests.report.organisations import OWN
from tests.rollout.samples import cached_of


def rules_in(text):
    return Rulebook(None).rules_for(cached_of("web", 2, {OWN: text}))


def test_only_what_the_pull_request_changes_is_counted():
    docker = "## Docker\nPin each image by its digest.\n"
    before, after = rules_in(docker), rules_in("## Style\npaths: src/**\n\nIndent with tabs.\n")
    saved, added = tokens_of(before.rules[0]), tokens_of(after.rules[0])

    assert cost_notes(before, after, "here") == (
        f"For agents here, merging **saves about {saved} tokens** in every task and "
        f"**adds about {added} tokens** in tasks on some paths.",
    )
    assert cost_notes(before, rules_in(f"\n{docker}"), "here") == ()
