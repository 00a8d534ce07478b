"""Finds the evidence that is about code which no longer exists in that form."""

from collections.abc import Sequence
from contextlib import aclosing

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.decoding import to_text
from bot.evidence.model import Evidence, Links, SymbolLink
from bot.forge.client import ignoring
from bot.forge.repos import file_history
from bot.forge.tree import ForgeTree

MAX_SOURCE_BYTES = 512 * 1024
PARSE_SECONDS = 1


async def check_links(head: ForgeTree, rules: Sequence[Sequence[Evidence]], known: Links) -> Links:
    """`rules` holds the evidence of each rule, and `known` is the result of the last check."""
    check = _Check(head, known)
    for evidence in rules:
        await check.symbols_of(evidence)
        await check.files_of(evidence)
    files = frozenset(check.files)
    return Links(head=head.sha, files=files, symbols=check.symbols, outdated=check.outdated)


class _Check:
    def __init__(self, head: ForgeTree, known: Links) -> None:
        self._head, self._known = head, known
        self.files: set[str] = set()
        self.symbols: dict[str, SymbolLink] = {}
        self.outdated = dict(known.outdated)
        self._too_costly: set[str] = set()  # Blobs, each of which much evidence may be about.

    async def symbols_of(self, evidence: Sequence[Evidence]) -> None:
        for seen in (e for e in evidence if e.symbol):
            then = self._known.symbols.get(seen.id) or await self._when_observed(seen)
            now = await self._link(self._head, seen, then)
            # One more overload changes nothing, and a symbol never seen may be unpushed work.
            if now is None or set(then.signatures) <= set(now.signatures):
                self.symbols[seen.id] = now or then
            else:
                change = "changed its signature" if now.signatures[1:] else "was renamed or removed"
                self.outdated[seen.id] = f"`{seen.symbol}` in {seen.path} {change}."

    async def files_of(self, evidence: Sequence[Evidence]) -> None:
        """A convention outlives any one of its files, so only the loss of all of them counts."""
        newest = {e.path: e for e in sorted(evidence, key=lambda e: e.at)}
        if "" in newest:
            return
        for path in sorted(newest, key=lambda path: path not in self._known.files):
            if (await self._head.resolve(path)).entry:
                self.files.add(path)
                return
        # A file that was never on the branch may still come with the pull request that adds it.
        for path in reversed(newest):
            if not await self._was_deleted(newest[path]):
                return
        for gone in evidence:
            self.outdated.setdefault(gone.id, "The files that it is linked to are gone.")

    async def _was_deleted(self, about: Evidence) -> bool:
        if about.path in self._known.files:
            return True
        head = self._head
        history = file_history(head.forge, head.repo, head.sha, about.path)
        async with aclosing(history):  # type: ignore[type-var]
            last = await anext(history, None)
        return last is not None and last.created >= about.at.replace(microsecond=0)

    async def _when_observed(self, seen: Evidence) -> SymbolLink:
        unseen = SymbolLink(blob="", signatures=())
        if seen.commit is not None:
            with ignoring(400, 404):  # The commit was rebased away and collected.
                return await self._link(self._head.at(seen.commit), seen, None) or unseen
        return unseen

    async def _link(
        self, tree: ForgeTree, seen: Evidence, last: SymbolLink | None
    ) -> SymbolLink | None:
        """Find the symbol's signatures in a tree. None when the file is too large to tell."""
        entry = (await tree.resolve(seen.path)).entry
        if entry is None or not entry.is_file:
            return SymbolLink(blob="", signatures=())
        if last and last.blob == entry.sha:
            return last
        if entry.size > MAX_SOURCE_BYTES:
            return None
        if entry.sha not in self._too_costly:
            source = to_text(await tree.read(entry))
            try:
                with allowance(tree.repo.id, PARSE_SECONDS):
                    found = await bounded(_signatures, entry.path, source, seen.symbol or "")
                return SymbolLink(blob=entry.sha, signatures=found)
            except TooCostly:
                self._too_costly.add(entry.sha)
        # With this blob, so that the file is not tried again until it changes.
        return SymbolLink(blob=entry.sha, signatures=last.signatures if last else ())


def _signatures(path: str, source: str, symbol: str) -> tuple[str, ...]:
    from bot.learning.symbols import signatures  # Only workers load its 45 MB of grammars.

    return signatures(path, source, symbol)
