from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from alearn import AlearnError
from tests.helpers import (
    contents,
    edit_settings,
    execute,
    ground,
    labels_of,
    noise,
    query,
    write_layer,
    write_raster,
)


@pytest.fixture
def boxes(workspace):
    """The footprints of an open round's three chips."""
    return [shapely.box(*chip.bounds) for chip in workspace.select("random", 3, holdout=0).chips]


def inner(box, inset=60):
    return box.buffer(-inset)


def test_a_complete_file_labels_every_waiting_chip(workspace, boxes, tmp_path):
    in_degrees = gpd.GeoSeries([inner(boxes[0])] * 2, crs=32721).to_crs(4326)
    result = workspace.import_(write_layer(tmp_path / "f.geojson", in_degrees, 4326), complete=True)
    assert (result.chips, result.empty, result.waiting) == (3, 2, 0)
    assert labels_of(workspace).area.tolist() == pytest.approx([200**2])


def test_a_repeat_changes_nothing_and_a_correction_is_a_revision(workspace, boxes, tmp_path):
    first = write_layer(tmp_path / "first.gpkg", [inner(boxes[0])])
    assert [workspace.import_(first, complete=stated).changed for stated in (True, False)] == [3, 0]
    workspace.import_(write_layer(tmp_path / "better.gpkg", [inner(boxes[0], 110)]))
    assert labels_of(workspace).area.tolist() == [100**2]
    assert query(workspace, "select count(*) from label") == [(6,)]


@pytest.mark.parametrize("ticks", [[True, False, False], [1, 0, None], ["Yes", "", "no"]])
def test_done_labels_only_the_ticked_chips(workspace, boxes, land, tmp_path, ticks):
    result = workspace.import_(
        land.fields, done=write_layer(tmp_path / "d.gpkg", boxes, done=ticks)
    )
    assert (result.chips, result.waiting) == (1, 2)


def test_a_colleagues_file_does_not_wipe_out_mine(workspace, boxes, tmp_path):
    mine = write_layer(tmp_path / "mine.gpkg", [inner(boxes[0])])
    workspace.import_(mine, done=write_layer(tmp_path / "d.gpkg", [boxes[0].buffer(5)]))
    theirs = write_layer(tmp_path / "theirs.gpkg", map(inner, boxes[1:]))
    assert [workspace.import_(theirs).changed for _ in "12"] == [2, 0]
    assert len(labels_of(workspace)) == 3


def test_a_later_rounds_file_leaves_earlier_rounds_alone(workspace, boxes, tmp_path):
    workspace.import_(write_layer(tmp_path / "f.geojson", map(inner, boxes)))
    workspace.cancel()
    (chip,) = workspace.select("random", 1).chips
    result = workspace.import_(
        write_layer(tmp_path / "f.geojson", [inner(shapely.box(*chip.bounds))])
    )
    assert (result.chips, query(workspace, "select count(*) from label")) == (1, [(4,)])


def test_a_drawn_done_polygon_keeps_the_labels_of_earlier_rounds(workspace, boxes, tmp_path):
    workspace.import_(write_layer(tmp_path / "old.gpkg", map(inner, boxes)))
    workspace.cancel()
    (chip,) = workspace.select("random", 1, holdout=0).chips
    new = write_layer(tmp_path / "new.gpkg", [inner(shapely.box(*chip.bounds))])
    done = write_layer(tmp_path / "done.gpkg", [ground(-9, -9, 999, 999)])
    assert [workspace.import_(new, done=done).changed for _ in "12"] == [1, 0]
    assert labels_of(workspace).area.tolist() == [200**2] * 3


def test_adding_a_scene_again_with_fields_keeps_its_labels(workspace, boxes, land, tmp_path):
    workspace.import_(write_layer(tmp_path / "old.gpkg", map(inner, boxes)))
    assert workspace.add(land.imagery, fields=land.fields).labelled == 64 - 3
    assert query(
        workspace, "select max(n) from (select count(*) n from label group by chip_id)"
    ) == [(1,)]


def test_a_rounds_own_labels_come_back_with_their_unknown_areas(workspace, boxes, tmp_path):
    unknown = write_layer(tmp_path / "u.gpkg", [inner(boxes[1])])
    workspace.import_(write_layer(tmp_path / "f.gpkg", [inner(boxes[0])]), unknown=unknown)
    workspace.import_(workspace.root / "rounds/001/labels.gpkg")
    assert labels_of(workspace, layer="unknown").area.tolist() == [200**2]


def test_held_out_chips_that_a_cancel_gave_back_go_with_the_next_round(workspace, land, tmp_path):
    first = shapely.box(*workspace.select("random", 3, holdout=10).chips[0].bounds)
    workspace.import_(land.fields, done=write_layer(tmp_path / "d.gpkg", [first]))
    workspace.cancel()
    assert len(workspace.select("random", 3).chips) == 3 + 10


def test_refusals_change_nothing(workspace, boxes, land, tmp_path):
    before = contents(workspace)
    with pytest.raises(AlearnError, match="touches a waiting chip"):
        workspace.import_(write_layer(tmp_path / "far.gpkg", [ground(900, 0, 910, 9)]))
    with pytest.raises(AlearnError, match="marks no chip"):
        workspace.import_(land.fields, done=workspace.root / "rounds/001/selection.gpkg")
    assert contents(workspace) == before


def test_finished_chips_may_all_be_empty_if_the_survey_is_of_this_imagery(workspace, tmp_path):
    within = write_layer(tmp_path / "within.gpkg", [ground(0, 64, 64, 96)])
    chips = workspace.select("random", 2, holdout=0, within=within).chips
    far = write_layer(tmp_path / "far.gpkg", [ground(900, 0, 910, 9)])
    with pytest.raises(AlearnError, match="touches the imagery"):
        workspace.import_(far, done=within)
    workspace.import_(write_layer(tmp_path / "f.gpkg", [ground(240, 240, 250, 250)]), done=within)
    assert [(label.chip, label.fields) for label in workspace.labels().labels] == [
        (id, 0) for id in sorted(chip.id for chip in chips)
    ]


def test_to_qgis_and_back(workspace, land, tmp_path):
    chips = workspace.select("random-agriculture", 4, holdout=5).chips
    folder = workspace.qgis()
    with rasterio.open(folder / "imagery-1.tif") as copy, rasterio.open(land.imagery) as original:
        window = copy.window(*chips[0].bounds)
        np.testing.assert_array_equal(copy.read(window=window), original.read(window=window))
        assert np.isfinite(copy.read(1)).sum() == 9 * 32**2
    offered = gpd.read_file(folder / "fields.gpkg", layer="fields")
    assert set(offered["chip_id"]) == {chip.id for chip in chips if chip.split == "train"}
    selection = gpd.read_file(folder / "selection.gpkg")
    selection.assign(done=selection["split"] == "train").to_file(folder / "selection.gpkg")
    files = {"unknown": folder / "unknown.gpkg", "done": folder / "selection.gpkg"}
    assert workspace.import_(folder / "fields.gpkg", **files).waiting == 5
    assert sorted(labels_of(workspace).area) == pytest.approx(sorted(offered.area))
    with pytest.raises(AlearnError, match="may hold edits"):
        workspace.qgis()


def test_each_annotator_gets_a_package_that_comes_back_under_their_name(workspace, land):
    edit_settings(workspace, "double_share = 0.0", "double_share = 0.25")
    ids = [chip.id for chip in workspace.select("random-agriculture", 4, holdout=0).chips]
    for names in (["Ana", "ana"], ["../Ana"], [""], list("abcde")):
        with pytest.raises(AlearnError, match=r"twice|cannot name|fewer"):
            workspace.qgis(annotators=names)
    folder = workspace.qgis(annotators=["Ana", "João"])
    dealt = [set(gpd.read_file(folder / name / "selection.gpkg")["id"]) for name in ("Ana", "João")]
    assert (dealt[0] | dealt[1], len(dealt[0] & dealt[1])) == (set(ids), 1)
    with pytest.raises(AlearnError, match="several packages"):
        workspace.import_(folder)

    truth = gpd.read_file(land.fields).assign(chip_id=None)
    truth.to_file(folder / "Ana/fields.gpkg", layer="fields")
    assert set(workspace.import_(folder / "Ana/fields.gpkg").labelled) == dealt[0]
    ticks = folder / "João/selection.gpkg"
    gpd.read_file(ticks).assign(done=True).to_file(ticks)
    assert workspace.import_(folder / "João").waiting == 0
    for name, theirs in zip(("Ana", "João"), dealt, strict=True):
        assert {each.chip for each in workspace.labels().labels if each.annotator == name} == theirs
    assert "<td>João</td>" in workspace.report().read_text("utf-8")
    assert workspace.withdraw_labels(annotator="ana").revisions == len(dealt[0])


def test_a_packages_views_show_each_chip_bright_and_its_margin_dimmed(workspace):
    chips = workspace.select("random", 40, holdout=0).chips
    with rasterio.open(workspace.qgis() / "views-1.tif") as views:
        for chip in chips:
            assert views.read(window=views.window(*chip.bounds)).max(axis=(1, 2)).min() == 255
        shown = (views.read(1) > 0).sum()
    assert 40 * 32**2 < shown < 40 * 40**2


def test_chips_that_overlap_or_have_another_crs_get_views_of_their_own(empty, tmp_path):
    for seed, crs in enumerate(("EPSG:32721", "EPSG:32721", "EPSG:32737")):
        empty.add(write_raster(tmp_path / f"{seed}.tif", noise(seed=seed), crs=crs))
    execute(empty, "update chip set split = 'train', exclusion = null")
    empty.select("random", 3, holdout=0)
    folder = empty.qgis()
    sources = {node.text for node in ElementTree.parse(folder / "project.qgs").iter("datasource")}
    views = {f"./{path.name}" for path in folder.glob("views-*")}
    assert (len(views), views <= sources) == (3, True)
