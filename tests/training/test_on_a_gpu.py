"""These need an NVIDIA GPU. Where there is one, the other tests use it too."""

import shutil
from itertools import islice

import geopandas as gpd
import numpy as np
import pytest
import torch

from alearn import Workspace
from alearn.imagery.chip import Example
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule
from tests.helpers import chip_of, packed
from tests.training.test_training import metrics

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

GPU = torch.device("cuda")
CROPS = {"crop": 64, "augment": ["flips", "turns", "window-swap", "brightness", "angle", "scale"]}


def batches(upsample=1, **settings):
    rng = np.random.default_rng(0)
    region = packed(
        Example(
            chip_of(rng.integers(3000, size=(8, 128, 128))),
            rng.integers(4, size=(8, 8), dtype=np.uint8).repeat(16, 0).repeat(16, 1),
        )
        for _ in range(8)
    )
    return Batches(region, (), Preprocessing(upsample=upsample), TrainingSettings(**settings))


def untrained(encoder):
    return Checkpoint(Architecture(encoder), weights_of(Architecture(encoder).build()))


@pytest.mark.parametrize("options", [{}, {"upsample": 2}, CROPS])
def test_batches_are_those_of_a_cpu(options):
    (images, truth), (expected_images, expected_truth) = (
        next(batches(**options).draw(np.random.default_rng(0), device))
        for device in (GPU, torch.device("cpu"))
    )
    torch.testing.assert_close(images.cpu(), expected_images, atol=1e-3, rtol=0)
    assert (truth.cpu() == expected_truth).float().mean() > 0.999


@pytest.mark.parametrize("options", [{}, CROPS])
def test_a_step_never_waits_for_the_gpu(options):
    source = batches(**options)
    trainer = Trainer(untrained("tu-resnet18"), source, Schedule(1, 3, 1e-3, False), GPU)
    trainer.begin_epoch()
    drawn = source.draw(np.random.default_rng(0), GPU)
    trainer.step(*next(drawn))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [trainer.step(*batch) for batch in islice(drawn, 3)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


@pytest.mark.parametrize("encoder", ["tu-resnet18", "efficientnet-b3"])
@pytest.mark.parametrize("options", [{}, CROPS])
def test_a_resumed_run_equals_one_that_was_not_stopped(encoder, options, tmp_path):
    start, qualities = untrained(encoder), iter([0.0])

    def run(name, validator=None):
        trainer = Trainer(start, batches(**options), Schedule(3, 3, 1e-3, False), GPU)
        return trainer.run(validator, 0, tmp_path / name).checkpoint.digest

    with pytest.raises(StopIteration):
        run("stopped.pt", lambda _engine: metrics(next(qualities)))
    assert run("stopped.pt") == run("whole.pt") != start.digest


def test_the_map_is_that_of_a_cpu(workspace, tmp_path):
    on_cpu = shutil.copytree(workspace.root, tmp_path / "cpu")
    settings = on_cpu / "alearn.toml"
    assert 'device = "auto"' in settings.read_text()
    settings.write_text(settings.read_text().replace('device = "auto"', 'device = "cpu"'))
    workspace.predict(out=tmp_path / "gpu.gpkg")
    Workspace(on_cpu).predict(out=tmp_path / "cpu.gpkg")
    found, expected = (gpd.read_file(tmp_path / name) for name in ("gpu.gpkg", "cpu.gpkg"))
    assert len(found) == pytest.approx(len(expected), rel=0.03)
    assert found.union_all().symmetric_difference(expected.union_all()).area < (
        0.01 * expected.area.sum()
    )
