"""Pull requests for the decisions, made from texts in memory."""

import hashlib
from datetime import UTC, datetime

from bot.forge.models import Repo, User
from bot.forge.tree import Entry
from bot.rulebook.model import CachedRepo, ConfigFile
from bot.rules.agent_files import AgentFiles
from bot.rules.config import OrgConfig
from bot.rules.layout import classify
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from bot.warnings.inspection import inspect
from bot.warnings.messages import comment
from bot.warnings.model import FileChange, Numbers, PullChanges, Subject
from bot.warnings.survey import Reach
from tests.support.forge import as_bytes

REPO = Repo(
    id=1,
    name="web",
    owner=User(id=1, login="acme"),
    html_url="https://forge.example/acme/web",
    private=False,
    default_branch="main",
    updated_at=datetime(2026, 1, 1, tzinfo=UTC),
)


def tags(text):
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def entry(path, data=b""):
    sha = hashlib.sha1(data).hexdigest()
    return Entry(path=path, mode="100644", type="blob", sha=sha, size=len(data))


def layer(files, scope="repo"):
    ours = [
        RuleFile(
            path=path,
            format=kind[0],
            kind=kind[1],
            blob=entry(path, data).sha,
            document=parse(data, *kind, scope),
        )
        for path, data in files.items()
        if (kind := classify(path, scope))
    ]
    return Layer(scope=scope, repository="acme/web", branch="main", commit="c", files=ours)


def org_rules(text, locked=()):
    settings = ConfigFile(config=OrgConfig(locked=locked))
    rules = layer({"RULES.md": text.encode()}, "org")
    return CachedRepo(repo=REPO, layer=rules, config_file=settings)


def changes_of(before, after, numbers=None, paths=None):
    old, new = ({path: as_bytes(text) for path, text in side.items()} for side in (before, after))
    names = AgentFiles(scope="repo", watch=("**",))
    files = [
        FileChange(path, names.role(path), old.get(path), new.get(path), new.get(path))
        for path in {**new, **old}
        if old.get(path) != new.get(path)
    ]
    reaches = (Reach(opened={p: entry(p, data) for p, data in s.items()}) for s in (old, new))
    return PullChanges(files, *reaches, layer(old), layer(new), numbers or Numbers(), paths=paths)


def report(before, after, org=None, numbers=None, paths=None, wanted=()):
    return inspect(changes_of(before, after, numbers, paths), org, wanted)


def text_of(found):
    return comment(found, Subject(REPO, "b" * 40, "c" * 40, "outsider", True))
