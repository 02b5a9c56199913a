"""Turns a survey, which is any file of fields that alearn did not write, into labels."""

import logging
from collections.abc import Collection, Iterable, Sequence

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of, rulings, store_decisions
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Survey
from alearn.progress import track
from alearn.states import Action, Standing
from alearn.store.tables import Label
from alearn.words import chip_list

log = logging.getLogger(__name__)


def cut_out(chips: Chips, survey: Survey, ids: Collection[int]) -> dict[int, Outlines]:
    """Return what a survey says of each chip."""
    return {id: survey.on(chips.grid(id)) for id in track(ids, "Cutting out fields")}


def require_one_year(survey: Survey, years: Iterable[int | None], advice: str) -> None:
    """A survey shows the fields of one year. Refuse if it could be any of several."""
    if len(names := sorted({str(year or "no stated year") for year in years})) > 1:
        raise LabelError(
            f"{survey.fields.path} lies on chips of {' and '.join(names)}, and labels belong to "
            f"one year. {advice}"
        )


def without_withdrawn(chips: Chips, labels: Sequence[Label]) -> list[Label]:
    """Leave out the labels that only say again what was withdrawn from the same round.

    A file that was withdrawn as a whole can be imported afresh.
    """
    store = chips.store
    new = {label.chip_id: label for label in labels}
    earlier = [one for one in store.labels.revisions(new) if one.round == new[one.chip_id].round]
    ruled = rulings(store, {label.chip_id for label in earlier})
    withdrawn = [
        one
        for one in earlier
        if ruled[one.chip_id].standings[one.id] is Standing.WITHDRAWN
        and outlines_of(one).same_on(chips.grid(one.chip_id), outlines_of(new[one.chip_id]))
    ]
    if not withdrawn:
        return list(labels)
    in_use = store.labels.counting_references()
    left_out = {label.chip_id for label in withdrawn if label.reference in in_use}
    if left_out:
        log.info(
            "The file's labels of %s were withdrawn, and stay so. `alearn labels restore` brings "
            "them back.",
            chip_list(left_out),
        )
    return [label for label in labels if label.chip_id not in left_out]


def withdraw_empty_labels(chips: Chips, reference: str, ids: Collection[int]) -> None:
    """Take back where a file called chips empty, since it has proved to be a partial survey."""
    store = chips.store
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    from_file = [label for label in store.labels.revisions(ids) if label.reference == reference]
    empty = [
        label
        for label in from_file
        if not outlines_of(label).has_field_on(chips.grid(label.chip_id))
    ]
    affected = {label.chip_id for label in empty if label.id in counting}
    if withdrawn := [label for label in empty if label.chip_id in affected]:
        store_decisions(store, withdrawn, Action.WITHDRAW)
        log.info("The file no longer calls %s empty.", chip_list(affected))
