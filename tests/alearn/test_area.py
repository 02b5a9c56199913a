"""Hectares of farmland, and the chances that they rest on."""

import shutil

import geopandas as gpd
import numpy as np
import pytest

from alearn import Workspace
from alearn.demo.landscape import PLAINS, generate
from alearn.evaluation.area import ErrorMatrix, farmed_share
from tests.helpers import execute, ground, noise, query, shifted, write_layer, write_raster
from tests.servers import Files, serving_apart

pytestmark = pytest.mark.xdist_group("area")  # so that its fixtures are made once


def test_the_map_is_corrected_class_by_class_and_chips_count_by_their_chance():
    chips = [ErrorMatrix(10, 9, 10, 1), ErrorMatrix(10, 6, 10, 4)]
    assert farmed_share(0.4, chips, [1, 1], "ab").value == pytest.approx(0.4 * 0.75 + 0.6 * 0.25)
    assert farmed_share(0.4, chips, [1, 0.5], "ab").value == pytest.approx(0.4 * 0.7 + 0.6 * 0.3)
    assert farmed_share(0.4, chips, [1, 1], "ab").standard_error == pytest.approx(0.03)
    assert farmed_share(0.4, chips, [1, 1], "aa").interval is None
    assert farmed_share(0.4, [ErrorMatrix(0, 0, 10, 1)], [1], "a").defined is None


def test_the_interval_covers_the_truth_where_blocks_err_alike():
    rng = np.random.default_rng(0)
    fields = rng.uniform(0.1, 0.9, (400, 1)).repeat(4, 1)
    right, missed = (rng.beta(*odds, (400, 1)) for odds in ((8, 2), (2, 8)))
    chips = np.stack([fields, fields * right, 1 - fields, (1 - fields) * missed], -1)
    truth = (chips[..., 1] + chips[..., 3]).mean()
    covered = []
    for _ in range(200):
        blocks = rng.choice(400, 15, replace=False)
        share = farmed_share(
            fields.mean(), chips[blocks].reshape(-1, 4), [1] * 60, blocks.repeat(4)
        )
        covered.append(share.interval[0] <= truth <= share.interval[1])
    assert 0.9 <= np.mean(covered) < 0.99


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("wide"), PLAINS, 768, seed=5)


@pytest.fixture(scope="module")
def drawn(wide, base, tmp_path_factory):
    """Its blocks are held out by lot, and 18 test chips are labelled."""
    folder = tmp_path_factory.mktemp("drawn") / "farm"
    made = Workspace.init(
        folder, base=base, chip_size=32, landcover=wide.landcover, min_field_area=1000
    )
    made.add(wide.imagery)
    made.select("random", 1, holdout=30, push=False)
    made.import_(wide.fields)
    return made


def stands_for(workspace, where=""):
    """The test chips that the sample's weights add up to, and those that there are."""
    return query(
        workspace, f"select sum(0.1 / chance), count(*) from chip where split = 'test' {where}"
    )[0]


def test_chances_add_up_also_after_more_imagery_and_another_draw(drawn, tmp_path):
    workspace = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    assert stands_for(workspace)[0] == pytest.approx(stands_for(workspace)[1])
    workspace.cancel()
    workspace.add(write_raster(tmp_path / "more.tif", noise(8, 640, 640), shifted(800)))
    note = workspace.predict(tmp_path / "more.tif", out=tmp_path / "f.gpkg").notes[-1]
    assert "no test chip of this imagery is labelled" in note
    workspace.select("random", 1, holdout=70, push=False)
    for source in (1, 2):
        weights, chips = stands_for(workspace, f"and source_id = {source}")
        assert weights == pytest.approx(chips)


def test_predict_gives_an_interval_around_the_true_hectares(drawn, wide, tmp_path):
    truth = gpd.read_file(wide.fields).clip(ground(0, 0, 768, 768)).area.sum() / 1e4
    mapped = drawn.predict(out=tmp_path / "f.gpkg")
    low, high = mapped.farmland.interval
    assert 0.9 * truth < low < truth < high < 1.1 * truth

    inside = ground(0, 0, 768, 700)
    part = drawn.predict(out=tmp_path / "p.gpkg", within=write_layer(tmp_path / "w.gpkg", [inside]))
    truth = gpd.read_file(wide.fields).clip(inside).area.sum() / 1e4
    assert part.farmland.hectares == pytest.approx(truth, rel=0.03)


def test_chances_that_are_not_known_give_no_interval(drawn, two_rounds, tmp_path):
    older = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    execute(older, "update chip set chance = null")
    for workspace, cause in ((older, "before chances were recorded"), (two_rounds, "by --splits")):
        mapped = workspace.predict(out=tmp_path / "f.gpkg", overwrite=True)
        assert (mapped.farmland, cause in mapped.notes[-1]) == (None, True)


def test_a_half_labelled_sample_gives_no_interval(drawn, tmp_path):
    half = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    execute(half, "update chip set label_id = null where split = 'test' and id % 2")
    mapped = half.predict(out=tmp_path / "f.gpkg")
    assert (mapped.farmland, "no complete label" in mapped.notes[-1]) == (None, True)


def test_a_complete_survey_leaves_only_the_blocks_lot(empty, wide):
    empty.add(wide.imagery, fields=wide.fields)
    assert query(
        empty, "select distinct split, chance from chip where split = 'test' or chance"
    ) == [("test", 0.1)]


def test_a_clients_page_does_not_give_away_the_imagerys_signature(workspace, tmp_path):
    write_raster(tmp_path / "served/other.tif", noise(8, 64, 64), shifted(800))
    with serving_apart(Files, tmp_path / "served") as url:
        mapped = workspace.predict(
            f"{url}/other.tif?sig=s3cret", out=tmp_path / "f.gpkg", view=True
        )
    page = mapped.view.read_text("utf-8")
    assert "interval: other.tif is not in the workspace" in page
    assert "s3cret" not in page
