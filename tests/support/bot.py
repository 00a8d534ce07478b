"""Drives a running bot as its users do: by HTTP, by commands and through the forge."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from redis.asyncio import Redis

from bot.queue.runner import InlineJobs
from bot.queue.syncing import sweep_org
from bot.rulebook.store import load_org, load_repo
from bot.services import Services
from bot.store import keys
from tests.support.forge import Forge, Org
from tests.support.launching import forked
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def text(self):
        """All output on one line, however it was wrapped."""
        return " ".join(f"{self.out} {self.err}".split())


async def run_command(*arguments, cwd, launch=forked, **variables):
    with TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = await launch(list(map(str, arguments)), cwd, variables, out, err)
        finished = Finished(await process.wait(), out.read_text(), err.read_text())
    assert "Traceback" not in finished.err, finished.err
    return finished


async def stored_rules(redis, repo_id):
    """Merge what Redis holds, which a read would repair first. None if a part is missing."""
    cached = await load_repo(redis, repo_id)
    rulebook = cached and (await load_org(redis, cached.repo.org)).rulebook
    return rulebook and rulebook.rules_for(cached)


async def unfinished_jobs(redis):
    async with redis.pipeline() as pipeline:
        pipeline.xlen(f"{keys.QUEUE}:stream").zcard(f"{keys.QUEUE}:queue")
        return sum(await pipeline.execute())


async def queue_is_empty(redis, seconds=120):
    await eventually(lambda: unfinished_jobs(redis), lambda count: count == 0, seconds)


@dataclass
class Bot:
    forge: Forge
    org: Org
    proxy: Proxy
    redis: Redis
    variables: dict  # Its settings.
    services: Services = field(default=None, kw_only=True)  # Only of a bot in this process.

    @property
    def url(self):
        return self.proxy.bot_url

    async def http(self, method, path, by=None, headers=(), **options):
        headers = dict(headers) | ({"Authorization": f"Bearer {by.token}"} if by else {})
        url = self.url + path
        async with self.forge.session.request(method, url, headers=headers, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.text())

    async def get(self, repo, route, by, **options):
        return await self.http("GET", self.route(repo, route), by, **options)

    async def post(self, repo, route, by, body):
        return await self.http("POST", self.route(repo, route), by, json=body)

    def route(self, repo, route):
        return f"/api/v1/orgs/{repo.owner}/repos/{repo.name}/{route}"

    async def rules(self, repo, by=None):
        reply = await self.get(repo, "team-rules", by or self.forge.people.dev)
        assert reply.status == 200, reply.text
        return reply.json

    async def bodies(self, repo, by=None):
        return {rule["title"]: rule["body"] for rule in (await self.rules(repo, by))["rules"]}

    async def command(self, *arguments, cwd=None, **variables):
        """Run `rulekeeper` with this bot's settings."""
        cwd = cwd or self.forge.scratch
        return await run_command(*arguments, cwd=cwd, **self.variables | variables)

    async def idle(self):
        """Wait until no job is queued or running."""

        await queue_is_empty(self.redis)

    async def delivered(self, event, *containing, count=1):
        """Wait for a delivery whose body holds these texts, then for the work that it causes.

        The body is searched as `json.dumps` writes it, however the forge spaced and escaped it.
        """

        def matching():
            return [
                delivery
                for delivery in self.proxy.deliveries
                if delivery.event == event and all(text in delivery.text for text in containing)
            ]

        found = await eventually(matching, accept=lambda found: len(found) >= count)
        await self.idle()
        return found[-1]

    async def pushed(self, sha):
        return await self.delivered("push", f'"after": "{sha}"')

    async def sweep(self, full=False):
        """One sweep and all the jobs that follow from it."""
        jobs = InlineJobs(self.services)
        await sweep_org(self.services, self.org.name, full, jobs.add)
        await jobs.run()
        assert not jobs.failures
        await self.idle()
