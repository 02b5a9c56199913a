"""What a survey proposes, for the ground and the year that are stated or plain."""

import logging
from pathlib import Path

from alearn.campaign import scope
from alearn.campaign.chips import Chips
from alearn.campaign.completeness import require_complete
from alearn.campaign.importing.proposal import ImportOptions, Proposal
from alearn.campaign.labelling import outlines_of
from alearn.campaign.scope import Finished
from alearn.campaign.surveying import cut_out, require_one_year
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Layer, Survey
from alearn.states import Split
from alearn.words import chip_list

log = logging.getLogger(__name__)

PARTIAL_ADVICE = (
    "Otherwise name the finished chips with --done, or give --presence-only to leave all other "
    "ground unknown."
)


def from_survey(
    chips: Chips, survey: Survey, finished: Finished | None, reference: str, options: ImportOptions
) -> Proposal:
    if survey.is_a_map and not (finished or options.complete):
        raise LabelError(
            f"{options.fields} was written by `alearn predict`, so its fields are the model's own "
            "until someone has checked them. Name the chips that were checked with --done."
        )
    year = _year_of(chips, survey, options)
    if year in survey.years:
        survey = survey.of_year(year)
    if options.done and finished:
        finished = finished if year == options.year else Finished.read(chips, options.done, year)
        outlines = cut_out(chips, survey, sorted(finished.chips(chips, survey)))
        if not _has_fields(chips, outlines):
            _require_on_the_imagery(chips, survey.fields.path)
        is_year_named = not finished.covered
    else:
        outlines = _of_waiting_chips(chips, survey, reference, year)
        labels = map(chips.store.labels.counting, outlines)
        is_year_named = all(label and label.reference == reference for label in labels)
    if year is None:
        years = set(map(chips.year, outlines))
        if not is_year_named:
            years = scope.years_on_their_ground(chips, outlines)
        require_one_year(survey, years, "Say which with --year.")
    if not (finished or options.complete or options.presence_only):
        require_complete(chips, survey, outlines, PARTIAL_ADVICE, queue=list(outlines))
    outlines = scope.kept_to_patches(chips, outlines, ticked=bool(finished))
    if not (finished or options.complete):
        _require_held_out_spared(chips, outlines, reference, options.fields)
    return Proposal(outlines, outlines)


def _year_of(chips: Chips, survey: Survey, options: ImportOptions) -> int | None:
    """Return the year that the user states, or else the file does, if the chips have years."""
    years = set(filter(None, map(chips.year, scope.latest_picks(chips.store))))
    stated = survey.years if years else set()
    if options.year is None and len(stated) > 1 and stated & years:
        raise LabelError(
            f"The column `year` of {options.fields} holds several years. Say with --year whose "
            "fields to take or, if the column means something else, rename it."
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
    chips: Chips, survey: Survey, reference: str, year: int | None
) -> dict[int, Outlines]:
    """A round that the file does not touch at all is left alone."""
    picks = scope.waiting_or_corrected(chips, reference, year)
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks])
    _require_fields(chips, survey, outlines)
    if survey.presence_only:
        return outlines
    reached = {
        pick.round
        for pick in picks
        if outlines[pick.chip_id].has_field_on(chips.grid(pick.chip_id))
    }
    spared = {pick.chip_id for pick in picks if pick.round not in reached}
    if spared:
        log.warning(
            "Left %s alone, which the file shows no work on. If they hold no field, tick `done` "
            "for them in selection.gpkg and give it as --done.",
            chip_list(spared),
        )
    return {id: found for id, found in outlines.items() if id not in spared}


def _require_held_out_spared(
    chips: Chips, outlines: dict[int, Outlines], reference: str, path: Path
) -> None:
    """Every figure rests on these labels, so another file replaces them only if it is meant to."""
    replaced = [
        id
        for id, found in outlines.items()
        if chips.split(id) is not Split.TRAIN
        and (label := chips.store.labels.counting(id))
        and label.reference != reference
        and not found.same_on(chips.grid(id), outlines_of(label))
    ]
    if replaced:
        raise LabelError(
            f"No chips are waiting, and {path} would replace the val and test labels of "
            f"{chip_list(replaced)}. If it corrects the whole of the last import, add --complete. "
            "Otherwise name the chips that it corrects with --done."
        )


def _has_fields(chips: Chips, outlines: dict[int, Outlines]) -> bool:
    return any(outlines[id].has_field_on(chips.grid(id)) for id in outlines)


def _require_fields(chips: Chips, survey: Survey, outlines: dict[int, Outlines]) -> None:
    if not _has_fields(chips, outlines):
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a waiting chip. Lay it over the round's "
            "selection.gpkg to check its area and CRS. For chips that truly hold no field, "
            "name them with --done."
        )


def _require_on_the_imagery(chips: Chips, path: Path) -> None:
    """A layer may miss the finished chips, but one that misses all the imagery is the wrong one."""
    scenes = {chips.place(id).scene for id in scope.latest_picks(chips.store)}
    grids = (scene.grid(0, 0, max(scene.height, scene.width)) for scene in scenes)
    whole = Layer.read(path, "fields")
    if not whole.table.empty and not any(map(whole.near, grids)):
        raise LabelError(
            f"No polygon of {path} touches the imagery. Lay it over the round's "
            "selection.gpkg to check its area and CRS. If the finished chips truly hold no field, "
            "import an empty layer."
        )
