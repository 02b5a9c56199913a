"""A scripted annotator, who copies from a survey and takes the minutes that its clicks would."""

from dataclasses import asdict

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.cost import Costs
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.offer import offers
from alearn.campaign.surveying import cut_out
from alearn.errors import LabelError
from alearn.labels.editing import to_regions
from alearn.labels.effort import Rates
from alearn.labels.patches import Patch
from alearn.labels.surveys import Survey
from alearn.states import Origin


def label_waiting(campaign: Campaign, survey: Survey) -> None:
    chips = Chips(campaign)
    picks = campaign.store.rounds.waiting()
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks])
    is_first = not campaign.store.rounds.trained()
    if picks and is_first and not any(o.has_field_on(chips.grid(id)) for id, o in outlines.items()):
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a selected chip. Lay it over the imagery "
            "to check its area and CRS."
        )
    offered = offers(chips, picks)
    costs = Costs(chips)
    labels = []
    for pick in picks:
        id = pick.chip_id
        pick.offered = [asdict(region) for region in to_regions(offered[id], chips.size)]
        if pick.patch:
            outlines[id] = Patch(*pick.patch).label(outlines[id], chips.grid(id))
        label = new_label(
            id, outlines[id], round=pick.round, origin=Origin.IMPORT, reference="survey"
        )
        label.seconds = 60 * float(Rates().minutes(costs.count(label).clicks))
        labels.append(label)
    store_from_file(campaign.store, labels, one_by_one=False)
    campaign.save()
