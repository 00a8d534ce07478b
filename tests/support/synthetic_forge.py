"""A stand-in forge with thousands of repositories. It is for scale only."""

import asyncio
import base64
import hashlib
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from bot.local.programs import free_port

BOT = {"id": 1, "login": "rulekeeper"}
LONG_AGO = "2020-01-01T00:00:00Z"


@dataclass
class SyntheticRepo:
    id: int
    org: str
    name: str
    head: str = ""


class SyntheticForge:
    def __init__(self):
        self.url = ""
        self.repos, self.by_name, self.objects, self.issues = {}, {}, {}, {}
        self.calls = []  # The time and the path of each.
        self.latency = 0.0
        self.at_once = self.most_at_once = 0

    def add(self, org, name, files):
        repo = SyntheticRepo(len(self.repos) + 1, org, name)
        self.repos[repo.id] = self.by_name[org, name] = repo
        self.commit(repo, files)
        return repo

    def commit(self, repo, files):
        repo.head = self._tree(files)

    def _tree(self, files):
        entries, folders = [], {}
        for path, text in files.items():
            name, _, below = path.partition("/")
            if below:
                folders.setdefault(name, {})[below] = text
            else:
                blob = {"content": base64.b64encode(text.encode()).decode(), "size": len(text)}
                entry = {"path": name, "mode": "100644", "type": "blob", "size": len(text)}
                entries.append(entry | {"sha": self._keep(blob)})
        for name, inside in folders.items():
            entries.append(
                {"path": name, "mode": "040000", "type": "tree", "sha": self._tree(inside)}
            )
        return self._keep({"tree": entries, "total_count": len(entries)})

    def _keep(self, content):
        sha = hashlib.sha1(repr(content).encode()).hexdigest()
        self.objects[sha] = content
        return sha

    def _describe(self, repo):
        return {
            "id": repo.id,
            "name": repo.name,
            "owner": {"id": 2, "login": repo.org, "visibility": "private"},
            "html_url": f"{self.url}/{repo.org}/{repo.name}",
            "private": False,
            "default_branch": "main",
            "permissions": {"pull": True, "push": True},
            "updated_at": LONG_AGO,
        }

    async def answer(self, request):
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(self.latency)
        sent = await request.json() if request.can_read_body else {}
        self.at_once -= 1
        self.calls.append((time.perf_counter(), f"{request.method} {request.path}"))
        match request.path.split("/")[3:]:
            case ["user"]:
                return web.json_response(BOT)
            case ["repositories", repo_id]:
                return web.json_response(self._describe(self.repos[int(repo_id)]))
            case ["orgs", org, "repos"]:
                listed = [repo for repo in self.repos.values() if repo.org == org]
                start = (int(request.query["page"]) - 1) * 50
                page = [self._describe(repo) for repo in listed[start : start + 50]]
                return web.json_response(page, headers={"X-Total-Count": str(len(listed))})
            case ["repos", "issues", "search"]:
                return web.json_response([])
            case ["repos", org, name, *below] if (org, name) in self.by_name:
                return web.json_response(self._in_repo(self.by_name[org, name], below, sent))
        raise web.HTTPNotFound

    def _in_repo(self, repo, path, sent):
        match path:
            case []:
                return self._describe(repo)
            case ["branches", name]:
                return {"name": name, "commit": {"id": repo.head}}
            case ["git", "trees" | "blobs", sha]:
                return self.objects[sha]
            case ["issues"] if not sent:
                return [self.issues[repo.id]] if repo.id in self.issues else []
            case ["issues"] | ["issues", _]:
                new = {"number": 1, "state": "open", "user": BOT, "html_url": self.url}
                new |= {"created_at": LONG_AGO, "updated_at": LONG_AGO}
                new |= {"repository": {"id": repo.id}}
                self.issues[repo.id] = self.issues.get(repo.id, new) | sent
                return self.issues[repo.id]
            case ["pulls" | "assignees" | "commits"] | ["issues", _, "timeline"]:
                return []
        raise web.HTTPNotFound


@asynccontextmanager
async def synthetic_forge():
    forge, port = SyntheticForge(), free_port()
    forge.url = f"http://127.0.0.1:{port}"
    app = web.Application()
    app.router.add_route("*", "/api/v1/{rest:.*}", forge.answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield forge
    finally:
        await runner.cleanup()
