"""Weighs features by how rare they are, in a way that holds for three remarks too."""

from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bot.learning.mining.features import Reading
from bot.learning.mining.terms import COMMON

# Rarity is judged as if this many unrelated remarks had been seen too. Without them, the words
# that all of a young repository's comments share would weigh nothing.
UNSEEN_REMARKS = 200
LEAST_RARITY = 2.0  # Nor does a request vanish by making up most of a long history.
# Every remark is taken to hold this much that is its own, so that two one-word remarks are less
# alike than two equal sentences.
UNSAID = 4.0
UNIQUE_WEIGHT = 0.8  # What only one remark says is mostly the names in its own code.
COMMON_WEIGHT = 0.5

Indexes = NDArray[np.intp]
Floats = NDArray[np.floating]


def vectorize(readings: Sequence[Reading]) -> tuple[sparse.csr_array, list[str]]:
    """Return a row for each reading, and the feature of each column.

    The product of two rows is their similarity. A feature of one reading alone gets no column.
    """
    names = list(chain.from_iterable(reading.features for reading in readings))
    first_seen: dict[str, int] = {}
    features = np.fromiter(map(first_seen.setdefault, names, count()), np.intp)
    rows = np.repeat(np.arange(len(readings)), [len(reading.features) for reading in readings])
    weights = np.fromiter(chain.from_iterable(r.features.values() for r in readings), np.float32)
    counts = np.bincount(features)
    rarity = np.maximum(np.log((len(readings) + UNSEEN_REMARKS) / (counts + 3)), LEAST_RARITY)
    rarity[counts == 1] *= UNIQUE_WEIGHT
    rarity[[first_seen[name] for name in COMMON if name in first_seen]] *= COMMON_WEIGHT
    weights *= rarity[features]
    weights /= np.sqrt(np.bincount(rows, weights**2) + UNSAID**2)[rows]
    kept = np.flatnonzero(counts > 1)
    shared = counts[features] > 1
    columns = np.cumsum(counts > 1)[features[shared]] - 1
    vectors = sparse.csr_array(
        (weights[shared], (rows[shared].astype(np.int32), columns.astype(np.int32))),
        shape=(len(readings), len(kept)),
    )
    return vectors, [names[feature] for feature in kept.tolist()]


def sum_rows(vectors: sparse.csr_array, labels: Indexes) -> sparse.csr_array:
    """Add up the rows that have the same label."""
    cells = labels.astype(np.int32), np.arange(len(labels), dtype=np.int32)
    return sparse.csr_array((np.ones(len(labels), np.float32), cells)) @ vectors


def scale_rows(vectors: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    data = vectors.data * np.repeat(factors.astype(np.float32), np.diff(vectors.indptr))
    return sparse.csr_array((data, vectors.indices, vectors.indptr), shape=vectors.shape)


def row_maxima(vectors: sparse.csr_array) -> Floats:
    """Of rows that hold nothing negative."""
    maxima = np.zeros(vectors.shape[0], vectors.dtype)
    np.maximum.at(maxima, vectors.tocoo().row, vectors.data)
    return maxima


def unit_rows(vectors: sparse.csr_array) -> sparse.csr_array:
    return scale_rows(vectors, 1 / np.sqrt(vectors.power(2).sum(axis=1) + 1e-12))
