"""Picks chips that represent the pool: typical ones, of kinds that have no label yet.

This is the greedy maximum coverage of ProbCover (Yehuda et al. 2022), with a smooth kernel in the
place of its balls, as in MaxHerding (Bae et al. 2024).
"""

from collections.abc import Iterator

import numpy as np

from strategies.pool import Column

NEIGHBOUR_PERCENT = 10
"""A chip represents about this percentage of the pool: the chips that look most like it."""


def coverage_order(features: Column, weights: Column, labelled: Column | None) -> Iterator[int]:
    """Yield every row, each time the one that covers most of the weight not yet covered."""
    from scipy.spatial.distance import cdist

    if not len(features):
        return
    points = features.astype(np.float32)
    spread = points.std(axis=0).clip(1e-6)
    distances = cdist(points / spread, points / spread, "sqeuclidean").astype(np.float32)
    bandwidth = max(float(np.percentile(distances, NEIGHBOUR_PERCENT)), 1e-6)
    similarity = np.exp(-distances / bandwidth)
    covered = np.zeros(len(points), np.float32)
    if labelled is not None and len(labelled):
        nearest = cdist(points / spread, labelled / spread, "sqeuclidean").min(axis=1)
        covered[:] = np.exp(-nearest / bandwidth)
    gains = np.maximum(similarity - covered, 0) @ weights
    for _ in range(len(points)):
        # Gains only ever shrink, so a row that still leads after its update is the best.
        while True:
            best = int(gains.argmax())
            gains[best] = min(gains[best], np.maximum(similarity[best] - covered, 0) @ weights)
            if gains[best] >= gains.max():
                break
        yield best
        gains[best] = -np.inf
        covered = np.maximum(covered, similarity[best])
