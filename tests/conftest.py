import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from alearn import Workspace
from alearn.cli import main
from alearn.demo.landscape import PLAINS, generate
from alearn.demo.run import SMALL
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.training import schedule
from tests.helpers import SIZE, ground, write_layer, write_raster
from tests.models import by_brightness, painted


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """No developer's own server is reached, and an epoch is a single pass."""
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)
    monkeypatch.delenv("LABEL_STUDIO_API_KEY", raising=False)
    monkeypatch.setattr(schedule, "MIN_BATCHES", 2)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def sample_data():
    if "ALEARN_SAMPLE_DATA" not in os.environ:
        pytest.skip("ALEARN_SAMPLE_DATA is not set")
    return Path(os.environ["ALEARN_SAMPLE_DATA"])


@pytest.fixture(scope="session")
def land(tmp_path_factory):
    """Synthetic farmland of 8 x 8 chips."""
    return generate(tmp_path_factory.mktemp("land"), PLAINS, 8 * SIZE, seed=3)


@pytest.fixture(scope="session")
def splits(tmp_path_factory):
    """The top row of `land` is val, and the second is test."""
    rows = [ground(0, 0, 8 * SIZE, SIZE), ground(0, SIZE, 8 * SIZE, 2 * SIZE)]
    return write_layer(tmp_path_factory.mktemp("splits") / "s.gpkg", rows, split=["val", "test"])


@pytest.fixture(scope="session")
def untrained():
    torch.manual_seed(0)
    return Checkpoint(SMALL, weights_of(SMALL.build()))


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A small model that draws the fields of `land`, and has been trained on no ground."""
    path = tmp_path_factory.mktemp("base") / "base.ckpt"
    by_brightness().save(path)
    return path


@pytest.fixture(scope="session")
def template(tmp_path_factory, base, land, splits):
    folder = tmp_path_factory.mktemp("template") / "farm"
    made = Workspace.init(
        folder, base=base, landcover=land.landcover, chip_size=SIZE, min_field_area=1000
    )
    made.add(land.imagery, splits=splits)
    return made


@pytest.fixture
def workspace(template, tmp_path):
    """48 pool, 8 val and 8 test chips, with land cover and a base."""
    return Workspace(shutil.copytree(template.root, tmp_path / "farm"))


@pytest.fixture
def empty(base, tmp_path):
    return Workspace.init(tmp_path / "empty", base=base, chip_size=SIZE)


@pytest.fixture(scope="session")
def two_rounds(template, land, tmp_path_factory):
    """A workspace after two merged rounds, for tests that only read it."""
    made = Workspace(shutil.copytree(template.root, tmp_path_factory.mktemp("two") / "farm"))
    for strategy in ("confidence", "trazo"):
        made.select(strategy, 8)
        made.import_(land.fields)
        made.finetune(epochs=2, scale=0.5)
    return made


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line, and return its exit status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["alearn", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def painted_with(base, tmp_path):
    """Makes a workspace of 4 x 4 chips whose model sees the given fields.

    Chips are numbered from 1, row by row. Chip 13 is val and chip 16 is test.
    """

    def make(*fields, size=4 * SIZE, **options):
        made = Workspace.init(tmp_path / "painted", base=base, chip_size=SIZE, min_field_area=1000)
        corners = [ground(0, 96, 32, 128), ground(96, 96, 128, 128)]
        held_out = write_layer(tmp_path / "corners.gpkg", corners, split=["val", "test"])
        imagery = painted(fields or [ground(-9, -9, -8, -8)], size)
        made.add(write_raster(tmp_path / "painted.tif", imagery), splits=held_out, **options)
        return made

    return make
