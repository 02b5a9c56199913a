"""Picks chips that between them stand for the pool: typical ones, of kinds that have no label yet.

This is the greedy maximum coverage of ProbCover (Yehuda et al. 2022), with a smooth kernel in the
place of its balls, as in MaxHerding (Bae et al. 2024).
"""

from collections.abc import Iterator

import numpy as np

from strategies.pool import Column

REACH = 10
"""A chip stands for about this percentage of the pool: those that look most like it."""


def covering(features: Column, worth: Column, labelled: Column | None) -> Iterator[int]:
    """Every row, each the one that stands for most of the `worth` that is not stood for yet."""
    from scipy.spatial.distance import cdist

    if not len(features):
        return
    points = features.astype(np.float32)
    spread = points.std(axis=0).clip(1e-6)
    distances = cdist(points / spread, points / spread, "sqeuclidean").astype(np.float32)
    reach = max(float(np.percentile(distances, REACH)), 1e-6)
    likeness = np.exp(-distances / reach)
    covered = np.zeros(len(points), np.float32)
    if labelled is not None and len(labelled):
        nearest = cdist(points / spread, labelled / spread, "sqeuclidean").min(axis=1)
        covered[:] = np.exp(-nearest / reach)
    gains = np.maximum(likeness - covered, 0) @ worth
    for _ in range(len(points)):
        # Gains only ever shrink, so one that stays the best when it is reckoned anew is the best.
        while True:
            best = int(gains.argmax())
            gains[best] = min(gains[best], np.maximum(likeness[best] - covered, 0) @ worth)
            if gains[best] >= gains.max():
                break
        yield best
        gains[best] = -np.inf
        covered = np.maximum(covered, likeness[best])
