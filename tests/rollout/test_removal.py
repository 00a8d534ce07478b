"""For any layout of agent files, a rollout only adds, and removal gives the original back."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.agentfiles.plan import plan_files, plan_removal
from bot.rules.block import END, START
from bot.rules.config import TARGETS
from tests.support.agent_files import order_for, tree_of
from tests.support.forge import Link

RULES = {
    ".forgejo/RULES.md": "## A\nOne.\n\n## B\npaths: db/**\nTwo.\n\n## C\npaths: *.tf\nThree.\n",
    "db/1.sql": "",
}
NAMES = """
    AGENTS.md AGENTS.override.md AGENT.md CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md GEMINI.md
    TEAM.md db/AGENTS.md db/CLAUDE.md .claude/rules/ours.md .cursorrules .cursor/rules/ours.mdc
    .github/copilot-instructions.md
"""
PIECES = [
    *("# Ours", "Café", "@AGENTS.md", "@CLAUDE.md", "---", "- item", "```", " \t", "<!-- a -->"),
    *("\n", "\n", "\n\n", "\r\n", "\r\n\r\n", "\r", f"`{START}`", "x" * 900),
]
SETTINGS = {
    ".codex/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]\n'
    "project_doc_max_bytes = 999\n",
    ".gemini/settings.json": '{\n  "context": {"fileName": ["TEAM.md"]}\n}\n',
    ".claude/settings.json": '{\n  "model": "ours"\n}\n',
    ".gitignore": ".claude/\n",
}
texts = st.builds(
    lambda pieces, encoding: "".join(pieces).encode(encoding),
    st.lists(st.sampled_from(PIECES), max_size=5),
    st.sampled_from(["utf-8"] * 6 + ["utf-8-sig", "utf-16", "cp1252"]),
)
links = st.sampled_from(["AGENTS.md", "CLAUDE.md", "TEAM.md"]).map(Link)
layouts = st.dictionaries(st.sampled_from(NAMES.split()), texts | texts | texts | links, max_size=6)


def merged(files, plan):
    return {path: data for path, data in (files | plan.files).items() if data is not None}


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    layouts,
    st.sets(st.sampled_from(sorted(SETTINGS))),
    st.just(set()) | st.sets(st.sampled_from(TARGETS)),
    st.booleans(),
)
def test_removal_gives_the_original_back(layout, names, targets, connect):
    original = RULES | layout | {name: SETTINGS[name].encode() for name in names}

    async def story():
        inputs = await order_for(RULES, *sorted(targets), connect=connect)
        plan = await plan_files(tree_of(original), inputs)
        for change in plan.changes:
            if change.is_rule_text and change.before is not None:
                assert END.encode() in change.after
                assert change.before.removeprefix(b"\xef\xbb\xbf") in change.after
        after = merged(original, plan)
        assert (await plan_files(tree_of(after), inputs)).changes == ()
        removal = await plan_removal(tree_of(after), inputs.rules, inputs.forge_url)
        assert (merged(after, removal), removal.undone) == (original, ())

    asyncio.run(story())
