"""Rolls out in memory: a repository is a mapping of paths to their content."""

import json

from bot.agentfiles.connections import Connection
from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.forge.models import Repo
from bot.forge.tree import ForgeTree
from bot.rulebook.layers import read_layer
from bot.rules.merge import merge
from tests.support.synthetic_forge import DirectClient, SyntheticForge

BOT = "https://rules.example/api/v1/orgs/acme/repos/web"


class _ListingDeep(SyntheticForge):
    async def answer(self, method, path, query, sent):
        if query.get("recursive") != "true":
            return await super().answer(method, path, query, sent)
        entries = list(self._below(path.rpartition("/")[2]))
        return json.dumps({"tree": entries, "total_count": len(entries)}).encode(), None

    def _below(self, sha, folder=""):
        for entry in self.objects[sha]["tree"]:
            yield entry | {"path": folder + entry["path"]}
            if entry["type"] == "tree":
                yield from self._below(entry["sha"], f"{folder}{entry['path']}/")


def tree_of(files):
    forge = _ListingDeep()
    web = forge.add("acme", "web", files)
    return ForgeTree(DirectClient(forge), Repo(**forge.describe(web)), web.branches["main"])


async def rules_of(files):
    return merge(await read_layer(tree_of(files)), "not_found")


async def order_for(files, *targets, connect=False):
    order = RolloutInputs(
        rules=await rules_of(files),
        forge_url="https://forge.example",
        connection=Connection(url=BOT),
        targets=targets,
        connect=connect,
    )
    return RolloutInputs.model_validate_json(order.model_dump_json())  # As `agents-md` gets it.


async def wanted_for(files, *targets, connect=False, wants_first_block=True):
    order = await order_for(files, *targets, connect=connect)
    return await plan_files(tree_of(files), order, wants_first_block)


async def rolled_out(files, *targets, connect=False):
    """The repository once the bot's pull request is merged, which must settle it."""
    changes = (await wanted_for(files, *targets, connect=connect)).files
    result = files | {
        path: None if data is None else data.decode() for path, data in changes.items()
    }
    result = {path: content for path, content in result.items() if content is not None}
    assert (await wanted_for(result, *targets, connect=connect)).files == {}
    return result
