"""Provisional identities for the new animals of a batch."""

import itertools

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from kagkeras.tables.scores import blocks


def group_alike(
    vectors: np.ndarray, sides: np.ndarray, limits: np.ndarray, encounters: np.ndarray
) -> np.ndarray:
    """Number the photos so that, within a number, the mean cosine reaches the threshold.

    Average linkage keeps one doubtful photo from chaining two animals together. Rows of one
    encounter always stay together, and different sides meet only through an encounter.
    """

    def margins(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        margin = vectors[rows] @ vectors[columns].T - np.maximum.outer(
            limits[rows], limits[columns]
        )
        left, right = codes[rows, None], codes[columns]
        return np.where((left != right) & (left > 0) & (right > 0), -2, margin)

    codes = np.unique(["", *sides], return_inverse=True)[1][1:]
    everyone = np.arange(len(vectors))
    # Clusters can't span photos that no link joins, so each linked set is clustered on its own.
    sets = everyone
    for rows in blocks(len(vectors), len(vectors)):
        first, second = np.nonzero(margins(rows, everyone) >= 0)
        sets = _merged(sets, rows[first], second)
    clusters = np.zeros(len(vectors), int)
    for label in np.flatnonzero(np.bincount(sets) > 1):
        rows = np.flatnonzero(sets == label)
        tree = linkage(squareform(2 - margins(rows, rows), checks=False), "average")
        clusters[rows] = fcluster(tree, 2, "distance")
    numbers = np.unique(sets * (len(vectors) + 1) + clusters, return_inverse=True)[1]
    _, firsts, which = np.unique(encounters, return_index=True, return_inverse=True)
    return _merged(numbers, everyone, firsts[which])


def _merged(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The labels, after joining those of each pair of rows."""
    links = coo_array((np.ones(len(first)), (labels[first], labels[second])), (len(labels),) * 2)
    return connected_components(links, directed=False)[1][labels]


def free_names(taken: np.ndarray, count: int) -> np.ndarray:
    """``new_1``, ``new_2`` and so on, or the next numbers if the animals are numbered."""
    if not isinstance(taken[0], str):
        return int(taken.max()) + 1 + np.arange(count)
    used = {name.casefold() for name in taken}
    names = (name for number in itertools.count(1) if (name := f"new_{number}") not in used)
    return np.array(list(itertools.islice(names, count)), object)
