"""Turns readings into sparse vectors, and clusters those by average linkage."""

from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bot.evidence.model import PENDING_AT
from bot.learning.lexical.features import Reading
from bot.learning.lexical.terms import COMMON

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

SAME_UNIT_DISCOUNT = 0.9  # Remarks on one pull request share its subject, whatever they ask.
NEARLY_MUTUAL = 0.97  # Letting near ties join at once keeps the rounds few.
MAX_HOLDERS = 500  # A feature leads to this many groups at most, which keeps the work linear.
PAIRS_AT_ONCE = 8_000_000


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


def cluster(vectors: sparse.csr_array, units: Indexes, threshold: float, apart: float) -> Indexes:
    """Return a group's label for each row.

    Two groups that each recur already stay apart unless their cosine reaches `apart`.
    """
    sums, signs = _with_unit_columns(vectors, units)
    labels = np.arange(vectors.shape[0])
    searching = labels.copy()  # The label of each row of `sums`.
    while len(searching) > 1:
        means = scale_rows(sums, 1 / np.bincount(labels)[searching])
        voices = np.unique(labels * len(labels) + units) // len(labels)
        recurs = np.bincount(voices)[searching] >= PENDING_AT
        reach = np.sqrt(apart * (means.power(2) @ (signs > 0))) * recurs
        nearest, similarity = _nearest(means, signs, threshold, reach)
        alive = np.flatnonzero(similarity)
        if not len(alive):
            break
        joining = alive[similarity[alive] >= NEARLY_MUTUAL * similarity[nearest[alive]]]
        links = sparse.csr_array(
            (np.ones(len(joining)), (joining, nearest[joining])), shape=(len(searching),) * 2
        )
        component = connected_components(links, directed=False)[1][alive]
        _, first, joined = np.unique(component, return_index=True, return_inverse=True)
        renamed = np.arange(len(labels))
        renamed[searching[alive]] = searching[alive[first]][joined]
        labels, searching = renamed[labels], searching[alive[first]]
        sums = sum_rows(sums[alive], joined)
    return labels


def _with_unit_columns(
    vectors: sparse.csr_array, units: Indexes
) -> tuple[sparse.csr_array, Floats]:
    """Repeat each feature once for each unit; those columns count against similarity."""
    cells = vectors.tocoo()
    keys = units[cells.row] * vectors.shape[1] + cells.col
    _, key, uses = np.unique(keys, return_inverse=True, return_counts=True)
    repeated = uses[key] > 1
    kept, columns = np.unique(key[repeated], return_inverse=True)
    by_unit = sparse.csr_array(
        (cells.data[repeated], (cells.row[repeated], columns)), shape=(len(units), len(kept))
    )
    signs = np.repeat([1, -SAME_UNIT_DISCOUNT], [vectors.shape[1], len(kept)])
    return sparse.hstack([vectors, by_unit], format="csr"), signs


def _nearest(
    means: sparse.csr_array, signs: Floats, threshold: float, reach: Floats
) -> tuple[Indexes, Floats]:
    """Return each row's nearest other row and their similarity, which is 0 if it has none.

    A pair must pass the threshold, and the product of its two values of `reach`.
    """
    size = means.shape[0]
    others = scale_rows(_strongest(means.T.tocsr()), signs)
    nearest, similarity = np.arange(size), np.zeros(size, np.float32)
    step = PAIRS_AT_ONCE // size
    for start in range(0, size, step):
        block = (means[start : start + step] if step < size else means) @ others
        close = np.flatnonzero(block.data >= threshold)
        rows = start + np.searchsorted(block.indptr, close, side="right") - 1
        columns = block.indices[close]
        values = block.data[close]
        values[(rows == columns) | (values < reach[rows] * reach[columns])] = 0
        np.maximum.at(similarity, rows, values)
        best = values == similarity[rows]
        nearest[rows[best]] = columns[best]
    return nearest, similarity


def _strongest(holders: sparse.csr_array) -> sparse.csr_array:
    """Keep, in each feature's row, only the groups in which it weighs most."""
    for feature in np.flatnonzero(np.diff(holders.indptr) > MAX_HOLDERS):
        weights = holders.data[holders.indptr[feature] : holders.indptr[feature + 1]]
        weights[np.argsort(-weights, kind="stable")[MAX_HOLDERS:]] = 0
    holders.eliminate_zeros()
    return holders
