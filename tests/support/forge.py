"""People, organisations and repositories on the real forge."""

import asyncio
import base64
import json
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import aiohttp

from tests.support.people import Account, People, basic_auth
from tests.support.waiting import eventually

UNITS = ("repo.code", "repo.issues", "repo.pulls")


@dataclass(frozen=True)
class Link:
    """A symbolic link, for `Repo.push`."""

    target: str


@dataclass
class Forge:
    url: str
    password: str
    people: People
    session: aiohttp.ClientSession
    scratch: Path

    async def api(self, who, method, path, body=None, expect=None, **query):
        """One API call as `who`, or anonymously for None. It must succeed, or answer `expect`."""
        headers = {"Authorization": f"token {who.token}"} if who else {}
        url = f"{self.url}/api/v1{path}"
        async with self.session.request(method, url, json=body, params=query, headers=headers) as r:
            text = await r.text()
            assert r.status == expect if expect else r.ok, f"{method} {path}: {r.status} {text}"
            return json.loads(text) if text and r.content_type == "application/json" else text

    async def new_token(self, who, *scopes, **limits):
        body = {"name": os.urandom(6).hex(), "scopes": scopes, **limits}
        headers = basic_auth(who.login, self.password)
        url = f"{self.url}/api/v1/users/{who.login}/tokens"
        async with self.session.post(url, json=body, headers=headers) as reply:
            return Account(who.login, (await reply.json())["sha1"])

    async def new_account(self, *scopes):
        login = f"User{os.urandom(4).hex()}"
        account = {"username": login, "email": f"{login}@example.com", "password": self.password}
        await self.api(
            self.people.admin, "POST", "/admin/users", account | {"must_change_password": False}
        )
        return await self.new_token(Account(login, ""), *scopes)

    async def revoke(self, who):
        headers = basic_auth(who.login, self.password)
        url = f"{self.url}/api/v1/users/{who.login}/tokens"
        async with self.session.get(url, headers=headers) as reply:
            tokens = await reply.json()
        (token,) = [t for t in tokens if who.token.endswith(t["token_last_eight"])]
        async with self.session.delete(f"{url}/{token['id']}", headers=headers) as reply:
            assert reply.ok

    async def new_org(self, visibility="public", name=None):
        """An organisation with its owner and a team of writers, and without the bot."""
        org = Org(self, name or f"org{os.urandom(4).hex()}")
        body = {"username": org.name, "visibility": visibility}
        await self.api(self.people.owner, "POST", "/orgs", body)
        await org.add_team("writers", self.people.dev, self.people.reviewer)
        return org


@dataclass
class Org:
    forge: Forge
    name: str

    async def api(self, method, path, body=None, **options):
        owner = self.forge.people.owner
        return await self.forge.api(owner, method, f"/orgs/{self.name}{path}", body, **options)

    async def add_team(self, name, *members, level="write", units=UNITS, repos=None):
        """A team for these repositories, or else for all."""
        body = {"name": name, "permission": level, "units_map": dict.fromkeys(units, level)}
        team = await self.api("POST", "/teams", body | {"includes_all_repositories": repos is None})
        paths = [f"members/{member.login}" for member in members]
        for path in paths + [f"repos/{repo.full_name}" for repo in repos or ()]:
            await self.forge.api(self.forge.people.owner, "PUT", f"/teams/{team['id']}/{path}")
        return team

    async def repo(self, name, files=None, private=True, **options):
        """A new repository; without files, an empty one."""
        created = await self.api("POST", "/repos", {"name": name, "private": private, **options})
        repo = Repo(self.forge, self.name, name, created["id"])
        if files:
            await repo.commit(files)
        return repo


@dataclass
class Repo:
    forge: Forge
    owner: str
    name: str
    id: int

    @property
    def full_name(self):
        return f"{self.owner}/{self.name}"

    async def api(self, method, path="", body=None, by=None, **options):
        who = by or self.forge.people.owner
        return await self.forge.api(who, method, f"/repos/{self.full_name}{path}", body, **options)

    async def commit(self, files, branch="main", new_branch=None, by=None, message="Change"):
        """One commit through the API; None deletes a file. Returns the sha."""
        operations = []
        for path, content in files.items():
            old = await self._entry(path, branch)
            operation = {"path": path, "sha": old["sha"] if old else ""}
            if content is None:
                operations.append(operation | {"operation": "delete"})
            else:
                encoded = base64.b64encode(as_bytes(content)).decode()
                kind = "update" if old else "create"
                operations.append(operation | {"operation": kind, "content": encoded})
        body = {"branch": branch, "new_branch": new_branch or "", "message": message}
        reply = await self.api("POST", "/contents", body | {"files": operations}, by=by)
        return reply["commit"]["sha"]

    async def push(self, files, to="main", start="main", by=None, options=()):
        """One commit by real git, for links, many files, AGit (`to="refs/for/main/x"`) or force."""
        clone = self.forge.scratch / f"clone-{os.urandom(4).hex()}"
        await self.git("clone", "--quiet", self.remote(by), clone, cwd=self.forge.scratch)
        if start:
            await self.git("checkout", "--quiet", "--detach", f"origin/{start}", cwd=clone)
        for path, content in files.items():
            file = clone / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            if isinstance(content, Link):
                file.symlink_to(content.target)
            elif content is not None:
                file.write_bytes(as_bytes(content))
        await self.git("add", "--all", "--force", cwd=clone)
        await self.git("commit", "--quiet", "--allow-empty", "-m", "Change", cwd=clone, by=by)
        ref = to if to.startswith("refs/") else f"refs/heads/{to}"
        await self.git("push", "--quiet", *options, "origin", f"HEAD:{ref}", cwd=clone)
        return await self.git("rev-parse", "HEAD", cwd=clone)

    def remote(self, by=None):
        who = by or self.forge.people.owner
        return f"{self.forge.url.replace('//', f'//{who.login}:{who.token}@')}/{self.full_name}.git"

    async def git(self, *arguments, cwd, by=None):
        login = (by or self.forge.people.owner).login
        identity = ["-c", f"user.name={login}", "-c", f"user.email={login}@example.com"]
        process = await asyncio.create_subprocess_exec(
            *("git", *identity, *map(str, arguments)),
            cwd=cwd,
            env={"PATH": os.environ["PATH"], "HOME": str(self.forge.scratch)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await process.communicate()
        assert process.returncode == 0, errors.decode()
        return output.decode().strip()

    async def open_pull(self, files, by=None, base="main", branch=None, title="A change"):
        branch = branch or f"topic-{os.urandom(3).hex()}"
        await self.commit(files, base, branch, by)
        return await self.api("POST", "/pulls", {"head": branch, "base": base, "title": title}, by)

    async def merge(self, number, by=None, style="merge"):
        # The forge answers 405 until it has checked the pull request for conflicts.
        path = f"/pulls/{number}/merge"
        await eventually(lambda: self.api("POST", path, {"Do": style}, by), accept=lambda _: True)

    async def pulls(self, state="open"):
        return await self.api("GET", "/pulls", state=state, limit=50)

    async def comments(self, number):
        return await self.api("GET", f"/issues/{number}/comments")

    async def branches(self):
        return [branch["name"] for branch in await self.api("GET", "/branches", limit=50)]

    async def read(self, path, ref="main"):
        """The file's bytes, or None."""
        entry = await self._entry(path, ref)
        return base64.b64decode(entry["content"] or "") if entry else None

    async def _entry(self, path, ref):
        url = f"{self.forge.url}/api/v1/repos/{self.full_name}/contents/{quote(path)}"
        headers = {"Authorization": f"token {self.forge.people.admin.token}"}
        async with self.forge.session.get(url, params={"ref": ref}, headers=headers) as reply:
            entry = await reply.json() if reply.ok else None
        return entry if isinstance(entry, dict) else None


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content
