"""Finds the evidence that is about code which no longer exists in that form."""

from collections.abc import Sequence
from contextlib import aclosing

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.decoding import to_text
from bot.evidence.model import Evidence, Links, SymbolLink, in_time
from bot.forge.client import ignoring
from bot.forge.repos import file_history
from bot.forge.tree import ForgeTree
from bot.learning.symbols import signatures

MAX_SOURCE_BYTES = 512 * 1024
PARSE_SECONDS = 1
FILES_GONE = "The files that it is linked to are gone."
NOT_THERE = SymbolLink(blob="", signatures=())


async def check_links(head: ForgeTree, rules: Sequence[Sequence[Evidence]], known: Links) -> Links:
    """`rules` holds the evidence of each rule, and `known` is the result of the last check."""
    files, symbols, outdated = set(), {}, dict(known.outdated)
    too_costly: set[str] = set()  # Blobs, each of which much evidence may be about.
    for evidence in rules:
        for seen in (each for each in evidence if each.symbol):
            then = known.symbols.get(seen.id, NOT_THERE)
            if seen.commit and seen.id not in known.symbols:
                with ignoring(400, 404):  # The commit was rebased away and collected.
                    then = await _link(head.at(seen.commit), seen, then, too_costly)
            now = await _link(head, seen, then, too_costly)
            # One more overload changes nothing, and a symbol never seen may be unpushed work.
            if set(then.signatures) <= set(now.signatures):
                symbols[seen.id] = now
            else:
                change = "changed its signature" if now.signatures[1:] else "was renamed or removed"
                outdated[seen.id] = f"`{seen.symbol}` in {seen.path} {change}."
        # A convention outlives any one of its files, so only the loss of all of them counts.
        newest = {each.path: each for each in sorted(evidence, key=in_time)}
        if "" in newest:
            continue
        if path := await _first_there(head, sorted(newest, key=lambda p: p not in known.files)):
            files.add(path)
        elif await _were_deleted(head, [e for e in newest.values() if e.path not in known.files]):
            outdated = dict.fromkeys((each.id for each in evidence), FILES_GONE) | outdated
    return Links(head=head.sha, files=frozenset(files), symbols=symbols, outdated=outdated)


async def _first_there(head: ForgeTree, paths: Sequence[str]) -> str | None:
    for path in paths:
        if (await head.resolve(path)).entry:
            return path
    return None


async def _were_deleted(head: ForgeTree, evidence: Sequence[Evidence]) -> bool:
    """A file that was never on the branch may still come with the pull request that adds it."""
    for about in reversed(evidence):
        history = file_history(head.forge, head.repo, head.sha, about.path)
        async with aclosing(history):  # type: ignore[type-var]
            last = await anext(history, None)
        if last is None or last.created < about.at.replace(microsecond=0):
            return False
    return True


async def _link(tree: ForgeTree, seen: Evidence, last: SymbolLink, costly: set[str]) -> SymbolLink:
    """Find the symbol's signatures in a tree. Where that cannot be told, the last ones stand."""
    entry = (await tree.resolve(seen.path)).entry
    if entry is None or not entry.is_file:
        return NOT_THERE
    found = last.signatures
    if entry.sha != last.blob and entry.size <= MAX_SOURCE_BYTES and entry.sha not in costly:
        source = to_text(await tree.read(entry))
        try:
            with allowance(tree.repo.id, PARSE_SECONDS):
                found = await bounded(signatures, entry.path, source, seen.symbol or "")
        except TooCostly:
            costly.add(entry.sha)
    # With this blob, so that the file is not tried again until it changes.
    return SymbolLink(blob=entry.sha, signatures=found)
