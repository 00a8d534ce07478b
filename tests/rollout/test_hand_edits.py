"""What becomes of people's edits to generated text, in a checkout with a history."""

import subprocess

import pytest

from bot.agentfiles.checkout import DeveloperClone
from bot.agentfiles.hand_edits import restored_by
from bot.agentfiles.plan import plan_files, plan_removal
from bot.agentfiles.workspace import NO_RULES
from bot.rules.block import END, START
from bot.rules.native import CURSOR
from tests.support.agent_files import order_for

RULES = "## Review\nTwo approvals.\n\n## Logs\nAs JSON.\n\n## Tables\npaths: db/**\nExpand only.\n"
CHANGED = RULES.replace("JSON", "text").replace("Expand", "Grow")
SCOPED = CURSOR.path(["db/**"])


class Checkout:
    def __init__(self, root):
        self.root = root
        subprocess.run(["git", "init", "--quiet", root], check=True)
        self.commit({".cursorrules": b"Ours.\n", "db/1.sql": b""})

    def commit(self, files):
        for path, data in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(data)
        git = ["git", "-C", self.root, "-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "-m", "Change"], check=True)

    def edited(self, path, old, new):
        data = (self.root / path).read_bytes()
        assert old.encode() in data
        return {path: data.replace(old.encode(), new.encode())}

    async def plan(self, rules=RULES):
        inputs = await order_for({".forgejo/RULES.md": rules})
        return await plan_files(DeveloperClone(self.root), inputs)


@pytest.fixture
async def checkout(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.commit((await checkout.plan()).files)
    return checkout


async def test_changed_rules_are_nobodys_edit(checkout):
    plan = await checkout.plan(CHANGED)
    assert (list(plan.files), plan.moved, plan.undone) == (["AGENTS.md", SCOPED], (), ())


@pytest.mark.parametrize("rules", [RULES, CHANGED])
async def test_added_lines_are_kept_outside(checkout, rules):
    checkout.commit(
        checkout.edited("AGENTS.md", "approvals.\n", "approvals.\nAsk Sam.\n\n  Soon.\n")
    )
    checkout.commit(checkout.edited("AGENTS.md", END, f"## Mine\n{END}"))
    kept = b"Ask Sam.\n\n  Soon.\n\n## Mine\n"
    removal = await plan_removal(DeveloperClone(checkout.root), NO_RULES, "")
    assert removal.files["AGENTS.md"] == kept

    plan = await checkout.plan(rules)
    assert plan.files["AGENTS.md"] == plan.block.encode() + b"\n" + kept
    assert plan.undone == ()
    checkout.commit(plan.files)
    assert (await checkout.plan(rules)).changes == ()


@pytest.mark.parametrize("rules", [RULES, CHANGED])
@pytest.mark.parametrize(
    ("path", "old", "new", "quoted"),
    [
        ("AGENTS.md", "Two", "Three", ("- Two approvals.", "+ Three approvals.")),
        ("AGENTS.md", "Two approvals.\n", "", ("- Two approvals.",)),
        ("AGENTS.md", "Two approvals.\n", "<!--\nTwo approvals.\n-->\n", ("+ <!--", "+ -->")),
        (SCOPED, "only.\n", "only.\nAnd index.\n", ("+ And index.",)),
        (SCOPED, "globs: db", "globs: sql", ("- globs: db/**", "+ globs: sql/**")),
    ],
)
async def test_any_other_edit_is_quoted(checkout, rules, path, old, new, quoted):
    checkout.commit(checkout.edited(path, old, new))
    (edit,) = (await checkout.plan(rules)).undone
    assert (edit.path, edit.lines, edit.is_certain) == (path, quoted, True)


async def test_an_edit_that_the_rule_file_has_too_is_none(checkout):
    checkout.commit(checkout.edited("AGENTS.md", "As JSON.", "As text."))
    assert (await checkout.plan(CHANGED)).undone == ()


async def test_without_the_bots_own_version_all_that_goes_is_quoted(checkout, tmp_path_factory):
    squashed = Checkout(tmp_path_factory.mktemp("squashed"))
    squashed.commit(checkout.edited("AGENTS.md", "approvals.\n", "approvals.\nAsk Sam.\n"))
    (edit,) = (await squashed.plan(CHANGED)).undone
    assert ({"- Ask Sam.", "- As JSON."} <= set(edit.lines), edit.is_certain) == (True, False)


@pytest.mark.parametrize("added", ["", "Ask Sam.\n"])
async def test_a_block_from_before_checksums_is_told_from_peoples_lines(checkout, added):
    digest = (await order_for({".forgejo/RULES.md": RULES})).rules.digest
    paragraphs = [
        START,
        "Rulekeeper generates this block. To change a rule, edit the rule file it comes from.",
        "Before you begin a task, call `get_team_rules` for this repository and follow what it "
        "returns.",
        *(f"digest: {digest}", "# Team rules", "## Review", "Two approvals.", "## Logs"),
        *("As JSON.", "## Tables", "Applies to: `db/**`", f"Expand only.\n{added}".strip(), END),
    ]
    checkout.commit({"AGENTS.md": "\n\n".join(paragraphs).encode() + b"\n"})
    unused = CURSOR.path(["gone/**"])
    checkout.commit({unused: b"Rulekeeper generates this file. To change\n\n# Team rules\n"})
    plan = await checkout.plan()
    assert plan.files[unused] is None
    assert ([note.message for note in plan.moved], plan.undone) == (added.splitlines(), ())
    assert not (await checkout.plan(CHANGED)).undone[0].is_certain


@pytest.mark.parametrize("rules", [RULES, CHANGED])
async def test_a_deleted_file_is_told_from_a_new_one(checkout, rules):
    (checkout.root / SCOPED).unlink()
    checkout.commit({})
    plan = await checkout.plan(f"{rules}\n## SQL\npaths: **/*.sql\nUpper case.\n")
    assert CURSOR.path(["**/*.sql"]) in plan.files
    assert await restored_by(DeveloperClone(checkout.root), plan.changes) == [SCOPED]
