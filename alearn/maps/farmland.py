"""Estimates the hectares of farmland in a mapped area, from the test labels."""

from collections.abc import Sequence
from functools import cached_property

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from alearn.evaluation.advice import to_hold_out_more
from alearn.evaluation.metrics import MIN_BLOCKS, Estimate
from alearn.imagery.chip import UNKNOWN
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.stored_scenes import SceneIndex
from alearn.labels.masks import burn
from alearn.labels.revisions import outlines_of
from alearn.maps.area import ErrorMatrix, farmland_share, share_in_zone
from alearn.maps.coverage import Ground
from alearn.maps.mapper import Mapper
from alearn.maps.results import Farmland
from alearn.states import HeldOutBy, Split
from alearn.store import OpenWorkspace
from alearn.words import counted, percent
from connectors.geometry import EQUAL_AREA, repaired, reproject
from connectors.locations import public_name

MIN_SAMPLED = 0.8
"""The share of the mapped area of which the test labels must be a random sample."""


class NoEstimateError(Exception):
    """The test labels cannot correct a map. Clients read the `reason`, and leads the `advice`."""

    def __init__(self, reason: str, advice: str = "") -> None:
        self.reason = reason
        self.advice = advice


class SampleOfMap:
    """The model's own fields on the test chips, which a checked layer no longer shows."""

    def __init__(self, workspace: OpenWorkspace, mapper: Mapper, mosaics: Sequence[Mosaic]) -> None:
        self._store = store = workspace.store
        self._mapper = mapper
        self._sets = sets = mapper.sets
        index = SceneIndex([row for row in store.scenes.all() if not row.retain], workspace.root)
        self._rows = {scene: index.row_for(scene) for each in mosaics for scene in each.scenes}
        self._mapped = {row.id: row for row in self._rows.values() if row}
        self._complete = sets.of(Split.TEST).where(lambda label: not label.presence_only)
        self._labels = [one for one in self._complete.labels if self._is_mapped(one.chip_id)]
        self._fields: dict[int, list[Geometry]] = {}
        grids = (sets.chips.grid(label.chip_id) for label in self._labels)
        self._frames = shapely.STRtree([reproject(g.footprint, g.crs, EQUAL_AREA) for g in grids])

    def add(self, mosaic: Mosaic, fields: gpd.GeoDataFrame) -> None:
        """Keep a mosaic's predicted fields on each test chip that it covers, in pixels."""
        for row in self._frames.query(mosaic.footprint.buffer(mosaic.pixel_area**0.5), "covers"):
            grid = self._sets.chips.grid(self._labels[row].chip_id)
            near = fields.sindex.query(reproject(grid.footprint, grid.crs, mosaic.crs))
            outlines = reproject(fields.geometry.to_numpy()[near], mosaic.crs, grid.crs)
            self._fields.setdefault(self._labels[row].chip_id, []).extend(
                map(grid.to_pixels, outlines)
            )

    def correct(self, mapped_share: float, zone: Geometry | None) -> Estimate:
        """Return the share of farmland in a zone, or in all the map, given the mapped share."""
        self._require_random_sample()
        ids = [label.chip_id for label in self._labels]
        weights = [self._complete.sample.weights[id] for id in ids] if self._complete.sample else []
        blocks = [self._sets.chips.block(id) for id in ids]
        if len(set(blocks)) < MIN_BLOCKS:
            raise NoEstimateError(
                f"the random sample that measures the map's errors lies in only "
                f"{counted(len(set(blocks)), 'place')}, and {MIN_BLOCKS} are needed",
                self._to_sample_more,
            )
        centres = shapely.centroid(self._frames.geometries)
        is_inside = [zone is None or zone.intersects(centre) for centre in centres]
        if all(is_inside):
            share = farmland_share(mapped_share, self._matrices, weights, blocks)
        elif shapely.area(zone) < 0.99 * shapely.area(self._frames.geometries).min():
            raise NoEstimateError(
                "the area is too small for a sample of the map to describe",
                "Have all of it checked with `alearn select --farms FILE`.",
            )
        else:
            share = share_in_zone(mapped_share, self._matrices, weights, blocks, is_inside)
        if share.share_interval is None:
            raise NoEstimateError(
                "the random sample has too few places with mapped fields, or too few without",
                self._to_sample_more,
            )
        return share

    def _require_random_sample(self) -> None:
        for scene, row in self._rows.items():
            if row is None:
                raise NoEstimateError(
                    f"the map's errors have not been measured on {public_name(scene.name)}",
                    "That imagery is not in the workspace. Add it, and have its test chips "
                    "labelled.",
                )
        if chosen := [
            s for s, row in self._rows.items() if row and row.held_out_by is HeldOutBy.USER
        ]:
            raise NoEstimateError(
                "the places where the map's errors were measured were chosen, and not drawn at "
                "random",
                f"The test chips of {public_name(chosen[0].name)} were set by --splits or an FTW "
                "folder.",
            )
        sample = self._complete.sample
        sampled = sample.share_of(set(self._mapped)) if sample and self._labels else 0
        if sampled < MIN_SAMPLED:
            advice = self._to_sample_more
            if any(map(self._is_mapped, self._sets.flagged(Split.TEST))):
                advice = "Flagged test labels do not count. Have them checked with `alearn review`."
            raise NoEstimateError(
                f"the map's errors were measured on a random sample of only {percent(sampled)} of "
                "its area"
                if sampled
                else "no complete labels of a random sample measure this map's errors yet",
                advice,
            )

    @cached_property
    def _matrices(self) -> list[ErrorMatrix]:
        """Test chips outside the part that was mapped are mapped now, each by itself."""
        matrices = []
        for label in self._labels:
            example = self._sets.example(label)
            grid = example.chip.grid
            fields = self._fields.get(label.chip_id)
            mapped = burn(
                self._mapper.fields_on(label.chip_id) if fields is None else fields, grid.size
            )
            farmed = burn([grid.to_pixels(field) for field in outlines_of(label).fields], grid.size)
            known = example.truth != UNKNOWN
            matrices.append(ErrorMatrix.of(mapped[known], farmed[known], grid.pixel_area))
        return matrices

    @cached_property
    def _to_sample_more(self) -> str:
        return to_hold_out_more(self._store, Split.TEST)

    def _is_mapped(self, chip_id: int) -> bool:
        return self._store.chips.get(chip_id).scene_id in self._mapped


def estimate_farmland(
    test: SampleOfMap, fields: gpd.GeoDataFrame, ground: Ground, zone: Geometry | None
) -> Farmland:
    """Return the corrected hectares, given all the unfiltered `fields` with their `area`.

    The `zone` is in the equal-area CRS. Farmland in checked areas is known, and the rest estimated.
    """
    if not ground.checked + ground.unchecked:
        raise NoEstimateError("there is no imagery of it")
    rows, shares = _shares_within(fields, zone)
    inside = shares * fields["area"].to_numpy()[rows]
    known = float(inside @ fields["checked_share"].to_numpy()[rows])
    if not ground.unchecked:
        return Farmland(round(known / 1e4, 1), (round(known / 1e4, 1),) * 2, 0)
    share = test.correct(min((inside.sum() - known) / ground.unchecked, 1), zone)
    hectares, low, high = (
        round((known + each * ground.unchecked) / 1e4, 1)
        for each in (share.value, *(share.share_interval or ()))
    )
    return Farmland(hectares, (low, high), share.blocks)


def _shares_within(
    fields: gpd.GeoDataFrame, zone: Geometry | None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the rows of the fields that touch a zone, and the share of each that lies in it."""
    if zone is None:
        return np.arange(len(fields)), np.ones(len(fields))
    placed = repaired(reproject(zone, EQUAL_AREA, fields.crs.to_wkt()))
    shapely.prepare(placed)
    rows = fields.sindex.query(placed, "intersects")
    outlines = fields.geometry.to_numpy()[rows]
    shares = np.ones(len(rows))
    crossing = ~shapely.covers(placed, outlines)
    shares[crossing] = shapely.area(outlines[crossing] & placed) / shapely.area(outlines[crossing])
    return rows, shares
