"""What the pull request and the size check say, on a forge in memory."""

import pytest

from bot.agentfiles.codex import past_size_limit
from bot.rollout.blocks import keep_current
from bot.rollout.changed_rules import copies_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of
from bot.rules.instructions import read_sections
from bot.rules.merge import merge
from tests.rollout.samples import ORG, URL, layer_of
from tests.rollout.stories import ON, OWN, SETTINGS, org_rules
from tests.support.synthetic_forge import SyntheticForge

BODY = """<!-- rulekeeper:agents-md -->
**This adds shared rules for coding agents to this repository,** for Claude Code and Codex. \
Your own instructions stay as they are. An agent reads about 130 more tokens at the start of a \
session.

Shared rules are written once, in the repository \
[`acme/.rules`](https://forge.example/acme/.rules). Rules for this repository alone go into \
`.forgejo/RULES.md`. Rulekeeper, the bot that opened this, copies both here.

| Rule | Change |
|---|---|
| `Review` | Added |
| `Logs` | Added |

- `AGENTS.md` gets the rules, after its own text.
- `CLAUDE.md` gets the rules, after its own text, since Claude Code does not read `AGENTS.md` here.

The diff has the rules' text, between two `fremforge:team-rules` comments. The bot keeps only that \
part current. Its `digest` and `checksum` lines let the bot notice an edit there, which it never \
undoes without asking.

### Text that you can delete

The shared rules repeat 1 section of your own files word for word, so agents will read that text \
twice. The bot never deletes your text. After the merge, you can delete:

- `Logs` in `CLAUDE.md`

### What to do

- **Accept:** merge. When a rule changes, the bot opens another pull request.
- **Change a rule:** edit its file, which is named above the rules in the diff. The bot then \
updates this pull request, unless somebody has pushed to its branch.
- **Leave one out,** say because it clashes with your own text: put its `##` heading, with no \
text, into `.forgejo/RULES.md` on the default branch. Owners can forbid that.
- **Decline:** close. The bot asks again only when what it would add changes.
"""
CLAUDE = "## Logs\n\nAs JSON.\n\n## Never\n\nOne approval.\n"


@pytest.fixture
def forge():
    forge = SyntheticForge(URL)
    forge.add(ORG, ".rules", {"RULES.md": org_rules(), SETTINGS: ON}, has_issues=False)
    forge.add(ORG, "web", {"AGENTS.md": "Ours.\n", "CLAUDE.md": CLAUDE})
    forge.add(ORG, "long", {"AGENTS.md": "x" * 20_000, "db/AGENTS.md": "x" * 12_000})
    return forge


@pytest.mark.parametrize(
    ("rule", "section", "is_copy"),
    [
        ("## LOGS", "## Logs", True),
        ("## Logs (shared, 2)", "## Logs", True),
        ("## Shared instructions", "# Web", True),
        ("## Do not", "## Do", False),
        ("## Logs\npaths: db/**", "## Logs", False),
    ],
)
def test_only_a_section_that_a_rule_stands_in_for_may_be_deleted(rule, section, is_copy):
    rules = merge(layer_of({OWN: f"{rule}\nPush to main.\n"}), "not_found").rules
    sections = read_sections("AGENTS.md", f"{section}\nPush to\nmain.\n")
    assert bool(copies_of(rules, sections)) == is_copy


async def test_the_first_pull_request_and_rules_that_pass_a_limit(forge, services):
    for name in ("web", "long"):
        await keep_current(services, ORG, forge.by_name[ORG, name].id)
    (pull,) = forge.by_name[ORG, "web"].pulls
    assert pull["body"].partition("\n<!-- rulekeeper:sources")[0] == BODY

    today, repos = await rulebook_of(services, ORG), await load_repos(services.redis, ORG)
    layer = layer_of({"RULES.md": org_rules("x" * 500)}, ".rules")
    longer = Rulebook(today.source.model_copy(update={"layer": layer}))
    assert await past_size_limit(services.redis, repos, today) == []
    (over,) = await past_size_limit(services.redis, repos, longer, before=today)
    assert over.repo.name == "long"
    assert await past_size_limit(services.redis, repos, longer, before=longer) == []
