"""What the comment on a pull request says of its rules' cost and duplicates."""

from bot.rulebook.cost import rule_tokens
from bot.rulebook.rulebook import Rulebook
from bot.rules.block import END, START
from bot.warnings.cost_notes import notes_for_repository
from tests.report.organisations import OWN
from tests.rollout.conftest import seed
from tests.rollout.samples import cached_of
from tests.support.waiting import eventually

__all__ = ["seed"]

SHARED = "## Indentation\nIndent with tabs.\n\n## Images\nPin each image by its digest.\n"


async def notes(before, after, edits=None):
    rulebook = Rulebook(cached_of(".rules", 1, {"RULES.md": SHARED}))
    versions = (cached_of("web", 2, {OWN: text}) for text in (before, after))
    return await notes_for_repository(rulebook, *versions, edits or {})


async def test_only_what_the_pull_request_brings_is_noted():
    old = "## Docker\nPin each image by its digest.\n"
    cost, found = await notes(old, f"{old}\n## @dev style\npaths: src/**\n\nIndent with tabs.\n")

    tokens = rule_tokens("@dev style", ["src/**"], "Indent with tabs.")
    assert cost == (
        f"Merging **adds about {tokens} tokens** in tasks on some paths, for this repository."
    )
    assert found == (
        "- **Duplicate:** `@dev style` in `.forgejo/RULES.md` repeats `Indentation` in "
        "`.rules/RULES.md`, so agents would read it twice."
    )
    assert "**saves about" in (await notes(old, ""))[0]
    assert await notes(old, f"\n{old}") == []


async def test_an_agents_own_file_is_compared_too_but_not_its_block():
    after = f"Be kind.\n\n- Pin each image by\n  its digest.\n\n{START}\nIndent with tabs.\n{END}\n"
    assert await notes("", "", {"AGENTS.md": ("Be kind.\n", after)}) == [
        "- **Duplicate:** `AGENTS.md` repeats `Images` in `.rules/RULES.md`, "
        "so agents would read it twice."
    ]


async def test_the_comment_names_only_what_its_readers_may_see(start_bot, seed, people):
    rules = await seed(".rules", {"RULES.md": "## Wombat\nAlways feed the numbat.\n"})
    web = await seed("web", {OWN: "## Quotes\nUse single quotes.\n"})
    await seed("vault-quoll", {OWN: "## Echidna\nUse single quotes.\n"})
    await web.api("PATCH", body={"private": False})
    bot = await start_bot()

    async def comment_on(repo, files):
        pull = await repo.open_pull(files, by=people.owner)
        (comment,) = await eventually(lambda: repo.comments(pull["number"]))
        await bot.idle()
        combined = await repo.api("GET", f"/commits/{pull['head']['sha']}/status")
        assert combined["state"] == "success"
        return comment["body"]

    in_public = await comment_on(web, {".forgejo/rules/a.md": "## Diet\nAlways feed the numbat.\n"})
    assert "**adds about" in in_public
    assert "Wombat" not in in_public and "Duplicate" not in in_public

    await rules.api("PATCH", body={"private": False})
    shared = await comment_on(rules, {"rules/a.md": "## Strings\nUse single quotes.\n"})
    assert "in every task, for 1 repository." in shared
    assert "for up to 1 repository not named here." in shared
    assert "repeats `Quotes` in `web/.forgejo/RULES.md`" in shared
    assert "quoll" not in shared and "Echidna" not in shared
