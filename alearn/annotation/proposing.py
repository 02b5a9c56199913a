"""Turns clicks or a box into the outline of a field. All coordinates here are pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage
from shapely import Polygon

from alearn.gestures.shapes import SLIVER, grown, rounded
from alearn.gestures.snapping import without_slivers
from alearn.imagery.chip import BOUNDARY, INTERIOR, Chip
from alearn.labels.outlines import polygons_of
from alearn.labels.tracing import TOLERANCE

CLICK_RADIUS = 12  # a click's effect fades to a third over this distance

Mask = NDArray[np.bool_]
Layers = NDArray[np.float32]


class Seed(NamedTuple):
    """A clicked point that is inside the field, or outside it."""

    x: float
    y: float
    is_inside: bool = True


@dataclass(frozen=True)
class Canvas:
    """A chip and the field model's prediction, normalised to suit any sensor and area.

    `tones` are the bands, each scaled by its spread in this chip, and `edges` their gradient.
    """

    probabilities: Layers
    tones: Layers
    edges: Layers

    @classmethod
    def of(cls, chip: Chip, probabilities: Layers | None = None) -> Self:
        """Return a chip's canvas. Without a field model, every pixel is taken as likely field."""
        if probabilities is None:
            guess = np.array([0.125, 0.75, 0.125], np.float32)
            probabilities = np.broadcast_to(guess[:, None, None], (3, *chip.valid.shape))
        logarithms = np.log(chip.bands.clip(0) + 500)  # so that dark and bright fields weigh alike
        slopes = [ndimage.gaussian_gradient_magnitude(band, 1) for band in logarithms]
        edges = np.linalg.norm(slopes, axis=0)
        sample = ndimage.binary_erosion(chip.valid, iterations=3, border_value=1)
        sample = sample if sample.any() else np.ones_like(sample)
        edges = np.minimum(edges / max(np.percentile(edges[sample], 95), 1e-6), 1)
        tones = ndimage.gaussian_filter(logarithms, (0, 0.7, 0.7))
        spread = tones[:, sample].std(axis=1).clip(1e-3)
        return cls(probabilities, tones / spread[:, None, None], edges)

    def propose(
        self,
        segment: Callable[[Layers], Mask],
        seeds: Sequence[Seed],
        box: Polygon | None,
        outlines: Sequence[Polygon],
    ) -> Polygon | None:
        """Return the field in the box or at the first seed, fitted against the other `outlines`.

        An outline under the click is ignored, because the annotator means to split or replace it.
        """
        place = box.centroid if box else shapely.Point(seeds[0].x, seeds[0].y)
        neighbours = [outline for outline in outlines if not outline.contains(place)]
        taken = self._rasterized(neighbours)
        mask = segment(self.layers(seeds, box, taken))
        if outline := _outline(mask & ~taken, place, neighbours):
            return outline
        # If the model finds nothing, the box or the click itself is an outline to extend.
        marked = self._rasterized([box or place.buffer(3)])
        return _outline(marked & ~taken, place, neighbours)

    def correct(
        self,
        segment: Callable[[Layers], Mask],
        outline: Polygon,
        seeds: Sequence[Seed],
        box: Polygon | None,
        outlines: Sequence[Polygon],
    ) -> Polygon:
        """Return an outline after its last seed, which can only add to it or only take from it."""
        proposed = self.propose(segment, seeds, box, outlines)
        if proposed is None:
            return outline
        changed = outline | proposed if seeds[-1].is_inside else outline & proposed
        kept = max(polygons_of([changed]), key=lambda part: (part & outline).area, default=outline)
        return Polygon(kept.exterior).simplify(0.05)

    def layers(self, seeds: Sequence[Seed], box: Polygon | None, taken: Mask) -> Layers:
        """Return the click model's input. `taken` is the mask of the other fields."""
        first = Seed(box.centroid.x, box.centroid.y) if box else seeds[0]
        inside = [seed for seed in seeds if seed.is_inside]
        outside = [seed for seed in seeds if not seed.is_inside]
        row, col = self._pixel(first)
        contrast = np.sqrt(np.mean((self.tones - self.tones[:, row, col, None, None]) ** 2, axis=0))
        predicted, _ = ndimage.label((self.probabilities[INTERIOR] > 0.5) & ~taken)
        clicked = [predicted[self._pixel(seed)] for seed in (first, *inside)]
        layers = [
            self.probabilities[INTERIOR],
            self.probabilities[BOUNDARY],
            np.isin(predicted, clicked) & (predicted > 0),
            self.edges,
            np.tanh(contrast),
            taken,
            self._nearness(inside),
            self._nearness(outside),
            self._rasterized([box] if box else []),
        ]
        return np.stack(layers, dtype=np.float32)

    def _nearness(self, seeds: Sequence[Seed]) -> Layers:
        rows, cols = np.indices(self.edges.shape, np.float32) + 0.5
        nearest = np.full_like(rows, np.inf)
        for seed in seeds:
            nearest = np.minimum(nearest, np.hypot(cols - seed.x, rows - seed.y))
        return np.asarray(np.exp(-nearest / CLICK_RADIUS))

    def _rasterized(self, polygons: Sequence[Polygon]) -> Mask:
        if not polygons:
            return np.zeros(self.edges.shape, bool)
        return np.asarray(features.rasterize(polygons, self.edges.shape, dtype="uint8"), bool)

    def _pixel(self, seed: Seed) -> tuple[int, int]:
        last = len(self.edges) - 1
        return min(max(int(seed.y), 0), last), min(max(int(seed.x), 0), last)


def _outline(mask: Mask, place: shapely.Point, neighbours: Sequence[Polygon]) -> Polygon | None:
    """Return one ring with few vertices, which shares its edges with the neighbours."""
    regions = [shapely.geometry.shape(shape) for shape, _ in features.shapes(mask.view("u1"), mask)]
    if not regions:
        return None
    region = Polygon(min(regions, key=place.distance).exterior)
    near = [rounded(other) for other in neighbours if other.dwithin(region, 2 * SLIVER)]
    fitted = rounded(region.simplify(TOLERANCE)) - shapely.union_all(near)
    parts = polygons_of([grown(fitted, -SLIVER / 2, SLIVER / 2) & fitted])
    if not parts:
        return None
    largest = rounded(max(parts, key=lambda part: part.area))
    field = without_slivers(largest, near, Polygon(), len(mask))
    return Polygon(field.exterior).simplify(0.05)
