"""The rules as they stood at an earlier commit of the default branch."""

import re
from dataclasses import dataclass

from cachetools import LRUCache

from bot.access.callers import Refusal
from bot.cache.layers import read_layer
from bot.cache.reader import View, etag_of
from bot.forge.ancestry import default_branch_commit
from bot.forge.client import Forge
from bot.forge.snapshot import Snapshot

REMEMBERED_BYTES = 8_000_000
SHA = re.compile(r"[0-9a-fA-F]{7,64}")


@dataclass(frozen=True)
class _Pin:
    repo_id: int
    etag: str
    head: str | None  # A force-push can take a commit out of the history.
    org_commit: str | None  # Its locks and rules may matter to the old files alone.
    ref: str


_pinned: LRUCache[_Pin, View] = LRUCache(
    REMEMBERED_BYTES, getsizeof=lambda view: min(len(view.body), REMEMBERED_BYTES)
)


async def pinned_view(forge: Forge, view: View, ref: str | None) -> View:
    """The repository's own files at `ref`, merged with the organisation's rules of today."""
    repo, layer = view.cached.repo, view.cached.layer
    if ref is None or ref == layer.commit:
        return view
    org_commit = view.org_rules.layer.commit if view.org_rules else None
    pin = _Pin(repo.id, view.etag, layer.commit, org_commit, ref)
    if known := _pinned.get(pin):
        return known
    sha = await default_branch_commit(forge, repo, ref.lower()) if SHA.fullmatch(ref) else None
    if sha is None:
        message = "`ref` must be the sha of a commit in the history of the default branch."
        raise Refusal(400, "bad_ref", message)
    then = await read_layer(Snapshot(forge, repo, sha), layer)
    rules = view.rules_with(then)
    body = rules.model_dump_json().encode()
    cached = view.cached.model_copy(update={"layer": then})
    pinned = View(cached, view.org_rules, view.org_is_hidden, body, rules.digest, etag_of(body))
    _pinned[pin] = pinned
    return pinned
