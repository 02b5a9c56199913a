"""Turns a survey, which is any file of fields that alearn did not write, into labels."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing import scope
from alearn.labels.importing.completeness import require_complete
from alearn.labels.importing.finished import DoneLayer
from alearn.labels.importing.for_map import on_farms, require_most_farms, where_unchecked
from alearn.labels.importing.only_fields import require_only_fields
from alearn.labels.importing.scope import Proposal, chips_with_fields
from alearn.labels.options import ImportOptions
from alearn.labels.outlines import Outlines
from alearn.labels.revisions import outlines_of, standing_of_each, store_decisions
from alearn.labels.surveys import Layer, Survey
from alearn.progress import track
from alearn.states import Action, Split, Standing
from alearn.store import Label, OpenWorkspace, Store
from alearn.words import chip_list

log = logging.getLogger(__name__)


def from_survey(
    workspace: OpenWorkspace,
    chips: Chips,
    survey: Survey,
    done: DoneLayer | None,
    reference: str,
    options: ImportOptions,
) -> Proposal:
    """Return a survey's outlines where `done` marks them, or else on the waiting ones."""
    store = workspace.store
    is_confirmed = done or options.complete
    if survey.is_prediction and not is_confirmed:
        raise LabelError(
            f"{options.fields} was written by `alearn predict`, so its fields are only predictions "
            "until they are checked. Give polygons around the checked areas as --done."
        )
    year = _year_of(store, chips, survey, options)
    if year in survey.years:
        survey = survey.of_year(year, options.complete or options.year is not None)
    require_only_fields(survey, options.complete)
    finished = done and done.finished(store, chips, survey, year, options.complete)
    if finished:
        outlines = clip_to_chips(chips, survey, sorted(finished.ids))
        if not chips_with_fields(chips, outlines):
            _require_on_the_imagery(
                chips, outlines.keys() | scope.sent_rounds(store), survey.fields.path
            )
        is_year_known = not finished.drawn
    else:
        outlines = _of_waiting_chips(store, chips, survey, reference, year)
        labels = map(store.labels.counting, outlines)
        is_year_known = all(label and label.reference == reference for label in labels)
    if year is None:
        years = set(map(chips.year, outlines))
        if not is_year_known:
            years = scope.overlapping_years(store, chips, outlines)
        require_one_year(survey, years, "Choose one with --year.")
    picks = {id: pick for id, pick in scope.picks_for_map(store).items() if id in outlines}
    farms = {id: pick for id, pick in picks.items() if pick.farms}
    if not (is_confirmed or options.presence_only):
        advice = (
            "Otherwise name the finished chips with --done, or give --presence-only to leave "
            "everything outside the fields unknown."
        )
        on_chips = {id: found for id, found in outlines.items() if id not in farms}
        require_complete(workspace, chips, survey, on_chips, advice, queue=list(on_chips))
        require_most_farms(store, chips, survey, farms, advice)
    drawn = finished.drawn if finished else {}
    outlines = scope.limit_to_patches(store, chips, outlines, bool(finished), drawn)
    if not is_confirmed:
        _require_held_out_unchanged(store, chips, outlines, reference, options.fields)
    for_map = set(finished.for_map if finished else ())
    if survey.is_prediction:  # a label that began as the model's outlines cannot measure it
        for_map |= {id for id in outlines if chips.split(id) is not Split.TRAIN}
    for id in () if options.complete else picks.keys() - drawn:
        outlines[id] = where_unchecked(store, chips, outlines[id], picks[id])
    if farms and not is_confirmed:
        others = {id: found for id, found in outlines.items() if id not in farms}
        outlines = on_farms(store, chips, survey, farms.values()) | others
        for_map |= outlines.keys() - others.keys()
    return Proposal(
        finished.limit(chips, outlines) if finished else outlines, outlines, for_map=for_map
    )


def _year_of(store: Store, chips: Chips, survey: Survey, options: ImportOptions) -> int | None:
    """Return the year from --year, or else from the file if the chips have years."""
    years = set(filter(None, map(chips.year, scope.sent_rounds(store))))
    if options.done:
        years |= {scene.year for scene in store.scenes.all() if scene.year and not scene.retain}
    stated = survey.years if years else set()
    if options.year is None and len(stated) > 1 and stated & years:
        raise LabelError(
            f"The column `year` of {options.fields} holds several years. Choose one with --year "
            "or, if the column means something else, rename it."
        )
    if options.year and options.year not in stated and stated & years:
        raise LabelError(
            f"The column `year` of {options.fields} says {min(stated & years)}, and --year says "
            f"{options.year}. Correct one of them."
        )
    year = options.year or (min(stated) if len(stated) == 1 else None)
    if year and year not in years:
        raise LabelError(
            f"{options.fields} is given as {year}, and none of the chips that were sent is of that "
            "year. Say with --year which year it shows, or give the imagery its year with `alearn "
            "add IMAGERY --year`."
        )
    return year


def _of_waiting_chips(
    store: Store, chips: Chips, survey: Survey, reference: str, year: int | None
) -> dict[int, Outlines]:
    """Return the outlines on the waiting chips, except in rounds where the file has no field."""
    picks = scope.waiting_or_corrected(store, chips, reference, year)
    outlines = clip_to_chips(chips, survey, [pick.chip_id for pick in picks])
    with_fields = chips_with_fields(chips, outlines)
    if not with_fields:
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a waiting chip. Lay it over the round's "
            "selection.gpkg to check its area and CRS. Name truly empty chips with --done."
        )
    if survey.presence_only:
        return outlines
    rounds = {pick.round for pick in picks if pick.chip_id in with_fields}
    if skipped := {pick.chip_id for pick in picks if pick.round not in rounds}:
        log.warning(
            "Skipped %s, since the file has no field in their round. If they are empty, tick "
            "`done` for them in selection.gpkg and give it as --done.",
            chip_list(skipped),
        )
    return {id: found for id, found in outlines.items() if id not in skipped}


def _require_held_out_unchanged(
    store: Store, chips: Chips, outlines: dict[int, Outlines], reference: str, path: Path
) -> None:
    """Refuse to replace held-out labels from another source, since all metrics depend on them."""
    for_map = scope.picks_for_map(store)
    replaced = [
        id
        for id, found in outlines.items()
        if chips.split(id) is not Split.TRAIN
        and id not in for_map
        and (label := store.labels.counting(id))
        and label.reference != reference
        and not found.same_on(chips.grid(id), outlines_of(label))
    ]
    if replaced:
        raise LabelError(
            f"No chips are waiting, and {path} would replace the val and test labels of "
            f"{chip_list(replaced)}. If it corrects the whole of the last import, add --complete. "
            "Otherwise name the chips that it corrects with --done."
        )


def _require_on_the_imagery(chips: Chips, ids: Iterable[int], path: Path) -> None:
    """Refuse a layer that has polygons, but none on the imagery, since it is the wrong file."""
    scenes = {chips.place(id).scene for id in ids}
    grids = (scene.grid(0, 0, max(scene.height, scene.width)) for scene in scenes)
    whole = Layer.read(path, "fields")
    if not whole.table.empty and not any(map(whole.near, grids)):
        raise LabelError(
            f"No polygon of {path} touches the imagery. Lay it over the round's "
            "selection.gpkg to check its area and CRS. If the finished chips truly hold no field, "
            "import an empty layer."
        )


def clip_to_chips(chips: Chips, survey: Survey, ids: Collection[int]) -> dict[int, Outlines]:
    """Return a survey's outlines on each chip."""
    return {id: survey.on(chips.grid(id)) for id in track(ids, "Cutting out fields")}


def require_one_year(survey: Survey, years: Iterable[int | None], advice: str) -> None:
    """Refuse a survey that could belong to any of several years."""
    if len(names := sorted({str(year or "no stated year") for year in years})) > 1:
        raise LabelError(
            f"{survey.fields.path} lies on chips of {' and '.join(names)}, and labels belong to "
            f"one year. {advice}"
        )


def without_withdrawn(store: Store, chips: Chips, labels: Sequence[Label]) -> list[Label]:
    """Leave out the labels that repeat one that was withdrawn from the same round.

    A file that was withdrawn as a whole can be imported again.
    """
    new = {label.chip_id: label for label in labels}
    earlier = [one for one in store.labels.revisions(new) if one.round == new[one.chip_id].round]
    standings = standing_of_each(store, earlier)
    withdrawn = [one for one in earlier if standings[one.id] is Standing.WITHDRAWN]
    in_use = store.labels.counting_references() if withdrawn else set()
    left_out = {
        one.chip_id
        for one in withdrawn
        if one.reference in in_use
        and outlines_of(one).same_on(chips.grid(one.chip_id), outlines_of(new[one.chip_id]))
    }
    if left_out:
        log.info(
            "The file's labels of %s stay withdrawn. `alearn labels restore` brings them back.",
            chip_list(left_out),
        )
    return [label for label in labels if label.chip_id not in left_out]


def drop_empty_chips(
    store: Store, chips: Chips, outlines: dict[int, Outlines], reference: str
) -> dict[int, Outlines]:
    """Drop a partial survey's chips without a field, and withdraw its empty labels of them."""
    ids = outlines.keys() - chips_with_fields(chips, outlines)
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    from_file = [label for label in store.labels.revisions(ids) if label.reference == reference]
    empty = [one for one in from_file if not outlines_of(one).has_field_on(chips.grid(one.chip_id))]
    affected = {label.chip_id for label in empty if label.id in counting}
    if withdrawn := [label for label in empty if label.chip_id in affected]:
        store_decisions(store, withdrawn, Action.WITHDRAW)
        log.info("The file no longer labels %s as empty.", chip_list(affected))
    return {id: found for id, found in outlines.items() if id not in ids}
