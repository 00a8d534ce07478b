from tests.support.bot import run_command


async def test_the_demo_makes_its_whole_tour_whatever_the_environment_says(tmp_path):
    demo = await run_command("demo", "--exit", cwd=tmp_path, redis_url="redis://127.0.0.1:1")

    assert demo.code == 0, demo.text
    assert "Tests acme/web (overrides the organisation's)" in demo.text
    assert "The bot warns" in demo.text
    assert 'The bot proposes the rule "Store timestamps in UTC' in demo.text
