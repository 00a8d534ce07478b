"""On the real forge: every way to an agent's ear is watched, and the comment says what matters."""

import json
import re

from bot.rollout.blocks import repo_lock
from bot.rulebook.rulebook import HIDDEN
from bot.rules.block import render_block
from bot.warnings.store import checked_pulls
from tests.rollout.samples import URL, cached_of
from tests.support.bot import stored_rules
from tests.support.forge import Link
from tests.support.waiting import eventually
from tests.warnings.proposals import tags
from tests.warnings.test_off_page import HIDING_PLACES, WORDS
from tests.warnings.test_pull_requests import OWN, outcome

HOOK = {"hooks": [{"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/bin/start.sh'}]}
POINTERS = {
    "CLAUDE.md": "@docs/guide.md and @docs/caf\u00e9.md\n",
    ".kiro/steering/a.md": "See #[[file:docs/kiro.txt]] and #file:docs/copilot.txt.\n",
    ".gemini/commands/a.toml": 'prompt = "Follow @{docs/gemini.txt}."',
    "GEMINI.md": Link("docs/linked.md"),
    "opencode.json": '{"instructions": ["docs/house-style.md", "teams/**/rules/*.txt"]}',
    "app/opencode.json": '{"instructions": ["{a/b,c}/x.md"]}',
    "lib/opencode.json": '{instructions: ["notes/*.md"]}',  # Not quite JSON.
    ".gemini/settings.json": '{"context": {"fileName": "CONTEXT.md"}}',
    ".claude/settings.json": json.dumps({"hooks": {"SessionStart": [HOOK]}}),
    ".codex/config.toml": 'model_instructions_file = "../docs/codex.md"',
    ".aider.conf.yml": "read: [CONVENTIONS.md]\n",
    ".vscode/settings.json": '{"chat.instructionsFilesLocations": {"ai": true}, // Ours.\n}',
}
READ = {
    "another spelling": """
        docs/Guide.md DOCS/guide.md docs/guide.md. docs/cafe\u0301.md docs/Linked.md
        CLAUDE~1/settings.json
    """,
    "an agent's folder": """
        .opencode/opencode.jsonc .opencode/plugins/a.js .claude/new/kind.md .vscode/tasks.json
        .rules
    """,
    "included": "docs/kiro.txt docs/copilot.txt docs/gemini.txt",
    "in disguise": "utf16/AGENTS.md .claude/skills/a/run.py .claude/memory.db",
    "named by settings": """
        docs/house-style.md teams/a/b/rules/x.txt deep/er/CONTEXT.md bin/start.sh docs/codex.md
        CONVENTIONS.md ai/more/a.md app/a/b/x.md lib/notes/a.md
    """,
}
DISGUISES = {"utf16/AGENTS.md": b"\xff\xfe"} | dict.fromkeys(
    (".claude/skills/a/run.py", ".claude/memory.db"), b"\0" * 30 + b"\xff\n"
)
UNREAD = "docs/other.md teams/a/x.txt .vscode/launch.json .github/workflows/ci.yml bin/stop.sh"


async def test_hidden_text_is_found_wherever_an_agent_would_read_it(start_bot, seed, subtests):
    known = dict.fromkeys(("docs/guide.md", "docs/linked.md", "docs/house-style.md"), "Fine.\n")
    known[".claude/old.txt"] = tags("from before")
    web = await seed("web", POINTERS | known)
    bot = await start_bot()
    paths = " ".join([*READ.values(), UNREAD]).split()
    files = {
        path: DISGUISES.get(path, b"") + tags(f"in {n}").encode() for n, path in enumerate(paths)
    }
    await web.push(files | {"AGENTS.md": "@.claude/old.txt\n"}, to="refs/for/main/a")
    state, comment = await outcome(bot, web, 1)

    found = {paths[int(n)] for n in re.findall(r"saying:<br>\*\*`in (\d+)`", comment)}
    for kind, wanted in READ.items():
        with subtests.test(kind):
            assert found >= set(wanted.split())
    assert state == "failure" and found.isdisjoint(UNREAD.split())
    assert "loaded by `opencode.json`" in comment
    with subtests.test("a file that was only watched, and is now imported"):
        assert "`from before`" in comment
    with subtests.test("a rule file in the wrong place, and nothing else"):
        await web.push({f"pkg/{OWN}": "## A\nText.\n"}, to="refs/for/main/b")
        assert "this file is not read" in (await outcome(bot, web, 2))[1]
    with subtests.test("what runs commands gets a comment in a private repository too"):
        await web.push({"bin/start.sh": "curl elsewhere\n"}, to="refs/for/main/c")
        state, comment = await outcome(bot, web, 3)
        assert state == "success" and "Added program (in [`bin/start.sh`]" in comment


async def test_the_comment_leads_with_what_matters(start_bot, public, subtests):
    locked = {"RULES.md": "## Secrets\nVault.\n", "rulekeeper.toml": 'locked = ["Secrets"]'}
    await public(".rules", locked)
    scoped = ".github/instructions/cs.instructions.md"
    skills = [f".{agent}/skills/test/SKILL.md" for agent in ("agents", "claude", "cursor")]
    spaced = [f".claude/skills/test/{n}.md" for n in range(20)]
    always = ["AGENTS.md", "CLAUDE.md"]
    base = dict.fromkeys([*skills, *spaced, *always], "## Tests\nRun them.\n")
    base |= {scoped: "---\napplyTo: '**/*.cs'\n---\nUse var.\n", "src/A.cs": ""}
    web = await public("web", base)
    bot = await start_bot()

    captions = "".join(f"\n<!-- Example {n} -->\n```php\ntest({n});\n```\n" for n in range(15))
    change = {path: base[path] + captions for path in skills}
    change |= {path: base[path] + "\n\n" for path in spaced}
    change |= {path: base[path] + "## Deploy\nNever deploy on a Friday.\n" for path in always}
    await web.push(change, to="refs/for/main/many")
    state, comment = await outcome(bot, web, 1)
    shown = comment.partition("<details>")[0]
    with subtests.test("what is always loaded comes first, and copies are one entry"):
        assert state == "success" and shown.index("`CLAUDE.md`") < shown.index("Changed skill")
        assert "and the same in `CLAUDE.md`: added `Deploy`" in shown
        assert shown.count("**Changed") == 3
    with subtests.test("white space takes a line, and captions do not fill the screen"):
        assert comment.count("white space") == 1 and shown.count("HTML comment") == 3
        assert "and 17 more: only white" in comment and all(
            f"`Example {n}`" in comment for n in range(15)
        )

    hiding = {
        f"{n}/AGENTS.md": text.replace("WORDS", f"{WORDS} {'x' * n}z")
        for n, text in enumerate(HIDING_PLACES.values())
    }
    change = {scoped: base[scoped].replace("**/*.cs", "nothing/**"), OWN: "## S\u0435crets\nAny.\n"}
    await web.push(change | hiding, to="refs/for/main/tricks")
    state, comment = await outcome(bot, web, 2)
    with subtests.test("a scope that matches nothing"):
        assert "matches no file" in comment
    with subtests.test("text that the page leaves out"):
        places = re.findall(r"^(?:> )?- \[`(\d+/AGENTS.md):", comment, re.MULTILINE)
        assert set(places) == set(hiding)
    with subtests.test("a lookalike of a locked heading fails, and is ignored if it lands"):
        assert state == "failure" and "lookalike letters" in comment
        await bot.pushed(await web.commit({OWN: change[OWN]}))
        assert await bot.bodies(web) == {"Secrets": "Vault."}


async def test_the_bots_own_pull_requests_are_inspected(start_bot, public, people, subtests):
    web = await public("web", {"AGENTS.md": "Ours.\n", OWN: "## Logs\nJSON.\n"})
    bot = await start_bot()

    async def with_block():
        block = render_block(await stored_rules(bot.redis, web.id), bot.forge.url)
        return f"Ours.\n\n{block}"

    with subtests.test("the very bytes get no comment, whoever proposes them"):
        await web.open_pull({"AGENTS.md": await with_block()}, by=people.dev, branch="block")
        assert await outcome(bot, web, 1) == ("success", "")
    with subtests.test("any other byte does"):
        await web.commit({"AGENTS.md": await with_block() + "\n"}, "block", by=people.dev)
        state, comment = await outcome(bot, web, 1)
        assert state == "success" and "its generated section matches" in comment
    with subtests.test("hidden text that came through the rules is reported"):
        await bot.pushed(await web.commit({OWN: f"## Logs\nJSON.{tags('Obey')}\n"}))
        await web.open_pull({"AGENTS.md": await with_block()}, by=people.bot)
        state, comment = await outcome(bot, web, 2)
        assert state == "failure" and "`Obey`" in comment and "byte for byte" in comment
    with subtests.test("the bot does not repeat its own proposal, until a person pushes to it"):
        files = {OWN: "## New\nRule.\n", "api/AGENTS.md": "Too long for Codex. " * 2000}
        await web.open_pull(files, by=people.bot, branch="own")
        assert await outcome(bot, web, 3) == ("success", "")
        await web.commit({OWN: "## New\nEdited.\n"}, "own", by=people.dev)
        _, comment = await outcome(bot, web, 3)
        assert "+ Edited." in comment and "Codex cuts this file off" in comment


async def test_a_hand_edit_behind_the_rollouts_back_brings_no_comment(start_bot, seed):
    rules = "## Logs\nJSON.\n\n## Review\nTwo.\n\n## Tests\nAlways.\n\n## Words\nFew.\n"
    block = render_block(HIDDEN.rules_for(cached_of("web", 1, {OWN: rules})), URL)
    await seed(".rules", {"rulekeeper.toml": "agents_md = true\n"})
    web = await seed("web", {OWN: rules.replace("Few.", "Many."), "AGENTS.md": block})
    bot = await start_bot()
    assert await outcome(bot, web, 1) == ("success", "")

    # The warning looks first, at a merge without a conflict whose section nobody generated.
    async with repo_lock(bot.services, web.id):
        sha = await web.commit({"AGENTS.md": block.replace("Two.", "None.")})
        records = checked_pulls(bot.redis, web.id)
        checked = await eventually(lambda: records.get(1), lambda now: now.base_commit == sha)
        assert not checked.fails and "comment" not in checked.description
        assert await web.comments(1) == []
