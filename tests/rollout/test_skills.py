import hashlib
import json

import pytest
from typer.testing import CliRunner

from bot.agentfiles.plan import plan_files, plan_removal
from bot.agentfiles.workspace import NO_RULES
from bot.cli.main import app
from bot.rulebook.skills import read_skill
from tests.rollout.stories import SETTINGS, changed_files, only_pull, wipe_and_sweep
from tests.support.agent_files import order_for, tree_of
from tests.support.forge import Link
from tests.support.waiting import eventually

TEXT = "---\nname: release\ndescription: Cut a release.\n---\nTag it with MERLIN.\n"
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) + bytes(40)
SKILL = {"SKILL.md": TEXT, "assets/logo.png": PICTURE, "scripts/__init__.py": ""}
AGENTS, CLAUDE = ".agents/skills/release", ".claude/skills/release"


def inside(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


async def skill_of(files, name="release"):
    return await read_skill(tree_of(inside("skills/release", files)), name)


async def planned(files, *skills):
    tree, inputs = tree_of(files), await order_for({"README.md": ""})
    return await plan_files(tree, inputs, False, skills)


async def merged(files, *skills):
    result = files | (await planned(files, *skills)).files
    result = {path: data for path, data in result.items() if data is not None}
    assert (await planned(result, *skills)).files == {}
    return result


@pytest.mark.parametrize(
    ("files", "folders"),
    [
        ({"README.md": ""}, [AGENTS]),
        ({"CLAUDE.md": "Ours.", ".cursorrules": "Ours.", "opencode.json": "{}"}, [CLAUDE]),
        ({"GEMINI.md": "Ours.", ".github/copilot-instructions.md": "Ours."}, [AGENTS]),
        ({"CLAUDE.md": "Ours.", "AGENTS.md": "Ours."}, [AGENTS, CLAUDE]),
        (
            {
                "AGENTS.md": "Ours.",
                ".agents/skills/other/SKILL.md": "Ours.",
                ".claude/skills": Link("../.agents/skills"),
            },
            [AGENTS],
        ),
        ({"CLAUDE.md": "Ours.", ".gitignore": ".claude/\n"}, []),
        ({"docs/a.md": "", AGENTS: Link("../../docs")}, []),
        ({".github/skills/Release/SKILL.md": "Ours."}, []),
        ({".claude/commands/release.md": "Ours."}, []),
    ],
)
async def test_a_skill_goes_to_the_fewest_folders_and_leaves_no_trace(files, folders):
    skill = await skill_of(SKILL)
    plan, copied = await planned(files, skill), await merged(files, skill)

    names = [*SKILL, "rulekeeper.json"]
    assert copied.keys() - files.keys() == {f"{f}/{name}" for f in folders for name in names}
    assert all(copied[f"{folder}/assets/logo.png"] == PICTURE for folder in folders)
    assert not any(change.is_rule_text for change in plan.changes)
    assert plan.skill_notes or plan.faults
    assert await merged(copied) == files
    removal = await plan_removal(tree_of(copied), NO_RULES, "")
    assert removal.files == dict.fromkeys(copied.keys() - files.keys())


async def test_peoples_work_on_a_copy_stays_or_is_quoted():
    skill = await skill_of(SKILL)
    copied = await merged({"README.md": ""}, skill)
    theirs = inside(".agents/skills/mine", {"rulekeeper.json": copied[f"{AGENTS}/rulekeeper.json"]})
    theirs |= inside(AGENTS, {"notes.md": "Mine."})
    edited = copied | theirs | {f"{AGENTS}/SKILL.md": f"{TEXT}Ask Sam.\n"}
    assert (await planned(edited, skill)).files == {}
    assert (await planned(edited, await skill_of(SKILL | {"new.md": ""}))).undone == ()

    for skills in ([await skill_of({"SKILL.md": f"{TEXT}Sign it.\n"})], []):
        plan = await planned(edited, *skills)
        (edit,) = plan.undone
        assert (edit.path, "+ Ask Sam." in edit.lines) == (f"{AGENTS}/SKILL.md", True)
        assert not plan.files.keys() & theirs.keys()

    del edited[f"{AGENTS}/rulekeeper.json"]
    assert (await planned(edited, skill)).files == (await planned(edited)).files == {}


async def test_a_file_that_the_forge_moved_into_lfs_is_no_edit():
    copied = await merged({"README.md": ""}, await skill_of(SKILL))
    oid = hashlib.sha256(PICTURE).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 304\n"
    assert (await planned(copied | {f"{AGENTS}/assets/logo.png": pointer})).undone == ()


async def test_a_typo_removes_no_skill():
    copied = await merged({"README.md": ""}, await skill_of(SKILL))
    for broken in (await skill_of(SKILL, "relaese"), await skill_of({"SKILL.md": "Text."})):
        plan = await planned(copied, broken)
        assert (plan.files, len(plan.faults)) == ({}, 1)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"skill.md": TEXT}, "exactly this letter case"),
        ({"SKILL.md": f"# Release\n{TEXT}"}, "with nothing above"),
        ({"SKILL.md": TEXT.replace("name:", "Name:")}, '"name: ..."'),
        ({"SKILL.md": TEXT.replace(": release", ": ship")}, "the folder's"),
        ({"SKILL.md": TEXT.replace("Cut a release.", "")}, "1 to 1,024 characters"),
        ({"SKILL.md": TEXT.replace("Cut", "x" * 1024)}, "1 to 1,024 characters"),
        ({"SKILL.md": TEXT.replace("Cut", "Use when: cut")}, "not valid YAML"),
        (SKILL | {"rules.md": Link("../../RULES.md")}, "symbolic link"),
        (SKILL | {"big.txt": "x" * (2**20 + 1)}, "1 MiB for a file"),
        (SKILL | {f"{n}.md": "" for n in range(98)}, "the limit is 100"),
    ],
)
async def test_an_invalid_skill_is_refused_with_its_cause(files, cause):
    skill = await skill_of(files)
    assert (cause in skill.error.message, skill.files) == (True, {})


async def test_a_skill_as_windows_saves_it_arrives_clean():
    saved = f"\n{TEXT}".replace("\n", "\r\n").encode("utf-8-sig")
    assert await skill_of({"SKILL.md": saved}) == await skill_of({"SKILL.md": TEXT})


def test_check_validates_skills(tmp_path):
    folder = tmp_path / "skills/release"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(TEXT)
    (folder / "run.sh").write_text("#!/bin/sh\n")
    (tmp_path / SETTINGS).write_text('skills = ["Release", "gone"]\n')

    def check(path):
        result = CliRunner().invoke(app, ["check", "--json", str(path)])
        files = json.loads(result.stdout)
        return result.exit_code, [(f["status"], *(w["code"] for w in f["warnings"])) for f in files]

    valid = ("found", "executable-in-skill")
    assert check(tmp_path) == (1, [("found", "idle-skills"), ("invalid",), valid])
    assert check(folder) == check(folder / "SKILL.md") == (0, [valid])


async def test_a_skill_on_the_forge(start_bot, org, seed):
    settings = "agents_md = true\nautomerge = true\nskills = [{}]\n"
    shared = inside("skills/release", SKILL) | {SETTINGS: settings.format('"release"')}
    rules, web = await seed(".rules", shared), await seed("web", {"CLAUDE.md": "Ours."})
    public = await org.repo("site", {"CLAUDE.md": "Ours."}, private=False)
    bot = await start_bot()
    first = await only_pull(web)
    await bot.idle()
    assert (await public.pulls("all"), await public.branches()) == ([], ["main"])

    # A refusal holds, also after a wipe, until the skill changes.
    await web.api("PATCH", f"/pulls/{first['number']}", {"state": "closed"})
    await wipe_and_sweep(bot)
    assert await web.pulls() == []
    await bot.pushed(await rules.commit({"skills/release/SKILL.md": f"{TEXT}Sign it.\n"}))
    second = await only_pull(web)
    await bot.sweep()
    await web.merge(second["number"])
    assert await web.read(f"{CLAUDE}/assets/logo.png") == PICTURE
    report = json.loads((await bot.command("report", web.full_name, "--json")).out)
    (cost,) = report["repositories"]
    own = sum(rule["tokens"] for rule in report["rules"])
    assert cost["tokens"]["always"] - own == cost["skills"]["release"] > 0

    broken = {"skills/release/big.txt": "x" * (2**20 + 1), SETTINGS: settings.format('"gone"')}
    proposed = await rules.open_pull(broken | {"skills/other/SKILL.md": TEXT})
    (warning,) = await eventually(lambda: rules.comments(proposed["number"]))
    for cause in ("1 MiB for a file", "there is no folder skills/gone/", "name must be the folder"):
        assert cause in warning["body"].replace("`", "")

    await bot.pushed(await web.commit({f"{CLAUDE}/SKILL.md": f"{TEXT}Ask Sam.\n"}))
    await wipe_and_sweep(bot)
    assert await web.pulls() == []
    await bot.pushed(await rules.commit({SETTINGS: settings.format("")}))
    third = await only_pull(web)
    assert "```diff\n- Sign it.\n+ Ask Sam.\n```" in third["body"]
    assert "Merge to accept." in third["body"] and "Change a rule" not in third["body"]
    assert set(await changed_files(web, third)) == {
        *inside(CLAUDE, SKILL),
        f"{CLAUDE}/rulekeeper.json",
    }
