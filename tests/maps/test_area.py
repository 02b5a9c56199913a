"""The corrected hectares of farmland, and the sample that they need."""

import shutil

import geopandas as gpd
import numpy as np
import pytest

from alearn import Workspace
from alearn.demo.landscape import PLAINS, generate
from alearn.maps.area import ErrorMatrix, farmland_share
from tests.helpers import execute, ground, noise, shifted, write_layer, write_raster
from tests.servers import Files, serving_apart

pytestmark = pytest.mark.xdist_group("area")  # so that its fixtures are made once


def test_the_map_is_corrected_class_by_class_and_chips_count_by_their_weight():
    chips = [ErrorMatrix(10, 9, 10, 1), ErrorMatrix(10, 6, 10, 4)]
    assert farmland_share(0.4, chips, [1, 1], "ab").value == pytest.approx(0.4 * 0.75 + 0.6 * 0.25)
    assert farmland_share(0.4, chips, [1, 2], "ab").value == pytest.approx(0.4 * 0.7 + 0.6 * 0.3)
    assert farmland_share(0.4, chips, [1, 1], "ab").standard_error == pytest.approx(0.03)
    assert farmland_share(0.4, chips, [1, 1], "aa").interval is None
    assert farmland_share(0.4, [ErrorMatrix(0, 0, 10, 1)], [1], "a").defined is None


def test_the_interval_covers_the_truth_when_errors_cluster_in_blocks():
    rng = np.random.default_rng(0)
    fields = rng.uniform(0.1, 0.9, (400, 1)).repeat(4, 1)
    right, missed = (rng.beta(*odds, (400, 1)) for odds in ((8, 2), (2, 8)))
    chips = np.stack([fields, fields * right, 1 - fields, (1 - fields) * missed], -1)
    truth = (chips[..., 1] + chips[..., 3]).mean()
    covered = []
    for _ in range(200):
        blocks = rng.choice(400, 15, replace=False)
        share = farmland_share(
            fields.mean(), chips[blocks].reshape(-1, 4), [1] * 60, blocks.repeat(4)
        )
        covered.append(share.interval[0] <= truth <= share.interval[1])
    assert 0.9 <= np.mean(covered) < 0.99


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("wide"), PLAINS, 768, seed=5)


@pytest.fixture(scope="module")
def drawn(wide, base, tmp_path_factory):
    """Its chips are held out at random, and 18 test chips are labelled."""
    folder = tmp_path_factory.mktemp("drawn") / "farm"
    made = Workspace.init(
        folder, base=base, chip_size=32, landcover=wide.landcover, min_field_area=1000
    )
    made.add(wide.imagery)
    made.select("random", 1, holdout=30, push=False)
    made.import_(wide.fields)
    return made


def test_predict_estimates_the_farmland_with_an_interval(drawn, wide, tmp_path):
    truth = gpd.read_file(wide.fields).clip(ground(0, 0, 768, 768)).area.sum() / 1e4
    mapped = drawn.predict(out=tmp_path / "f.gpkg")
    low, high = mapped.farmland.interval
    assert 0.9 * truth < low < mapped.farmland.hectares < high < 1.1 * truth
    assert mapped.farmland.hectares == pytest.approx(truth, rel=0.05)

    inside = ground(0, 0, 768, 700)
    part = drawn.predict(out=tmp_path / "p.gpkg", within=write_layer(tmp_path / "w.gpkg", [inside]))
    truth = gpd.read_file(wide.fields).clip(inside).area.sum() / 1e4
    assert part.farmland.hectares == pytest.approx(truth, rel=0.05)


def test_a_chosen_or_partial_test_sample_gives_no_interval(drawn, two_rounds, tmp_path):
    grown = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    grown.add(write_raster(tmp_path / "more.tif", noise(8, 640, 640), shifted(800)))
    for workspace, cause in ((grown, "sample of only 59% of"), (two_rounds, "by --splits")):
        mapped = workspace.predict(out=tmp_path / "f.gpkg", overwrite=True)
        assert (mapped.farmland, cause in mapped.notes[-1]) == (None, True)


def test_a_half_labelled_sample_still_gives_an_estimate(drawn, tmp_path):
    half = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    execute(
        half,
        "update chip set label_id = null where id in (select chip_id from pick where rank > 15)",
    )
    found, whole = (
        w.predict(out=tmp_path / "f.gpkg", overwrite=True).farmland for w in (half, drawn)
    )
    assert found.blocks < whole.blocks
    assert found.hectares == pytest.approx(whole.hectares, rel=0.1)


def test_a_clients_page_does_not_give_away_the_imagerys_signature(workspace, tmp_path):
    write_raster(tmp_path / "served/other.tif", noise(8, 64, 64), shifted(800))
    with serving_apart(Files, tmp_path / "served") as url:
        mapped = workspace.predict(
            f"{url}/other.tif?sig=s3cret", out=tmp_path / "f.gpkg", view=True
        )
    page = mapped.view.read_text("utf-8")
    assert "because other.tif is not in the workspace" in page
    assert "s3cret" not in page
