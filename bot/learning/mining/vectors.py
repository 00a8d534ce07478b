"""Weighs features by how rare they are, in a way that holds for three remarks too."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from bot.learning.mining.features import Reading
from bot.learning.mining.terms import COMMON

# Rarity is judged as if this many unrelated remarks had been seen too. Without them, the words
# that all of a young repository's comments share would weigh nothing.
UNSEEN_REMARKS = 200


def vectorize(readings: Sequence[Reading]) -> sparse.csr_array:
    """Return a row for each reading; the product of two rows is their similarity."""
    names = list(chain.from_iterable(reading.features for reading in readings))
    column = {name: index for index, name in enumerate(dict.fromkeys(names))}
    columns = np.fromiter(map(column.__getitem__, names), np.int32)
    rows = np.repeat(np.arange(len(readings)), [len(reading.features) for reading in readings])
    weights = np.fromiter(chain.from_iterable(r.features.values() for r in readings), np.float32)
    counts = np.bincount(columns)
    rarity = np.log((len(readings) + UNSEEN_REMARKS) / (counts + 3))
    rarity[counts == 1] *= 0.5
    rarity[[column[name] for name in COMMON if name in column]] *= 0.5
    weights *= rarity[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return sparse.csr_array((weights, (rows, columns)), shape=(len(readings), len(column)))
