"""Verdicts that noise does not decide, on sets that nothing has leaked into."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import strategies
from alearn import Workspace
from alearn.evaluation.verdicts import Direction
from alearn.imagery.chip import BOUNDARY, Grid
from alearn.model.base_imagery import BaseImagery
from alearn.states import Split
from benchmarks.verdicts import verdicts
from tests.helpers import (
    CRS,
    TRANSFORM,
    execute,
    ground,
    noise,
    query,
    sets_of,
    shifted,
    write_layer,
    write_raster,
)


@pytest.mark.parametrize("blocks", [5, 12])
def test_noise_is_seldom_called_a_change_and_a_large_gain_mostly_is(blocks):
    assert 1 - verdicts(blocks, trials=600)[Direction.WITHIN_NOISE] <= 0.07
    assert verdicts(blocks, trials=50, gain=1.5)[Direction.BETTER] > 0.7


def test_four_blocks_give_no_verdict():
    assert verdicts(4, trials=9, gain=3) == {Direction.TOO_FEW_BLOCKS: 1}


def test_too_few_blocks_are_warned_of_at_each_step(empty, land, splits, caplog):
    empty.add(land.imagery, splits=splits)
    assert "test set is too small: it has 8 chips in " in caplog.text
    empty.select("random", 1, holdout=5)
    assert "test set is too small: it has 3 chips in " in caplog.text
    empty.import_(land.fields)
    assert "there are too few: val in " in empty.evaluate().notes[0]


def everywhere(folder, split):
    return write_layer(folder / f"{split}.gpkg", [ground(-9, -9, 999, 999)], split=[split])


def test_sets_omit_chips_that_overlap_held_out_ones_whatever_their_split(empty, tmp_path):
    """Three scenes of two chips. Each overlaps the next with half of its last chip."""
    for n, split in enumerate(Split):
        scene = write_raster(tmp_path / f"{n}.tif", noise(width=64, seed=n), shifted(48 * n))
        layer = everywhere(tmp_path, split.value)
        empty.add(scene, splits=layer, fields=layer)
    assert query(empty, "select id from chip where exclusion not null") == [(2,), (4,)]
    execute(empty, "update chip set exclusion = null")
    with sets_of(empty) as sets:
        found = [[label.chip_id for label in sets.of(split).labels] for split in Split]
    assert found == [[1], [3], [5, 6]]


def test_a_chip_that_is_no_longer_excluded_stays_off_held_out_areas(empty, tmp_path):
    pixels = noise(width=64)
    pixels[..., 32:] = 0
    empty.add(
        pool := write_raster(tmp_path / "p.tif", pixels), splits=everywhere(tmp_path, "train")
    )
    assert empty.score().chips == 1
    test = write_raster(tmp_path / "t.tif", noise(seed=1), shifted(32))
    empty.add(test, splits=everywhere(tmp_path, "test"))
    write_raster(pool, noise(width=64))
    assert empty.score().chips == 1


def test_splits_hold_for_later_scenes(workspace, tmp_path):
    workspace.add(write_raster(tmp_path / "2025.tif", noise(8, 256, 256)))
    first, later = (
        query(workspace, "select split from chip where scene_id = ?", n) for n in (1, 2)
    )
    assert later == first


def test_retained_chips_are_prepared_as_the_base_was_trained(two_rounds, land, splits, tmp_path):
    base = two_rounds.status().model

    def example(name, retain, **options):
        workspace = Workspace.init(tmp_path / name, base=base, chip_size=32, **options)
        workspace.add(land.imagery, fields=land.fields, splits=splits, retain=retain)
        with sets_of(workspace) as sets:
            return sets.of(Split.TEST, retain)[0]

    usual = example("usual", False)
    region, retained = (example(f"{r}", r, upsample=2, boundary_width=4) for r in (False, True))
    assert (region.upsample, retained.upsample) == (None, 1)
    np.testing.assert_array_equal(retained.truth, usual.truth)
    assert np.sum(region.truth == BOUNDARY) > 2 * np.sum(usual.truth == BOUNDARY)


@pytest.mark.parametrize(("metres", "upsample"), [(10, 2), (6, 1), (2, 1), (60, 4)])
def test_a_retained_chips_pixels_decide_its_upsampling(metres, upsample):
    grid = Grid(CRS, TRANSFORM @ TRANSFORM.scale(metres / 10), 32)
    assert BaseImagery(2, 1, pixel_size=10).upsample_for(grid) == upsample


def test_scores_go_stale_with_a_measures_code_and_not_with_its_comments(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    scored = []
    for n, body in enumerate(["return 1 * SHARE", '"Words."; return 1*SHARE', "return 2 * SHARE"]):
        source = body.replace("SHARE", "chips.total(chips.valid)")
        (tmp_path / f"measures{n}.py").write_text(f"def lines(chips):\n    {source}\n")
        importlib.invalidate_caches()
        monkeypatch.setitem(sys.modules, f"measures{n}", importlib.import_module(f"measures{n}"))
        monkeypatch.setitem(strategies.MEASURES, "lines", sys.modules[f"measures{n}"].lines)
        scored.append(workspace.score().new)
    assert scored == [48, 0, 48]


def test_an_edited_ftw_mask_is_counted_and_trained_on_anew(empty, tmp_path):
    folder = tmp_path / "kenya"
    masks = folder / "label_masks/semantic_3class"
    for n in range(2):
        write_raster(masks / f"g{n}.tif", np.ones((1, 32, 32), "uint8"), shifted(32 * n))
        for window in "ab":
            write_raster(folder / f"s2_images/window_{window}/g{n}.tif", noise(4), shifted(32 * n))
    index = pd.DataFrame({"aoi_id": ["g0", "g1"], "split": ["train", "test"]})
    index.to_parquet(folder / "chips_kenya.parquet")
    empty.add(folder)
    assert empty.finetune("none", epochs=1).evaluation.rows[0].pixel_recall is not None
    for n in range(2):
        write_raster(masks / f"g{n}.tif", np.zeros((1, 32, 32), "uint8"), shifted(32 * n))
    empty.relink()
    result = empty.finetune("none", epochs=1)
    assert (result.round, result.evaluation.rows[0].pixel_recall) == (2, None)
