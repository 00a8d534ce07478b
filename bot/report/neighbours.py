"""Chooses which texts a model sees side by side, so that the cost grows only with their number.

Shared words only decide what is shown together. What the texts mean is for the model to say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

from bot.model.batches import batched, line_tokens

NEIGHBOURS = 12  # Of one text.
MAX_SHARING = 200  # A word that more texts have tells nothing.

Item = TypeVar("Item")

_WORD_START = re.compile(r"(?<![a-z])[a-z]{3,5}|[^\x00-\x7f]{2}")


def side_by_side(
    new: Sequence[Item],
    texts: Mapping[Item, str],
    room: int,
    is_wanted: Callable[[Item, Item], bool],
) -> Iterator[list[Item]]:
    """Yield prompts that show each new item with all the others, or else with those most like it.

    `texts` has every item, and `is_wanted` tells which two are worth comparing.
    """
    sizes = {item: line_tokens(text) for item, text in texts.items()}
    if sum(sizes.values()) <= room:
        yield from [list(texts)] if new else []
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
