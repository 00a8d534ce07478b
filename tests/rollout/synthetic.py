"""A forge in memory, for a thousand repositories and for many shapes of files."""

import asyncio
import base64
import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote

from bot.cache.layers import read_layer
from bot.cache.model import CachedRepo, ConfigFile
from bot.forge.client import Forge, NotFound, Reply
from bot.forge.models import Repo
from bot.forge.snapshot import Snapshot
from bot.rules.config import parse_config
from bot.rules.layout import classify
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from tests.support.forge import Link, as_bytes

ORG = "acme"
URL = "https://forge.example"
BOT = {"id": 7, "login": "rulekeeper"}


def sha_of(content):
    return hashlib.sha1(repr(content).encode()).hexdigest()


def repo_of(name, repo_id=1, visibility="public", **fields):
    defaults = {"private": True, "permissions": {"pull": True, "push": True}}
    return Repo(
        id=repo_id,
        name=name,
        owner={"id": 1, "login": ORG, "visibility": visibility},
        html_url=f"{URL}/{ORG}/{name}",
        default_branch="main",
        updated_at=datetime(2020, 1, 1, tzinfo=UTC),
        **defaults | fields,
    )


def layer_of(files, name="web"):
    scope = "org" if name == ".rules" else "repo"
    parsed = [
        RuleFile(
            path=path,
            format=slot[0],
            kind=slot[1],
            blob=sha_of(text),
            document=parse(as_bytes(text), *slot),
        )
        for path, text in files.items()
        if (slot := classify(path, scope))
    ]
    place = {"repository": f"{ORG}/{name}", "url": f"{URL}/{ORG}/{name}", "branch": "main"}
    return Layer(scope=scope, commit=sha_of(files), files=parsed, **place)


def cached_of(name, repo_id, files=None, settings="", **fields):
    config_file = ConfigFile(config=parse_config(settings.encode())) if name == ".rules" else None
    repo = repo_of(name, repo_id, **fields)
    return CachedRepo(repo=repo, layer=layer_of(files or {}, name), config_file=config_file)


@dataclass
class Stored:
    repo: Repo
    branches: dict  # Name to the commit's sha, which is also its tree's.
    pulls: list = field(default_factory=list)


class SyntheticForge(Forge):
    """Answers the calls of a sync and of opening a pull request; any other is 404."""

    def __init__(self):
        super().__init__(URL, None, None)
        self.calls, self.repos, self.objects = [], {}, {}
        self.after_write = None  # Awaited once a write has been carried out.

    def add(self, name, files, **fields):
        repo = repo_of(name, len(self.repos) + 1, **fields)
        self.repos[name] = Stored(repo, {"main": self.tree(files)})
        return repo

    async def checkout(self, files):
        repo = self.add("web", files)
        snapshot = Snapshot(self, repo, self.repos["web"].branches["main"])
        return snapshot, await read_layer(snapshot)

    def tree(self, files):
        entries, folders = [], {}
        for path, content in files.items():
            name, _, below = path.partition("/")
            if below:
                folders.setdefault(name, {})[below] = content
                continue
            is_link = isinstance(content, Link)
            data = as_bytes(content.target if is_link else content)
            self.objects[sha_of(data)] = {
                "content": base64.b64encode(data).decode(),
                "size": len(data),
            }
            mode = "120000" if is_link else "100644"
            entries.append(
                {"path": name, "mode": mode, "type": "blob", "sha": sha_of(data), "size": len(data)}
            )
        for name, inside in folders.items():
            entries.append(
                {"path": name, "mode": "040000", "type": "tree", "sha": self.tree(inside)}
            )
        self.objects[sha_of(entries)] = {"tree": entries, "total_count": len(entries)}
        return sha_of(entries)

    async def call(self, method, path, body=None, query=None):
        self.calls.append(f"{method} {path}")
        await asyncio.sleep(0)
        answer = self._answer(method, unquote(path).split("/")[1:], body)
        if method != "GET" and self.after_write:
            await self.after_write()
        total = None
        if isinstance(answer, list) and query and "page" in query:
            total, end = len(answer), query["page"] * query["limit"]
            answer = answer[end - query["limit"] : end]
        return Reply(
            path, json.dumps(answer, default=lambda m: m.model_dump(mode="json")).encode(), total
        )

    def _answer(self, method, path, body):
        match path:
            case ["user"]:
                return BOT
            case ["orgs", _, "repos"]:
                return [stored.repo for stored in self.repos.values()]
            case ["repositories", repo_id]:
                return list(self.repos.values())[int(repo_id) - 1].repo
            case ["repos", "issues", "search"]:
                return [pull for stored in self.repos.values() for pull in stored.pulls]
            case ["repos", _, name, *rest] if name in self.repos:
                return self._in_repo(self.repos[name], method, rest, body)
        raise NotFound("No such route.", 404)

    def _in_repo(self, stored, method, path, body):
        match method, path:
            case "GET", []:
                return stored.repo
            case "GET", ["branches", *name] if (name := "/".join(name)) in stored.branches:
                return {"name": name, "commit": {"id": stored.branches[name]}}
            case "GET", ["git", "trees" | "blobs", sha]:
                return self.objects[sha]
            case "GET", ["git", "refs", "heads", *prefix]:
                names = [name for name in stored.branches if name.startswith("/".join(prefix))]
                return [
                    {"ref": f"refs/heads/{n}", "object": {"sha": stored.branches[n]}} for n in names
                ]
            case "GET", ["git", "commits", sha]:
                return self._commit(stored, sha)
            case "GET", ["commits"] | ["pulls", _, "commits"]:
                return [self._commit(stored, stored.pulls[-1]["head"]["sha"])]
            case "GET", ["issues", _, "timeline"]:
                return []
            case "GET", ["pulls"]:
                return stored.pulls
            case "DELETE", ["branches", *name]:
                return stored.branches.pop("/".join(name))
            case "POST", ["contents"]:
                entries = self.objects[stored.branches["main"]]["tree"]
                files = {
                    e["path"]: base64.b64decode(self.objects[e["sha"]]["content"]) for e in entries
                }
                files |= {file["path"]: base64.b64decode(file["content"]) for file in body["files"]}
                stored.branches[body["new_branch"]] = self.tree(files)
                return {"commit": {"sha": stored.branches[body["new_branch"]]}}
            case "POST", ["pulls"]:
                stored.pulls.append(self._pull(stored, body))
                return stored.pulls[-1]
        raise NotFound("No such route.", 404)

    def _commit(self, stored, sha):
        return {
            "sha": sha,
            "commit": {"message": ""},
            "created": datetime.now(UTC).isoformat(),
            "author": BOT,
            "committer": BOT,
            "parents": [{"sha": stored.branches["main"]}],
        }

    def _pull(self, stored, body):
        def side(name):
            return {
                "label": name,
                "ref": name,
                "sha": stored.branches[name],
                "repo_id": stored.repo.id,
            }

        number, now = len(stored.pulls) + 1, datetime.now(UTC).isoformat()
        return body | {
            "number": number,
            "state": "open",
            "user": BOT,
            "html_url": f"{stored.repo.html_url}/pulls/{number}",
            "repository": {"id": stored.repo.id},
            "head": side(body["head"]),
            "base": side(body["base"]),
            "created_at": now,
            "updated_at": now,
        }
