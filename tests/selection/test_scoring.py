"""Compares the fast engines with plain torch, and tests that stored scores are reused."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import torch

from alearn import AlearnError, Workspace
from alearn.demo.landscape import PLAINS, generate
from alearn.model import checkpoint, cpu_engine, fastest
from alearn.model.deployed import InferenceModule
from alearn.model.engine import InferenceSpec
from alearn.model.folding import fold_decoder
from alearn.model.preprocessing import Preprocessing
from alearn.model.torch_engine import TorchEngine
from alearn.selection import pool, scoring, stored_scores
from strategies import cascade
from tests import processes
from tests.helpers import SIZE, noise, pixels_of, query, shifted, write_raster
from tests.servers import Files, serving_apart


def table(workspace, **options):
    workspace.score(workspace.root / "scores.csv", **options)
    return pd.read_csv(workspace.root / "scores.csv").set_index("id").sort_index()


@pytest.fixture(scope="module")
def plain(template, tmp_path_factory):
    return table(Workspace(shutil.copytree(template.root, tmp_path_factory.mktemp("plain") / "w")))


@pytest.fixture
def tuned(monkeypatch):
    """However few the chips, OpenVINO is worth its preparation."""
    monkeypatch.setattr(fastest, "MIN_PIXELS_FOR_OPENVINO", 0)


@pytest.mark.parametrize("upsample", [1, 2])
def test_a_folded_decoder_computes_the_same(base, upsample):
    model = replace(checkpoint.load(base), preprocessing=Preprocessing(upsample=upsample))
    stacks, feed = torch.from_numpy(noise(8, 64, 64)[None].astype("float32")), model.preprocessing
    expected = feed.outputs(model.network()(feed.prepare(stacks)))
    fold_decoder(folded := model.network())
    torch.testing.assert_close(
        InferenceModule(folded, feed)(stacks)[0], expected, atol=1e-4, rtol=0
    )


def test_openvino_gives_torchs_scores_and_prepares_a_model_once(
    workspace, plain, tuned, tmp_path, monkeypatch
):
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    monkeypatch.delattr(TorchEngine, "__init__")
    np.testing.assert_allclose(table(workspace), plain, atol=1e-3)
    monkeypatch.delattr(cpu_engine, "_convert")
    assert twin.score().new == 48


@pytest.mark.parametrize("fault", ["is not installed", "cannot convert"])
def test_without_openvino_torch_does_the_work(
    workspace, plain, tuned, tmp_path, monkeypatch, caplog, fault
):
    monkeypatch.setattr(cpu_engine, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(cpu_engine.import_openvino(), "convert_model", None)
    if fault == "is not installed":
        monkeypatch.setitem(sys.modules, "openvino", None)
    np.testing.assert_allclose(table(workspace), plain, atol=1e-6)
    assert f"Using torch, which is slower: OpenVINO {fault}" in caplog.text


def test_running_out_of_memory_halves_the_batch(base, monkeypatch):
    sizes, forward, room = [], InferenceModule.forward, 2

    def cramped(self, stacks):
        sizes.append(len(stacks))
        if len(stacks) > room:
            raise torch.OutOfMemoryError
        return forward(self, stacks)

    runner = TorchEngine.of(checkpoint.load(base), torch.device("cpu"))
    stacks = torch.rand(9, 8, 32, 32) * 3000
    expected = runner(stacks)
    monkeypatch.setattr(InferenceModule, "forward", cramped)
    torch.testing.assert_close(runner(stacks), expected, atol=1e-4, rtol=0)
    assert sizes == [9, 4, 2, 2, 2, 2, 1]
    room = 0
    with pytest.raises(AlearnError, match="too little free memory"):
        runner(stacks)


FAST = """
import sys
calls = []
sys.addaudithook(lambda event, about: event.startswith("socket.") and event != "socket.gethostname"
                 and event not in ("socket.__new__", "socket.bind") and calls.append(about))
import alearn
agreement = alearn.Workspace().predict(out="fast.tif", tile_size=32, fast=True).agreement
assert "nncf" in sys.modules and not sys.modules.get("openvino_telemetry") and not calls, calls
print(agreement.pixels)
"""


def test_a_fast_map_says_how_far_it_differs_and_uses_no_network(workspace, tmp_path):
    home = tmp_path / "home"
    env = {name: value for name, value in os.environ.items() if name != "CI"}
    env |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}  # so that it quantises anew
    said = float(subprocess.check_output([sys.executable, "-c", FAST], cwd=workspace.root, env=env))
    assert not list(home.glob("intel/*"))  # where the telemetry keeps a user's id
    exact = workspace.predict(out=tmp_path / "exact.tif", tile_size=32)
    same = np.mean(pixels_of(exact.path) == pixels_of(workspace.root / "fast.tif"))
    assert 0.9 < said < 1
    assert said == pytest.approx(same, abs=0.03)


def test_int8_skips_a_resnets_stem_and_its_first_four_convolutions(base):
    spec = InferenceSpec(base, "", size=32, count=1, device="cpu")
    model = cpu_engine._convert(spec, [noise(8, 32, 32).astype("float32")])
    layers = [layer for layer in model.get_ordered_ops() if layer.get_type_name() == "Convolution"]
    weights = [layer.input_value(1).get_node().get_type_name() for layer in layers]
    assert [source == "Constant" for source in weights] == [True] * 5 + [False] * (len(layers) - 5)


def test_little_imagery_is_mapped_exactly(workspace, tmp_path, caplog):
    caplog.set_level("INFO")
    assert workspace.predict(out=tmp_path / "map.tif", fast=True).agreement is None
    assert "too little imagery" in caplog.text


def picks(workspace, *arguments, **options):
    chips = workspace.select(*arguments, holdout=0, dry_run=True, **options).chips
    return [(chip.id, pytest.approx(chip.score, abs=1e-5)) for chip in chips]


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("confidence-agriculture", {"n": 3}),
        ("random+diverse", {"n": 2}),
        ("random+diverse", {"hours": 0.03}),
    ],
)
def test_select_scores_fewer_chips_and_picks_the_same(
    base, land, splits, tmp_path, strategy, options
):
    with rasterio.open(land.landcover) as raster:
        codes = raster.read()
        codes[:, raster.height // 2 :] = 3  # forest
        half = write_raster(tmp_path / "half.tif", codes, raster.transform, raster.crs)
    workspace = Workspace.init(tmp_path / "farm", base=base, landcover=half, chip_size=SIZE)
    workspace.add(land.imagery, splits=splits)
    spared = picks(workspace, strategy, **options)
    assert workspace.score().new >= 12
    assert picks(workspace, strategy, **options) == spared != []


def test_fast_resumes_picks_by_exact_scores_and_keeps_its_textures(empty, tmp_path, monkeypatch):
    monkeypatch.setattr(cascade, "SAMPLE", 32)
    size = empty.add(generate(tmp_path / "land", PLAINS, 27 * 32, seed=5).imagery).chips["train"]
    command = ["select", "--strategy", "lines", "--n", 5, "--fast"]
    assert processes.run(empty, *command, before=partial(die_at_chunk, 30))[0] < 0
    monkeypatch.delattr(scoring, "textures")
    fast = picks(empty, "lines", 5, fast=True)
    assert size / 2 < empty.score().new < size
    assert fast == picks(empty, "lines", 5)


def die_at_chunk(count):
    pool.SECONDS_BETWEEN_SAVES, save, saved = 0, stored_scores.save, []

    def counted(*arguments):
        if len(saved) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        saved.append(save(*arguments))

    stored_scores.save = counted


def test_a_killed_run_resumes_and_only_new_imagery_is_scored(workspace, plain, tmp_path):
    assert processes.run(workspace, "score", before=partial(die_at_chunk, 10))[0] < 0
    assert workspace.score().new == 48 - 10 * 2
    np.testing.assert_allclose(table(workspace), plain, atol=1e-6)
    added = workspace.add(write_raster(tmp_path / "more.tif", noise(8, 128, 128), shifted(500)))
    assert workspace.score().new == added.chips["train"] > 0


def test_an_unreadable_chip_is_excluded_until_the_next_run(empty, tmp_path, caplog):
    tiles = {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}
    path = write_raster(tmp_path / "torn.tif", noise(8, 256, 256), **tiles)
    size = empty.add(path).chips["train"]
    (row, col), *_ = query(empty, "select row, col from chip where split = 'train'")
    with rasterio.open(path) as raster:
        offset = int(raster.get_tag_item(f"BLOCK_OFFSET_{col // 32}_{row // 32}", "TIFF", 1))
    whole = path.read_bytes()
    path.write_bytes(whole[:offset] + bytes(99) + whole[offset + 99 :])
    assert empty.score().chips == size - 1
    assert f"Excluded 1 chip until the next run: {path}" in caplog.text
    path.write_bytes(whole)
    assert empty.score().chips == size


VRT_SOURCE = """<SimpleSource><SourceFilename relativeToVRT="1">{left}.tif</SourceFilename>
<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="128" ySize="256"/>
<DstRect xOff="{left}" yOff="0" xSize="128" ySize="256"/></SimpleSource>"""


@pytest.mark.parametrize("kind", ["cog at a url", "vrt mosaic"])
def test_other_sources_score_alike(empty, land, splits, plain, tmp_path, kind):
    rasterio.shutil.copy(land.imagery, tmp_path / "cog.tif", "COG")
    for left in (0, 128):
        half = pixels_of(land.imagery)[..., left : left + 128]
        write_raster(tmp_path / f"{left}.tif", half, shifted(left))
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16" band="{band}">'
        f"{''.join(VRT_SOURCE.format(left=left, band=band) for left in (0, 128))}</VRTRasterBand>"
        for band in range(1, 9)
    )
    (tmp_path / "m.vrt").write_text(
        '<VRTDataset rasterXSize="256" rasterYSize="256"><SRS>EPSG:32721</SRS>'
        f"<GeoTransform>500000,10,0,8600000,0,-10</GeoTransform>{bands}</VRTDataset>"
    )
    with serving_apart(Files, tmp_path) as url:
        empty.add(f"{url}/cog.tif" if "url" in kind else tmp_path / "m.vrt", splits=splits)
        np.testing.assert_allclose(table(empty)["confidence"], plain["confidence"], atol=1e-6)
