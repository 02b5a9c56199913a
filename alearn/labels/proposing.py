"""From clicks or a box to the outline of a field. All coordinates here are pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage
from shapely import Polygon

from alearn.chips.chip import BOUNDARY, INTERIOR, Chip
from alearn.labels.outlines import polygons_of
from alearn.labels.shapes import SLIVER, grown, rounded
from alearn.labels.snapping import without_slivers
from alearn.labels.tracing import TOLERANCE

CLICK_RADIUS = 12
"""Over which a click fades to a third."""

Mask = NDArray[np.bool_]
Layers = NDArray[np.float32]

Segmenter = Callable[[Layers], Mask]
"""From what `Canvas.layers` gives to the pixels of the field."""


class Seed(NamedTuple):
    """A place that is part of the field, or is not."""

    x: float
    y: float
    is_inside: bool = True


@dataclass(frozen=True)
class Canvas:
    """A chip and the field model's view of it, in terms that hold for any sensor and region.

    `tones` are the bands, each scaled by its spread in this chip, and `edges` their gradient.
    """

    probabilities: Layers
    tones: Layers
    edges: Layers

    @classmethod
    def of(cls, chip: Chip, probabilities: Layers | None = None) -> Self:
        """Without a field model, all ground is taken to be likely field."""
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
        segment: Segmenter,
        seeds: Sequence[Seed],
        box: Polygon | None,
        outlines: Sequence[Polygon],
    ) -> Polygon | None:
        """The field in the box or at the first seed, fitted against the `outlines` so far.

        An outline that it lies on is to be split or replaced, and is not in its way.
        """
        place = box.centroid if box else shapely.Point(seeds[0].x, seeds[0].y)
        neighbours = [outline for outline in outlines if not outline.contains(place)]
        taken = self._burnt(neighbours)
        mask = segment(self.layers(seeds, box, taken))
        if outline := _outline(mask & ~taken, place, neighbours):
            return outline
        # Where the model finds nothing, the mark itself shows, and can be added to.
        marked = self._burnt([box or place.buffer(3)])
        return _outline(marked & ~taken, place, neighbours)

    def layers(self, seeds: Sequence[Seed], box: Polygon | None, taken: Mask) -> Layers:
        """What the click model sees. `taken` is the ground of other fields."""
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
            self._burnt([box] if box else []),
        ]
        return np.stack(layers, dtype=np.float32)

    def _nearness(self, seeds: Sequence[Seed]) -> Layers:
        rows, cols = np.indices(self.edges.shape, np.float32) + 0.5
        nearest = np.full_like(rows, np.inf)
        for seed in seeds:
            nearest = np.minimum(nearest, np.hypot(cols - seed.x, rows - seed.y))
        return np.asarray(np.exp(-nearest / CLICK_RADIUS))

    def _burnt(self, shapes: Sequence[Polygon]) -> Mask:
        if not shapes:
            return np.zeros(self.edges.shape, bool)
        return np.asarray(features.rasterize(shapes, self.edges.shape, dtype="uint8"), bool)

    def _pixel(self, seed: Seed) -> tuple[int, int]:
        last = len(self.edges) - 1
        return min(max(int(seed.y), 0), last), min(max(int(seed.x), 0), last)


def _outline(mask: Mask, place: shapely.Point, neighbours: Sequence[Polygon]) -> Polygon | None:
    """One ring with few vertices, which shares its edges with the neighbours."""
    patches = [shapely.geometry.shape(shape) for shape, _ in features.shapes(mask.view("u1"), mask)]
    if not patches:
        return None
    patch = Polygon(min(patches, key=place.distance).exterior)
    near = [rounded(other) for other in neighbours if other.dwithin(patch, 2 * SLIVER)]
    fitted = rounded(patch.simplify(TOLERANCE)) - shapely.union_all(near)
    parts = polygons_of([grown(fitted, -SLIVER / 2, SLIVER / 2) & fitted])
    if not parts:
        return None
    field = without_slivers(
        rounded(max(parts, key=lambda part: part.area)), near, Polygon(), len(mask)
    )
    return Polygon(field.exterior).simplify(0.05)
