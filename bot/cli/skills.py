"""`rulekeeper check` on the skills that `.rules` shares."""

from pathlib import Path

from bot.cli.checkout import CheckedFile
from bot.forge.tree import DiskTree
from bot.rulebook.layers import config_at
from bot.rulebook.skills import Skill, idle_skills, named_skills, read_skill, skill_folders
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.model import Document
from bot.rules.skills import SKILL_FILE


async def check_skill_at(folder: Path) -> CheckedFile:
    real = folder.resolve()
    return _result(folder / SKILL_FILE, await read_skill(DiskTree(real.parent), real.name, ""))


async def with_skills_checked(root: Path, results: list[CheckedFile]) -> list[CheckedFile]:
    """Add a checkout's shared skills, and those that its settings name and it lacks."""
    if not (root.resolve().name == RULES_REPO or (root / SETTINGS_FILE).exists()):
        return results
    tree, by_path = DiskTree(root), {result.path: result for result in results}
    config = (await config_at(tree)).config
    for name in sorted(named_skills(config) | await skill_folders(tree)):
        skill = await read_skill(tree, name)
        path = root / skill.path
        hidden = by_path[path].document.warnings if path in by_path else ()
        by_path[path] = _result(path, skill).warned(*hidden)
    if problem := idle_skills(config):
        by_path[root / SETTINGS_FILE] = by_path[root / SETTINGS_FILE].warned(problem)
    return list(by_path.values())


def _result(path: Path, skill: Skill) -> CheckedFile:
    return CheckedFile(path, "agent text", Document(error=skill.error, warnings=skill.warnings))
