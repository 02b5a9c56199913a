import geopandas as gpd
import numpy as np
import pytest
import rasterio
from rasterio.features import rasterize

from alearn import AlearnError, Workspace
from alearn.model import checkpoint
from tests.helpers import pixels_of


def test_an_export_reads_back_as_the_same_workspace(two_rounds, tmp_path):
    exported = two_rounds.export(tmp_path / "farm")
    assert checkpoint.load(exported.model).lineage["rounds"] == [1, 2]
    copy = Workspace.init(tmp_path / "copy", base=exported.model, chip_size=32, min_field_area=1000)
    assert copy.add(exported.folder).chips == {"train": 16, "val": 8, "test": 8}
    original, again = two_rounds.evaluate().rows[-1], copy.evaluate().rows[-1]
    assert (again.pixel_iou, again.object_f1) == (original.pixel_iou, original.object_f1)
    card = (exported.folder / "MODEL_CARD.md").read_text("utf-8")
    for fact in (f"{original.object_f1:.3f}", "magmax at scale 0.5", "CC BY 4.0", "Copernicus"):
        assert fact in card
    assert gpd.read_file(exported.folder / "labels.gpkg", layer="fields")["chip_id"].nunique() > 25
    with pytest.raises(AlearnError, match="exists already"):
        two_rounds.export(exported.folder)


def test_nothing_to_export(workspace, tmp_path):
    with pytest.raises(AlearnError, match="No chip is labelled"):
        workspace.export(tmp_path / "out")


def test_bahias_masks_follow_ftws_recipe(sample_data, tmp_path):
    data = sample_data / "bahia"
    workspace = Workspace.init(
        tmp_path / "w", base="imagenet:resnet18", chip_size=64, boundary_width=2
    )
    windows = {name: data / f"{name}.tif" for name in ("window_a", "window_b")}
    workspace.add(**windows, fields=data / "fields.gpkg")
    folder = workspace.export(tmp_path / "brazil").folder
    with rasterio.open(windows["window_a"]) as scene:
        fields = gpd.read_file(data / "fields.gpkg").to_crs(scene.crs).geometry
        grid = {"out_shape": scene.shape, "transform": scene.transform}
        expected = rasterize(fields, **grid)
        expected[rasterize(fields.boundary, all_touched=True, **grid) > 0] = 2
        same = []
        for name in gpd.read_parquet(folder / "chips_brazil.parquet")["aoi_id"]:
            with rasterio.open(folder / f"label_masks/semantic_3class/{name}.tif") as mask:
                window, classes = scene.window(*mask.bounds).round(), mask.read(1)
            same.append(classes == expected[window.toslices()])
            assert not pixels_of(folder / f"label_masks/semantic_2class/{name}.tif")[
                0, classes == 2
            ].any()
    assert len(same) == 150
    assert np.mean(same) > 0.99
