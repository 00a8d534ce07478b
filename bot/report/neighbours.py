"""Has a model pick related pairs among many texts, at a cost that grows only with their number.

Shared words only decide what is shown together. What the texts mean is for the model to say.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

from pydantic import BaseModel

from bot.model.answers import AnswerCache
from bot.model.batches import Session, batched, line, line_tokens
from bot.model.errors import BadReply

MAX_PICKED = 50  # Pairs from one prompt.
NEIGHBOURS = 12  # Of one text.
MAX_SHARING = 200  # A word that more texts have tells nothing.

Item = TypeVar("Item")

_WORD_START = re.compile(r"(?<![a-z])[a-z]{3,5}|[^\x00-\x7f]{2}")


class _Picked(BaseModel):
    matches: list[tuple[int, int]]


async def picked_pairs(
    session: Session,
    answers: AnswerCache,
    task: str,
    new: Sequence[Item],
    lines: Mapping[Item, tuple[str, str]],
    is_wanted: Callable[[Item, Item], bool],
) -> list[tuple[Item, Item]]:
    """Ask which of the new items go with which others. Raises `ModelFailure`.

    `lines` shows every item, and `is_wanted` tells which two are worth comparing.
    """
    texts, picked = {item: '", "'.join(cells) for item, cells in lines.items()}, []
    planned = _side_by_side(new, texts, session.room(task), is_wanted)
    prompts = await asyncio.to_thread(list, planned)

    async def ask(prompt: Sequence[list[Item]]) -> None:
        items = dict(enumerate(prompt[0], 1))
        data = "\n".join(line(number, *lines[item]) for number, item in items.items())
        for a, b in (await answers.ask(session.model, task, data, _Picked)).matches[:MAX_PICKED]:
            if a in items and b in items and is_wanted(items[a], items[b]):
                picked.append((items[a], items[b]))

    await session.work_through("Reading rules", len(prompts), [[p] for p in prompts], ask)
    if session.shortfall:
        raise BadReply(session.shortfall)
    return picked


def _side_by_side(
    new: Sequence[Item],
    texts: Mapping[Item, str],
    room: int,
    is_wanted: Callable[[Item, Item], bool],
) -> Iterator[list[Item]]:
    """Yield prompts that show each new item with all the others, or with those most like it."""
    sizes = {item: line_tokens(text) for item, text in texts.items()}
    if sum(sizes.values()) <= room:
        yield from [list(texts)] if new and len(texts) > 1 else []
        return
    words = {item: sorted(set(_WORD_START.findall(text.lower()))) for item, text in texts.items()}
    having = defaultdict(list)
    for item, its_words in words.items():
        for word in its_words:
            having[word].append(item)

    def nearest(item: Item, shown: set[Item]) -> list[Item]:
        scores: Counter[Item] = Counter()
        for others in (having[word] for word in words[item]):
            for other in others if len(others) <= MAX_SHARING else ():
                scores[other] += MAX_SHARING // len(others)
        ranked = sorted(scores, key=lambda other: -scores[other] / len(words[other]) ** 0.5)
        return [o for o in ranked if o not in shown and is_wanted(item, o)][:NEIGHBOURS]

    for batch in batched(new, sizes.__getitem__, room // 2, room):
        shown, left = set(batch), room - sum(sizes[item] for item in batch)
        others = [o for o in texts if o not in shown and any(is_wanted(i, o) for i in batch)]
        if sum(sizes[other] for other in others) > left:
            in_turns = chain.from_iterable(zip_longest(*(nearest(item, shown) for item in batch)))
            others = [other for other in dict.fromkeys(in_turns) if other is not None]
        prompt = batch + next(batched(others, sizes.__getitem__, left, room), [])
        if len(prompt) > 1:
            yield prompt
