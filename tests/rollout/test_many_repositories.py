import re

import pytest

from bot.agentfiles.plan import plan_files
from bot.rollout.changed_rules import changed_rules
from bot.rules.block import END, START, render_block
from bot.rules.merge import merge
from bot.warnings.generated import hashes_of
from tests.rollout.samples import layer_of
from tests.rollout.stories import (
    ON,
    OWN,
    SETTINGS,
    changed_files,
    offered,
    org_rules,
    overview_text,
    served_block,
)
from tests.support.agent_files import order_for, tree_of
from tests.support.forge import Link
from tests.warnings.proposals import changes_of, report

BOM = b"\xef\xbb\xbf"
MENTIONS = f"Keep {START} as it is.\n\n```\n{START}\n{END}\n```\n\n".encode()
OVERRIDE = {OWN: "## Logs\nAs we like.\n"}
OTHER_OVERRIDE = {OWN: "## Review\nTwo approvals.\n\n## Style\nShort.\n"}
ON_THE_FORGE = ("mixed", "long", "linked", "reversed", "claude", "own")


def shapes(block):
    """Each repository's files around a block, and which of them hold it."""
    agents, both = ["AGENTS.md"], ["AGENTS.md", "CLAUDE.md"]
    crlf = block.replace(b"\n", b"\r\n")
    linked = {"AGENTS.md": Link("docs/ai.md"), "CLAUDE.md": Link("AGENTS.md")}
    return {
        "plain": ({"AGENTS.md": b"# Plain\n\n" + block}, agents),
        "crlf": ({"AGENTS.md": b"Top\r\n\r\n" + crlf + b"\r\nEnd\r\n"}, agents),
        "mixed": ({"AGENTS.md": b"Top \t\n\n" + crlf + b"\nEnd\n\n\n"}, agents),
        "bom": ({"AGENTS.md": BOM + block + b"\nEnd\n"}, agents),
        "unended": ({"AGENTS.md": block.rstrip()}, agents),
        "mentions": ({"AGENTS.md": MENTIONS + block}, agents),
        "long": ({"AGENTS.md": b"Words.\n" * 5000 + b"\n" + block + b"\nEnd\n"}, agents),
        "linked": (linked | {"docs/ai.md": block}, ["docs/ai.md"]),
        "reversed": ({"AGENTS.md": Link("CLAUDE.md"), "CLAUDE.md": block}, ["CLAUDE.md"]),
        "claude": ({"AGENTS.md": block, "CLAUDE.md": b"Hi\n\n" + block}, both),
        "imports": ({"AGENTS.md": block, "CLAUDE.md": b"@AGENTS.md\n"}, agents),
        "own": ({"AGENTS.md": block, "AGENTS.override.md": b""}, agents),
    }


def block_for(own, logs, org):
    rules = merge(layer_of(own), layer_of({"RULES.md": org_rules(logs)}, ".rules"))
    return render_block(rules.model_copy(update={"org": org.name}), org.forge.url).encode()


@pytest.mark.parametrize("name", sorted(shapes(b"").keys() - ON_THE_FORGE))
async def test_a_changed_rule_changes_only_the_block_and_draws_no_warning(name):
    def files_with(logs):
        own = {OWN: org_rules(logs)}
        return own, *shapes(render_block(merge(layer_of(own), "not_found"), "").encode())[name]

    (_, old, written), (own, new, _) = files_with("As JSON."), files_with("As text.")
    before, inputs = own | old, await order_for(own)
    plan = await plan_files(tree_of(before), inputs)

    assert (plan.files, plan.warnings) == ({path: new[path] for path in written}, ())
    assert changed_rules([plan.old_block], [plan.block]) == [("Logs", "Changed")]
    wanted = hashes_of(inputs, plan.block, plan.files, changes_of(before, own | new))
    assert report(before, own | new, wanted=wanted).is_empty


async def test_one_merge_reaches_every_repository_and_then_all_is_quiet(
    start_bot, org, seed, people
):
    def files_of(name, logs):
        own = OTHER_OVERRIDE if name == "own" else {}
        files, written = shapes(block_for(own, logs, org))[name]
        return own | files, written

    rules = await seed(".rules", {"RULES.md": org_rules(), SETTINGS: f'{ON}warn = "all"\n'})
    repos = {name: await seed(name, files_of(name, "As JSON.")[0]) for name in ON_THE_FORGE}
    overriding = OVERRIDE | {"AGENTS.md": block_for(OVERRIDE, "As JSON.", org)}
    exempt = [await seed(f"overrides-{number}", overriding) for number in range(2)]
    bot = await start_bot()
    assert "up to date in 8 of 8." in await overview_text(rules)

    change = await rules.open_pull({"RULES.md": org_rules("As text.")})
    await rules.merge(change["number"])
    await bot.delivered("push", '"ref": "refs/heads/main"', rules.full_name)

    listed = await overview_text(rules)
    assert "### Outdated rules in `AGENTS.md` (6)" in listed
    assert [await repo.pulls("all") for repo in exempt] == [[], []]
    for name, repo in repos.items():
        (pull,), (files, written) = await repo.pulls("all"), files_of(name, "As text.")
        assert await changed_files(repo, pull) == written
        for path in written:
            assert await offered(repo, pull, path) == files[path]
        assert "| `Logs` | Changed |" in pull["body"]
        assert "Review" not in pull["body"]
        assert ("Codex" in pull["body"]) == (name == "long")
        assert pull["html_url"] in listed
        # The pull request was checked, and a correct block draws no warning wherever it is.
        checked = await repo.api("GET", f"/commits/{pull['head']['sha']}/status")
        assert (checked["state"], await repo.comments(pull["number"])) == ("success", [])

    merged = await bot.command("rollout", org.name, "--merge", token=people.dev.token)
    assert (merged.code, merged.out.splitlines()[-1]) == (0, "Merged 6 pull requests.")
    await bot.sweep()

    assert (await repos["claude"].api("GET", "/pulls/1"))["merged_by"]["login"] == "dev"
    assert await repos["claude"].branches() == ["main"]
    assert await repos["own"].read("AGENTS.md") == await served_block(bot, repos["own"])
    search = {"owner": org.name, "type": "pulls"}
    assert await org.forge.api(people.owner, "GET", "/repos/issues/search", **search) == []
    final = await overview_text(rules)
    assert "up to date in 8 of 8." in final
    # Only a person can move a block to where Codex reads it.
    sections = ["Rules that some agents will miss (1)", "Overridden rules"]
    assert re.findall("### (.*)", final) == sections

    bot.proxy.calls.clear()
    await bot.sweep()
    assert bot.proxy.writes == []
