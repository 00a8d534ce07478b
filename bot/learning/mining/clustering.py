"""Groups remarks that say the same thing."""

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform


def cluster(vectors: sparse.csr_array, threshold: float) -> list[list[int]]:
    distances = squareform(np.clip(1 - (vectors @ vectors.T).toarray(), 0, 1), checks=False)
    groups = defaultdict(list)
    for row, label in enumerate(fcluster(linkage(distances, "average"), 1 - threshold, "distance")):
        groups[label].append(row)
    return list(groups.values())
