import html

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from markdown_it import MarkdownIt
from rasterio.features import rasterize

from alearn import AlearnError, Workspace
from alearn.model import checkpoint
from tests.helpers import edit_settings, pixels_of
from tests.servers import Files, serving_apart


def test_an_export_reads_back_as_the_same_workspace(two_rounds, tmp_path):
    exported = two_rounds.export(tmp_path / "farm")
    assert checkpoint.load(exported.model).lineage["rounds"] == [1, 2]
    copy = Workspace.init(tmp_path / "copy", base=exported.model, chip_size=32, min_field_area=1000)
    assert copy.add(exported.folder).chips == {"train": 16, "val": 8, "test": 8}
    original, again = (each.evaluate("chips").rows[-1] for each in (two_rounds, copy))
    assert (again.pixel_iou, again.object_f1) == (original.pixel_iou, original.object_f1)
    card = (exported.folder / "MODEL_CARD.md").read_text("utf-8")
    delivered = two_rounds.evaluate().rows[-1]
    for fact in (f"{delivered.object_f1:.3f}", "magmax at scale 0.5", "CC BY 4.0", "Copernicus"):
        assert fact in card
    assert gpd.read_file(exported.folder / "labels.gpkg", layer="fields")["chip_id"].nunique() > 25
    with pytest.raises(AlearnError, match="exists already"):
        two_rounds.export(exported.folder)


def test_pages_hold_no_signature_and_names_stay_text(base, land, tmp_path):
    name = "![x](http://a.example/b) *c* <b> | `d` &amp;"
    with serving_apart(Files, land.landcover.parent) as url:
        signed = f"{url}/landcover.tif?sig=SECRET"
        workspace = Workspace.init(tmp_path / "w", base=base, chip_size=32, landcover=signed)
        edit_settings(workspace, 'name = "w"', f'name = "{name}"')
        edit_settings(workspace, 'note = ""', 'note = "1. one\\n# two"')
        workspace.add(land.imagery, fields=land.fields)
        page = workspace.report().read_text("utf-8")
        card = (workspace.export(tmp_path / "out").folder / "MODEL_CARD.md").read_text("utf-8")
    assert ("landcover.tif" in page, "SECRET" in page + card) == (True, False)
    shown = MarkdownIt().render(card)
    assert f"<h1>Field boundary model: {html.escape(name)}</h1>" in shown
    assert "<p>1. one # two</p>" in shown


def test_nothing_to_export(workspace, tmp_path):
    with pytest.raises(AlearnError, match="No chip is labelled"):
        workspace.export(tmp_path / "out")


def test_bahias_masks_follow_ftws_recipe(sample_data, tmp_path):
    data = sample_data / "bahia"
    workspace = Workspace.init(
        tmp_path / "w", base="imagenet:resnet18", chip_size=64, boundary_width=2
    )
    windows = {name: data / f"{name}.tif" for name in ("window_a", "window_b")}
    workspace.add(**windows, fields=data / "fields.gpkg", complete=True)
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
