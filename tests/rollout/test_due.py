"""Which pushes make the rollout plan again, on a forge in memory."""

import pytest

from bot.agentfiles.store import block_states
from bot.queue.runner import InlineJobs
from bot.queue.syncing import SYNC
from bot.queue.wiring import Job
from bot.rollout import blocks
from tests.rollout.samples import ORG, URL
from tests.rollout.stories import ON, OWN, SETTINGS, org_rules
from tests.support.forge import Link
from tests.support.synthetic_forge import SyntheticForge

FILES = {
    ".rules": {
        "RULES.md": f"{org_rules()}\n## Plans\npaths: **/*.tf\nFormat them.\n",
        SETTINGS: f'{ON}agents_md_per_day = 0\nskills = ["release"]\n',
    },
    "web": {"AGENTS.md": Link("docs/ai.md"), "docs/ai.md": "Ours.", "src/main.py": ""},
}
PUSHES = [
    ("web", {"src/main.py": "pass", "src/new.py": "", "README.md": "Hi"}, False),
    ("web", {"docs/ai.md": "Ours, and more."}, True),
    ("web", {"src/GEMINI.md": "Ours."}, True),
    ("web", {"src/CLAUDE.md": "@GEMINI.md"}, True),
    ("web", {"src/AGENTS.md": Link("GEMINI.md")}, True),
    ("web", {"opencode.json": "{}"}, True),
    ("web", {".gitignore": ".agents/"}, True),
    ("web", {OWN: "## Style\nShort.\n"}, True),
    (".rules", {"README.md": "Hi"}, False),
    (".rules", {"rules/api.md": "---\nrepos: [api]\n---\n## Versions\nKeep them.\n"}, False),
    ("web", {"src/main.tf": ""}, True),
    (".rules", {"rules/web.md": "---\nrepos: [web]\n---\n## Pages\nSmall.\n"}, True),
    (".rules", {"skills/release/SKILL.md": "Tag it."}, True),
    (".rules", {SETTINGS: f"{ON}agents_md_per_day = 0\n"}, True),
]


@pytest.fixture
def forge():
    forge = SyntheticForge(URL)
    for name, files in FILES.items():
        forge.add(ORG, name, files, has_issues=False)
    return forge


async def test_only_a_push_that_can_change_the_plan_leads_to_another(forge, services, monkeypatch):
    files, planned, read = dict(FILES), [], blocks.read_situation

    async def counting(services, cached, policy):
        planned.append(cached.repo.name)
        return await read(services, cached, policy)

    async def push(name, changed):
        planned.clear()
        files[name] = files[name] | changed
        forge.commit(forge.by_name[ORG, name], files[name])
        jobs = InlineJobs(services)
        await jobs.add([Job(SYNC, ORG, forge.by_name[ORG, name].id)])
        await jobs.run()
        assert not jobs.failures
        return "web" in planned

    monkeypatch.setattr(blocks, "read_situation", counting)
    assert await push(".rules", {})
    assert [(name, changed, await push(name, changed)) for name, changed, _ in PUSHES] == PUSHES
    state = await block_states(services.redis, ORG).get(forge.by_name[ORG, "web"].id)
    assert (state.status, state.unmatched) == ("waiting", ())
