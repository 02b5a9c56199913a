"""Patches, from selecting one to labelling the rest of its chip."""

import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from shapely import box
from shapely.affinity import affine_transform

from alearn import AlearnError, Workspace
from alearn.imagery.chip import BOUNDARY, INTERIOR, UNKNOWN, Grid
from alearn.labels.masks import to_mask
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.revisions import new_label, outlines_of
from alearn.model import checkpoint
from alearn.selection.options import SelectOptions
from alearn.selection.ranked import patch_side
from alearn.states import Split
from alearn.words import duration
from tests.exports import annotation, pull, square
from tests.helpers import (
    CRS,
    SIZE,
    grid,
    ground,
    labels_of,
    query,
    sets_of,
    write_layer,
    write_raster,
)
from tests.models import painted

PATCH = Patch(8, 8, 16)
MINUTES = "select sum(minutes) from pick"


def mask_of(*fields, width=3):
    return to_mask(PATCH.limit(Outlines(fields), grid(SIZE)), grid(SIZE), width)


def known_pixels(workspace):
    with sets_of(workspace) as sets:
        return [int((example.truth != UNKNOWN).sum()) for example in sets.of(Split.TRAIN)]


def one_patch(workspace, tmp_path):
    """Return its chip, and a layer with which to ask for that chip again."""
    (chip,) = workspace.select("random-agriculture", 1, patch=16, holdout=0).chips
    return chip, write_layer(tmp_path / "again.gpkg", [box(*chip.bounds).centroid])


def test_the_rest_is_unknown_and_a_field_that_goes_on_has_no_edge():
    mask = mask_of(ground(-9, -9, 40, 40))
    assert (mask[8:24, 8:24] == INTERIOR).all()
    assert (mask == UNKNOWN).sum() == SIZE**2 - 16**2


def test_a_true_edge_that_crosses_the_patch_stays():
    mask = mask_of(ground(0, 0, 16.5, 32))
    assert ((mask == BOUNDARY).sum(), (mask != UNKNOWN).sum()) == (3 * 16, 16**2)


def test_an_outline_that_stops_about_at_the_sides_is_no_edge():
    rng = np.random.default_rng(0)
    for _ in range(50):
        corners = shapely.get_coordinates(PATCH.square)[:4] + rng.uniform(-2, 2, (4, 2))
        mask = mask_of(grid().to_crs(shapely.Polygon(corners)), width=rng.integers(1, 7))
        assert set(np.unique(mask)) == {INTERIOR, UNKNOWN}


def test_an_outline_that_drifts_across_a_side_is_no_edge():
    drifting = shapely.Polygon([(0, 9.5), (32, 5.5), (32, 32), (0, 32)])
    assert BOUNDARY not in mask_of(grid().to_crs(drifting))


def test_a_hole_that_touches_its_shell_survives_rounding_to_map_coordinates():
    rng = np.random.default_rng(0)
    place = Grid(CRS, Affine(6.7, 0, 536_614.922, 0, -6.7, 6_954_180.06), SIZE)
    broken = 0
    for along in rng.integers(1, 32, 40) / 8:
        hole = [(10 + 3 * along, 10 + along), (14, 18), (12, 18)]
        drawn = shapely.Polygon([(10, 10), (22, 14), (22, 22), (10, 22)], [hole])
        field = affine_transform(drawn, place.transform.to_shapely())
        broken += not field.is_valid
        traced = Outlines((field,))
        for outlines in (PATCH.limit(traced, place), outlines_of(new_label(1, traced))):
            assert shapely.is_valid(outlines.fields).all()
            assert shapely.area(outlines.fields).sum() == pytest.approx(field.area)
    assert broken


@pytest.mark.parametrize(
    ("options", "chip_size", "side"),
    [
        (SelectOptions(["auto"], None, hours=5), 256, 128),
        (SelectOptions(["auto"], None, hours=5, patch=256), 256, 256),
        (SelectOptions(["auto"], None, hours=5), 64, 64),
        (SelectOptions(["auto"], 50), 256, 256),
        (SelectOptions(["trazo"], None, hours=5), 256, 256),
    ],
)
def test_only_auto_with_hours_uses_patches_by_default(options, chip_size, side):
    assert patch_side(options, chip_size) == side


@pytest.mark.parametrize("side", [33, 15, 0])
def test_a_patch_that_is_too_large_or_too_small_is_refused(workspace, side):
    with pytest.raises(AlearnError, match="chips here are 32 px"):
        workspace.select(n=2, patch=side)


def test_a_round_of_patches(workspace, land, tmp_path):
    whole = workspace.select(hours=0.2, holdout=0, dry_run=True)
    assert len(workspace.select(hours=0.2, patch=16, holdout=0, dry_run=True).chips) > len(
        whole.chips
    )
    selection = workspace.select(n=4, patch=16, holdout=2, sheet=tmp_path / "sheet.html")
    assert [chip.patch and box(*chip.patch).area for chip in selection.chips] == [
        *[160**2] * 4,
        *[None] * 2,
    ]
    shown = gpd.read_file(workspace.root / "rounds/001/selection.gpkg", layer="patches")
    assert list(map(tuple, shown.bounds.values)) == [chip.patch for chip in selection.chips[:4]]
    workspace.import_(land.fields)
    assert all(64 <= known <= 256 for known in known_pixels(workspace))
    assert workspace.import_(workspace.root / "rounds/001/labels.gpkg").changed == 0
    settings = checkpoint.load(workspace.finetune(epochs=1).model).lineage["settings"]
    assert (settings["crop"], settings["batch_size"]) == (64, 8)
    report = (workspace.root / "report.html").read_text("utf-8")
    assert "Only a patch was labelled on 4 chips." in report
    ((minutes,),) = query(workspace, MINUTES)
    assert f"is estimated at {duration(60 * minutes)}." in report
    exported = workspace.export(tmp_path / "out").folder.rglob("semantic_3class/*.tif")
    known = sorted(int((rasterio.open(path).read() != UNKNOWN).sum()) for path in exported)
    assert known[:4] == sorted(known_pixels(workspace))


def test_the_rest_of_a_chip_outranks_any_later_edit_of_its_patch(workspace, land, tmp_path):
    chip, again = one_patch(workspace, tmp_path)
    ((first_key,),) = query(workspace, "select key from round")
    pull(workspace, {chip.id: [annotation(1, square(100))]})
    workspace.cancel()
    with pytest.raises(AlearnError, match="no second one"):
        workspace.select("random", 1, patch=16, within=again)
    (rest,) = workspace.select("random", 1, within=again).chips
    assert (rest.id, rest.patch, workspace.status().rounds[1].waiting) == (chip.id, None, 1)
    workspace.import_(land.fields)
    pull(workspace, {chip.id: [annotation(1, minute=59)]}, day=2, meta={"round_key": first_key})
    assert (known_pixels(workspace), workspace.status().rounds[1].waiting) == ([SIZE**2], 0)
    assert chip.id not in [c.id for c in workspace.select("random", 99, dry_run=True).chips]


def test_to_skip_the_rest_keeps_the_patch(workspace, land, tmp_path):
    chip, again = one_patch(workspace, tmp_path)
    workspace.import_(land.fields)
    before = known_pixels(workspace)
    workspace.cancel()
    workspace.select("random", 1, within=again, holdout=0)
    assert pull(workspace, {chip.id: [annotation(1, was_cancelled=True)]}).waiting == 0
    assert known_pixels(workspace) == before
    workspace.cancel()
    assert workspace.select("random", 1, within=again).chips[0].id == chip.id


def test_a_file_without_fields_beyond_the_patch_labels_only_the_patch(workspace, tmp_path, caplog):
    chip, _ = one_patch(workspace, tmp_path)
    field = box(*chip.patch).buffer(-50)
    workspace.import_(write_layer(tmp_path / "mine.gpkg", [field]))
    workspace.cancel()
    workspace.select("random", 1, within=workspace.root / "rounds/001/selection.gpkg")
    assert workspace.import_(write_layer(tmp_path / "again.geojson", [field])).waiting == 1
    assert (known_pixels(workspace), "no work beyond" in caplog.text) == ([256], True)
    done = write_layer(tmp_path / "done.gpkg", [box(*chip.bounds)], done=[True])
    assert workspace.import_(tmp_path / "mine.gpkg", done=done).waiting == 0
    assert known_pixels(workspace) == [SIZE**2]
    status = workspace.status()
    assert [round.labelled for round in status.rounds] == [1, 1]
    assert status.hours_spent * 60 == pytest.approx(*query(workspace, MINUTES)[0])


def test_labels_stay_a_patch_through_any_copy_of_their_file(workspace, empty, land, tmp_path):
    one_patch(workspace, tmp_path)
    workspace.import_(land.fields)
    before = known_pixels(workspace)
    labels = workspace.root / "rounds/001/labels.gpkg"
    empty.add(land.imagery, fields=labels)
    assert query(empty, "select patch from label") == query(workspace, "select patch from label")
    labels_of(workspace).to_file(tmp_path / "fields-alone.gpkg")
    workspace.import_(tmp_path / "fields-alone.gpkg")
    workspace.import_(
        labels, unknown=write_layer(tmp_path / "cloud.gpkg", [ground(-9, -9, -8, -8)])
    )
    assert known_pixels(workspace) == before


def test_a_package_shows_the_patch_and_labels_nothing_beyond_it(workspace, tmp_path):
    chip, again = one_patch(workspace, tmp_path)
    folder = workspace.qgis()
    patch = box(*chip.patch)
    fields = gpd.read_file(folder / "fields.gpkg", layer="fields")
    assert len(fields)
    assert fields.within(patch.buffer(41, join_style="mitre")).all()
    with rasterio.open(folder / "views-1.tif") as views:
        frame = shapely.get_coordinates(patch.buffer(5, join_style="mitre"))
        assert (np.array(list(views.sample(frame))) == 255).all(axis=1).any()
    done = write_layer(tmp_path / "done.gpkg", [box(*chip.bounds)], done=[True])
    workspace.cancel()
    workspace.select("random", 1, within=again, holdout=0)
    assert workspace.import_(folder, done=done).waiting == 1
    assert known_pixels(workspace)[0] <= 256
    assert workspace.import_(workspace.qgis(), done=done).waiting == 0
    assert known_pixels(workspace) == [SIZE**2]


def test_a_patch_and_its_rest_are_recovered_from_their_files(workspace, land, tmp_path):
    def lose_all_since(copy):
        shutil.rmtree(workspace.root / "backups")
        shutil.copy(copy, workspace.root / "alearn.db")
        workspace.recover()

    unsent = shutil.copy(workspace.root / "alearn.db", tmp_path / "unsent.db")
    _, again = one_patch(workspace, tmp_path)
    workspace.import_(land.fields)
    before = query(workspace, "select patch from pick"), known_pixels(workspace)
    lose_all_since(unsent)
    assert (query(workspace, "select patch from label"), known_pixels(workspace)) == before
    assert query(workspace, "select patch from pick") == before[0]
    workspace.cancel()
    patched = shutil.copy(workspace.root / "alearn.db", tmp_path / "patched.db")
    workspace.select("random", 1, within=again, holdout=0)
    workspace.import_(land.fields)
    lose_all_since(patched)
    assert known_pixels(workspace) == [SIZE**2]


def test_the_cap_on_outlines_counts_only_those_of_the_patch(base, tmp_path):
    fields = [ground(x, y, x + 8, y + 8) for x in range(2, 246, 12) for y in range(2, 246, 12)]
    workspace = Workspace.init(tmp_path / "w", base=base, chip_size=256)
    workspace.add(write_raster(tmp_path / "s.tif", painted(fields, 256)))
    (chip,) = workspace.select(hours=1).chips
    offered = gpd.read_file(workspace.qgis() / "fields.gpkg", layer="fields")
    on_patch = [field for field in fields if field.within(box(*chip.patch))]
    assert len(on_patch) >= 81
    assert all(offered.contains(field.centroid).any() for field in on_patch)
