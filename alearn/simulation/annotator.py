"""A scripted annotator, which copies fields from a survey and estimates its time from clicks."""

from dataclasses import asdict

from alearn.annotation.pre_annotations import starting_outlines
from alearn.errors import LabelError
from alearn.gestures.editing import to_regions
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing.surveying import clip_to_chips
from alearn.labels.patches import Patch
from alearn.labels.revisions import new_label, store_from_file
from alearn.labels.surveys import Survey
from alearn.selection.cost import Costs
from alearn.selection.effort import Rates
from alearn.states import Origin
from alearn.store import OpenWorkspace


def label_waiting(workspace: OpenWorkspace, survey: Survey) -> None:
    """Label every chip that is waiting for a label with its fields in the survey."""
    chips = Chips(workspace)
    picks = workspace.store.rounds.waiting()
    outlines = clip_to_chips(chips, survey, [pick.chip_id for pick in picks])
    is_first = not workspace.store.rounds.trained()
    if picks and is_first and not any(o.has_field_on(chips.grid(id)) for id, o in outlines.items()):
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a selected chip. Open it with the imagery "
            "in a GIS, and check its extent and CRS."
        )
    offered = starting_outlines(workspace, chips, picks)
    costs = Costs(workspace, chips)
    labels = []
    for pick in picks:
        id = pick.chip_id
        pick.offered = [asdict(region) for region in to_regions(offered[id], chips.size)]
        if pick.patch:
            outlines[id] = Patch(*pick.patch).limit(outlines[id], chips.grid(id))
        label = new_label(
            id,
            outlines[id],
            round=pick.round,
            origin=Origin.IMPORT,
            reference="survey",
            for_map=pick.for_map,
        )
        label.seconds = 60 * float(Rates().minutes(costs.count(label).clicks))
        labels.append(label)
    store_from_file(workspace.store, labels, one_by_one=False)
    workspace.save()
