"""Average-linkage clustering that never holds all pairs in memory.

The mean similarity of two groups is the product of their mean vectors. So each round finds every
group's nearest neighbour with one sparse product and joins those that choose each other. A group
with no neighbour above the threshold can never gain one, and leaves the search.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bot.learning.mining.model import PENDING_AT
from bot.learning.mining.vectors import Floats, Indexes, scale_rows, sum_rows

SAME_UNIT_DISCOUNT = 0.9  # Remarks on one pull request share its subject, whatever they ask.
NEARLY_MUTUAL = 0.97  # Letting near ties join at once keeps the rounds few.
MAX_HOLDERS = 500  # A feature leads to this many groups at most, which keeps the work linear.
PAIRS_AT_ONCE = 8_000_000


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
