"""The strategy `errors`, and offers from another layer."""

import geopandas as gpd
import numpy as np
import pytest
from shapely import box

from alearn import AlearnError
from alearn.imagery.chip import UNKNOWN
from alearn.labels.patches import Patch
from alearn.selection.doubt import ChipMap, Doubt, Option, fill
from alearn.selection.effort import Rates
from alearn.states import Split
from tests.helpers import ground, pixel_bounds, sets_of, write_layer

NOTHING = np.zeros((64, 64), np.float32)


def chip_map(fields=(), probability=(), agriculture=NOTHING * np.nan):
    return ChipMap(
        np.array(fields, object), np.array(probability), NOTHING, agriculture, NOTHING == 0
    )


def best(chip, doubt=Doubt()):  # noqa: B008
    return doubt.work_on(chip).best_option(24, 64, Rates())


def test_the_patch_goes_round_the_large_doubtful_field():
    fields = [box(2, 2, 22, 22), box(36, 38, 60, 62), box(40, 2, 46, 8)]
    option = best(chip_map(fields, [0.95, 0.2, 0.05]))
    assert option.patch == Patch(36, 38, 24)
    assert option.minutes == pytest.approx((30 + 1.5 * 6 * (1 - 0.2**2)) / 60)


def test_val_teaches_where_fields_are_missed_altogether():
    cover = NOTHING.copy()
    cover[8:32, 40:64] = 1
    chip = chip_map(agriculture=cover)
    missed, elsewhere = (Doubt.fitted([(chip, cover == value, 1)] * 20) for value in (1, 0))
    assert best(chip, missed).patch == Patch(40, 8, 24)
    assert missed.work_on(chip).gain.sum() == pytest.approx(24 * 24, rel=0.05)
    assert not best(chip, elsewhere).patch.square.overlaps(box(40, 8, 64, 32))


@pytest.mark.parametrize(("minutes", "gains"), [(1, [10]), (2, [10, 6]), (5, [16, 6])])
def test_patches_grow_only_when_no_new_chip_gains_more(minutes, gains):
    patch = Patch(0, 0, 16)
    options = [[Option(patch, 10, 1), Option(patch, 16, 4)], [Option(patch, 6, 1)]]
    assert [option.gain for option in fill(options, minutes).values()] == gains


def test_rounds_fill_the_hours_add_up_on_a_chip_and_train(workspace, land, tmp_path):
    one_chip = write_layer(tmp_path / "w.gpkg", [ground(100, 100, 124, 124)])
    known = []
    for _ in range(2):
        workspace.select("errors", 1, holdout=0, within=one_chip, patch=16)
        assert workspace.status().rounds[-1].waiting == 1
        workspace.import_(land.fields, complete=True)
        with sets_of(workspace) as sets:
            known.append(np.sum(sets.of(Split.TRAIN)[0].truth != UNKNOWN))
        assert workspace.finetune(epochs=1).round == len(known)
    assert known[0] <= 16 * 16 < known[1]

    selection = workspace.select("errors", hours=0.2, holdout=0)
    assert 0.18 < selection.hours <= 0.2
    scores = [chip.score for chip in selection.chips]
    assert (scores, {chip.split for chip in selection.chips}) == (sorted(scores)[::-1], {"train"})


def test_errors_shares_no_round(workspace):
    with pytest.raises(AlearnError, match="a round of its own"):
        workspace.select("errors+random", 4)


def test_a_layer_is_offered_in_place_of_the_model_but_not_on_held_out_chips(painted_with, tmp_path):
    workspace = painted_with(ground(4, 20, 14, 30))
    theirs = write_layer(
        tmp_path / "theirs.gpkg", [ground(4, 4, 40, 14), ground(100, 100, 110, 110)]
    )
    first = write_layer(tmp_path / "w.gpkg", [ground(9, 9, 20, 20)])
    workspace.select("random", 1, within=first, offer=theirs)
    theirs.unlink()
    offered = gpd.read_file(workspace.qgis() / "fields.gpkg", layer="fields")
    assert pixel_bounds(offered.geometry) == [(4, 4, 32, 14)]
