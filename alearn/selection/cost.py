"""Estimates the minutes that labelling takes, for selection, simulation and the forecast."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from alearn.gestures.sent import offered_regions
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.revisions import outlines_of
from alearn.selection.effort import Rates, clicks_to_label
from alearn.states import Split
from alearn.store import Label, OpenWorkspace
from strategies import Ids, Pool
from strategies.pool import Column

RECENT_LABELS = 100  # older labels are ignored, since both the team and the model improve

CLICKS_PER_PIXEL = {"lines": 0.05, "agriculture": 0.012, "unknown": 0.008}
"""The assumed clicks for a pixel of predicted boundary, of farmland, and of unknown content."""
ASSUMED_CHIPS = 2  # those assumptions weigh as much as this many labelled chips

MAX_BOUNDARY_SHARE = 0.5  # a model that predicts more boundary has failed on the chip
MIN_CLICK_SHARE = 0.5
"""A model can miss fields, so a chip without land cover has at least this share of usual clicks."""


class Effort(NamedTuple):
    """The clicks that a label takes, and the share of its chip that it covers."""

    clicks: int
    share: float


class Costs:
    """The labelling time of chips, estimated from a workspace's recent labels."""

    def __init__(
        self, workspace: OpenWorkspace, chips: Chips, efforts: dict[int, Effort] | None = None
    ) -> None:
        self._workspace = workspace
        self._chips = chips
        self._efforts = {} if efforts is None else efforts

    @cached_property
    def rates(self) -> Rates:
        """Return the team's seconds per task and per click."""
        timed = [label for label in self._recent if label.seconds and not label.is_review]
        clicks = [self.effort(label).clicks for label in timed]
        return Rates.fitted(clicks, [label.seconds or 0 for label in timed])

    @cached_property
    def typical_minutes(self) -> float:
        """Return the minutes for a chip of which nothing is known."""
        return float(self.rates.minutes(self._typical_clicks))

    @property
    def recent_training_chips(self) -> Ids:
        """Return the ids of the training chips on which the estimates are based."""
        ids = (label.chip_id for label in self._recent)
        return np.array([id for id in ids if self._chips.split(id) is Split.TRAIN], np.int64)

    @property
    def overhead(self) -> float:
        """Return the factor by which second annotators and checks lengthen a round."""
        annotation = self._workspace.settings.annotation
        return 1 + annotation.double_share + annotation.check_share

    def expected(self, pool: Pool, labelled: Pool | None = None, share: float = 1) -> Column:
        """Return the minutes for a `share` of each chip, from its boundaries or its agriculture.

        The higher estimate counts. The same measures of `labelled` chips calibrate both.
        """
        labelled = labelled or Pool(pool.ids[:0])
        by_lines = _predictor(pool, "lines") * self._clicks_per("lines", labelled)
        by_cover = _predictor(pool, "agriculture") * self._clicks_per("agriculture", labelled)
        unmapped = np.where(np.isnan(by_lines), 1, MIN_CLICK_SHARE) * self._typical_clicks
        clicks = np.fmax(by_lines, np.where(np.isnan(by_cover), unmapped, by_cover))
        return self.rates.minutes(clicks * share)

    def minutes_for(self, share: float) -> float:
        """Return the minutes for a share of a chip of which nothing is known."""
        return float(self.rates.minutes(self._typical_clicks * share))

    def label_minutes(self, label: Label) -> float:
        """Return a label's minutes. A mask has no outlines to count, and is taken as typical."""
        if label.fields is None:
            return self.typical_minutes
        return float(self.rates.minutes(self.effort(label).clicks))

    def effort(self, label: Label) -> Effort:
        """Return a stored label's effort, which is counted only once."""
        if label.id not in self._efforts:
            self._efforts[label.id] = self.count(label)
        return Effort(*self._efforts[label.id])

    def count(self, label: Label) -> Effort:
        """Count the clicks from the offered outlines to a label, outside its unknown areas."""
        grid = self._chips.grid(label.chip_id)
        outlines = outlines_of(label)
        known = grid.to_pixels(grid.footprint - shapely.union_all(outlines.unknown))
        traced = polygons_of(grid.all_to_pixels(outlines.fields))
        fields = polygons_of(shapely.intersection(traced, known))
        pick = self._workspace.store.rounds.pick(label.round, label.chip_id)
        regions = [each for each in offered_regions(pick) if each.label == "field"] if pick else []
        rings = (shapely.Polygon(np.array(region.points) / 100 * grid.size) for region in regions)
        offered = polygons_of(outline & known for outline in polygons_of(rings))
        return Effort(clicks_to_label(fields, offered), known.area / grid.size**2)

    def _clicks_per(self, measure: str, labelled: Pool) -> float:
        """Return the clicks for a chip on which a measure is 1."""
        assumed = CLICKS_PER_PIXEL[measure] * self._chips.size**2
        weight = ASSUMED_CHIPS * CLICKS_PER_PIXEL["unknown"] / CLICKS_PER_PIXEL[measure]
        seen = dict(zip(labelled.ids.tolist(), _predictor(labelled, measure), strict=True))
        clicks = assumed * weight
        for label in self._recent:
            if not np.isnan(amount := seen.get(label.chip_id, np.nan)):
                clicks += self.effort(label).clicks
                weight += amount * self.effort(label).share
        return clicks / weight

    @property
    def _typical_clicks(self) -> float:
        ids = np.array([label.chip_id for label in self._recent], np.int64)
        return self._clicks_per("unknown", Pool(ids, {"unknown": np.ones(len(ids))}))

    @cached_property
    def _recent(self) -> list[Label]:
        return self._workspace.store.labels.newest_outlined(RECENT_LABELS)


def _predictor(pool: Pool, name: str) -> Column:
    """Return a measure, with NaN where it is useless, as when it finds no field in the pool."""
    values = pool.column(name)
    if not (values > 0).any():
        return np.full(len(pool), np.nan)
    return np.where(values > MAX_BOUNDARY_SHARE, np.nan, values) if name == "lines" else values
