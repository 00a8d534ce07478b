"""What the comment on a pull request says of its rules' cost."""

from bot.rulebook.cost import tokens_of
from bot.rulebook.rulebook import Rulebook
from bot.warnings.notes import cost_notes
from tests.report.organisations import OWN
from tests.rollout.samples import cached_of
from tests.support.waiting import eventually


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


async def test_the_comment_counts_only_what_its_readers_may_see(start_bot, seed, people):
    rules = await seed(".rules", {"RULES.md": f"## Wombat\n{'Always feed the numbat. ' * 20}\n"})
    web = await seed("web", {OWN: "## Quotes\nUse single quotes.\n"})
    await web.api("PATCH", body={"private": False})
    bot = await start_bot()

    async def comment_on(repo, files):
        pull = await repo.open_pull(files, by=people.owner)
        (comment,) = await eventually(lambda: repo.comments(pull["number"]))
        await bot.idle()
        combined = await repo.api("GET", f"/commits/{pull['head']['sha']}/status")
        assert combined["state"] == "success"
        return comment["body"]

    # That it replaces a long private rule must not show as a saving.
    in_public = await comment_on(web, {".forgejo/rules/a.md": "## Wombat\nFeed it.\n"})
    assert "For agents in this repository, merging **adds about" in in_public

    await rules.api("PATCH", body={"private": False})
    shared = await comment_on(rules, {"rules/a.md": "## Strings\nUse single quotes.\n"})
    assert "For agents that get these rules, merging **adds about" in shared
