from bot.rules.block import END, START, render_block
from bot.rules.merge import merge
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
from tests.support.forge import Link

BOM = b"\xef\xbb\xbf"
MENTIONS = f"Keep {START} as it is.\n\n```\n{START}\n{END}\n```\n\n".encode()
OVERRIDE = {OWN: "## Logs\nAs we like.\n"}


def shapes(block):
    """Each repository's files around a block, and which of them hold it."""
    agents = ["AGENTS.md"]
    return {
        "plain": ({"AGENTS.md": b"# Plain\n\n" + block}, agents),
        "crlf": ({"AGENTS.md": (b"Top\n\n" + block + b"\nEnd\n").replace(b"\n", b"\r\n")}, agents),
        "bom": ({"AGENTS.md": BOM + block + b"\nNo final newline"}, agents),
        "mentions": ({"AGENTS.md": MENTIONS + block}, agents),
        "linked": (
            {"AGENTS.md": Link("docs/ai.md"), "CLAUDE.md": Link("AGENTS.md"), "docs/ai.md": block},
            ["docs/ai.md"],
        ),
        "claude": ({"AGENTS.md": block, "CLAUDE.md": b"Hi\n\n" + block}, [*agents, "CLAUDE.md"]),
        "imports": ({"AGENTS.md": block, "CLAUDE.md": b"@AGENTS.md\n"}, agents),
    }


async def test_one_merge_reaches_twenty_repositories_and_then_all_is_quiet(start_bot, org, people):
    def first_block(own):
        rules = merge(layer_of(own), layer_of({"RULES.md": org_rules()}, ".rules"))
        return render_block(rules, org.forge.url).encode()

    rules = await org.repo(".rules", {"RULES.md": org_rules(), SETTINGS: f'{ON}warn = "all"\n'})
    seeds = {name: files for name, (files, _) in shapes(first_block({})).items()}
    seeds |= {f"override-{n}": OVERRIDE | {"AGENTS.md": first_block(OVERRIDE)} for n in range(13)}
    repos = {name: await org.repo(name) for name in seeds}
    for name, files in seeds.items():
        if name == "linked":
            await repos[name].push(files, start=None)
        else:
            await repos[name].commit(files)
    bot = await start_bot()
    assert len(repos) == 20
    assert "current in 20 of the 20" in await overview_text(rules)

    change = await rules.open_pull({"RULES.md": org_rules("As text.")})
    await rules.merge(change["number"])
    await bot.delivered("push", '"ref": "refs/heads/main"', rules.full_name)

    expected = shapes(await served_block(bot, repos["plain"]))
    listed = await overview_text(rules)
    assert "### Stale blocks (7)" in listed
    for name, repo in repos.items():
        pulls = await repo.pulls("all")
        if name not in expected:
            assert pulls == []
            continue
        (pull,), (files, written) = pulls, expected[name]
        assert await changed_files(repo, pull) == written
        for path in written:
            assert await offered(repo, pull, path) == files[path]
        assert "| `Logs` | Changed |" in pull["body"]
        assert "Review" not in pull["body"]
        assert pull["html_url"] in listed
        # The pull request was checked, and a correct block draws no warning wherever it is.
        checked = await repo.api("GET", f"/commits/{pull['head']['sha']}/status")
        assert (checked["state"], await repo.comments(pull["number"])) == ("success", [])

    merged = await bot.command("rollout", org.name, "--merge", token=people.dev.token)
    assert (merged.code, merged.out.splitlines()[-1]) == (0, "Merged 7 pull requests.")
    await bot.sweep()

    assert (await repos["plain"].api("GET", "/pulls/1"))["merged_by"]["login"] == "dev"
    assert await repos["plain"].branches() == ["main"]
    assert (
        await org.forge.api(
            people.owner, "GET", "/repos/issues/search", owner=org.name, type="pulls"
        )
        == []
    )
    final = await overview_text(rules)
    assert "**Nothing needs attention.**" in final
    assert "current in 20 of the 20" in final

    bot.proxy.calls.clear()
    await bot.sweep()
    assert bot.proxy.writes == []
