from tests.support.bot import run_command
from tests.support.launching import installed


async def test_the_demo_makes_its_whole_tour_whatever_the_environment_says(tmp_path):
    stray = {"redis_url": f"unix://{tmp_path}/nothing.sock"}
    demo = await run_command("demo", "--exit", cwd=tmp_path, launch=installed, **stray)

    assert demo.code == 0, demo.text
    assert "It adds the rules to AGENTS.md, and keeps what people wrote." in demo.text
    assert "Tests acme/web/.forgejo/RULES.md overrides the shared rule" in demo.text
    assert "Money .cursor/rules/money.mdc paths: **/*.py, **/*.sql" in demo.text
    assert "The bot warns" in demo.text
    assert 'the bot proposes the rule "Store timestamps in UTC' in demo.text
    assert "No problem" in demo.text.partition("`rulekeeper report acme`")[2]
