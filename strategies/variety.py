"""Keeps a batch from being the same chip many times over: in looks, and on the ground."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from strategies.pool import Column


def redundancy(features: Column, labelled: Column | None, n: int, seed: int) -> NDArray[np.intp]:
    """For each chip of a ranked shortlist, how many labelled or better chips share its cluster.

    There are clusters for `n` new kinds of chip, and for up to as many that are known already.
    """
    from sklearn.cluster import KMeans  # a second to import, and only varied batches need it

    known = features[:0] if labelled is None else labelled
    points = np.concatenate([known, features]).astype(np.float32)
    clusters = min(n + min(len(known), n), len(np.unique(points, axis=0)))
    members = KMeans(clusters, n_init=1, random_state=seed % 2**32).fit_predict(points)
    seen = Counter[int]()
    counts = []
    for cluster in members.tolist():
        counts.append(seen[cluster])
        seen[cluster] += 1
    return np.array(counts[len(known) :])


def spaced(
    rows: Iterable[tuple[int, str]], places: Column, distance: float
) -> Iterator[tuple[int, str]]:
    """The rows, less each that lies nearer than `distance` to one before it."""
    from scipy.spatial import KDTree

    tree = KDTree(places)
    blocked = np.zeros(len(places), bool)
    for row, name in rows:
        if not blocked[row]:
            blocked[tree.query_ball_point(places[row], distance * (1 - 1e-9))] = True
            yield row, name
