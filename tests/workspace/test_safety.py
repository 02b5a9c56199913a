"""Full disks, interruptions, moved imagery, other versions and the limits."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import geopandas as gpd
import pytest

from alearn import AlearnError, Workspace
from alearn.files import require_finished
from alearn.store.opening import open_workspace
from alearn.training import loop
from connectors.errors import VectorError
from connectors.vectors import write_layers
from tests import processes
from tests.helpers import (
    CRS,
    TRANSFORM,
    contents,
    counting,
    execute,
    ground,
    labels_of,
    noise,
    pixels_of,
    query,
    shifted,
    write_layer,
    write_raster,
)


def full_disk(room):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


@pytest.fixture
def labelled(workspace, land):
    workspace.select("random", 4, holdout=0)
    workspace.import_(land.fields)
    return workspace


@pytest.mark.parametrize(
    "command",
    ["finetune --epochs 1", "score", "predict --out m.gpkg", "predict --out m.tif", "export out"],
)
def test_a_full_disk(labelled, command):
    before, arguments = contents(labelled), command.split()
    arguments[-1] = arguments[-1] if command[0] in "fs" else labelled.root / arguments[-1]
    code, printed = processes.run(labelled, *arguments, before=partial(full_disk, 9000))
    assert (code, "Traceback" in printed) == (1, False)
    assert "space" in printed.splitlines()[-1] or "room" in printed.splitlines()[-1]
    assert contents(labelled) == before


def drop_root():
    """Switch from root, which can write anywhere, to nobody, after importing what is needed."""
    if os.geteuid() == 0:
        import encodings.utf_8_sig  # noqa: F401

        import sqlalchemy.dialects.sqlite  # noqa: F401

        import alearn.workspace.status  # noqa: F401

        os.setuid(65534)


def test_a_read_only_workspace(labelled):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        copy = Workspace(shutil.copytree(labelled.root, Path(folder, "farm")))
        for path in (copy.root, *copy.root.rglob("*")):
            path.chmod(0o555)
        assert processes.run(copy, "status", before=drop_root)[0] == 0
        code, printed = processes.run(copy, "cancel", before=drop_root)
    assert (code, printed.count("\n"), "permissions" in printed) == (1, 1, True)


def signal_in_training(number):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    loop.Trainer.step = lambda *_: os.kill(os.getpid(), number)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_or_killed_command_releases_the_lock(labelled, number, status):
    before = contents(labelled)[0]
    code, printed = processes.run(labelled, "finetune", before=partial(signal_in_training, number))
    assert (code, "Traceback" in printed, contents(labelled)[0]) == (status, False, before)
    assert labelled.cancel() == 0


def test_moved_imagery_is_noticed_and_relinked_with_its_scores(empty, land, tmp_path):
    empty.add(path := Path(shutil.copy(land.imagery, tmp_path)))
    empty.score()
    (tmp_path / "disk").mkdir()
    path.rename(tmp_path / "disk/renamed.tif")
    with pytest.raises(AlearnError, match=r"no longer there.*alearn relink"):
        empty.score()
    assert (empty.relink(tmp_path / "disk"), empty.score().new) == (1, 0)


def test_missing_imagery_can_be_forgotten_unless_a_round_used_it(labelled, tmp_path):
    labelled.add(wrong := write_raster(tmp_path / "wrong.tif", noise(8, 96, 96), shifted(999)))
    labelled.score()
    wrong.unlink()
    assert (labelled.relink(forget=True), labelled.status().chips) == (1, 64)
    assert labelled.score().chips == 44
    execute(labelled, "update scene set files = replace(files, 'imagery.tif', 'gone.tif')")
    with pytest.raises(AlearnError, match="cannot be removed"):
        labelled.relink(forget=True)


def test_outputs_never_replace_imagery_layers_or_folders(workspace, land, tmp_path):
    year = Path(shutil.copy(land.imagery, tmp_path / "2025.tif"))
    survey = Path(shutil.copy(land.fields, tmp_path))
    before = year.read_bytes(), survey.read_bytes()
    with pytest.raises(AlearnError, match=r"2025\.tif is imagery"):
        workspace.change(land.imagery, year, out=tmp_path / "2025.gpkg", overwrite=True)
    with pytest.raises(AlearnError, match=r"2025\.tif is imagery"):
        workspace.predict(year, out=year, overwrite=True)
    with pytest.raises(AlearnError, match="holds the layer fields"):
        workspace.score(survey)
    with pytest.raises(AlearnError, match="it is a folder"):
        workspace.score(".")
    assert (year.read_bytes(), survey.read_bytes()) == before


def test_changed_imagery_is_rescored_and_under_labels_must_be_accepted(empty, land, tmp_path):
    pixels = pixels_of(land.imagery)
    pool = empty.add(path := write_raster(tmp_path / "s.tif", pixels)).chips["train"]
    empty.score()
    write_raster(path, pixels + 1)
    assert empty.score().new == pool
    empty.select("random", 9)
    empty.import_(land.fields)
    write_raster(path, pixels + 2)
    with pytest.raises(AlearnError, match="has changed since it was added and labelled"):
        empty.score()
    assert (empty.relink(), empty.score().new) == (1, pool - 9)
    write_raster(path, pixels, shifted(5))
    with pytest.raises(AlearnError, match="no longer has the grid"):
        empty.relink()


def test_a_newer_workspace_is_refused_untouched(workspace):
    execute(workspace, "update alembic_version set version_num = '9999'")
    (workspace.root / "alearn.toml").write_text("a_setting_of_the_future = 1")
    before = contents(workspace)
    with pytest.raises(AlearnError, match="newer alearn"):
        workspace.score()
    assert contents(workspace) == before


def capped():
    """Half a gigabyte more than the process has, and five seconds of CPU."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + 2**29
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="the cap needs Linux")
def test_past_a_limit_the_refusal_is_quick(workspace, tmp_path):
    (chip,) = workspace.select("random", 1, holdout=0).chips
    huge, big, crowded = (tmp_path / name for name in ("huge.vrt", "big.json", "crowded.json"))
    bands = "".join(f'<VRTRasterBand dataType="UInt16" band="{n}"/>' for n in range(1, 9))
    huge.write_text(
        f'<VRTDataset rasterXSize="400000" rasterYSize="400000"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{str(TRANSFORM.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>"
    )
    with big.open("wb") as file:
        file.truncate(10**10)
    region = {
        "type": "polygonlabels",
        "value": {"points": [[n % 97, n % 89] for n in range(200_000)]},
    }
    annotation = {"id": 1, "updated_at": "2026-01-01T00:00:00Z", "result": [region]}
    meta = {"round_key": query(workspace, "select key from round")[0][0]}
    task = {"id": 1, "data": {"chip_id": chip.id}, "meta": meta, "annotations": [annotation]}
    crowded.write_text(json.dumps([task]))
    before = contents(workspace)
    for command in (["add", huge], ["pull", "--file", big]):
        code, printed = processes.run(workspace, *command, before=capped)
        assert (code, "limit" in printed, "Traceback" in printed) == (1, True, False)
    assert contents(workspace) == before
    code, printed = processes.run(workspace, "pull", "--file", crowded, before=capped)
    assert (code, "200,000 vertices, and the limit" in printed) == (0, True)


def test_status_answers_while_a_large_add_is_under_way(workspace):
    rows = [{"scene_id": 1, "row": 0, "col": 0, "x": 0, "y": 0, "split": "train"}] * 100_000
    with open_workspace(workspace.root) as opened:
        opened.store.chips.add(rows)
        assert workspace.status().chips == 64


def test_a_layer_that_is_open_elsewhere_is_not_replaced(labelled, tmp_path):
    out = labelled.predict(out=tmp_path / "map.gpkg").path
    labels = labelled.root / "rounds/001/labels.gpkg"
    with closing(sqlite3.connect(out)) as one, closing(sqlite3.connect(labels)) as other:
        for gis in (one, other):
            gis.executescript("pragma journal_mode = wal; delete from fields")
        with pytest.raises(AlearnError, match="is open in another program"):
            labelled.predict(out=out, overwrite=True)
        labelled.withdraw_labels(chip=min(counting(labelled)))
        assert len(labels_of(labelled, layer="chips")) == 3
        assert labels.with_name("labels.kept-1.gpkg-wal").exists()
        out.unlink()  # which leaves its journal behind
        mapped = labelled.predict(out=out)
        assert len(gpd.read_file(out)) == mapped.fields > 0


def test_a_replaced_layer_loses_the_index_of_the_old_one(workspace, tmp_path):
    (tmp_path / "map.qix").touch()
    workspace.predict(out=tmp_path / "map.shp")
    assert not (tmp_path / "map.qix").exists()


@pytest.mark.parametrize("suffix", ["kml", "geojson", "fgb", "shp", "gpkg"])
def test_a_truncated_layer_is_an_error(tmp_path, suffix):
    boxes = [ground(n, 0, n + 1, 1) for n in range(300)]
    layers = {"fields": gpd.GeoDataFrame(geometry=boxes, crs=CRS)}
    write_layers(whole := tmp_path / f"whole.{suffix}", layers)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (whole.stat().st_size - 30, usual[1]))
    try:
        with pytest.raises(VectorError, match="cannot be written"):
            write_layers(tmp_path / f"short.{suffix}", layers)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_file_names_with_url_punctuation(template, land, tmp_path):
    workspace = Workspace(shutil.copytree(template.root, tmp_path / "soja! 2024"))
    workspace.select("random", 2, holdout=0)
    survey = write_layer(tmp_path / "plain.gpkg", gpd.read_file(land.fields).geometry)
    assert workspace.import_(survey.rename(workspace.root / "a;b!.gpkg")).chips == 2
    workspace.predict(out=workspace.root / "map!.shp")
    assert {".shp", ".dbf", ".prj"} <= {path.suffix for path in workspace.root.glob("map!.*")}


def test_a_file_that_reached_the_size_limit_is_an_error(tmp_path):
    (path := tmp_path / "draft.tif").write_bytes(b"whole")
    require_finished(path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9, usual[1]))
    try:
        with pytest.raises(OSError, match=r"draft\.tif"):
            require_finished(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_bytes() == b"whole"
