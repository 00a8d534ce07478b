"""What would be wrong with the shared skills after a pull request to `.rules`."""

from collections.abc import Iterable

from bot.forge.tree import Tree
from bot.rulebook.skills import idle_skills, named_skills, read_skill, skill_folders
from bot.rules.config import OrgConfig
from bot.rules.layout import SETTINGS_FILE
from bot.rules.skills import SKILLS_FOLDER
from bot.warnings.model import Concern, Fault


async def skill_concerns(
    landed: Tree, changed: Iterable[str], before: OrgConfig, after: OrgConfig
) -> tuple[Concern, ...]:
    """Check the skills whose files it changes, and those that it newly names."""
    touched = {path.split("/")[1] for path in changed if path.startswith(f"{SKILLS_FOLDER}/")}
    named, present = named_skills(after), await skill_folders(landed)
    concerns = []
    for name in sorted(touched & (present | named) | named - named_skills(before)):
        skill = await read_skill(landed, name)
        path = skill.path if name in present else SETTINGS_FILE
        if error := skill.error:
            message = f"{error.message}. Until then, the skill is not copied"
            concerns.append(Concern(path, error.line, message, Fault.INVALID))
        concerns += [Concern(path, each.line, each.message) for each in skill.warnings]
    if (problem := idle_skills(after)) and not idle_skills(before):
        concerns.append(Concern(SETTINGS_FILE, None, problem.message))
    return tuple(concerns)
