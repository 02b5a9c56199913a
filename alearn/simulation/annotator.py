"""A scripted annotator, who copies from a survey and takes the minutes that its clicks would."""

from dataclasses import asdict

import numpy as np
import shapely

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.cost import Costs
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.offer import pre_annotations
from alearn.campaign.surveying import cut_out
from alearn.chips.chip import Grid
from alearn.errors import LabelError
from alearn.labels.editing import to_regions
from alearn.labels.effort import Rates
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.surveys import MARGIN, Survey
from alearn.states import Origin, Split


def label_waiting(campaign: Campaign, survey: Survey, patch: int | None) -> None:
    chips = Chips(campaign)
    picks = campaign.store.rounds.waiting()
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks])
    is_first = not campaign.store.rounds.trained()
    if picks and is_first and not any(o.has_field_on(chips.grid(id)) for id, o in outlines.items()):
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a selected chip. Lay it over the imagery "
            "to check its area and CRS."
        )
    offers = dict(pre_annotations(chips, list(outlines)))
    costs = Costs(chips)
    labels = []
    for pick in picks:
        id = pick.chip_id
        pick.offered = [asdict(region) for region in to_regions(offers.get(id, []), chips.size)]
        if patch and chips.split(id) is Split.TRAIN:
            rng = np.random.default_rng([campaign.settings.seed, id])
            corner = rng.integers(chips.size - patch + 1, size=2)
            outlines[id] = within(
                outlines[id], chips.grid(id), shapely.box(*corner, *corner + patch)
            )
        label = new_label(
            id, outlines[id], round=pick.round, origin=Origin.IMPORT, reference="survey"
        )
        label.seconds = 60 * float(Rates().minutes(costs.count(label).clicks))
        labels.append(label)
    store_from_file(campaign.store, labels, one_by_one=False)
    campaign.save()


def within(outlines: Outlines, grid: Grid, patch: shapely.Polygon) -> Outlines:
    """With all unknown beyond a patch of pixels. Fields are cut further out: no edge is false."""
    reach = grid.to_ground(patch.buffer(MARGIN, join_style="mitre"))
    fields = polygons_of(field & reach for field in outlines.fields)
    beyond = polygons_of([grid.footprint - grid.to_ground(patch)])
    return Outlines(tuple(fields), (*outlines.unknown, *beyond), outlines.presence_only)
