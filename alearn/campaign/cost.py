"""The minutes that ground takes to label. Selection, simulation and the forecast all ask here."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.campaign.offer import offered_regions
from alearn.labels.effort import Rates, clicks_to_label
from alearn.labels.outlines import polygons_of
from alearn.states import Split
from alearn.store.tables import Label
from strategies import Ids, Pool
from strategies.pool import Column

RECENT = 100
"""Estimates rest on so many of the newest labels, since both team and model get better."""

CLICKS_PER_PIXEL = {"lines": 0.05, "agriculture": 0.012, "ground": 0.008}
"""Assumed, for a pixel of predicted boundary, of farmland, and of which nothing is known."""

MOST_LINES = 0.5
"""Where more of a chip than this is called boundary, the model is lost, and has not seen fields."""

BLIND = 0.5
"""A model may be blind to fields. With no land cover to tell, a chip takes at least this share of
the typical clicks."""

ASSUMED_CHIPS = 2
"""The weight of those assumptions beside the workspace's own labels."""


class Effort(NamedTuple):
    """The clicks that a label takes, and the `share` of its chip that it speaks of."""

    clicks: int
    share: float


class Costs:
    def __init__(self, chips: Chips) -> None:
        self._chips = chips
        self._efforts: dict[int, Effort] = {}

    @cached_property
    def rates(self) -> Rates:
        timed = [label for label in self._recent if label.seconds and not label.is_review]
        clicks = [self.effort(label).clicks for label in timed]
        return Rates.fitted(clicks, [label.seconds or 0 for label in timed])

    @cached_property
    def typical(self) -> float:
        """Minutes for a chip of which nothing is known."""
        return float(self.rates.minutes(self._typical_clicks))

    @property
    def recent_training_chips(self) -> Ids:
        ids = (label.chip_id for label in self._recent)
        return np.array([id for id in ids if self._chips.split(id) is Split.TRAIN], np.int64)

    @property
    def repeats(self) -> float:
        """A round's hours for each hour of its chips, with second annotators and checks."""
        annotation = self._chips.campaign.settings.annotation
        return 1 + annotation.double_share + annotation.check_share

    def expected(self, pool: Pool, labelled: Pool | None = None, share: float = 1) -> Column:
        """Minutes for a `share` of each chip, by the stronger sign of its fields.

        `labelled` has the same measures of labelled chips, which show what each sign is worth.
        """
        labelled = labelled or Pool(pool.ids[:0])
        by_lines = _sign(pool, "lines") * self._clicks_per("lines", labelled)
        by_cover = _sign(pool, "agriculture") * self._clicks_per("agriculture", labelled)
        unmapped = np.where(np.isnan(by_lines), 1, BLIND) * self._typical_clicks
        clicks = np.fmax(by_lines, np.where(np.isnan(by_cover), unmapped, by_cover))
        return self.rates.minutes(clicks * share)

    def of_label(self, label: Label) -> float:
        """Minutes at the team's rates. A mask has no outlines to count, and is taken as typical."""
        if label.fields is None:
            return self.typical
        return float(self.rates.minutes(self.effort(label).clicks))

    def effort(self, label: Label) -> Effort:
        if label.id not in self._efforts:
            self._efforts[label.id] = self.count(label)
        return self._efforts[label.id]

    def count(self, label: Label) -> Effort:
        """On the ground that the label knows, given the outlines that its chip was offered with."""
        grid = self._chips.grid(label.chip_id)
        outlines = outlines_of(label)
        known = grid.to_pixels(grid.footprint - shapely.union_all(outlines.unknown))
        traced = polygons_of(map(grid.to_pixels, outlines.fields))
        fields = polygons_of(field & known for field in traced)
        pick = self._chips.store.rounds.pick(label.round, label.chip_id)
        regions = (
            [region for region in offered_regions(pick) if region.label == "field"] if pick else []
        )
        rings = (shapely.Polygon(np.array(region.points) / 100 * grid.size) for region in regions)
        offered = polygons_of(outline & known for outline in polygons_of(rings))
        return Effort(clicks_to_label(fields, offered), known.area / grid.size**2)

    def _clicks_per(self, sign: str, labelled: Pool) -> float:
        """For a chip that is all of this sign."""
        assumed = CLICKS_PER_PIXEL[sign] * self._chips.size**2
        weight = ASSUMED_CHIPS * CLICKS_PER_PIXEL["ground"] / CLICKS_PER_PIXEL[sign]
        seen = dict(zip(labelled.ids.tolist(), _sign(labelled, sign), strict=True))
        clicks = assumed * weight
        for label in self._recent:
            if not np.isnan(amount := seen.get(label.chip_id, np.nan)):
                clicks += self.effort(label).clicks
                weight += amount * self.effort(label).share
        return clicks / weight

    @property
    def _typical_clicks(self) -> float:
        ids = np.array([label.chip_id for label in self._recent], np.int64)
        return self._clicks_per("ground", Pool(ids, {"ground": np.ones(len(ids))}))

    @cached_property
    def _recent(self) -> list[Label]:
        return self._chips.store.labels.newest_outlined(RECENT)


def _sign(pool: Pool, name: str) -> Column:
    """NaN where it tells nothing, as on a pool in which it finds no field at all."""
    values = pool.column(name)
    if not (values > 0).any():
        return np.full(len(pool), np.nan)
    return np.where(values > MOST_LINES, np.nan, values) if name == "lines" else values
