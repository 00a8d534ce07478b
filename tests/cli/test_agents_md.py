from bot.rules.block import END, START
from tests.support.bot import run_command


async def test_it_changes_only_the_block_and_refuses_what_is_unclear(bot, org, people, tmp_path):
    web = await org.repo("web")
    await bot.pushed(await web.commit({".forgejo/RULES.md": "## Review\nTwo approvals.\n"}))
    checkout = tmp_path / "checkout"
    (checkout / ".git").mkdir(parents=True)
    mine = f"\ufeff# Ours\r\n\r\nThe block starts at {START} below.\r\n".encode()
    real = checkout / "CLAUDE.md"
    real.write_bytes(mine)
    real.chmod(0o640)
    (checkout / "AGENTS.md").symlink_to("CLAUDE.md")

    async def agents_md(*options, token=people.dev.token):
        arguments = ("agents-md", web.full_name, *options)
        return await run_command(*arguments, cwd=checkout, public_url=bot.url, token=token)

    assert (await agents_md("--check")).code == 1
    assert real.read_bytes() == mine
    assert (await agents_md()).code == 0
    block = (await bot.get(web, "team-rules?format=agents-md", people.dev)).text
    assert real.read_bytes() == mine + f"\n{block}".replace("\n", "\r\n").encode()
    assert (checkout / "AGENTS.md").is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert (await agents_md("--check")).code == 0

    lone = real.read_bytes().replace(END.encode(), b"Text after a lone marker.")
    real.write_bytes(lone)
    refused = await agents_md()
    assert (refused.code, real.read_bytes()) == (1, lone)
    assert "line 5" in refused.text

    (tmp_path / "elsewhere").write_text("mine")
    (checkout / "OUT.md").symlink_to("../elsewhere")
    assert "outside the repository" in (await agents_md("--file", "OUT.md")).text
    assert (tmp_path / "elsewhere").read_text() == "mine"

    anonymous = await agents_md(token="")
    assert anonymous.code == 2
    assert "RULEKEEPER_TOKEN is not set" in anonymous.text
