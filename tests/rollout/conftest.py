import subprocess
from dataclasses import replace

import pytest

from bot.base.settings import Settings
from bot.rulebook.sync import sweep_repos
from bot.services import open_services
from tests.rollout.samples import ORG, URL
from tests.support.forge import Link, Repo, as_bytes
from tests.support.synthetic_forge import DirectClient


def first_commit(files):
    """In the format of `git fast-import`."""
    stream = b"commit refs/heads/main\ncommitter owner <owner@example.com> 0 +0000\ndata 0\n"
    for path, content in files.items():
        is_link = isinstance(content, Link)
        data = as_bytes(content.target if is_link else content)
        mode = 120000 if is_link else 100644
        stream += f"M {mode} inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
    return stream


@pytest.fixture
async def seed(forge_server, forge, org):
    """Make a private repository that the forge adopts from its disk: much cheaper than a commit."""
    if not any(forge_server.folder.glob("data/*-repositories")):
        await (await forge.new_org()).repo("first")  # Makes that folder; its name differs by forge.
    (root,) = forge_server.folder.glob("data/*-repositories")

    async def seed(name, files):
        bare = root / org.name / f"{name}.git"
        subprocess.run(["git", "init", "--quiet", "--bare", "-b", "main", bare], check=True)
        importing = ["git", "-C", bare, "fast-import", "--quiet"]
        subprocess.run(importing, input=first_commit(files), check=True)
        await forge.api(forge.people.admin, "POST", f"/admin/unadopted/{org.name}/{name}")
        adopted = await forge.api(forge.people.owner, "GET", f"/repos/{org.name}/{name}")
        return Repo(forge, org.name, name, adopted["id"])

    return seed


@pytest.fixture
async def services(forge, tmp_path):
    """For a module whose `forge` is a `SyntheticForge`."""
    secrets = {"forge_token": "unused", "webhook_secret": "unused"}
    settings = Settings(_env_file=None, forge_url=URL, orgs=ORG, data_dir=tmp_path, **secrets)
    async with open_services(settings) as opened:
        services = replace(opened, forge=DirectClient(forge))
        assert await sweep_repos(services, ORG, full=True) == {}
        yield services
