"""Rule files and rules for these tests."""

from bot.rules.layout import NUMBERED_FILE
from bot.rules.model import Rule, Source

TEAM = ".forgejo/RULES.md"


def trigger_file(name, pattern, content="Do not.", **fields):
    extra = "".join(f"{key}: {value}\n" for key, value in fields.items())
    return f"---\nname: {name}\ntrigger: '{pattern}'\n{extra}---\n{content}\n"


def rule(id, size=10, paths=(), kind="rules", locked=False):
    path = NUMBERED_FILE if id.startswith("R") else TEAM
    return Rule(
        id=id,
        kind=kind,
        title=f"About {id}",
        body="x" * size,
        paths=paths,
        locked=locked,
        scope="org" if locked else "repo",
        overrides_org=False,
        source=Source(repository="acme/web", path=path, branch="main", commit="c"),
    )
