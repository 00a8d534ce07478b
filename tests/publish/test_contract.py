"""What every kind of pull request that the bot opens must do, on the real forge."""

import re
from contextlib import suppress

import pytest

from bot.forge.client import ForgeUnavailable
from bot.publish.bot_pull import EXPOSED_BODY
from tests.publish.kinds import COMMON, KINDS, SETTINGS


class Story:
    def __init__(self, kind, bot, repo):
        self.kind, self.bot, self.repo = kind, bot, repo

    async def run(self):
        assert await self.kind.run(self.bot, self.repo)

    async def crash_at(self, call, after=False):
        fault = self.bot.proxy.fail(call, 0, times=1, after=after)
        with suppress(ForgeUnavailable):
            await self.kind.run(self.bot, self.repo)
        assert fault.reached.is_set()

    async def pulls(self, state="open"):
        pulls = await self.repo.pulls(state)
        return [pull for pull in pulls if pull["head"]["label"].startswith(self.kind.prefix)]

    async def only_pull(self):
        (pull,) = await self.pulls()
        return pull

    async def branches(self):
        return [name for name in await self.repo.branches() if name.startswith(self.kind.prefix)]

    async def set(self, settings):
        await self.kind.rules.commit({SETTINGS: COMMON + settings})
        await self.run()

    async def shown(self):
        """Gather the bodies of all its pull requests, and their diffs."""
        pulls = await self.pulls("all")
        diffs = [await self.repo.api("GET", f"/pulls/{pull['number']}.diff") for pull in pulls]
        return "\n".join([*(pull["body"] for pull in pulls), *diffs])


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
async def story(request, bot, seed):
    bot.proxy.drop_deliveries = True  # The story alone says when the bot works.
    kind = request.param()
    return Story(kind, bot, await kind.arrange(bot, seed))


async def test_the_bot_finishes_what_it_began_and_tidies_up(story, subtests):
    repo, kind = story.repo, story.kind

    with subtests.test("crashes between two writes leave one branch and one pull request"):
        await story.crash_at(r"POST \S+/pulls$")
        await story.crash_at(r"POST \S+/requested_reviewers", after=True)
        await story.run()
        (pull,) = await story.pulls("all")
        assert await story.branches() == [pull["head"]["ref"]]

    with subtests.test("each reviewer is asked once"):
        timeline = await repo.api("GET", f"/issues/{pull['number']}/timeline")
        asked = [e["assignee"] or e["assignee_team"] for e in timeline if "review_r" in e["type"]]
        assert [who.get("login") or who["name"] for who in asked] == ["reviewer", "writers"]

    with subtests.test("with nothing changed, nothing is written"):
        story.bot.proxy.calls.clear()
        await story.run()
        own = rf"/{repo.name}/(contents|branches|pulls|issues/{pull['number']}\b)"
        assert [call for call in story.bot.proxy.writes if re.search(own, call)] == []

    if kind.off is not None:
        with subtests.test("switching the feature off closes it, and refuses nothing"):
            await story.set(kind.off)
            assert (await story.pulls(), await story.branches()) == ([], [])
            assert re.search(" off |= false", (await repo.comments(pull["number"]))[-1]["body"])
            await story.set(kind.on)
            pull = await story.only_pull()

    with subtests.test("its branch is deleted after the merge"):
        await repo.merge(pull["number"])
        await story.run()
        assert (await story.pulls(), await story.branches()) == ([], [])


async def test_people_and_their_audience_come_first(story, subtests, people):
    repo, kind = story.repo, story.kind
    await story.run()
    pull = await story.only_pull()

    with subtests.test("a repository that turns public shows no private word"):
        assert kind.private_word is None or kind.private_word in await story.shown()
        await repo.api("PATCH", body={"private": False})
        if kind.private_word:
            await story.crash_at(r"POST \S+/contents")
        await story.run()
        now = await repo.api("GET", f"/pulls/{pull['number']}")
        if kind.private_word:
            assert kind.private_word not in await story.shown()
            assert (now["state"], now["body"]) == ("closed", EXPOSED_BODY)
            assert pull["head"]["ref"] not in await story.branches()
        else:
            assert (now["state"], now["body"]) == ("open", pull["body"])
        await repo.api("PATCH", body={"private": True})
        await story.run()

    with subtests.test("a branch with a person's commit is left alone"):
        pull = await story.only_pull()
        branch = pull["head"]["ref"]
        theirs = await repo.commit({"theirs.txt": "Mine."}, branch, by=people.dev)
        await (story.run() if kind.off is None else story.set(kind.off))
        assert (await story.only_pull())["number"] == pull["number"]
        assert (await repo.api("GET", f"/branches/{branch}"))["commit"]["id"] == theirs

    with subtests.test("a person's close is a refusal, which outlasts Redis"):
        await repo.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
        remembered = [key for key in await story.bot.redis.keys() if ":queue" not in key]
        await story.bot.redis.delete(*(key for key in remembered if "-turn:" not in key))
        await (story.run() if kind.off is None else story.set(kind.on))
        assert (await story.pulls(), await story.branches()) == ([], [branch])
