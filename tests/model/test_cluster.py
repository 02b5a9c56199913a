"""These tests use two real Dask workers on this machine."""

import os
import shutil

import distributed
import numpy as np
import pytest

from alearn import AlearnError, Workspace
from alearn.demo.landscape import PLAINS, generate
from alearn.maps import chunks, mapper
from alearn.model import cluster
from alearn.selection import stored_scores
from strategies import cascade
from tests.helpers import pixels_of
from tests.maps.test_mapping import mapped
from tests.selection.test_scoring import picks, table
from tests.servers import free_port

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def workers():
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=2, **options) as running:
        yield running


def test_a_worker_that_cannot_see_the_imagery(empty, land, workers, tmp_path, monkeypatch):
    empty.add(path := shutil.copyfile(land.imagery, tmp_path / "imagery.tif"))
    connect = cluster._connect
    monkeypatch.setattr(cluster, "_connect", lambda address: path.unlink() or connect(address))
    with pytest.raises(AlearnError, match=r"worker .*imagery\.tif does not exist.*Every worker"):
        empty.score(scheduler=workers.scheduler_address)


def test_a_cluster_gives_the_scores_of_one_process(workspace, workers, tmp_path, monkeypatch):
    expected = table(Workspace(shutil.copytree(workspace.root, tmp_path / "twin")))
    save, victims = stored_scores.save, [next(iter(workers.workers.values())).pid]

    def save_and_kill(*arguments):
        if victims:
            os.kill(victims.pop(), 9)
        save(*arguments)

    monkeypatch.setattr(stored_scores, "save", save_and_kill)
    found = table(workspace, scheduler=workers.scheduler_address)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert not victims


def test_a_cluster_reads_and_scores_only_what_a_selection_needs(workspace, workers, tmp_path):
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    found = picks(workspace, "discrepancy", 2, scheduler=workers.scheduler_address)
    assert found == picks(twin, "discrepancy", 2) != []
    assert workspace.score().new == twin.score().new


def test_a_cluster_runs_the_cascade_of_one_process(empty, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(cascade, "SAMPLE", 16)
    size = empty.add(generate(tmp_path / "land", PLAINS, 15 * 32, seed=5).imagery).chips["train"]
    twin = Workspace(shutil.copytree(empty.root, tmp_path / "twin"))
    found = picks(empty, "lines", 3, fast=True, scheduler=workers.scheduler_address)
    assert found == picks(twin, "lines", 3, fast=True)
    assert 0 < empty.score().new == twin.score().new < size


def test_a_cluster_maps_in_int8_as_one_process_does(workspace, workers, tmp_path):
    options = {"tile_size": 32, "fast": True}
    spread = workspace.predict(
        out=tmp_path / "spread.tif", scheduler=workers.scheduler_address, **options
    )
    alone = workspace.predict(out=tmp_path / "alone.tif", **options)
    assert spread.agreement == alone.agreement
    assert spread.agreement.pixels < 1
    assert (pixels_of(spread.path) == pixels_of(alone.path)).all()


def test_a_cluster_gives_the_map_of_one_process_even_if_a_worker_dies(
    workspace, workers, monkeypatch
):
    expected = mapped(workspace, tile_size=64)
    monkeypatch.setattr(chunks, "SIDE", 64)
    atomic, victims = mapper.atomic, [next(iter(workers.workers.values())).pid]
    monkeypatch.setattr(
        mapper, "atomic", lambda path: (victims and os.kill(victims.pop(), 9)) or atomic(path)
    )
    found = mapped(workspace, tile_size=64, scheduler=workers.scheduler_address)
    assert (len(found), victims) == (len(expected), [])
    assert found.geom_equals(expected).all()


def test_no_scheduler(workspace, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT", 0.3)
    with pytest.raises(AlearnError, match="No Dask scheduler answers"):
        workspace.score(scheduler=f"tcp://127.0.0.1:{free_port()}")
